"""The digital half of a transposed convolution: adding up the overlapping patches that its reads give."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

PATCHES = 1 << 22  # values of patches that stay in cache until they are added up


class Axis(NamedTuple):
    """One dimension of a transposed convolution."""

    size: int  # of the input
    taps: int
    stride: int
    padding: int
    output_padding: int
    dilation: int

    @property
    def output(self) -> int:
        return (
            (self.size - 1) * self.stride + (self.taps - 1) * self.dilation + self.output_padding - 2 * self.padding + 1
        )


@functools.lru_cache(maxsize=32)
@torch.inference_mode(False)
def _bags(axes: tuple[Axis, ...], groups: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """One image's (pixel, group, tap) rows, sorted by the (pixel, group) they add to; and where each run starts."""
    sizes, taps, outputs = zip(*((axis.size, axis.taps, axis.output) for axis in axes), strict=True)
    grid = np.indices((*sizes, groups, *taps), sparse=True)
    pixels, group, kernel = grid[: len(axes)], grid[len(axes)], grid[len(axes) + 1 :]
    places = [
        i * axis.stride + k * axis.dilation - axis.padding for axis, i, k in zip(axes, pixels, kernel, strict=True)
    ]
    inside = functools.reduce(np.logical_and, [(at >= 0) & (at < n) for at, n in zip(places, outputs, strict=True)])
    targets = np.ravel_multi_index((*places, group), (*outputs, groups), mode="clip")
    rows = np.flatnonzero(np.broadcast_to(inside, targets.shape))
    targets = targets.ravel()[rows]
    counts = np.bincount(targets, minlength=groups * np.prod(outputs))
    rows, starts = rows[np.argsort(targets, kind="stable")], np.cumsum(counts) - counts
    return torch.tensor(rows, device=device), torch.tensor(starts, device=device)


def overlap_add(patches: Tensor, axes: tuple[Axis, ...], groups: int, channels: int) -> Tensor:
    """From (..., *size, groups * taps * channels) to (..., *output, groups * channels).

    ``embedding_bag`` is torch's one-pass sum of scattered rows, on any device and with a gradient.
    """
    batch, (rows, starts) = patches.shape[: -len(axes) - 1], _bags(axes, groups, patches.device)
    if batch.numel() != 1:
        images, pitch = torch.arange(batch.numel(), device=rows.device)[:, None], patches.shape[len(batch) :].numel()
        rows, starts = (rows + images * (pitch // channels)).view(-1), (starts + images * len(rows)).view(-1)
    sums = functional.embedding_bag(rows, patches.reshape(-1, channels), starts, mode="sum")
    return sums.view(*batch, *(axis.output for axis in axes), groups * channels)


def overlap_add_in_bands(
    read: Callable[[Tensor], Tensor], x: Tensor, axes: tuple[Axis, ...], groups: int, channels: int, bias: Tensor | None
) -> Tensor:
    """``overlap_add(read(x), ...) + bias``, a few images or lines at a time: the patches can far outweigh their sum."""
    down, *others = axes
    lines = max(1, PATCHES // (groups * channels * down.taps * math.prod(axis.size * axis.taps for axis in others)))
    images, run = x.reshape(-1, *x.shape[-len(axes) - 1 :]), max(1, lines // down.size)
    shape = *(axis.output for axis in axes), groups * channels
    out = torch.empty(len(images), *shape, dtype=x.dtype if x.is_floating_point() else torch.float32)
    blank = 0 if bias is None else bias
    for sources, targets in zip(images.split(run), out.split(run), strict=True):
        done = 0  # lines of the output that hold a sum
        for first in range(0, down.size, lines):
            band = down._replace(size=min(lines, down.size - first), padding=0, output_padding=0)
            sums = overlap_add(read(sources[:, first : first + lines]), (band, *others), groups, channels)
            top = first * down.stride - down.padding
            start, end = (min(max(line, 0), down.output) for line in (top, top + band.output))
            targets[:, done:end] = blank
            targets[:, start:end].add_(sums[:, start - top : end - top])
            done = end
        targets[:, done:] = blank
    return out.view(*x.shape[: -len(axes) - 1], *shape)
