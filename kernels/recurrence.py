"""A whole sequence through a recurrent layer's feedback array: a read and the gates, step after step."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.gates import GATES
from crossbar_sim.kernels.lanes import F32, I64, Lanes, each_vector, each_width
from crossbar_sim.kernels.read import NOT_FINITE, read
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float32]

PARALLEL_GATES = 1 << 13  # below this many, waking a thread costs more than it saves


@intrinsic
def _gates(typing: Any, kind: Any, drive: Any, feedback: Any, state: Any, row: Any, fresh: Any) -> Any:
    """Fill ``fresh``, (states, size), with what follows ``state[:, row]`` under entry ``kind`` of ``GATES``."""

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        drive, feedback, state, fresh = (
            context.make_array(signature.args[n])(context, b, values[n]) for n in (1, 2, 3, 5)
        )
        _, rows, size = cgutils.unpack_tuple(b, state.shape)

        def part(array: Any, index: int, at: Any, pitch: Any = size) -> Any:
            return b.gep(array.data, [b.add(b.mul(pitch, I64(index)), at)])

        for number, gates in enumerate(GATES.values()):
            with b.if_then(b.icmp_signed("==", values[0], I64(number))):
                for lanes in each_width(b, size):
                    with each_vector(b, size, lanes) as at:
                        place = b.add(b.mul(values[4], size), at)
                        sources = [[part(array, n, at) for n in range(gates.parts)] for array in (drive, feedback)]
                        sources.append([part(state, n, place, b.mul(rows, size)) for n in range(gates.states)])
                        new = gates.step(*([Lanes.load(b, one, F32, lanes) for one in group] for group in sources))
                        for n, value in enumerate(new):
                            value.store(part(fresh, n, at))
        return context.get_dummy_value()

    return types.void(types.int64, drive, feedback, state, types.int64, fresh), emit


@inner()
def _gate_share(
    thread: int, threads: int, kind: int, drives: Floats, feedback: Floats, state: Floats, out: Floats
) -> int:
    states, _, size = state.shape
    fresh = np.empty((states, size), np.float32)
    for row in range(len(out) * thread // threads, len(out) * (thread + 1) // threads):
        _gates(kind, drives[row], feedback[row], state, row, fresh)
        for n in range(states):
            for i in range(size):
                state[n, row, i] = fresh[n, i]
        for i in range(size):
            out[row, i] = fresh[0, i]
    return 0


_gate = shared(_gate_share)


@kernel()
def recur(
    threads: int, kind: int, drives: Floats, steps: NDArray[np.int64], state: Floats, out: Floats, array: Any
) -> int:
    """Advance ``state``, (states, sequences, size), and fill ``out``. It returns what ``read`` does, over all steps.

    Each row of ``steps`` is a range of rows of ``drives`` and ``out``, which belong to the first so many sequences.
    ``array`` is ``read``'s arguments from ``gather`` to ``order``, which has an entry for each of those rows.
    """
    gather, packed, seed, traps, reads, order = array
    _, rows, size = state.shape
    hidden = state[0].reshape(rows, 1, 1, size)
    feedback = np.empty((rows, drives.shape[1]), np.float32)
    excess = 0
    for step in range(len(steps)):
        first, end = steps[step]
        count = end - first
        excess += read(threads, hidden[:count], gather, packed, seed, traps, reads, order[first:end], feedback[:count])
        if excess >= NOT_FINITE:
            break
        sharing = threads if count * drives.shape[1] > PARALLEL_GATES else 1
        _gate(sharing, (kind, drives[first:end], feedback, state, out[first:end]))
    return excess
