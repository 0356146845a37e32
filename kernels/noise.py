"""Counter-based Gaussian noise: a draw depends on its seed and its indices, never on who asks or when."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from crossbar_sim.kernels.compiling import inner
from crossbar_sim.kernels.lanes import F32, I32, Lanes

GOLDEN = 0x9E3779B9
MIXERS = 0x7FEB352D, 0x846CA68B  # Wellons's "lowbias32" hash

# Chebyshev interpolants, constant term first: log2(m) on [1, 2], and the normal quantile with two-sided tail
# probability u as a function of sqrt(SHIFT - log2(u)). Together they err by under 5e-4, out to 6.2 sigma.
LOG2 = -2.7879262, 5.0478554, -3.4898786, 1.5894743, -0.40251339, 0.043004958
SHIFT = 0.8
QUANTILE = -1.5217194, 1.8717035, -0.22819427, 0.046054387, -0.005068097, 0.00023152079


@inner()
def stream_key(seed: int, index: int) -> np.uint32:
    """The key of stream ``index``: the upper half of that output of SplitMix64."""
    z = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint32((z ^ (z >> np.uint64(31))) >> np.uint64(32))


def emit_normal(key: Lanes, counter: Lanes) -> Lanes:
    """Emit draw ``counter`` of the stream ``key``: hash the two, then invert the normal distribution."""
    bits = key ^ (counter * GOLDEN)
    bits = (bits ^ (bits >> 16)) * MIXERS[0]
    bits = (bits ^ (bits >> 15)) * MIXERS[1]
    bits = bits ^ (bits >> 16)
    tail = ((bits & 0x7FFFFFFF) | 1).to_float().view(I32)  # 2^31 times the tail probability
    exponent, mantissa = (tail >> 23).to_float(), ((tail & 0x7FFFFF) | 0x3F800000).view(F32)
    depth = exponent * -1.0 + (127 + 31 + SHIFT) - mantissa.polynomial(LOG2)
    return (depth.call("sqrt").polynomial(QUANTILE).view(I32) ^ (bits & 0x80000000)).view(F32)


@intrinsic
def normal(typing: Any, key: Any, counter: Any) -> Any:
    """``emit_normal`` for scalars, callable from kernels."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_normal(*(Lanes(builder, argument) for argument in arguments)).value

    return types.float32(types.uint32, types.uint32), emit
