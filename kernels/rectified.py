"""The moments of a noisy conductance that cannot go below zero."""

import math

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import kernel

NEGLIGIBLE = 0.25  # a relative deviation below which zero is too far away to matter


@kernel()
def moments(variances: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The mean and the variance of ``max(0, 1 + noise)``, for Gaussian noise of each of ``variances``."""
    means, kept = np.ones_like(variances), variances.copy()
    last, mean, variance = -1.0, 1.0, 0.0  # the devices that hold no weight all have the same noise
    for i in range(len(variances)):
        if variances[i] < NEGLIGIBLE**2:
            continue
        if variances[i] != last:
            last = variances[i]
            sigma = math.sqrt(last)
            above = 0.5 * math.erfc(-1 / (sigma * math.sqrt(2)))
            density = math.exp(-0.5 / last) / math.sqrt(2 * math.pi)
            mean = above + sigma * density
            variance = (1 + last) * above + sigma * density - mean**2
        means[i], kept[i] = mean, variance
    return means, kept
