"""The block of the tile read that fits the registers of the processor that Numba compiles for."""

from numba.core import config
from numba.core.codegen import get_host_cpu_features

_features = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

SAMPLES = 6
"""Samples that one block reads at once."""

# 32-bit lanes in a vector, and column vectors in a block.
if "+avx512bw" in _features:
    LANES, VECTORS = 16, 4
elif "+avx2" in _features:
    LANES, VECTORS = 8, 2
else:
    LANES, VECTORS = 4, 2
