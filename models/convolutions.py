"""Convolutions of one to three dimensions, plain and transposed."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossbar_sim.models import overlap
from crossbar_sim.models.channels_last import FeatureMap, plain
from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.models.products import Operands
from crossbar_sim.reading.convolution import Convolution

Sizes = int | Sequence[int]


def _each(sizes: Sizes, axes: int) -> tuple[int, ...]:
    given = (sizes,) if isinstance(sizes, int) else tuple(sizes)
    return given * axes if len(given) == 1 else given


@functools.lru_cache(maxsize=1024)
def _geometry(kernel: tuple[int, ...], stride: Any, padding: Any, dilation: Any, groups: int) -> Convolution:
    if padding == "same":
        spans = [gap * (taps - 1) for gap, taps in zip(dilation, kernel, strict=True)]
        margins = tuple((span // 2, span - span // 2) for span in spans)
    else:
        margins = () if padding == "valid" else tuple((side, side) for side in padding)
    return Convolution(kernel, stride, dilation, margins, groups)


class _Sliding(CrossbarLayer):
    stride: tuple[int, ...]
    padding: Any
    dilation: tuple[int, ...]
    groups: int

    def arrange(self) -> None:
        if isinstance(self._parameters.get("weight"), nn.Parameter):
            self.weight.data = self.weight.data.movedim(1, -1).contiguous().movedim(-1, 1)

    def channels_last(self, input: Tensor, operands: Operands) -> Tensor:
        """A view of ``input``, whose shape is checked."""
        convolution = operands.convolution
        axes, channels = len(convolution.kernel) + 1, convolution.channels(operands.matrix.shape)
        x = plain(input)
        if x.ndim - axes not in (0, 1) or x.shape[-axes] != channels:
            expected = f"([batch,] {channels}{', size' * (axes - 1)})"
            raise self.arrays[""].error(ValueError(f"the input must have shape {expected}, got {tuple(x.shape)}"))
        return x.movedim(-axes, -1)


class Conv(_Sliding):
    """``nn.Conv1d``, ``nn.Conv2d`` and ``nn.Conv3d``."""

    routed = functional.conv1d, functional.conv2d, functional.conv3d
    padding_mode: str
    _reversed_padding_repeated_twice: list[int]

    @staticmethod
    def _operands(
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Operands:
        kernel = tuple(weight.shape[2:])
        margins = padding if isinstance(padding, str) else _each(padding, len(kernel))
        geometry = _geometry(kernel, _each(stride, len(kernel)), margins, _each(dilation, len(kernel)), groups)
        return Operands(weight.movedim(1, -1).flatten(1).T, bias, geometry)

    def _options(self) -> tuple[Any, ...]:
        return self.stride, self.padding if self.padding_mode == "zeros" else 0, self.dilation, self.groups

    def operands(self) -> dict[str, Operands]:
        return {"": self._operands(self.weight, self.bias, *self._options())}

    def functional(self, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        operands = self._operands(*args, **kwargs)
        out = self.multiply(self.channels_last(input, operands), operands)
        return out.movedim(-1, -len(operands.convolution.kernel) - 1).as_subclass(FeatureMap)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.padding_mode != "zeros":
            input = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return self.functional(input, weight, bias, *self._options())


class ConvTranspose(_Sliding):
    """``nn.ConvTranspose1d``, ``2d`` and ``3d``.

    One read turns an input pixel into a whole patch of the output. Overlapping patches are added digitally.
    """

    routed = functional.conv_transpose1d, functional.conv_transpose2d, functional.conv_transpose3d
    kernel_size: tuple[int, ...]
    _output_padding: Any

    @staticmethod
    def _operands(weight: Tensor, groups: int) -> Operands:
        ones = (1,) * (weight.ndim - 2)
        by_group = weight.movedim(1, -1).reshape(groups, len(weight) // groups, -1)
        return Operands(by_group.transpose(0, 1).flatten(1), None, _geometry(ones, ones, "valid", ones, groups))

    def operands(self) -> dict[str, Operands]:
        return {"": self._operands(self.weight, self.groups)}

    def functional(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        count, operands = weight.ndim - 2, self._operands(weight, groups)
        x, options = self.channels_last(input, operands), (stride, padding, output_padding, dilation)
        size = x.shape[-count - 1 : -1]
        axes = tuple(map(overlap.Axis, size, weight.shape[2:], *(_each(sizes, count) for sizes in options)))
        if any(axis.output < 1 for axis in axes):
            raise self.arrays[""].error(ValueError(f"an input of size {tuple(size)} is too small for its padding"))

        read, channels = functools.partial(self.multiply, operands=operands), weight.shape[1]
        small = x.shape[:-1].numel() * operands.matrix.shape[1] <= overlap.PATCHES
        if small or all(axis.taps <= axis.stride for axis in axes) or torch.is_grad_enabled() or not x.is_cpu:
            out = overlap.overlap_add(read(x), axes, groups, channels)
            out = out if bias is None else out.add_(bias)
        else:
            out = overlap.overlap_add_in_bands(read, x, axes, groups, channels, bias)
        return out.movedim(-1, -count - 1).as_subclass(FeatureMap)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        shape = self.stride, self.padding, self.kernel_size, len(self.kernel_size), self.dilation
        extras = self._output_padding(input, output_size, *shape)
        return self.functional(
            input, self.weight, self.bias, self.stride, self.padding, extras, self.groups, self.dilation
        )
