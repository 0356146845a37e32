"""Telegraph noise: traps that fill and empty between reads.

A two-state Markov chain is the same as redrawing the state, from its long-run distribution, at the events of a Poisson
process. Those events are drawn for each stretch of time by itself, so the state at any read can be found directly.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.layout import Packed
from crossbar_sim.kernels.noise import stream_key, uniform

SOURCE = np.dtype([("step", np.int64), ("beyond", np.int64), ("drive", np.int64)])
"""An input of a patch: its step, its distance from that step's code, and the number of its group's row of tiles."""

COLUMN = np.dtype([("first_pass", np.int64), ("column", np.int64), ("end", np.int64)])
"""A tile column, and where its traps end."""

STATE = np.dtype([("filled", np.int64), ("until", np.int64)])
"""Whether a trap is filled, and the first read at which that may have changed."""


class Traps(NamedTuple):
    """The traps of an array, sorted so that those of one tile column lie together."""

    sources: NDArray[np.void]  # of SOURCE: the inputs that meet a trap
    columns: NDArray[np.void]  # of COLUMN: the tile columns that have traps
    inputs: NDArray[np.int64]  # for each trap, its row of ``sources``
    depths: NDArray[np.float32]  # what it adds to the packed matrix while it is filled
    shared: NDArray[np.float32]  # with wires, what it then adds for each unit of the sum of its tile's codes; or empty
    known: NDArray[np.void]  # of STATE: each trap's at an earlier read, or zeros
    seed: int
    rate: float  # events for each read
    duty: float  # the share of the time that a trap is filled


@inner(_nrt=False)
def _state(traps: Traps, trap: int, read: int) -> tuple[bool, int]:
    """Whether a trap is filled at a read, and the first later read at which that may have changed."""
    seed = np.uint64(traps.seed) + np.uint64(trap) * np.uint64(0xD1342543DE82EF95)
    now = read * traps.rate
    stretch = math.floor(now)
    until = math.inf
    while True:
        key = stream_key(seed, stretch)
        time = float(stretch)
        events = 0
        while True:
            time -= math.log(1 - uniform(key, 2 * events))
            if time > now or time >= stretch + 1:
                break
            events += 1
        if until == math.inf:
            until = min(time, stretch + 1)
        if events:
            # A read early costs only another look, and rounding can then never make it late.
            return uniform(key, 2 * events - 1) < traps.duty, max(read + 1, int(until / traps.rate))
        stretch -= 1


@kernel()
def advance(traps: Traps, read: int) -> NDArray[np.void]:
    """``traps.known``, brought up to ``read``."""
    known = traps.known.copy()
    for trap in range(len(known)):
        if known[trap]["until"] <= read:
            known[trap]["filled"], known[trap]["until"] = _state(traps, trap, read)
    return known


def own_states(traps: Traps | None) -> Any:
    """A copy of ``traps.known``, for one thread to advance."""


def shifts(
    traps: Traps | None,
    states: Any,
    codes: NDArray,
    plane: int,
    starts: NDArray[np.int64],
    steps: NDArray[np.int64],
    packed: Packed,
    clock: tuple[int, NDArray[np.int64]],
) -> Any:
    """What the filled traps add to each sum of products, or None without traps.

    ``clock`` is a read's number, and how many reads after it each sample comes. If that is empty, they come in turn.
    """


@overload(own_states, strict=False)
def _own_states(traps: Any) -> Any:
    return (lambda traps: None) if traps == types.none else lambda traps: traps.known.copy()


@overload(shifts, strict=False)
def _choose(traps: Any, *_: Any) -> Any:
    return (lambda traps, *_: None) if traps == types.none else lambda traps, *_: _shifts(traps, *_)


@inner()
def _shifts(
    traps: Traps,
    states: NDArray[np.void],
    codes: NDArray,
    plane: int,
    starts: NDArray[np.int64],
    steps: NDArray[np.int64],
    packed: Packed,
    clock: tuple[int, NDArray[np.int64]],
) -> NDArray[np.float32]:
    read, order = clock
    count, bits = len(starts), max(packed.serial_bits, 1)
    patches = np.empty((bits, len(traps.sources), count), np.float32)
    for bit in range(bits):
        for source in range(len(traps.sources)):
            at = bit * plane + steps[traps.sources[source]["step"]] + traps.sources[source]["beyond"]
            for i in range(count):
                patches[bit, source, i] = codes[np.uint64(at + starts[i])]

    wired = len(traps.shared) > 0
    tile_sums = np.zeros((bits, traps.sources[-1]["drive"] + 1 if wired else 0, count), np.float32)
    for bit in range(bits * wired):
        for source in range(len(traps.sources)):
            for i in range(count):
                tile_sums[bit, traps.sources[source]["drive"], i] += patches[bit, source, i]

    moved = np.zeros((count, len(packed.passes), len(packed.gains)), np.float32)
    sums = np.empty((bits, count), np.float32)
    trap = 0
    for entry in range(len(traps.columns)):
        sums[:] = 0
        while trap < traps.columns[entry]["end"]:
            source, depth = traps.inputs[trap], traps.depths[trap]
            first = 0
            while first < count:
                if len(order):
                    filled, _ = _state(traps, trap, read + order[first])
                    end = first + 1
                else:
                    if states[trap]["until"] <= read + first:
                        states[trap]["filled"], states[trap]["until"] = _state(traps, trap, read + first)
                    filled = states[trap]["filled"] != 0
                    end = min(count, states[trap]["until"] - read)
                for bit in range(bits * filled):
                    for i in range(np.uint64(first), np.uint64(end)):
                        sums[bit, i] += depth * patches[bit, source, i]
                    if wired:
                        for i in range(np.uint64(first), np.uint64(end)):
                            sums[bit, i] += traps.shared[trap] * tile_sums[bit, traps.sources[source]["drive"], i]
                first = end
            trap += 1
        for bit in range(bits):
            number = np.uint64(traps.columns[entry]["first_pass"] + bit)
            column = np.uint64(traps.columns[entry]["column"])
            for i in range(count):
                moved[i, number, column] = sums[bit, i]
    return moved
