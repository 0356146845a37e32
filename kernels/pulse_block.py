"""What pulses do to a block of neighbouring devices, generated as portable LLVM vector code.

The pulses that a device takes from one sample all have one sign. They are applied in *bursts*, over which its step
changes by at most ``BURST_CHANGE``. A burst has the mean and the variance of its pulses to second order, and is clipped
to the bounds once. Tabulated steps, and steps that change faster, go pulse by pulse.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbar_sim.kernels.lanes import F32, I32, I64, ROUNDER, Lanes, prefetch
from crossbar_sim.kernels.noise import SPLITMIX, emit_uniform

WIDTH = 16  # devices in a block, on every processor
BURST_CHANGE = 0.125
BURST_BEND = 0.5  # the share by which the slope of a curved shape may change over a burst
SLOTS = 31  # in a train. It is a bit for each slot, and the top bit is the line's sign
EXP2 = 1.0, 0.69328293, 0.24221097, 0.05500893  # 2^x from -0.5 to 0.5, with the constant term first
POOL_BITS = 12  # of the number of normal deviates that noise is drawn from

LINEAR, SOFT, EXPONENTIAL, TABULATED = range(4)
"""A pulse moves the state ``v`` of a device with the bounds ``low`` and ``high`` by its step times a shape:

    LINEAR        1 + slope * v
    SOFT          1 + slope * v / (high going up, and low going down)
    EXPONENTIAL   max(0, 1 - amplitude * exp(slope * v / (high - low)))
    TABULATED     a random row of the table, whose nodes are equally spaced from low to high
"""

STATE, STEPS, BOUNDS, PULSES, ENERGY = range(5)
FIELDS = 5
"""What is held for each device, in 32 bits each. ``PULSES``, an integer, and ``ENERGY`` are since they were cleared.

Memory traffic limits the speed. So ``STEPS`` and ``BOUNDS`` are *pairs*: two bfloat16 factors on the nominal device's
values, with that for up in the upper half and that for down in the lower.
"""


class Response(NamedTuple):
    """What all devices of an array have in common."""

    kind: int
    nominal: NDArray[np.void]  # (2,) of DIRECTION: up, then down
    table: NDArray[np.float32]  # (2, equally likely rows, nodes)
    pool: NDArray[np.float32]  # (2^POOL_BITS + WIDTH,): sizes of normal deviates, and then the first ones again
    noise: np.float32  # of a pulse, relative to its step
    additive: bool  # whether that noise is the same at any state
    write_noise: np.float32  # in units of weight


DIRECTION = np.dtype(
    [
        ("step", np.float32),  # negative going down
        ("bound", np.float32),
        ("slope", np.float32),
        ("amplitude", np.float32),
        ("energy", np.float32),  # of a pulse at the state 0, in any unit
        ("energy_slope", np.float32),  # what a unit of state adds to that
    ]
)


class Cells(NamedTuple):
    """The devices of an array. Its columns are padded to whole blocks.

    ``slopes`` and ``references`` have a single row where all rows are alike.
    """

    fields: NDArray[np.float32]  # (rows, blocks, FIELDS, WIDTH)
    slopes: NDArray[np.uint32]  # (rows, columns): pairs
    references: NDArray[np.float32]  # (rows, columns)
    weights: NDArray[np.float32]  # (rows, columns): what reads see. It is the state less the reference, with noise
    changed: NDArray[np.uint8]  # (rows, blocks): all bits are set when a block changes, and each reader clears one


class Shape(NamedTuple):
    """The factor on each device's step, and how that goes on."""

    size: Lanes
    derivative: Lanes | None  # by the state, or None if the shape must go pulse by pulse
    bend: Lanes | None = None  # the derivative of the logarithm of that, unless the shape is straight


class _Start(NamedTuple):
    """The devices before a burst."""

    state: Lanes
    factor: Lanes  # on the nominal step
    step: Lanes
    size: Lanes  # of the shape
    change: Lanes | None  # of the step in one pulse, relative to itself
    pace: Lanes | None  # the size of ``change``, or more where the shape bends. It limits a burst


