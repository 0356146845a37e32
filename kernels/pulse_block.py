"""What pulses do to a block of neighbouring devices, generated as portable LLVM vector code.

The pulses that a device takes from one sample all have one sign. They are applied in *bursts*, over which its step
changes by at most ``BURST_CHANGE``. A burst has the mean and the variance of its pulses to second order, and is clipped
to the bounds once. Tabulated steps, and steps that change faster, go pulse by pulse.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbar_sim.kernels.lanes import F32, I32, I64, Lanes
from crossbar_sim.kernels.noise import GOLDEN, emit_normal, emit_uniform

WIDTH = 16  # devices in a block, on every processor
BURST_CHANGE = 0.125
SLOTS = 31  # in a train. It is a bit for each slot, and the top bit is the line's sign

LINEAR, EXPONENTIAL, TABULATED = range(3)

STATE, UP, DOWN, UP_SLOPE, DOWN_SLOPE, LOW, HIGH, REFERENCE = range(8)
FIELDS = 8
"""What is held for each device. Its weight is its state less its reference, and ``DOWN`` is negative.

A pulse moves the state ``v`` by ``UP`` or ``DOWN`` times a shape:

    LINEAR        1 + slope * v
    EXPONENTIAL   max(0, 1 - amplitude * exp(slope * v))
    TABULATED     a random row of the table, interpolated at the node slope * (v - low)
