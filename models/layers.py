"""Torch layers that multiply on a crossbar."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from crossbar_sim.calibration import Calibration, Observer
from crossbar_sim.convolution import Convolution
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.models.channels_last import FeatureMap, plain


def to_numpy(x: Tensor) -> NDArray:
    """``x`` as float32, sharing its memory if it can."""
    return (x if x.dtype == torch.float32 else x.float()).numpy(force=True)


def parameter(value: Tensor) -> nn.Parameter:
    """``value`` itself if it is a parameter, so that tied weights stay tied."""
    return value if isinstance(value, nn.Parameter) else nn.Parameter(value.detach().clone())


class CrossbarLayer(nn.Module, ABC):
    """A weight matrix on one ``Crossbar``. Until it is programmed, it computes in float.

    ``weight`` and ``bias`` are the float layer's. ``crossbar`` holds what was programmed.
    """

    convolution = Convolution()

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        if weight.is_complex():
            raise ValueError("complex weights cannot be put on a crossbar")
        self.weight, self.bias = parameter(weight), None if bias is None else parameter(bias)
        self.crossbar: Crossbar | None = None
        self.observer: Observer | None = None
        self.label = ""

    @abstractmethod
    def matrix(self) -> Tensor:
        """The weights as (inputs, outputs)."""

    @abstractmethod
    def exact(self, x: Tensor) -> Tensor:
        """The float layer's output."""

    def to_rows(self, x: NDArray) -> NDArray:
        """A view of the layer's input as the crossbar takes it."""
        return x

    def from_columns(self, y: NDArray) -> Tensor:
        """The crossbar's output as the layer returns it."""
        return torch.from_numpy(y)

    def weights(self) -> NDArray:
        """``matrix`` as a read-only array, which a crossbar shares and does not copy."""
        weights = to_numpy(self.matrix())
        weights.flags.writeable = False
        return weights

    def program(self, hardware: Hardware, calibration: Calibration, seed: int) -> None:
        """Put the present weights on a new crossbar."""
        bias = None if self.bias is None else to_numpy(self.bias)
        self.crossbar = Crossbar(
            self.weights(), hardware, calibration=calibration, seed=seed, bias=bias, convolution=self.convolution
        )

    def forward(self, input: Tensor) -> Tensor:
        x = plain(input)
        try:
            if self.observer is not None:
                self.observer(self.to_rows(to_numpy(x)))
            if self.crossbar is None:
                return self.exact(x)
            y = self.from_columns(self.crossbar(self.to_rows(to_numpy(x))))
        except ValueError as error:
            raise ValueError(f"layer {self.label!r}, given shape {tuple(x.shape)}: {error}") from None
        return y.to(x.dtype) if x.dtype != torch.float32 and x.is_floating_point() else y

    def extra_repr(self) -> str:
        return repr(self.crossbar) if self.crossbar else "digital"


class CrossbarLinear(CrossbarLayer):
    """``nn.Linear`` on a crossbar."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__(weight, bias)
        self.out_features, self.in_features = weight.shape

    def matrix(self) -> Tensor:
        return self.weight.T

    def exact(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class CrossbarConv(CrossbarLayer):
    """``nn.Conv1d``, ``nn.Conv2d`` or ``nn.Conv3d`` on a crossbar."""

    def __init__(self, conv: Any) -> None:
        super().__init__(conv.weight, conv.bias)
        for name in "in_channels out_channels kernel_size stride padding dilation groups padding_mode".split():  # noqa: SIM905
            setattr(self, name, getattr(conv, name))
        # Channels last in memory makes the matrix a view of the parameter.
        self.weight.data = self.weight.data.movedim(1, -1).contiguous().movedim(-1, 1)
        if conv.padding == "same":
            spans = [gap * (taps - 1) for gap, taps in zip(conv.dilation, conv.kernel_size, strict=True)]
            margins = tuple((span // 2, span - span // 2) for span in spans)
        else:
            margins = () if conv.padding == "valid" else tuple((side, side) for side in conv.padding)
        zeros = conv.padding_mode == "zeros"
        self.convolution = Convolution(
            conv.kernel_size, conv.stride, conv.dilation, margins if zeros else (), conv.groups
        )
        self._margins = () if zeros else _torch_order(margins)

    def matrix(self) -> Tensor:
        return self.weight.movedim(1, -1).flatten(1).T

    def exact(self, x: Tensor) -> Tensor:
        shape = self.convolution
        convolve = getattr(functional, f"conv{len(shape.kernel)}d")
        padding = [before for before, _ in shape.padding]
        if any(before != after for before, after in shape.padding):
            x = functional.pad(x, _torch_order(tuple((0, after - before) for before, after in shape.padding)))
        return convolve(x, self.weight, self.bias, shape.stride, padding, shape.dilation, shape.groups).contiguous()

    def to_rows(self, x: NDArray) -> NDArray:
        channel = x.ndim - len(self.convolution.kernel) - 1
        if channel not in (0, 1) or x.shape[channel] != self.in_channels:
            raise ValueError(f"expected ([batch,] {self.in_channels}{', size' * len(self.convolution.kernel)})")
        return x.transpose(*range(channel), *range(channel + 1, x.ndim), channel)

    def from_columns(self, y: NDArray) -> Tensor:
        channel = y.ndim - len(self.convolution.kernel) - 1
        return torch.from_numpy(y.transpose(*range(channel), -1, *range(channel, y.ndim - 1))).as_subclass(FeatureMap)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(functional.pad(input, self._margins, str(self.padding_mode)) if self._margins else input)


def _torch_order(margins: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
    return tuple(side for pair in reversed(margins) for side in pair)
