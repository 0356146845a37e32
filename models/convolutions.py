"""Convolutions of one to three dimensions, plain and transposed."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from crossbar_sim.models import overlap
from crossbar_sim.models.channels_last import as_torch_gives
from crossbar_sim.models.layers import CrossbarLayer, unwatched
from crossbar_sim.models.products import Operands
from crossbar_sim.reading.convolution import Convolution

Sizes = int | Sequence[int]
Multiply = Callable[[Tensor, Operands], Tensor]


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


def _operands(
    weight: Tensor, bias: Tensor | None, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int
) -> Operands:
    kernel = tuple(weight.shape[2:])
    axes = len(kernel)
    margins = padding if isinstance(padding, str) else _each(padding, axes)
    geometry = _geometry(kernel, _each(stride, axes), margins, _each(dilation, axes), groups)
    return Operands(weight.permute(*range(2, 2 + axes), 1, 0), bias, geometry, row_axes=axes + 1)


def _transposed_operands(weight: Tensor, groups: int) -> Operands:
    ones = (1,) * (weight.ndim - 2)
    entries = weight.movedim(1, -1).unflatten(0, (groups, -1)).transpose(0, 1)
    return Operands(entries, None, _geometry(ones, ones, "valid", ones, groups))


class ShapeError(ValueError):
    """An input does not fit a convolution."""


def _channels_last(input: Tensor, weight: Tensor, channels: int) -> Tensor:
    """A view of ``input``, whose shape is checked."""
    axes = weight.ndim - 1
    if input.ndim - axes not in (0, 1) or input.shape[-axes] != channels:
        expected = f"([batch,] {channels}{', size' * (axes - 1)})"
        raise ShapeError(f"the input must have shape {expected}, got {tuple(input.shape)}")
    return input.movedim(-axes, -1)


def convolve(
    multiply: Multiply,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """``functional.conv2d`` and its like, with ``multiply`` for the product."""
    x = _channels_last(input, weight, weight.shape[1] * groups)
    return as_torch_gives(multiply(x, _operands(weight, bias, stride, padding, dilation, groups)), input, weight)


def transpose(
    multiply: Multiply,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """``functional.conv_transpose2d`` and its like, with ``multiply`` for the product.

    One read turns an input pixel into a whole patch of the output. Overlapping patches are added digitally.
    """
    count, channels = weight.ndim - 2, weight.shape[1]
    operands = _transposed_operands(weight, groups)
    x = _channels_last(input, weight, len(weight))
    size = x.shape[-count - 1 : -1]
    options = (_each(sizes, count) for sizes in (stride, padding, output_padding, dilation))
    axes = tuple(map(overlap.Axis, size, weight.shape[2:], *options, strict=False))
    if any(axis.output < 1 for axis in axes):
        raise ShapeError(f"an input of size {tuple(size)} is too small for its padding")

    def read(pixels: Tensor) -> Tensor:
        return multiply(pixels, operands)

    small = x.shape[:-1].numel() * operands.shape[1] <= overlap.PATCHES
    if small or all(axis.taps <= axis.stride for axis in axes) or torch.is_grad_enabled() or not x.is_cpu:
        out = overlap.overlap_add(read(x), axes, groups, channels)
        out = out if bias is None else out.add_(bias)
    else:
        out = overlap.overlap_add_in_bands(read, x, axes, groups, channels, bias)
    return as_torch_gives(out, input, weight)


class Sliding(CrossbarLayer):
    """A convolution of either kind."""

    stride: tuple[int, ...]
    padding: Any
    dilation: tuple[int, ...]
    groups: int

    @unwatched
    def _slide(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        try:
            return function(self.multiply, *arguments)
        except ShapeError as error:
            raise self.arrays[""].error(error) from None


class Conv(Sliding):
    """``nn.Conv1d``, ``nn.Conv2d`` and ``nn.Conv3d``."""

    padding_mode: str
    _reversed_padding_repeated_twice: list[int]

    def _options(self) -> tuple[Any, ...]:
        return self.stride, self.padding if self.padding_mode == "zeros" else 0, self.dilation, self.groups

    def operands(self) -> dict[str, Operands]:
        return {"": _operands(self.weight, self.bias, *self._options())}

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.padding_mode != "zeros":
            input = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return self._slide(convolve, input, weight, bias, *self._options())


class ConvTranspose(Sliding):
    """``nn.ConvTranspose1d``, ``2d`` and ``3d``."""

    kernel_size: tuple[int, ...]
    _output_padding: Any

    def operands(self) -> dict[str, Operands]:
        return {"": _transposed_operands(self.weight, self.groups)}

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        shape = self.stride, self.padding, self.kernel_size, len(self.kernel_size), self.dilation
        extras = self._output_padding(input, output_size, *shape)
        options = self.stride, self.padding, extras, self.groups, self.dilation
        return self._slide(transpose, input, self.weight, self.bias, *options)
