"""The arrays that the tile read works on, and how a matrix is packed into them.

A *step* is one crossbar row, or two for int16, whose codes lie side by side in memory. A *vector* is ``LANES``
neighbouring columns, and a *panel* is the vectors that one block reads together. A *pass* is
one row of tiles driven once and converted once: slices, bits of a serial input and separate polarities each add passes.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.kernels.compiling import kernel
from crossbar_sim.kernels.target import LANES, VECTORS

SHALLOW = 24  # steps in a tile, at most, for narrow panels

VECTOR = np.dtype([("column", np.int32), ("used", np.int32), ("channel", np.int32)])
"""A vector's first column, how many of its lanes are used, and the first input channel that it reads."""

PANEL = np.dtype([("vector", np.int32), ("count", np.int32)])
"""A panel's first vector, and its number of vectors."""

PASS = np.dtype(
    [
        ("first_step", np.int64),
        ("end_step", np.int64),
        ("matrix_start", np.int64),  # where its matrix starts in ``Packed.weights``
        ("bit", np.int64),  # of a serial input
    ]
)


def records(dtype: np.dtype, **fields: ArrayLike) -> NDArray[np.void]:
    """A flat array of records, from values for each field that broadcast together."""
    table = np.empty(np.broadcast_shapes(*map(np.shape, fields.values())), dtype)
    for name in dtype.names or ():
        table[name] = fields[name]
    return table.ravel()


class Layout(NamedTuple):
    """Where each row and column of a matrix goes."""

    rows: NDArray[np.int32]  # (steps, rows in a step): the matrix row, or -1 for none
    tile_steps: NDArray[np.int32]  # (tiles + 1,): the first step of each tile
    vectors: NDArray[np.void]  # of VECTOR
    panels: NDArray[np.void]  # of PANEL
    diagonal: bool


class Packed(NamedTuple):
    """A programmed array with its converters. The kernel is compiled without what a table of None would need."""

    weights: NDArray[np.int16 | np.float32]  # (matrices, vectors, steps, LANES, rows in a step), flattened
    variances: NDArray[np.int16 | np.float32]  # the same, or empty if the devices have no noise
    scales: NDArray[np.float32]  # (passes, columns + LANES), flattened: ADC codes per unit of summed product
    sigmas: NDArray[np.float32] | None  # the same: ADC codes per square root of summed variance
    cancelling: NDArray[np.float32] | None  # the same: times (codes @ variances)^2, what wires take off that variance
    output_sigmas: NDArray[np.float32] | None  # the same: the ADC's own noise, in its codes
    adc_offsets: NDArray[np.float32] | None  # the same: in codes
    code_weights: NDArray[np.float32]  # the same: what an ADC code counts for in the digital sum
    gains: NDArray[np.float32]  # (columns + LANES,): output per unit of the digital sum
    offsets: NDArray[np.float32]  # (columns + LANES,)
    passes: NDArray[np.void]  # of PASS
    vectors: NDArray[np.void]
    panels: NDArray[np.void]
    dac_scales: NDArray[np.float32]  # DAC codes per unit of each input channel, repeated to make a long run
    dac_shifts: NDArray[np.float32]  # the codes that are then taken off each, likewise. Images have none
    inl: NDArray[np.float32] | None  # as ``Adc.inl``
    curve: NDArray[np.float32]  # what each DAC code, from the lowest up, drives its row with; or empty
    row_weights: NDArray[np.int16 | np.float32] | None  # one vector of weights for a digital sum of the DAC's codes
    tile_steps: NDArray[np.int32]
    sum_weights: NDArray[np.float32] | None  # (tiles, columns + LANES), flattened: of that sum in the digital sum
    code_plane: int  # the plane of the DAC's own codes, after those of their bits or of their points on the curve
    dac_top: float  # the largest code, or 0 for an ideal converter
    adc_top: float
    serial_bits: int  # how many bits of each code are applied one at a time, or 0 for all at once
    diagonal: bool | None  # not None if each column has an input channel of its own, as in a depthwise convolution


