"""The moments of a noisy conductance that cannot go below zero."""

import math

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel

NEGLIGIBLE = 0.25  # a relative deviation below which zero is too far away to matter
ENTRIES, LARGEST = 1024, 2.0  # of the table of relative variances. Beyond it, each is worked out by itself


@inner()
def _moments(variance: float) -> tuple[float, float]:
    """The mean of ``max(0, 1 + noise)``, and the share of the noise's variance that is left in it."""
    if variance < NEGLIGIBLE**2:
        return 1.0, 1.0
    sigma = math.sqrt(variance)
    above = 0.5 * math.erfc(-1 / (sigma * math.sqrt(2)))
    density = math.exp(-0.5 / variance) / math.sqrt(2 * math.pi)
    mean = above + sigma * density
    return mean, ((1 + variance) * above + sigma * density - mean**2) / variance


@kernel()
def moments(variances: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The mean and the variance of ``max(0, 1 + noise)``, for Gaussian noise of each of ``variances``."""
    table = np.empty((ENTRIES, 2), np.float32)
    for entry in range(ENTRIES):
        table[entry] = _moments((entry + 0.5) * (LARGEST / ENTRIES))
    means, kept = np.empty_like(variances), np.empty_like(variances)
    for i, variance in enumerate(variances):
        if variance < LARGEST:
            row = np.uint32(variance * np.float32(ENTRIES / LARGEST))
            means[i], kept[i] = table[row, 0], table[row, 1] * variance
        else:
            means[i], share = _moments(variance)
            kept[i] = share * variance
    return means, kept
