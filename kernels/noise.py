"""Counter-based random numbers: a draw depends on its seed and its indices, never on who asks or when."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.lanes import F32, I32, Lanes

RUN = 4096  # draws that ``fill`` takes from one stream
GOLDEN = 0x9E3779B9
SPLITMIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_STEPS = np.array(SPLITMIX, np.uint64)
MIXERS = 0x7FEB352D, 0x846CA68B  # Wellons's "lowbias32" hash

# Chebyshev interpolants, constant term first: log2(m) on [1, 2], and the normal quantile with two-sided tail
# probability u as a function of sqrt(SHIFT - log2(u)). Together they err by under 5e-4, out to 6.2 sigma.
LOG2 = -2.7879262, 5.0478554, -3.4898786, 1.5894743, -0.40251339, 0.043004958
SHIFT = 0.8
QUANTILE = -1.5217194, 1.8717035, -0.22819427, 0.046054387, -0.005068097, 0.00023152079


@inner()
def long_key(seed: int | np.uint64, index: int) -> np.uint64:
    """The key of stream ``index``: that output of SplitMix64. No two streams of one seed share it."""
    z = np.uint64(seed) + np.uint64(index + 1) * _STEPS[0]
    z = (z ^ (z >> np.uint64(30))) * _STEPS[1]
    z = (z ^ (z >> np.uint64(27))) * _STEPS[2]
    return z ^ (z >> np.uint64(31))


@inner()
def stream_key(seed: int | np.uint64, index: int) -> np.uint32:
    """The upper half of ``long_key``."""
    return np.uint32(long_key(seed, index) >> np.uint64(32))


def _hash(key: Lanes, counter: Lanes, lower_key: Lanes | None = None) -> Lanes:
    bits = key ^ (counter * GOLDEN)
    bits = (bits ^ (bits >> 16)) * MIXERS[0]
    bits = bits ^ (bits >> 15)
    bits = (bits if lower_key is None else bits ^ lower_key) * MIXERS[1]
    return bits ^ (bits >> 16)


def emit_uniform(key: Lanes, counter: Lanes) -> Lanes:
    """Emit draw ``counter`` of the stream ``key``, from [0, 1)."""
    return (_hash(key, counter) >> 8).to_float() * 2.0**-24


def emit_normal(key: Lanes, counter: Lanes, lower_key: Lanes | None = None) -> Lanes:
    """Emit draw ``counter`` of the stream ``key``: hash the two, then invert the normal distribution.

    Among a million keys of 32 bits, a hundred come twice. So reads also give the lower half of their ``long_key``.
    """
    bits = _hash(key, counter, lower_key)
    tail = ((bits & 0x7FFFFFFF) | 1).to_float().view(I32)  # 2^31 times the tail probability
    exponent, mantissa = (tail >> 23).to_float(), ((tail & 0x7FFFFF) | 0x3F800000).view(F32)
    depth = exponent * -1.0 + (127 + 31 + SHIFT) - mantissa.polynomial(LOG2)
    return (depth.call("sqrt").polynomial(QUANTILE).view(I32) ^ (bits & 0x80000000)).view(F32)


def _scalar(emitter: Callable[[Lanes, Lanes], Lanes]) -> Any:
    """``emitter`` as a function of a key and a counter that kernels can call."""

    @intrinsic
    def draw(typing: Any, key: Any, counter: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emitter(*(Lanes(builder, argument) for argument in arguments)).value

        return types.float32(types.uint32, types.uint32), emit

    return draw


normal, uniform = _scalar(emit_normal), _scalar(emit_uniform)


@kernel()
def fill(out: NDArray[np.float32], seed: int, gaussian: bool) -> None:
    """Fill ``out`` with standard normal or uniform draws."""
    for first in range(0, len(out), RUN):
        key, run = stream_key(seed, first), out[first : first + RUN]
        for i in range(len(run)):
            run[i] = normal(key, i) if gaussian else uniform(key, i)
