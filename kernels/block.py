"""The innermost block of the tile read, generated as portable LLVM vector code.

A block takes a few samples through a few vectors of columns. For each pass it sums products in registers, adds read
noise and applies the ADC; then it rescales the digital sum. The type of the codes selects int16 or float32.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from crossbar_sim.kernels.lanes import F32, I16, I32, I64, Lanes, prefetch
from crossbar_sim.kernels.layout import PASS, VECTOR
from crossbar_sim.kernels.noise import emit_normal
from crossbar_sim.kernels.target import LANES

OVERLAP = 4  # vectors of noise drawn at once

Grid = list[list[Lanes]]  # by sample, then by vector

_RECORDS: dict[str, Any] = {"passes": PASS, "vectors": VECTOR}


class _Block:
    """Emits one block. Each array in ``given`` is a pointer to its data."""

    def __init__(self, builder: Any, given: dict[str, Any], kinds: dict[str, Any], samples: int, vectors: int) -> None:
        self.b = builder
        self.given = given
        self.samples, self.vectors = range(samples), range(vectors)
        integer = kinds["codes"].dtype == types.int16
        self.element = I32 if integer else F32
        self.pair = 2 if integer else 1  # rows in a step
        self.present = {name for name, kind in kinds.items() if kind != types.none}
        self.diagonal = "diagonal" in self.present
        self.pitch = builder.add(given["width"], I64(LANES))  # of the tables that have a row for each pass
        self.columns = [self.field("vectors", builder.add(given["vector"], I64(n)), "column") for n in self.vectors]

    def at(self, array: str, *indices: Any) -> Any:
        pointer = self.given[array]
        for index in indices:
            pointer = self.b.gep(pointer, [I64(index) if isinstance(index, int) else index])
        return pointer

    def item(self, array: str, *indices: Any) -> Any:
        return self.b.sext(self.b.load(self.at(array, *indices)), I64)

    def field(self, array: str, index: Any, name: str) -> Any:
        """A field of a record, widened to 64 bits."""
        kind, offset = _RECORDS[array].fields[name]
        element = ir.IntType(8 * kind.itemsize)
        record = self.b.bitcast(self.at(array, index), cgutils.voidptr_t)
        value = self.b.load(self.b.bitcast(self.b.gep(record, [I64(offset)]), element.as_pointer()))
        return self.b.sext(value, I64)

    def spread(self, value: Any) -> Lanes:
        return Lanes(self.b, value).spread(LANES)

    def by_column(self, array: str, *indices: Any) -> list[Lanes]:
        return [Lanes.load(self.b, self.at(array, *indices, column), F32, LANES) for column in self.columns]

    def zeros(self, element: Any, vectors: int) -> list[list[Any]]:
        zero = ir.VectorType(element, LANES)(None)
        return [[cgutils.alloca_once_value(self.b, zero) for _ in range(vectors)] for _ in self.samples]

    def contents(self, slots: list[list[Any]]) -> Grid:
        return [[Lanes(self.b, self.b.load(slot)) for slot in row] for row in slots]

    def inputs(self, codes: Any) -> list[Lanes]:
        """What each vector multiplies by: one step's codes in every lane, or else a channel of its own in each."""
        b = self.b
        if not self.diagonal:
            return [Lanes.load(b, codes, self.element, 0).spread(LANES)] * len(self.vectors)
        places = [b.gep(codes, [b.sub(column, self.columns[0])]) for column in self.columns]
        return [Lanes.load(b, place, F32 if self.element == F32 else I16, LANES) for place in places]

    def sums(self, codes: str, plane: Any, lines: list[Any], first: Any, end: Any) -> Grid:
        """Codes times the entries of the vectors at ``lines``, summed over the steps from ``first`` to ``end``."""
        b = self.b
        sums = self.zeros(self.element, len(lines))
        line = I64(LANES * self.pair)
        base = b.add(self.field("vectors", self.given["vector"], "channel"), b.mul(plane, self.given["plane"]))
        patches = [self.at(codes, base, self.item("starts", self.given["sample"], m)) for m in self.samples]
        with cgutils.for_range(b, end, start=first) as step:
            offset = self.item("steps", step.index)
            gs = [Lanes.load(b, b.gep(at, [b.mul(step.index, line)]), self.element, LANES) for at in lines]
            for patch, row in zip(patches, sums, strict=True):
                for x, g, slot in zip(self.inputs(b.gep(patch, [offset])), gs, row, strict=False):
                    b.store(Lanes(b, b.load(slot)).add_products(x, g).value, slot)
        return [[total.to_float() for total in row] for row in self.contents(sums)]

    def products(self, codes: str, matrix: str, number: Any) -> Grid:
        """One pass's sums of code times matrix entry."""
        b = self.b
        first, end, start, bit = (
            self.field("passes", number, name) for name in ("first_step", "end_step", "matrix_start", "bit")
        )
        length = b.mul(self.given["step_count"], I64(LANES * self.pair))
        lines = [self.at(matrix, start, b.mul(b.add(self.given["vector"], I64(n)), length)) for n in self.vectors]
        return self.sums(codes, bit, lines, first, end)

    def deviations(self, number: Any) -> Callable[[int, int], Lanes]:
        """A function that emits the size of one pass's noise, in ADC codes, for a sample and a vector.

        Independent devices, and the ADC's own noise, sum to one Gaussian for each column.
        """
        row = self.b.mul(number, self.pitch)
        outputs = self.by_column("output_sigmas", row) if "output_sigmas" in self.present else None
        if outputs and "sigmas" not in self.present:
            return lambda m, n: outputs[n]
        variances = self.products("squares", "variances", number)
        if "cancelling" in self.present:
            sums, cancelling = self.products("codes", "variances", number), self.by_column("cancelling", row)
            for m, n in itertools.product(self.samples, self.vectors):
                variances[m][n] = (variances[m][n] - sums[m][n] * cancelling[n] * sums[m][n]).relu()
        sigmas = self.by_column("sigmas", row)
        if outputs:
            return lambda m, n: (variances[m][n] * sigmas[n] * sigmas[n] + outputs[n] * outputs[n]).call("sqrt")
        return lambda m, n: variances[m][n].call("sqrt") * sigmas[n]

    def noise(self, number: Any) -> dict[tuple[int, int], Lanes]:
        """One pass's noise in ADC codes, by sample and vector."""
        b = self.b
        deviation = self.deviations(number)
        first = b.mul(number, self.given["width"])
        lanes = Lanes(b, ir.VectorType(I32, LANES)(list(range(LANES))))
        counters = [self.spread(b.trunc(b.add(first, column), I32)) + lanes for column in self.columns]
        keys = [b.load(self.at("keys", self.given["sample"], m)) for m in self.samples]
        upper = [self.spread(b.trunc(b.lshr(key, I64(32)), I32)) for key in keys]
        lower = [self.spread(b.trunc(key, I32)) for key in keys]
        # A draw is one long chain of operations. Several as one wide vector are interleaved, and overlap.
        cells = [(m, n) for m in self.samples for n in self.vectors]
        noise = {}
        size = math.gcd(len(cells), OVERLAP)
        for start in range(0, len(cells), size):
            group = cells[start : start + size]
            draws = emit_normal(
                key=Lanes.join([upper[m] for m, _ in group]),
                counter=Lanes.join([counters[n] for _, n in group]),
                lower_key=Lanes.join([lower[m] for m, _ in group]),
            )
            for (m, n), draw in zip(group, draws.split(LANES), strict=True):
                noise[m, n] = deviation(m, n) * draw
        return noise

    def code(self, level: Lanes, top: Lanes) -> Lanes:
        """What the ADC makes of ``level``."""
        b = self.b
        level = level.clip(top * -1.0, top)
        if "inl" in self.present:
            middle = b.sdiv(self.given["inl_count"], I64(2))
            entries_per_code = self.spread(b.sitofp(middle, F32)) / top
            level = level - (level * entries_per_code).call("rint").look_up(self.at("inl", middle))
            level = level.clip(top * -1.0, top)
        return level.call("rint")

    def add_pass(self, totals: list[list[Any]], number: Any) -> None:
        b = self.b
        noise = self.noise(number) if "seed" in self.present else None
        currents = self.products("codes", "weights", number)
        scales = self.by_column("scales", b.mul(number, self.pitch))
        weights = self.by_column("code_weights", b.mul(number, self.pitch))
        offsets = self.by_column("adc_offsets", b.mul(number, self.pitch)) if "adc_offsets" in self.present else None
        top = self.spread(b.fptrunc(self.given["adc_top"], F32))
        ideal = b.fcmp_ordered("==", self.given["adc_top"], ir.DoubleType()(0))
        for m in self.samples:
            if "shifts" in self.present:
                row = b.add(b.mul(b.add(self.given["sample"], I64(m)), self.given["pass_count"]), number)
                shifts = self.by_column("shifts", b.mul(row, self.pitch))
                currents[m] = [current + shift for current, shift in zip(currents[m], shifts, strict=True)]
            for n in self.vectors:
                level = currents[m][n] * scales[n] + noise[m, n] if noise else currents[m][n] * scales[n]
                code = self.code(level + offsets[n] if offsets else level, top)
                if self.element == F32:
                    code = Lanes(b, b.select(ideal, level.value, code.value))
                b.store(b.fadd(b.load(totals[m][n]), (code * weights[n]).value), totals[m][n])

    def add_codes(self, totals: list[list[Any]], tile: Any) -> None:
        """Add the weighted sum of a tile's DAC codes, which digital logic knows without an ADC."""
        b = self.b
        steps = [self.item("tile_steps", tile, end) for end in range(2)]
        lines = [self.at("row_weights")] * (len(self.vectors) if self.diagonal else 1)
        weights = self.by_column("sum_weights", b.mul(tile, self.pitch))
        for slots, sums in zip(totals, self.sums("codes", self.given["code_plane"], lines, *steps), strict=True):
            for slot, weight, total in zip(slots, weights, itertools.cycle(sums)):
                b.store(b.fadd(b.load(slot), (total * weight).value), slot)

    def emit(self) -> None:
        b = self.b
        totals = self.zeros(F32, len(self.vectors))
        rows = [b.mul(b.add(self.given["sample"], I64(m)), self.given["width"]) for m in self.samples]
        for row, column in itertools.product(rows, self.columns):
            prefetch(b, self.at("out", row, column, LANES - 1))
        with cgutils.for_range(b, self.given["pass_count"]) as loop:
            self.add_pass(totals, loop.index)
        if "row_weights" in self.present:
            with cgutils.for_range(b, self.given["tile_count"]) as loop:
                self.add_codes(totals, loop.index)
        gains, offsets = self.by_column("gains"), self.by_column("offsets")
        sums = self.contents(totals)
        outputs = [
            (sums[m][n] * gains[n] + offsets[n], self.at("out", rows[m], self.columns[n]))
            for m, n in itertools.product(self.samples, self.vectors)
        ]
        used = b.trunc(self.field("vectors", self.given["vector"], "used"), I32)
        with b.if_else(b.icmp_signed("==", used, I32(LANES)), likely=True) as branches:
            for branch, lanes in zip(branches, (None, used), strict=True):
                with branch:
                    for value, pointer in outputs:
                        value.store(pointer, lanes)


