"""How a convolution's patches reach the rows of a crossbar."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.kernels.layout import Gather
from crossbar_sim.support.settings import Count, Part, settings

Margin = Annotated[int, Field(ge=0)]


@settings
class Convolution(Part, kind="Convolution"):
    """A sliding window in any number of dimensions. With none, the crossbar is a plain matrix product.

    Inputs and outputs are channels-last. The matrix has a row for each kernel position and each channel of a group,
    channels fastest, and a column for each output channel. Each group has tiles of its own.

    Parameters
    ----------
    kernel, stride, dilation
        One size for each dimension. Stride and dilation are 1 unless given.
    padding
        For each dimension, the zeros before and after. No padding unless given.
    """

    kernel: tuple[Count, ...] = ()
    stride: tuple[Count, ...] = ()
    dilation: tuple[Count, ...] = ()
    padding: tuple[tuple[Margin, Margin], ...] = ()
    groups: Count = 1

    def __post_init__(self) -> None:
        for name, default in ("stride", 1), ("dilation", 1), ("padding", (0, 0)):
            value = getattr(self, name) or (default,) * len(self.kernel)
            if len(value) != len(self.kernel):
                raise ValueError(f"{name} = {value} must have as many entries as kernel = {self.kernel}")
            object.__setattr__(self, name, value)

    def channels(self, shape: tuple[int, ...]) -> int:
        """The input channels of a matrix of this shape."""
        if shape[0] % math.prod(self.kernel) or shape[1] % self.groups:
            raise ValueError(f"weights of shape {shape} do not fit kernel = {self.kernel} and groups = {self.groups}")
        return shape[0] // math.prod(self.kernel) * self.groups

    def split(self, shape: tuple[int, ...], channels: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """An input's batch shape and size."""
        axes = len(self.kernel) + 1
        if len(shape) < axes or shape[-1] != channels:
            raise ValueError(f"the input must have shape (..., {'size, ' * (axes - 1)}{channels}), got {shape}")
        return shape[:-axes], shape[-axes:-1]

    def scale_inputs(self, matrix: NDArray[np.float32], factors: NDArray[np.float32]) -> NDArray[np.float32]:
        """``matrix`` with each entry multiplied by the factor of the input channel that it reads."""
        by_group = factors.reshape(self.groups, -1).T[:, :, None]
        return (matrix.reshape(math.prod(self.kernel), *by_group.shape[:2], -1) * by_group).reshape(matrix.shape)

    def by_row(self, values: NDArray) -> NDArray:
        """From a value for each channel to one for each row of each group: (groups, inputs)."""
        return np.tile(values.reshape(self.groups, -1), math.prod(self.kernel))

    def patches(self, x: NDArray, samples: int = 1 << 12) -> Iterator[NDArray]:
        """The patches of an input, about ``samples`` at a time, as (patches, groups, inputs)."""
        axes = len(self.kernel)
        images = x.reshape(-1, *x.shape[-axes - 1 :])
        if not axes:
            for first in range(0, len(images), samples):
                yield images[first : first + samples].reshape(-1, self.groups, x.shape[-1] // self.groups)
            return
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(self.kernel, self.dilation, strict=True)]
        steps = tuple(slice(None, None, step) for step in (1, *self.stride, 1, *self.dilation))
        pixels = math.prod(x.shape[-axes - 1 : -1]) // math.prod(self.stride)
        for part in np.array_split(images, min(len(images), 1 + len(images) * pixels // samples) or 1):
            padded = np.pad(part, [(0, 0), *self.padding, (0, 0)])
            windows = sliding_window_view(padded, spans, tuple(range(1, axes + 1)))[steps]
            by_group = windows.reshape(*windows.shape[: axes + 1], self.groups, -1, *self.kernel)
            ordered = np.moveaxis(by_group, axes + 2, -1)  # a row for each tap and channel, channels fastest
            lines = max(1, samples * ordered.shape[1] // max(math.prod(ordered.shape[: axes + 1]), 1))
            for first in range(0, ordered.shape[1], lines):
                yield ordered[:, first : first + lines].reshape(-1, self.groups, math.prod(ordered.shape[axes + 2 :]))

    def run(self, channels: int) -> int:
        """How many consecutive rows read neighbouring codes."""
        joined = self.kernel and self.groups == 1 and self.dilation[-1] == 1
        return channels * self.kernel[-1] if joined else channels // self.groups

    def gather(self, size: tuple[int, ...], channels: int, rows: NDArray[np.int32]) -> tuple[Gather, tuple[int, ...]]:
        """The kernel's tables for inputs of ``size`` and steps that start at ``rows``, and the size of the output."""
        padded = [length + sum(margins) for length, margins in zip(size, self.padding, strict=True)]
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(self.kernel, self.dilation, strict=True)]
        output = tuple((n - span) // step + 1 for n, span, step in zip(padded, spans, self.stride, strict=True))
        if min(output + size, default=1) < 1:
            raise ValueError(f"an input of size {size} is too small for {self}")
        pitches = [channels * math.prod(padded[axis + 1 :]) for axis in range(len(size))]

        def grid(counts: tuple[int, ...], gaps: tuple[int, ...]) -> NDArray[np.int64]:
            places = np.zeros(1, np.int64)
            for count, gap, pitch in zip(counts, gaps, pitches, strict=False):
                places = np.add.outer(places, np.arange(count) * gap * pitch).ravel()
            return places

        corner = sum(before * pitch for (before, _), pitch in zip(self.padding, pitches, strict=True))
        taps = grid(self.kernel, self.dilation)
        tap, channel = np.divmod(rows, channels // self.groups)
        return Gather(
            lines=corner + grid(size[:-1], (1,) * len(size)),
            patches=grid(output, self.stride),
            steps=taps[tap] + channel,
            reach=int(taps[-1]) + channels,
            pitch=channels * math.prod(padded),
            padded=list(size) != padded,
        ), output