"""


class Response(NamedTuple):
    """What all devices of an array have in common. Each pair is for up, then down."""

    kind: int
    amplitudes: NDArray[np.float32]  # (2,)
    table: NDArray[np.float32]  # (2, equally likely rows, nodes)
    noise: np.float32  # of a pulse, relative to its step
    additive: bool  # whether that noise is the same at any state
    write_noise: np.float32  # in units of weight
    write_key: np.uint32
    pulse_energy: NDArray[np.float32]  # (2,): at state 0, in any unit
    energy_slope: NDArray[np.float32]  # (2,): what a unit of state adds to that


class Cells(NamedTuple):
    """The devices of an array. Its columns are padded to whole blocks."""

    fields: NDArray[np.float32]  # (rows, blocks, FIELDS, WIDTH)
    weights: NDArray[np.float32]  # (rows, columns): what reads see
    pulses: NDArray[np.int64]  # (rows, columns)
    energy: NDArray[np.float64]  # (rows, columns)
    changed: NDArray[np.uint8]  # (rows, blocks): all bits are set when a block changes, and each reader clears one


class _Emitter:
    """Emits the work on one block. ``tally`` is (blocks, 2, WIDTH): a row's pulses and energy since it was settled."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.b = builder
        self.context = context
        self.given: dict[str, Any] = {}
        self.shapes: dict[str, Any] = {}
        for group, values in zip(signature.args[:2], arguments, strict=False):
            for member in zip(group.fields, group.types, cgutils.unpack_tuple(builder, values), strict=True):
                self.take(*member)
        self.take("tally", signature.args[2], arguments[2])
        row, block = arguments[3:5]
        self.block = block
        self.number = builder.add(builder.mul(row, self.shapes["fields"][1]), block)
        lanes = Lanes(builder, ir.VectorType(I32, WIDTH)(list(range(WIDTH))))
        self.devices = self.spread(builder.trunc(self.number, I32)) * WIDTH + lanes

    def take(self, name: str, kind: Any, value: Any) -> None:
        self.given[name] = value
        if isinstance(kind, types.Array):
            array = self.context.make_array(kind)(self.context, self.b, value)
            self.given[name] = array.data
            self.shapes[name] = cgutils.unpack_tuple(self.b, array.shape)

    def spread(self, value: Any) -> Lanes:
        return Lanes(self.b, value).spread(WIDTH)

    def constant(self, value: float, element: Any = F32) -> Lanes:
        return self.spread(element(value))

    def at(self, array: str, index: Any, pitch: int = 1, offset: int = 0) -> Any:
        """The address of vector ``index * pitch + offset``."""
        b = self.b
        return b.gep(self.given[array], [b.add(b.mul(index, I64(pitch * WIDTH)), I64(offset * WIDTH))])

    def load(self, pointer: Any, element: Any = F32) -> Lanes:
        return Lanes.load(self.b, pointer, element, WIDTH)

    def field(self, field: int) -> Lanes:
        return self.load(self.at("fields", self.number, FIELDS, field))

    def of_line(self, kind: Any, table: Any, line: Any) -> Lanes:
        """This block's part of one line of a table that has a 32-bit integer for each column."""
        self.take("lines", kind, table)
        return self.load(self.at("lines", self.b.add(self.b.mul(line, self.shapes["fields"][1]), self.block)), I32)

    def below(self, left: Lanes, right: Lanes) -> Any:
        return self.b.fcmp_ordered("<", left.value, right.value)

    def where(self, condition: Any, yes: Lanes, no: Lanes) -> Lanes:
        return Lanes(self.b, self.b.select(condition, yes.value, no.value))

    def least(self, left: Lanes, right: Lanes) -> Lanes:
        return self.where(self.below(left, right), left, right)

    def any(self, conditions: Any) -> Any:
        bits = ir.IntType(WIDTH)
        return self.b.icmp_unsigned("!=", self.b.bitcast(conditions, bits), bits(0))

    def by_direction(self, up: Any, pair: str) -> Lanes:
        values = (self.spread(self.b.load(self.b.gep(self.given[pair], [I64(side)]))) for side in range(2))
        return self.where(up, *values)

    def whole(self, values: Lanes) -> Lanes:
        return Lanes(self.b, self.b.fptosi(values.value, ir.VectorType(I32, WIDTH)))

    def gather(self, array: str, indices: Lanes) -> Lanes:
        b = self.b
        found = ir.VectorType(F32, WIDTH)(ir.Undefined)
        for lane in map(I32, range(WIDTH)):
            value = b.load(b.gep(self.given[array], [b.extract_element(indices.value, lane)]))
            found = b.insert_element(found, value, lane)
        return Lanes(b, found)

    # Each shape gives its value at the state and its derivative there, or None if it must go pulse by pulse.

    def linear(self, state: Lanes, slope: Lanes, up: Any, key: Lanes) -> tuple[Lanes, Lanes | None]:
        return slope * state + 1.0, slope

    def exponential(self, state: Lanes, slope: Lanes, up: Any, key: Lanes) -> tuple[Lanes, Lanes | None]:
        term = self.by_direction(up, "amplitudes") * ((slope * state).expm1() + 1.0) * -1.0
        return (term + 1.0).relu(), term * slope

    def tabulated(self, state: Lanes, slope: Lanes, up: Any, key: Lanes) -> tuple[Lanes, Lanes | None]:
        _, rows, nodes = (self.spread(self.b.trunc(size, I32)) for size in self.shapes["table"])
        position = ((state - self.field(LOW)) * slope).clip(0.0, nodes.to_float() - 1.0)
        node = self.whole(self.least(position, nodes.to_float() - 2.0))
        row = self.whole(emit_uniform(key ^ 0x55555555, self.devices) * rows.to_float())
        place = self.where(up, row, row + rows) * nodes + node
        left, right = self.gather("table", place), self.gather("table", place + 1)
        return left + (right - left) * (position - node.to_float()), None

    def pulse(self, counts: Lanes, up: Any, key: Any) -> None:
        """Give each device its count of pulses."""
        b = self.b
        done = b.append_basic_block("pulsed")
        switch = b.switch(self.given["kind"], done)
        for kind, shape in (LINEAR, self.linear), (EXPONENTIAL, self.exponential), (TABULATED, self.tabulated):
            b.position_at_end(b.append_basic_block())
            switch.add_case(kind, b.block)
            self.bursts(shape, counts, up, key)
            b.branch(done)
        b.position_at_end(done)
        pulses = self.at("tally", self.block, 2)
        (self.load(pulses) + counts).store(pulses)

    def bursts(self, shape: Callable[..., tuple[Lanes, Lanes | None]], counts: Lanes, up: Any, key: Any) -> None:
        b = self.b
        step = self.where(up, self.field(UP), self.field(DOWN))
        slope = self.where(up, self.field(UP_SLOPE), self.field(DOWN_SLOPE))
        left_slot, key_slot = cgutils.alloca_once_value(b, counts.value), cgutils.alloca_once_value(b, key)
        loop, end = b.append_basic_block("burst"), b.append_basic_block()
        b.branch(loop)
        b.position_at_end(loop)

        left, keys, state = Lanes(b, b.load(left_slot)), self.spread(b.load(key_slot)), self.field(STATE)
        size, derivative = shape(state, slope, up, keys)
        one = self.constant(1.0)
        if derivative is None:
            burst = self.least(left, one)
            deviation = burst
        else:
            change = step * derivative  # of the step, relative to itself, in one pulse
            longest = (self.constant(BURST_CHANGE) / change.call("fabs")).call("floor")
            burst = self.least(left, longest.clip(1.0, 1e9))
            halfway = (burst - 1.0) * change * 0.5 + 1.0
            size = size * halfway
            deviation = burst.call("sqrt") * halfway
        deviation = deviation * self.spread(self.given["noise"]) * self.where(self.given["additive"], one, size)
        moved = state + step * (burst * size + deviation * emit_normal(keys, self.devices))
        moved = moved.clip(self.field(LOW), self.field(HIGH))
        moved.store(self.at("fields", self.number, FIELDS, STATE))

        each = self.by_direction(up, "pulse_energy") + self.by_direction(up, "energy_slope") * (state + moved) * 0.5
        energy = self.at("tally", self.block, 2, 1)
        (self.load(energy) + burst * each).store(energy)

        left = left - burst
        b.store(left.value, left_slot)
        b.store(b.add(b.mul(b.load(key_slot), I32(GOLDEN)), I32(1)), key_slot)
        b.cbranch(self.any(self.below(self.constant(0.0), left)), loop, end)
        b.position_at_end(end)

    def settle(self) -> Any:
        """Add the tally to the totals and clear it, and work out what reads now see. Returns the tally's pulses."""
        b = self.b
        sent = self.load(self.at("tally", self.block, 2)).total()
        totals = {}
        for offset, name, element, convert in (0, "pulses", I64, b.fptosi), (1, "energy", ir.DoubleType(), b.fpext):
            recent, total = self.at("tally", self.block, 2, offset), self.at(name, self.number)
            added = convert(self.load(recent).value, ir.VectorType(element, WIDTH))
            totals[name] = (b.add if element == I64 else b.fadd)(self.load(total, element).value, added)
            Lanes(b, totals[name]).store(total)
            self.constant(0.0).store(recent)
        # Write noise follows from the device and its number of pulses, so it is redrawn by each pulse and by no other.
        count = Lanes(b, b.trunc(totals["pulses"], ir.VectorType(I32, WIDTH)))
        draws = emit_normal(self.spread(self.given["write_key"]), self.devices, count * GOLDEN)
        free = self.below(self.field(LOW), self.field(HIGH))
        noise = self.where(free, draws * self.spread(self.given["write_noise"]), self.constant(0.0))
        (self.field(STATE) - self.field(REFERENCE) + noise).store(self.at("weights", self.number))
        return b.fptosi(sent.value, I64)


