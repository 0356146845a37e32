"""Rewriting entries of a packed matrix in place, so that an array that learns is never packed again for a step."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.layout import Layout
from crossbar_sim.kernels.pulse_block import WIDTH
from crossbar_sim.kernels.target import LANES
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float32]
Places = NDArray[np.uint32]

RUN = 32  # rows that a thread takes at a time. Transposed, fewer would share cache lines with another thread's


class Entries(NamedTuple):
    """A packed matrix. An entry lies at the sum of its row's place and its column's.

    Where vectors overlap, a line has a second place. For all other lines, that repeats the first.
    """

    weights: NDArray[np.int16 | np.float32]
    rows: Places  # (2, rows)
    columns: Places  # (2, columns)
    limit: np.float32  # the largest weight that it can hold
    per_weight: np.float32  # what a weight of 1 is stored as


class Variances(NamedTuple):
    """The packed read noise. An entry is ``(gain * weight + offset)^2 + rest`` times the largest that it can be."""

    packed: NDArray[np.int16 | np.float32]
    largest: NDArray[np.int16 | np.float32]  # laid out in the same way
    gains: Floats  # (rows, columns)
    offsets: Floats
    rests: Floats


def places(plan: Layout, columns: int) -> tuple[Places, Places]:
    """Where ``layout.pack`` puts each row and each column of a matrix."""
    steps, pair = plan.rows.shape
    step, within = np.nonzero(plan.rows >= 0)
    of_rows = step * LANES * pair + within
    vector, lane = np.nonzero(np.arange(LANES) < plan.vectors["used"][:, None])
    column, place = plan.vectors["column"][vector] + lane, (vector * steps * LANES + lane) * pair
    first, last = np.full(columns, place.max()), np.zeros(columns, np.int64)
    np.minimum.at(first, column, place)
    np.maximum.at(last, column, place)
    return np.array([of_rows, of_rows], np.uint32), np.array([first, last], np.uint32)


@inner(_nrt=False)
def _write_block(weights: Floats, row: int, block: int, entries: Entries, variances: Variances | None) -> None:
    whole = entries.weights.itemsize == 2
    first, second = np.uint64(entries.rows[0, row]), np.uint64(entries.rows[1, row])
    for column in range(block * WIDTH, min((block + 1) * WIDTH, entries.columns.shape[1])):
        at = np.uint64(column)
        weight = min(max(weights[row, at], -entries.limit), entries.limit)
        here, there = first + entries.columns[0, at], second + entries.columns[1, at]
        value = weight * entries.per_weight
        entries.weights[here] = entries.weights[there] = np.rint(value) if whole else value
        if variances is not None:
            deviation = variances.gains[row, at] * weight + variances.offsets[row, at]
            value = min(deviation * deviation + variances.rests[row, at], np.float32(1))
            value *= np.float32(variances.largest[here])
            variances.packed[here] = variances.packed[there] = np.rint(value) if whole else value


@inner(_nrt=False)
def _rewrite_share(
    thread: int,
    threads: int,
    weights: Floats,
    changed: NDArray[np.uint8],
    bit: int,
    entries: Entries,
    variances: Variances | None,
) -> int:
    rows, blocks = changed.shape
    for start in range(thread * RUN, rows, threads * RUN):
        for row in range(start, min(start + RUN, rows)):
            for block in range(blocks):
                if changed[row, block] & bit:
                    changed[row, block] &= ~bit
                    _write_block(weights, row, block, entries, variances)
    return 0


_rewrite = shared(_rewrite_share)


@kernel()
def rewrite(threads: int, *arguments: Any) -> int:
    """``rewrite(threads, weights, changed, bit, entries, variances)`` stores each block that has ``bit`` set.

    It clears that bit. ``variances`` is None without read noise.
    """
    return _rewrite(threads, arguments)


@kernel()
def largest_sums(weights: Floats, tile_rows: int, tile_columns: int) -> tuple[float, float]:
    """The largest sum of sizes down a column of a tile, and along a row of one."""
    rows, columns = weights.shape
    down = along = np.float32(0)
    for first in range(0, rows, tile_rows):
        sums = np.zeros(columns, np.float32)
        for row in range(first, min(first + tile_rows, rows)):
            for column in range(columns):
                sums[column] += abs(weights[row, column])
        down = max(down, sums.max())
    for first in range(0, columns, tile_columns):
        sums = np.zeros(rows, np.float32)
        for start in range(0, rows, 8):  # eight sums at a time overlap, and their rows stay in cache
            for column in range(first, min(first + tile_columns, columns)):
                for row in range(start, min(start + 8, rows)):
                    sums[np.uint64(row)] += abs(weights[np.uint64(row), np.uint64(column)])
        along = max(along, sums.max())
    return down, along
