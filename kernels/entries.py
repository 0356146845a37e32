"""Rewriting a packed matrix in place, so that an array that learns is never packed again for a step.

A *line* is what one step of one vector holds, as ``layout`` describes. Only lines with a changed weight are stored.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.lanes import F32, I32, I64, ROUNDER, Lanes
from crossbar_sim.kernels.pulse_block import WIDTH
from crossbar_sim.kernels.target import LANES
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float32]

RUN = 8  # steps that a thread takes at a time


class Entries(NamedTuple):
    """A packed matrix, with the ``rows`` and ``vectors`` of its layout."""

    packed: NDArray[np.int16 | np.float32]
    rows: NDArray[np.int32]
    vectors: NDArray[np.void]
    transposed: bool  # whether it holds the transpose of the weights
    limit: np.float32  # the largest weight that it can hold
    per_weight: np.float32  # what a weight of 1 is stored as


class Variances(NamedTuple):
    """The packed read noise. An entry is a quadratic in its weight, times the largest that it can be."""

    variances: NDArray[np.int16 | np.float32]
    largest: NDArray[np.int16 | np.float32]  # laid out in the same way
    constant: Floats  # the coefficients: shaped like the weights, or with a single row that serves all
    linear: Floats
    square: Floats


class _Line:
    """Emits the storing of one line. Its lanes run along a row of the weights, or else down a column."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any, down: bool) -> None:
        self.b = builder
        self.down = down
        self.whole = signature.args[1].types[0].dtype == types.int16
        self.given: dict[str, Any] = {}
        self.shapes: dict[str, Any] = {}
        members = [("weights", signature.args[0], arguments[0])]
        for group, values in zip(signature.args[1:3], arguments[1:3], strict=True):
            if group != types.none:
                members += zip(group.fields, group.types, cgutils.unpack_tuple(builder, values), strict=True)
        for name, kind, value in members:
            self.given[name] = value
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, value)
                self.given[name], self.shapes[name] = array.data, cgutils.unpack_tuple(builder, array.shape)
        self.line, self.step, self.first = arguments[3:6]

    def spread(self, value: Any) -> Lanes:
        return Lanes(self.b, value).spread(LANES)

    def values(self, table: str, index: Any) -> Lanes:
        """The lanes of a table that is shaped like the weights, for the packed matrix's row ``index``."""
        b = self.b
        rows, columns = self.shapes[table]

        def at(row: Any, column: Any) -> Any:
            row = b.select(b.icmp_signed("<", row, rows), row, I64(0))
            return b.gep(self.given[table], [b.add(b.mul(row, columns), column)])

        if not self.down:
            return Lanes.load(b, at(index, self.first), F32, LANES)
        found = ir.VectorType(F32, LANES)(ir.Undefined)
        for lane in range(LANES):
            found = b.insert_element(found, b.load(at(b.add(self.first, I64(lane)), index)), I32(lane))
        return Lanes(b, found)

    def at_line(self, table: str) -> Any:
        return self.b.gep(self.given[table], [self.b.mul(self.line, I64(LANES * (1 + self.whole)))])

    def store(self, table: str, halves: list[Lanes]) -> None:
        """Store the floats of a step's one row, or round those of its two rows to int16."""
        if self.whole:
            first, second = ((half + ROUNDER).view(I32) for half in halves)
            halves = [(first & 0xFFFF) | (second * 0x10000)]
        halves[0].store(self.at_line(table))

    def largest_variances(self) -> list[Lanes]:
        stored = Lanes.load(self.b, self.at_line("largest"), I32 if self.whole else F32, LANES)
        return [(stored & 0xFFFF).to_float(), (stored >> 16).to_float()] if self.whole else [stored]

    def emit(self) -> None:
        b, pair = self.b, 1 + self.whole
        limit = self.spread(self.given["limit"])
        stored, shares = [], []
        for place in range(pair):
            index = b.sext(b.load(b.gep(self.given["rows"], [b.add(b.mul(self.step, I64(pair)), I64(place))])), I64)
            exists = b.icmp_signed(">=", index, I64(0))
            index = b.select(exists, index, I64(0))
            weights = self.values("weights", index).clip(limit * -1.0, limit)
            stored.append(weights * self.spread(b.select(exists, self.given["per_weight"], F32(0))))
            if "variances" in self.given:
                slope = self.values("square", index) * weights + self.values("linear", index)
                shares.append((slope * weights + self.values("constant", index)).clip(0.0, 1.0))
        self.store("packed", stored)
        if shares:
            self.store("variances", [a * b for a, b in zip(shares, self.largest_variances(), strict=True)])


def _storing(down: bool) -> Any:
    @intrinsic
    def store(typing: Any, weights: Any, entries: Any, variances: Any, line: Any, step: Any, first: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            _Line(context, builder, signature, arguments, down).emit()
            return context.get_dummy_value()

        return types.void(weights, entries, variances, types.intp, types.intp, types.intp), emit

    return store


_store_along, _store_down = _storing(down=False), _storing(down=True)


@inner()
def _rewrite_share(
    thread: int,
    threads: int,
    weights: Floats,
    changed: NDArray[np.uint8],
    bit: int,
    entries: Entries,
    variances: Variances | None,
) -> int:
    rows, vectors = entries.rows, entries.vectors
    steps = len(rows)
    marks = np.empty(changed.shape[1], np.uint8)
    if entries.transposed:
        for vector in range(thread, len(vectors), threads):
            first = vectors[vector]["column"]
            marks[:] = 0
            for row in range(first, first + vectors[vector]["used"]):
                for block in range(len(marks)):
                    marks[block] |= changed[row, block]
            for step in range(steps):
                if (marks[rows[step, 0] // WIDTH] | marks[max(rows[step, 0], rows[step, -1]) // WIDTH]) & bit:
                    _store_down(weights, entries, variances, vector * steps + step, step, first)
        return 0
    for start in range(thread * RUN, steps, threads * RUN):
        for step in range(start, min(start + RUN, steps)):
            one, other = rows[step, 0], max(rows[step, 0], rows[step, -1])
            if other >= len(changed):  # the weights may fill only the first rows
                other = one
            if one < len(changed):
                for block in range(len(marks)):
                    marks[block] = changed[one, block] | changed[other, block]
                for vector in range(len(vectors)):
                    first = np.uint64(vectors[vector]["column"])
                    if (
                        marks[first // np.uint64(WIDTH)] | marks[(first + np.uint64(LANES - 1)) // np.uint64(WIDTH)]
                    ) & bit:
                        _store_along(weights, entries, variances, vector * steps + step, step, first)
    return 0


_rewrite = shared(_rewrite_share)


@kernel()
def rewrite(
    threads: int, weights: Floats, changed: NDArray[np.uint8], bit: int, entries: Entries, variances: Variances | None
) -> None:
    """Store each block of ``weights`` that has ``bit`` set in ``changed``, and clear that bit.

    ``variances`` is None without read noise.
    """
    _rewrite(threads, (weights, changed, bit, entries, variances))
    marks = changed.reshape(-1)
    for i in range(len(marks)):
        marks[i] &= ~bit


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
    return float(down), float(along)