@intrinsic
def coincide(typing: Any, response: Any, cells: Any, tally: Any, row: Any, block: Any, train: Any, trains: Any, line: Any, key: Any) -> Any:
    """Pulse a block's devices once for each slot in which their row's ``train`` and their column's both fire.

    The columns' are a ``line`` of ``trains``. A device goes up where the two signs differ.
    """

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(context, b, signature, arguments)
        *_, train, trains, line, key = arguments
        of_row, of_columns = emitter.spread(train), emitter.of_line(signature.args[6], trains, line)
        both = (of_row & of_columns & (2**SLOTS - 1)).value
        count = cgutils.get_or_insert_function(
            b.module, ir.FunctionType(both.type, [both.type]), f"llvm.ctpop.v{WIDTH}i32"
        )
        up = b.icmp_signed("<", (of_row ^ of_columns).value, both.type(None))
        emitter.pulse(Lanes(b, b.call(count, [both])).to_float(), up, key)
        return context.get_dummy_value()

    return types.void(response, cells, tally, types.intp, types.intp, types.uint32, trains, types.intp, types.uint32), emit


@intrinsic
def apply(typing: Any, response: Any, cells: Any, tally: Any, row: Any, block: Any, counts: Any, line: Any, key: Any) -> Any:
    """Give a block's devices their pulses from a ``line`` of signed ``counts``. Returns whether there were any."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emitter = _Emitter(context, b, signature, arguments)
        *_, counts, line, key = arguments
        signed, zero = emitter.of_line(signature.args[5], counts, line).to_float(), emitter.constant(0.0)
        sizes = signed.call("fabs")
        some = emitter.any(emitter.below(zero, sizes))
        with b.if_then(some):
            emitter.pulse(sizes, emitter.below(zero, signed), key)
        return some

    return types.boolean(response, cells, tally, types.intp, types.intp, counts, types.intp, types.uint32), emit


@intrinsic
def settle(typing: Any, response: Any, cells: Any, tally: Any, row: Any, block: Any) -> Any:
    """Bring a block's weights, pulses and energy up to date. Returns how many pulses it has taken since it last was."""

    def emit(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        return _Emitter(context, b, signature, arguments).settle()

    return types.int64(response, cells, tally, types.intp, types.intp), emit