class _Emitter:
    """Emits the work on one block. Each array in ``given`` is a pointer to its data."""

    up: Any  # which devices go up

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.b = builder
        self.context = context
        self.given: dict[str, Any] = {}
        self.shapes: dict[str, Any] = {}
        for group, values in zip(signature.args[:2], arguments, strict=False):
            for member in zip(group.fields, group.types, cgutils.unpack_tuple(builder, values), strict=True):
                self.take(*member)
        self.take("sent", signature.args[2], arguments[2])
        self.take("lines", signature.args[3], arguments[3])
        self.line, self.row, self.block, self.key = arguments[4:8]
        self.number = self.block_of(self.row)

    def take(self, name: str, kind: Any, value: Any) -> None:
        self.given[name] = value
        if isinstance(kind, types.Array):
            array = self.context.make_array(kind)(self.context, self.b, value)
            self.given[name] = array.data
            self.shapes[name] = cgutils.unpack_tuple(self.b, array.shape)

    def block_of(self, row: Any) -> Any:
        return self.b.add(self.b.mul(row, self.shapes["fields"][1]), self.block)

    def spread(self, value: Any) -> Lanes:
        return Lanes(self.b, value).spread(WIDTH)

    def constant(self, value: float) -> Lanes:
        return self.spread(F32(value))

    def load(self, pointer: Any, element: Any = F32) -> Lanes:
        return Lanes.load(self.b, pointer, element, WIDTH)

    def at(self, array: str, block: Any) -> Any:
        return self.b.gep(self.given[array], [self.b.mul(block, I64(WIDTH))])

    def field_at(self, field: int) -> Any:
        return self.at("fields", self.b.add(self.b.mul(self.number, I64(FIELDS)), I64(field)))

    def of_line(self) -> Lanes:
        """This block's part of the line that says which pulses to send."""
        return self.load(self.at("lines", self.block_of(self.line)), I32)

    def own_or_shared(self, array: str, element: Any) -> Lanes:
        shared = self.b.icmp_signed("==", self.shapes[array][0], I64(1))
        return self.load(self.at(array, self.b.select(shared, self.block, self.number)), element)

    def below(self, left: Lanes, right: Lanes) -> Any:
        return self.b.fcmp_ordered("<", left.value, right.value)

    def where(self, condition: Any, yes: Lanes, no: Lanes) -> Lanes:
        return Lanes(self.b, self.b.select(condition, yes.value, no.value))

    def least(self, left: Lanes, right: Lanes) -> Lanes:
        return self.where(self.below(left, right), left, right)

    def positive(self, values: Lanes) -> Any:
        return self.below(self.constant(0.0), values)

    def any(self, conditions: Any) -> Any:
        bits = ir.IntType(WIDTH)
        return self.b.icmp_unsigned("!=", self.b.bitcast(conditions, bits), bits(0))

    def whole(self, values: Lanes) -> Lanes:
        return Lanes(self.b, self.b.fptosi(values.value, ir.VectorType(I32, WIDTH)))

    def nominal(self, name: str) -> list[Lanes]:
        """A field of ``DIRECTION``, for up and for down."""
        b, names = self.b, DIRECTION.names or ()
        floats = b.bitcast(self.given["nominal"], F32.as_pointer())
        return [self.spread(b.load(b.gep(floats, [I64(side * len(names) + names.index(name))]))) for side in range(2)]

    def directed(self, name: str) -> Lanes:
        """A field of ``DIRECTION``, for the way that each device goes."""
        return self.where(self.up, *self.nominal(name))

    def factors(self, pairs: Lanes) -> list[Lanes]:
        return [(pairs & 0xFFFF0000).view(F32), (pairs * 0x10000).view(F32)]

    def bounds(self) -> list[Lanes]:
        """Each device's highest state, and its lowest."""
        factors = self.factors(self.load(self.field_at(BOUNDS), I32))
        return [bound * factor for bound, factor in zip(self.nominal("bound"), factors, strict=True)]

    def slope(self) -> Lanes:
        return self.directed("slope") * self.where(self.up, *self.factors(self.own_or_shared("slopes", I32)))

    def mixed(self, key: Any) -> Any:
        """64 random bits for this block."""
        b = self.b
        bits = b.xor(key, self.number)
        for multiplier in SPLITMIX[1:]:
            bits = b.mul(bits, I64(multiplier))
            bits = b.xor(bits, b.lshr(bits, I64(32)))
        return bits

    def normal(self, bits: Any) -> Lanes:
        """Normal deviates from 28 random bits: a random stretch of the pool, with a random sign for each.

        A hash and a quantile for each device would take longer than all the rest of a pulse.
        """
        b = self.b
        start = b.and_(b.lshr(bits, I64(WIDTH)), I64(2**POOL_BITS - 1))
        sizes = self.load(b.gep(self.given["pool"], [start]))
        negative = b.bitcast(b.trunc(bits, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
        return self.where(negative, sizes * -1.0, sizes)

    def gather(self, array: str, indices: Lanes) -> Lanes:
        b = self.b
        found = ir.VectorType(F32, WIDTH)(ir.Undefined)
        for lane in map(I32, range(WIDTH)):
            value = b.load(b.gep(self.given[array], [b.extract_element(indices.value, lane)]))
            found = b.insert_element(found, value, lane)
        return Lanes(b, found)

    def linear(self, state: Lanes, bits: Any) -> Shape:
        slope = self.slope()
        return Shape(_fma(slope, state, self.constant(1.0)), slope)

    def soft(self, state: Lanes, bits: Any) -> Shape:
        slope = self.slope() / self.where(self.up, *self.bounds())
        return Shape(_fma(slope, state, self.constant(1.0)), slope)

    def exponential(self, state: Lanes, bits: Any) -> Shape:
        high, low = self.bounds()
        slope = self.directed("slope") / (high - low)
        term = self.scaled_exp2(self.directed("amplitude") * -1.0, slope * (state * math.log2(math.e)))
        return Shape((term + 1.0).relu(), term * slope, bend=slope)

    def scaled_exp2(self, factor: Lanes, x: Lanes) -> Lanes:
        """``factor * 2^x``, to 1 part in 10,000. ``Lanes.expm1`` is exact, but its chain is three times as long."""
        x = x.clip(-80.0, 80.0)
        shifted = x + ROUNDER
        rest, power = x - (shifted - ROUNDER), ((shifted.view(I32) + 127) * (1 << 23)).view(F32)
        c0, c1, c2, c3 = map(self.constant, EXP2)
        return _fma(_fma(rest, c3, c2), rest * rest, _fma(rest, c1, c0)) * (factor * power)

    def tabulated(self, state: Lanes, bits: Any) -> Shape:
        b = self.b
        high, low = self.bounds()
        _, rows, nodes = (self.spread(b.trunc(size, I32)) for size in self.shapes["table"])
        position = ((state - low) / (high - low)).clip(0.0, 1.0) * (nodes.to_float() - 1.0)
        node = self.whole(self.least(position, nodes.to_float() - 2.0))
        lanes = Lanes(b, ir.VectorType(I32, WIDTH)(list(range(WIDTH))))
        row = self.whole(emit_uniform(self.spread(b.trunc(self.mixed(b.not_(bits)), I32)), lanes) * rows.to_float())
        place = self.where(self.up, row, row + rows) * nodes + node
        left, right = self.gather("table", place), self.gather("table", place + 1)
        return Shape(left + (right - left) * (position - node.to_float()), None)

    def pulse(self, counts: Lanes, up: Any) -> None:
        """Give each device its count of pulses, an integer."""
        b = self.b
        self.up = up
        for total in self.field_at(PULSES), self.given["sent"]:
            (self.load(total, I32) + counts).store(total)
        b.store(ir.IntType(8)(255), b.gep(self.given["changed"], [self.number]))
        done = b.append_basic_block("pulsed")
        switch = b.switch(self.given["kind"], done)
        shapes = {LINEAR: self.linear, SOFT: self.soft, EXPONENTIAL: self.exponential, TABULATED: self.tabulated}
        for kind, shape in shapes.items():
            b.position_at_end(b.append_basic_block())
            switch.add_case(kind, b.block)
            self.bursts(shape, counts.to_float())
            b.branch(done)
        b.position_at_end(done)

    def bursts(self, shape: Callable[[Lanes, Any], Shape], counts: Lanes) -> None:
        """Emit bursts until no device has pulses left.

        The work is one long chain of operations. Most blocks need a single burst, and so get a path on which nothing
        waits for its length.
        """
        b = self.b
        bits = self.mixed(self.key)
        start = self.start(shape, bits)
        several = self.below(self.constant(1.0), counts)
        if start.pace is not None:
            several = b.and_(several, self.below(self.constant(BURST_CHANGE), start.pace * counts))
        with b.if_else(self.any(several), likely=False) as (in_parts, at_once):
            with at_once:
                self.burst(start, counts, bits)
            with in_parts:
                left_slot, bits_slot = cgutils.alloca_once_value(b, counts.value), cgutils.alloca_once_value(b, bits)
                loop, end = b.append_basic_block("burst"), b.append_basic_block()
                b.branch(loop)
                b.position_at_end(loop)
                left, bits = Lanes(b, b.load(left_slot)), b.load(bits_slot)
                start = self.start(shape, bits)
                pulses = self.least(left, self.longest(start))
                self.burst(start, pulses, bits)
                left = left - pulses
                b.store(left.value, left_slot)
                b.store(self.mixed(bits), bits_slot)
                b.cbranch(self.any(self.positive(left)), loop, end)
                b.position_at_end(end)

    def start(self, shape: Callable[[Lanes, Any], Shape], bits: Any) -> _Start:
        state = self.load(self.field_at(STATE))
        factor = self.where(self.up, *self.factors(self.load(self.field_at(STEPS), I32)))
        step = self.directed("step") * factor
        size, derivative, bend = shape(state, bits)
        if derivative is None:
            return _Start(state, factor, step, size, change=None, pace=None)
        change = step * derivative
        pace = change.call("fabs")
        if bend is not None:
            bending = (step * size * bend).call("fabs") * (BURST_CHANGE / BURST_BEND)
            pace = self.where(self.below(pace, bending), bending, pace)
        return _Start(state, factor, step, size, change, pace)

    def longest(self, start: _Start) -> Lanes:
        """The most pulses that can go in one burst."""
        one = self.constant(1.0)
        if start.pace is None:
            return one
        fitting = (self.constant(BURST_CHANGE) / start.pace).call("floor")
        return self.where(self.below(fitting, one), one, fitting)

    def burst(self, start: _Start, pulses: Lanes, bits: Any) -> None:
        """Apply so many pulses at once, with the step that each device has halfway through them."""
        state, one = start.state, self.constant(1.0)
        halfway = one if start.change is None else _fma(start.change, (pulses - 1.0) * 0.5, one)
        size = start.size * halfway
        noise = pulses.call("sqrt") * (self.spread(self.given["noise"]) * self.normal(bits)) * halfway
        steps = _fma(noise, self.where(self.given["additive"], one, size), pulses * size)
        high, low = self.bounds()
        moves = self.positive(pulses * start.factor)  # a stuck device has no step
        # The fence keeps LLVM from making a masked store of this, which takes AMD's AVX2 as long as a third of a burst.
        moved = self.where(moves, _fma(start.step, steps, state).clip(low, high), state).call("arithmetic.fence")
        moved.store(self.field_at(STATE))

        write_noise = self.spread(self.given["write_noise"]) * self.normal(self.b.lshr(bits, I64(32)))
        weights = self.at("weights", self.number)
        seen = moved + (write_noise - self.own_or_shared("references", F32))
        self.where(moves, seen, self.load(weights)).call("arithmetic.fence").store(weights)
        each = _fma(self.directed("energy_slope") * 0.5, state + moved, self.directed("energy"))
        _fma(pulses, each, self.load(self.field_at(ENERGY))).store(self.field_at(ENERGY))


def _fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return a.call("fma", b, c)


@intrinsic
def fetch(typing: Any, cells: Any, row: Any, block: Any) -> Any:
    """Start loading a block. Its pulses are too long a chain for the processor to look ahead to the next by itself."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        members = zip(cells.fields, cells.types, cgutils.unpack_tuple(b, arguments[0]), strict=True)
        arrays = {name: context.make_array(kind)(context, b, value) for name, kind, value in members}
        number = b.add(b.mul(arguments[1], b.extract_value(arrays["fields"].shape, 1)), arguments[2])
        for name, lines in ("fields", FIELDS), ("weights", 1):
            for line in range(lines):
                prefetch(b, b.gep(arrays[name].data, [b.add(b.mul(number, I64(lines * WIDTH)), I64(line * WIDTH))]))
        return context.get_dummy_value()

    return types.void(cells, types.intp, types.intp), emit


_PLACE = types.intp, types.intp, types.intp, types.uint64


@intrinsic
def coincide(
    typing: Any, response: Any, cells: Any, sent: Any, trains: Any, line: Any, row: Any, block: Any, key: Any, own: Any
) -> Any:
    """Pulse a block's devices once for each slot in which both their row's ``own`` train and their column's fire.

    The columns' are a ``line`` of ``trains``. A device goes up where the two signs differ. The counts are also added to
    ``sent``, which has ``WIDTH`` int32.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(context, b, signature, arguments)
        of_row, of_columns = emitter.spread(arguments[-1]), emitter.of_line()
        both = (of_row & of_columns & (2**SLOTS - 1)).value
        kind = ir.FunctionType(both.type, [both.type])
        counts = b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.ctpop.v{WIDTH}i32"), [both])
        emitter.pulse(Lanes(b, counts), b.icmp_signed("<", (of_row ^ of_columns).value, both.type(None)))
        return context.get_dummy_value()

    return types.void(response, cells, sent, trains, *_PLACE, types.uint32), emit


@intrinsic
def apply(
    typing: Any, response: Any, cells: Any, sent: Any, counts: Any, line: Any, row: Any, block: Any, key: Any
) -> Any:
    """Give a block's devices their pulses, if any, from a ``line`` of signed ``counts``. ``sent`` is as above."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(context, b, signature, arguments)
        signed = emitter.of_line()
        zero = signed.value.type(None)
        with b.if_then(emitter.any(b.icmp_signed("!=", signed.value, zero))):
            up = b.icmp_signed(">", signed.value, zero)
            emitter.pulse(emitter.where(up, signed, signed * -1), up)
        return context.get_dummy_value()

    return types.void(response, cells, sent, counts, *_PLACE), emit
