"""Arithmetic on LLVM scalars and vectors, so that intrinsics read like formulas.

No operation is fused or reordered, so every processor gives the same bits.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from crossbar_sim.kernels.target import LANES

I16, I32, I64, F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()

ROUNDER = 1.5 * 2**23  # adding it rounds half to even, and leaves the integer in the lowest bits
LN2 = 0.693359375  # the leading bits of log(2), whose multiples are exact


def each_width(builder: Any, count: Any) -> Iterator[int]:
    """Emit a body twice, for the lanes that a run of ``count`` can fill: a whole vector, or else one."""
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES))) as branches:
        for branch, lanes in zip(branches, (LANES, 1), strict=True):
            with branch:
                yield lanes


@contextlib.contextmanager
def each_vector(builder: Any, count: Any, lanes: int) -> Iterator[Any]:
    """Emit a loop over where the vectors of a run start. The last overlaps the one before it."""
    with cgutils.for_range_slice(builder, I64(0), count, I64(lanes)) as (first, _):
        last = builder.sub(count, I64(lanes))
        yield builder.select(builder.icmp_signed("<", first, last), first, last)


def prefetch(builder: Any, pointer: Any) -> None:
    """Start loading the cache line of a float. Any address is safe."""
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, I32(0), I32(3), I32(1)])


class Lanes:
    """An LLVM scalar or vector of 32-bit integers or floats. Python numbers mix with it."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.count: int = getattr(value.type, "count", 0)  # 0 for a scalar
        self.element = value.type.element if self.count else value.type

    @classmethod
    def load(cls, builder: Any, pointer: Any, element: Any, count: int) -> Lanes:
        """Load ``count`` lanes, or a scalar for 0, from an address of any alignment."""
        kind = ir.VectorType(element, count) if count else element
        return cls(builder, builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1))

    def store(self, pointer: Any, used: Any = None) -> None:
        """Store every lane, or only the first ``used``."""
        b = self.builder
        pointer = b.bitcast(pointer, self.value.type.as_pointer())
        if used is None:
            b.store(self.value, pointer, align=1)
            return
        limit = Lanes(b, used).spread(self.count).value
        operands = [self.value, pointer, I32(4), b.icmp_signed("<", limit.type(list(range(self.count))), limit)]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.masked.store.v{self.count}f32.p0"), operands)

    def look_up(self, table: Any) -> Lanes:
        """The floats of ``table`` at these whole numbers."""
        b = self.builder
        indices, found = b.fptosi(self.value, self._type(I32)), self.value
        for lane in map(I32, range(self.count)):
            found = b.insert_element(found, b.load(b.gep(table, [b.extract_element(indices, lane)])), lane)
        return self._new(found)

    def spread(self, count: int) -> Lanes:
        """This scalar in each of ``count`` lanes."""
        blank = ir.VectorType(self.element, count)(ir.Undefined)
        first = self.builder.insert_element(blank, self.value, I32(0))
        return self._new(self.builder.shuffle_vector(first, blank, ir.VectorType(I32, count)([0] * count)))

    @staticmethod
    def join(parts: Sequence[Lanes]) -> Lanes:
        """One vector of all ``parts``, whose number is a power of two."""
        if len(parts) == 1:
            return parts[0]
        low, high = Lanes.join(parts[: len(parts) // 2]), Lanes.join(parts[len(parts) // 2 :])
        return low._shuffle(high, range(2 * low.count))

    def split(self, count: int) -> list[Lanes]:
        """The inverse of ``join``."""
        return [self._shuffle(self, range(first, first + count)) for first in range(0, self.count, count)]

    def total(self) -> Lanes:
        """The sum of all lanes, as a scalar."""
        if self.count == 1:
            return self._new(self.builder.extract_element(self.value, I32(0)))
        low, high = self.split(self.count // 2)
        return (low + high).total()

    def _shuffle(self, other: Lanes, lanes: range) -> Lanes:
        return self._new(
            self.builder.shuffle_vector(self.value, other.value, ir.VectorType(I32, len(lanes))(list(lanes)))
        )

    def _new(self, value: Any) -> Lanes:
        return Lanes(self.builder, value)

    def _type(self, element: Any) -> Any:
        return ir.VectorType(element, self.count) if self.count else element

    def _operand(self, other: Lanes | float) -> Any:
        if isinstance(other, Lanes):
            return other.value
        return self.value.type([other] * self.count if self.count else other)

    def _binary(self, integer: str, real: str, other: Lanes | float) -> Lanes:
        name = real if self.element == F32 else integer
        return self._new(getattr(self.builder, name)(self.value, self._operand(other)))

    def __add__(self, other: Lanes | float) -> Lanes:
        return self._binary("add", "fadd", other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self._binary("sub", "fsub", other)

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self._binary("mul", "fmul", other)

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self._binary("sdiv", "fdiv", other)

    def __xor__(self, other: Lanes | int) -> Lanes:
        return self._new(self.builder.xor(self.value, self._operand(other)))

    def __and__(self, other: Lanes | int) -> Lanes:
        return self._new(self.builder.and_(self.value, self._operand(other)))

    def __or__(self, other: Lanes | int) -> Lanes:
        return self._new(self.builder.or_(self.value, self._operand(other)))

    def __rshift__(self, bits: int) -> Lanes:
        return self._new(self.builder.lshr(self.value, self._operand(bits)))

    def to_float(self) -> Lanes:
        return self if self.element == F32 else self._new(self.builder.sitofp(self.value, self._type(F32)))

    def view(self, element: Any) -> Lanes:
        return self._new(self.builder.bitcast(self.value, self._type(element)))

    def call(self, name: str, *others: Lanes) -> Lanes:
        """Apply the LLVM float intrinsic ``name``."""
        operands = [self.value, *(other.value for other in others)]
        kind = ir.FunctionType(self.value.type, [self.value.type] * len(operands))
        name = f"llvm.{name}.v{self.count}f32" if self.count else f"llvm.{name}.f32"
        return self._new(self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), operands))

    def clip(self, low: Lanes | float, high: Lanes | float) -> Lanes:
        b, floor, ceiling = self.builder, self._operand(low), self._operand(high)
        below = b.select(b.fcmp_ordered("<", self.value, ceiling), self.value, ceiling)
        return self._new(b.select(b.fcmp_ordered(">", below, floor), below, floor))

    def polynomial(self, coefficients: Sequence[float]) -> Lanes:
        """Horner's rule, with the constant term first."""
        total = self * coefficients[-1] + coefficients[-2]
        for coefficient in reversed(coefficients[:-2]):
            total = total * self + coefficient
        return total

    def expm1(self) -> Lanes:
        """exp(x) - 1, with x held within 80 of 0: a power of two, times the series of the rest."""
        x = self.clip(-80.0, 80.0)
        shifted = x * math.log2(math.e) + ROUNDER
        whole, power = shifted - ROUNDER, ((shifted.view(I32) + 127) * (1 << 23)).view(F32)
        rest = x - whole * LN2 - whole * (math.log(2) - LN2)
        return power * rest * rest.polynomial([1 / math.factorial(n) for n in range(1, 8)]) + (power - 1.0)

    def sigmoid(self) -> Lanes:
        return self._new(self._operand(1.0)) / ((self * -1.0).expm1() + 2.0)

    def tanh(self) -> Lanes:
        grown = (self + self).expm1()
        return grown / (grown + 2.0)

    def relu(self) -> Lanes:
        return self.clip(0.0, math.inf)

    def add_products(self, x: Lanes, g: Lanes) -> Lanes:
        """``self + x * g``. A 32-bit integer lane holds two int16, and gains a product for each that ``x`` has.

        LLVM turns the integer pattern into vpdpwssd or pmaddwd where the processor has one.
        """
        if self.element == F32:
            return x.call("fma", g, self)
        b, pairs = self.builder, 2 * self.count
        if x.element == I16:  # the fence hides the zeros, for LLVM would simplify the pattern away
            x = self._new(b.zext(x.value, self.value.type)).view(F32).call("arithmetic.fence")
        narrow, wide = ir.VectorType(I16, pairs), ir.VectorType(I32, pairs)
        products = b.mul(b.sext(b.bitcast(x.value, narrow), wide), b.sext(b.bitcast(g.value, narrow), wide))
        even, odd = (b.shuffle_vector(products, products, self.value.type(list(range(o, pairs, 2)))) for o in (0, 1))
        return self + self._new(b.add(even, odd))