@intrinsic(prefer_literal=True)
def read_block(typing: Any, samples: Any, vectors: Any, sample: Any, vector: Any, job: Any, packed: Any) -> Any:
    """Read ``samples`` samples from ``sample`` on through ``vectors`` vectors from ``vector`` on.

    ``job`` is a ``read.Job`` and ``packed`` a ``layout.Packed``. The two counts must be constants.
    """
    if not (isinstance(samples, types.IntegerLiteral) and isinstance(vectors, types.IntegerLiteral)):
        return None
    kinds = {name: kind for group in (job, packed) for name, kind in zip(group.fields, group.types, strict=True)}

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(b, arguments[4]) + cgutils.unpack_tuple(b, arguments[5])
        given = {"sample": arguments[2], "vector": arguments[3]}
        shapes = {}
        for (name, kind), value in zip(kinds.items(), values, strict=True):
            given[name] = value
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, b, value)
                given[name], shapes[name] = array.data, cgutils.unpack_tuple(b, array.shape)
        given["width"] = shapes["out"][1]
        given["step_count"] = shapes["steps"][0]
        given["pass_count"] = shapes["passes"][0]
        given["inl_count"] = shapes.get("inl", [None])[0]
        given["tile_count"] = b.sub(shapes["tile_steps"][0], I64(1))
        _Block(b, given, kinds, samples.literal_value, vectors.literal_value).emit()
        return context.get_dummy_value()

    return types.void(samples, vectors, types.intp, types.intp, job, packed), emit
