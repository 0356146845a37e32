"""Re-estimating batch norms on a chip."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crossbar_sim.models import folding, structure
from crossbar_sim.models.batches import Feed

ROUNDS = 2  # over the data. In the second, every norm has had all of it from the start


class _Moments:
    """The mean and the variance of each channel of a norm's inputs so far."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = self.variance = torch.zeros((), dtype=torch.float64)

    def add(self, x: Tensor) -> None:
        if not x.numel():
            return
        variance, mean = torch.var_mean(x.float(), [0, *range(2, x.ndim)], correction=0)
        count = x.numel() // x.shape[1]
        self.count += count
        share, step = count / self.count, mean.double() - self.mean
        self.mean = self.mean + share * step
        self.variance = (1 - share) * (self.variance + share * step**2) + share * variance


def _norms(model: nn.Module) -> dict[str, Any]:
    return {name: module for name, module in model.named_modules() if folding.is_norm(module)}


def _refit(trained: Any, wanted: _Moments, found: _Moments, norm: Any, inputs: tuple[Tensor, ...]) -> None:
    """Take in a batch, and make ``norm`` give the inputs so far the mean and variance that they have in float."""
    found.add(inputs[0])
    if not (found.count and wanted.count):
        return
    eps = getattr(norm, "eps", 1e-5)
    # A channel that hardly varies in float says nothing of the chip's gain, and keeps its scale.
    quiet = 1e-3 * (trained.running_var + eps)
    ratio = (found.variance + quiet) / (wanted.variance + quiet)
    norm.running_mean = (found.mean + ratio.sqrt() * (trained.running_mean - wanted.mean)).to(norm.running_mean)
    norm.running_var = (ratio * (trained.running_var + eps) - eps).clamp(min=0).to(norm.running_var)


@torch.inference_mode(False)
def refit_norms(chip: nn.Module, data: Any) -> nn.Module:
    """The same chip, whose batch norms undo the shift and the gain that it gives each of their channels.

    Unlabelled ``data`` runs through the chip and through its float model, and the norms take up the difference. So a
    few samples are enough, and what the norms learned in training is kept.
    """
    feed = Feed(chip, data)
    structure.arrays(chip)  # refuses what is no chip
    trained = _norms(chip)
    if not trained:
        raise ValueError("the chip has no batch norm, or they were folded into its layers: use retune(per_column=True)")

    in_float = structure.in_float(chip)
    wanted = {name: _Moments() for name in trained}
    for name, norm in _norms(in_float).items():
        norm.register_forward_pre_hook(lambda _, inputs, name=name: wanted[name].add(inputs[0]))
    feed.run(in_float)

    twin = structure.duplicate(chip)
    for name, norm in _norms(twin).items():
        norm.register_forward_pre_hook(partial(_refit, trained[name], wanted[name], _Moments()))
    for _ in range(ROUNDS):
        feed.run(twin)

    result = structure.duplicate(chip)
    for norm, fitted in zip(_norms(result).values(), _norms(twin).values(), strict=True):
        norm.running_mean, norm.running_var = fitted.running_mean.clone(), fitted.running_var.clone()
    return result
