"""The most 16-bit products that this processor can sum, with everything in registers and the first cache."""

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.timing import seconds
from crossbar_sim.kernels.lanes import I32, I64, Lanes
from crossbar_sim.kernels.target import LANES

SUMS, STEPS, REPEATS = 10, 64, 20_000


@intrinsic
def _sum_products(typing, data):
    def emit(context, b, signature, arguments):
        base = context.make_array(signature.args[0])(context, b, arguments[0]).data

        def vector(index):
            return b.gep(base, [b.mul(index, I64(LANES))])

        slots = [cgutils.alloca_once_value(b, ir.VectorType(I32, LANES)(None)) for _ in range(SUMS)]
        with cgutils.for_range(b, I64(STEPS * REPEATS)) as loop:
            first = b.and_(loop.index, I64(STEPS - 1))
            x = Lanes.load(b, vector(first), I32, LANES)
            for number, slot in enumerate(slots):
                g = Lanes.load(b, vector(b.add(first, I64(number + 1))), I32, LANES)
                b.store(Lanes(b, b.load(slot)).add_products(x, g).value, slot)
        for number, slot in enumerate(slots):
            Lanes(b, b.load(slot)).store(vector(I64(number)))
        return context.get_dummy_value()

    return types.void(data), emit


@numba.njit(parallel=True)
def _on_all_threads(data):
    for thread in numba.prange(len(data)):
        _sum_products(data[thread])


def products_per_second():
    threads, size = numba.get_num_threads(), 2 * STEPS * LANES
    raw = np.ones(threads * size + 16, np.int32)
    data = raw[-raw.ctypes.data % 64 // 4 :][: threads * size].reshape(threads, size)
    return threads * STEPS * REPEATS * SUMS * 2 * LANES / seconds(lambda: _on_all_threads(data))