class Gather(NamedTuple):
    """Where patches lie in a zero-padded, channels-last image of DAC codes. A plain matrix has one of each."""

    lines: NDArray[np.int64]  # where each line of the input starts
    patches: NDArray[np.int64]  # where each patch starts
    steps: NDArray[np.int64]  # where each step lies in a patch
    reach: int  # from the start of a patch to the end of its last pixel
    pitch: int  # from one image to the next
    padded: bool


@functools.lru_cache(maxsize=256)
def plan(shape: tuple[int, int], *, tile_rows: int, run: int, groups: int, group_channels: int, pair: int) -> Layout:
    """Lay out a matrix whose rows come in runs of ``run`` that are neighbours in memory, ``pair`` rows to a step."""
    diagonal = group_channels == 1 and groups == shape[1] > 1
    groups = 1 if diagonal else groups  # the lanes of a vector then run across the groups
    index = np.arange(shape[0])
    fresh = (index % tile_rows == 0) | (index % run == 0)
    place = (index - np.maximum.accumulate(np.where(fresh, index, 0))) % pair
    step = np.cumsum(place == 0) - 1
    rows = np.full((step[-1] + 1, pair), -1, np.int32)
    rows[step, place] = index

    # A group's last vector overlaps the one before it, which is quicker than storing part of a vector.
    width = shape[1] // groups
    starts = np.minimum(np.arange(0, width, LANES), max(width - LANES, 0))
    group = np.arange(groups)[:, None]
    channels = starts if diagonal else group * group_channels
    vectors = records(VECTOR, column=group * width + starts, used=min(width, LANES), channel=channels)

    # Narrow panels leave registers for each vector's own inputs, or for the ADC's work where that outweighs the sums.
    most = 2 if diagonal or step[min(tile_rows, shape[0]) - 1] < SHALLOW else VECTORS
    whole, rest = divmod(len(starts), most)
    sizes = np.tile([most] * whole + [2] * (rest // 2) + [1] * (rest % 2), groups)
    return Layout(
        rows=rows,
        tile_steps=np.append(step[::tile_rows], len(rows)).astype(np.int32),
        vectors=vectors,
        panels=records(PANEL, vector=np.cumsum(sizes) - sizes, count=sizes),
        diagonal=diagonal,
    )


def pack(matrices: Sequence[NDArray], layout: Layout) -> NDArray[np.int16 | np.float32]:
    """Rearrange ``matrices`` for the read, one after another, starting on a cache line."""
    size = len(matrices) * len(layout.vectors) * layout.rows.size * LANES * matrices[0].itemsize
    raw = np.zeros(size + 64, np.uint8)
    packed = raw[-raw.ctypes.data % 64 :][:size].view(matrices[0].dtype)
    for matrix, part in zip(matrices, packed.reshape(len(matrices), -1), strict=True):
        _rearrange(np.require(matrix, requirements=["C", "W"]), layout.rows, layout.vectors, part)
    return packed


def unpack(packed: NDArray, rows: NDArray[np.int32], vectors: NDArray[np.void], columns: int) -> NDArray:
    """The inverse of ``pack``, but transposed: (matrices, columns, rows)."""
    lanes = packed.reshape(-1, len(vectors), len(rows), LANES, rows.shape[1]).transpose(0, 1, 3, 2, 4)[..., rows >= 0]
    vector, lane = np.nonzero(np.arange(LANES) < vectors["used"][:, None])
    matrices = np.empty((len(lanes), columns, lanes.shape[-1]), packed.dtype)
    matrices[:, vectors["column"][vector] + lane] = lanes[:, vector, lane]
    return matrices


@kernel()
def _rearrange(matrix: NDArray, rows: NDArray[np.int32], vectors: NDArray[np.void], packed: NDArray) -> None:
    steps, pair = rows.shape
    for first in range(0, steps, 16):  # a few rows at a time, so that they stay in cache
        for vector in range(len(vectors)):
            column = vectors[vector]["column"]
            for step in range(first, min(first + 16, steps)):
                for place in range(pair):
                    row = rows[step, place]
                    at = (vector * steps + step) * LANES * pair + place
                    if row >= 0:
                        for lane in range(vectors[vector]["used"]):
                            packed[np.uint64(at + lane * pair)] = matrix[np.uint64(row), np.uint64(column + lane)]
