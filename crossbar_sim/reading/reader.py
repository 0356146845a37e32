"""Feeds inputs to the read kernel."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels import layout
from crossbar_sim.kernels.gates import GATES
from crossbar_sim.kernels.read import NOT_FINITE, read
from crossbar_sim.kernels.recurrence import recur
from crossbar_sim.kernels.telegraph import Traps, advance
from crossbar_sim.kernels.threads import launch
from crossbar_sim.reading import clipping
from crossbar_sim.reading.converters import Dac
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.packing import Digital, Packing, Term, TrapClock
from crossbar_sim.support import checks

Floats = NDArray[np.float32]

CHUNK = 1 << 20  # outputs held at a time while measuring
PARALLEL_PRODUCTS = 1 << 17  # below this, waking a thread costs more than it saves


class Reads(NamedTuple):
    """Which reads of which array a call makes. That fixes their noise."""

    seed: int = 0
    first: int = 0
    order: NDArray[np.int64] = np.zeros(0, np.int64)  # how many reads after ``first`` each comes; empty for in turn
    alarm: clipping.ClippingAlarm | None = None


UNCOUNTED = Reads()
PLAIN = Digital()


class Reader:
    """Computes a ``Packing``'s formula, for any number of inputs. Nothing that a read does changes its results."""

    def __init__(self, packing: Packing, digital: Digital = PLAIN, clock: TrapClock | None = None) -> None:
        self.convolution = packing.convolution
        self.channels, self.outputs = packing.channels, packing.outputs
        self.dac = packing.dac
        self.scales_vectors = self.dac.per_vector and self.dac.top > 0
        self.packed = packing.packed(digital._replace(offsets=0.0) if self.scales_vectors else digital)
        self.offsets = np.asarray(digital.offsets, np.float32)  # which must not be scaled with a vector
        self.traps = packing.traps(clock) if clock else None
        self.noisy = packing.noisy
        self.repeats = not (self.noisy or self.traps)  # whether an input always gives the same output
        self.rows = packing.plan.rows
        self.tile_rows = packing.tile_rows
        self.products = packing.terms[0].matrix.size * len(packing.terms) * packing.bits  # in one read
        self._gathers: dict[tuple[int, ...], tuple[layout.Gather, tuple[int, ...]]] = {}
        self._latest = 0, self.traps  # a read, and the traps as they were then

    @classmethod
    def exact(cls, matrix: Floats, convolution: Convolution) -> "Reader":
        """``x @ matrix`` in float."""
        return cls(Packing([Term(matrix)], convolution, tile_rows=128, dac=Dac()))  # short sums keep float32 accurate

    def chunks(self, x: NDArray) -> Iterator[NDArray]:
        """``x`` in parts whose outputs are small."""
        outputs = self.count(x.shape) * self.outputs
        if outputs:
            images = x.reshape(-1, *x.shape[-len(self.convolution.kernel) - 1 :])
            yield from np.array_split(images, min(len(images), 1 + outputs // CHUNK))

    def count(self, shape: tuple[int, ...]) -> int:
        """The reads that an input of ``shape`` takes: one for each patch."""
        batch, size = self.convolution.split(shape, self.channels)
        return math.prod(batch) * len(self.gather(size)[0].patches)

    def gather(self, size: tuple[int, ...]) -> tuple[layout.Gather, tuple[int, ...]]:
        """Where the patches of an input of ``size`` lie, and the size of the output."""
        found = self._gathers.get(size)
        if found is None:
            found = self.convolution.gather(size, self.channels, self.rows[:, 0])
            self._gathers = {size: found}
        return found

    def __call__(self, x: NDArray, reads: Reads = UNCOUNTED) -> Floats:
        """Read ``x``, (..., *size, channels)."""
        batch, size = self.convolution.split(x.shape, self.channels)
        x, sizes = self.dac.filled(x, len(size) + 1) if self.scales_vectors else (x, None)
        gather, output = self.gather(size)
        images = math.prod(batch)
        lines = len(gather.lines)
        out = np.empty((images * len(gather.patches), self.outputs), np.float32)
        if images:
            planar = np.moveaxis(x, -1, len(batch)) if size and not x.flags.c_contiguous else None
            if planar is not None and planar.flags.c_contiguous:
                flat = _floats(planar).reshape(images, self.channels, lines, -1)
            else:
                flat = _floats(x).reshape(images, 1, lines, -1)
            excess = launch(read, flat, *self._arguments(gather, reads), out, parallel=self._worth_sharing(len(out)))
            if excess and self.is_suspicious(excess, x.size):
                self.check_input(x, reads)
        y = out.reshape(*batch, *output, self.outputs)
        if sizes is not None:
            y *= sizes
            y += self.offsets
        return y

    def recur(self, gates: str, drives: Floats, steps: NDArray[np.int64], state: Floats, reads: Reads) -> Floats:
        """Feed the array's output back to it through ``GATES[gates]``, as ``kernels.recurrence.recur`` describes."""
        checks.finite("the state", state, np.float32)
        start = state[0].copy()
        out = np.empty((len(drives), self.channels), np.float32)
        array = self._arguments(self.gather(())[0], reads)
        arguments = list(GATES).index(gates), _floats(drives), steps, state, out, array
        excess = launch(recur, *arguments, parallel=self._worth_sharing(state.shape[1]))
        if excess >= NOT_FINITE:
            checks.finite("the state", state, np.float32)
            raise ValueError("the state must be finite, but grew beyond all bounds")
        if excess and self.is_suspicious(excess, out.size) and reads.alarm:
            reads.alarm.check(np.concatenate([start, out]), self.dac)
        return out

    def is_suspicious(self, excess: float, inputs: int) -> bool:
        """Whether so many inputs need a closer look, given what the read kernel returned for them."""
        return excess >= NOT_FINITE or excess > inputs * (clipping.SUSPICIOUS * self.dac.top) ** 2

    def check_input(self, x: NDArray, reads: Reads) -> None:
        """Refuse an input that is not finite, and warn of one that lies far beyond the DAC's range."""
        checks.finite("the input", x, np.float32)
        if reads.alarm and self.dac.top:
            reads.alarm.check(x, self.dac)

    def _worth_sharing(self, samples: int) -> bool:
        return (samples + 3) * self.products > PARALLEL_PRODUCTS

    def _arguments(self, gather: layout.Gather, reads: Reads) -> tuple[Any, ...]:
        seed = reads.seed if self.noisy else None
        return gather, self.packed, seed, self.traps and self._traps_at(reads.first), reads.first, reads.order

    def _traps_at(self, read: int) -> Traps | None:
        """The traps with their states, which take far longer to find afresh than to follow from an earlier read."""
        since, traps = self._latest
        if start := traps if since <= read else self.traps:
            traps = start._replace(known=advance(start, read))
            self._latest = read, traps
        return traps


def _floats(x: NDArray) -> Floats:
    """``x`` as the one kind of array that the kernel is compiled for."""
    if x.dtype == np.float32 and x.flags.carray:
        return x
    with np.errstate(over="ignore"):
        return x.astype(np.float32, order="C")
