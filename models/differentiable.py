"""A chip's reads as a function of its weights, input ranges and column scales that autograd can follow.

The value is the simulated chip's. Its error is split into parts that are constants times what they grow with: write
error with the column's scale, DAC rounding with the input range, and the error of the conversion with both. So the
gradient of a range or a scale weighs the clipping that it causes against the noise that it spares.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.effects import OutputNoise
from crossbar_sim.models import products
from crossbar_sim.models.arrays import LayerArray, Weights
from crossbar_sim.models.products import Operands
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.support import seeds


def _unit(log_value: Tensor) -> Tensor:
    """1, with the gradient of being in proportion to the value."""
    return (log_value - log_value.detach()).exp()


class Limits(nn.Module):
    """What one array learns besides its weights: a factor on its input range, and the largest weight of each column.

    Both are held as logarithms. With one scale for a matrix, all its columns share their largest weight.
    """

    def __init__(self, crossbar: Crossbar, sigmas: float | None, device: torch.device) -> None:
        super().__init__()
        hardware, weights = crossbar.hardware, torch.tensor(crossbar.weights, device=device)
        axes = (0, 1) if hardware.scaling == "matrix" and not hardware.column_scales else (0,)
        scales = weights.abs().amax(axes)
        if sigmas is not None:
            scales = torch.minimum(scales, sigmas * weights.square().mean(axes).sqrt())
        # A column of zeros, as a fresh adapter has, must be able to grow.
        self.log_scales = nn.Parameter(torch.where(scales > 0, scales, weights.abs().max().clamp(min=1)).log())
        self.log_range = nn.Parameter(torch.zeros((), device=device))

    def clipped(self, operands: Operands) -> Operands:
        """``operands`` with no weight beyond its column's scale. Weights that are frozen or computed stay whole."""
        entries = operands.entries
        source = entries if entries._base is None else entries._base
        if not (isinstance(source, nn.Parameter) and source.requires_grad):
            return operands
        scales = self.log_scales.exp().to(entries.dtype)
        scales = scales.reshape(entries.shape[operands.row_axes :]) if scales.ndim else scales
        return operands._replace(entries=torch.clamp(entries, -scales, scales))

    def widened(self, calibration: Calibration) -> Calibration:
        """``calibration`` with the learned factor on its input range."""
        return calibration.replace(dac_range=calibration.dac_range * self.log_range.exp().item())


@dataclass
class TrainedReads:
    """The observer of a private copy that is being trained. It reads each array from a chip written for this step."""

    limits: dict[str, Limits]
    redraw: bool
    seed: int
    step: int = 0
    strength: float = 1.0  # the share of the chip's error that the model meets

    def __post_init__(self) -> None:
        self._chips: dict[str, tuple[int, Crossbar]] = {}

    def _chip(self, array: LayerArray, home: Crossbar, operands: Operands) -> Crossbar:
        step, chip = self._chips.get(array.name, (None, None))
        if chip is None or step != self.step:
            seed = seeds.derive(home.seed, "retraining", self.seed, self.step) if self.redraw else home.seed
            calibration = self.limits[array.name].widened(home.calibration)
            product = Weights(operands._replace(entries=operands.entries.detach())).product
            chip = Crossbar.program(product, home.hardware, calibration, seed, chip.reads if chip else 0)
            self._chips[array.name] = self.step, chip
        return chip

    def __call__(self, array: LayerArray, operands: Operands, x: Tensor) -> Tensor | None:
        if array.crossbar is None or not x.numel():
            return None
        limits = self.limits[array.name]
        bias, operands = operands.bias, limits.clipped(operands._replace(bias=None))
        chip = self._chip(array, array.crossbar, operands)
        read = products.read(x.detach(), chip, chip.claim_reads(chip.reader.count(x.shape)))
        by_scale, by_range = _unit(limits.log_scales), _unit(limits.log_range)

        matrix = operands.entries.reshape(operands.shape)
        write_error = torch.from_numpy(chip.effective_weights).to(matrix) - matrix.detach()
        converted = self._converted(x, chip, by_range)
        y = products.exact(converted, Operands(matrix + write_error * by_scale, None, operands.convolution))
        y = y + (read - y.detach()) * by_scale * (by_range if _noise_follows_range(chip) else 1)
        if self.strength < 1:
            y = torch.lerp(products.exact(x, operands), y.to(read.dtype), self.strength)
        return (y if bias is None else y + bias).to(read.dtype)

    @staticmethod
    def _converted(x: Tensor, chip: Crossbar, by_range: Tensor) -> Tensor:
        """``x`` as the DAC's codes stand for it."""
        dac = chip.reader.dac
        if not dac.top or dac.per_vector or not x.is_floating_point():
            return x
        scales, shifts = (torch.tensor(np.asarray(one), device=x.device) for one in (dac.scales, dac.shifts))
        levels = x.detach() * scales - shifts
        codes = levels.clamp(-dac.top, dac.top).round()
        inside = levels.abs() <= dac.top
        # Within the range, the rounding error grows with it. Beyond, the whole code does, and x no longer matters.
        growing = torch.where(inside, codes - levels, codes) / scales
        return (torch.where(inside, x, shifts / scales) + growing * by_range).to(x.dtype)


def _noise_follows_range(chip: Crossbar) -> bool:
    """Whether a conversion's error is fixed in volts and amperes, so that it is worth more in a wider input range."""
    return bool(chip.hardware.adc_bound) or any(isinstance(effect, OutputNoise) for effect in chip.hardware.effects)
