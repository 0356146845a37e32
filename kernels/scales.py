"""The scale of a tile's columns that best trades the devices' error for clipping the largest weights."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import kernel

STEPS = 4


@kernel(fastmath={"nnan", "nsz"})
def least_error(weights: NDArray[np.float32], shares: NDArray[np.float32], noise: float) -> NDArray[np.float32]:
    """For each column, the ``s`` with the least ``(noise * s)^2 + sum over rows of share * max(|weight| - s, 0)^2``.

    Newton's method rises to it from the best scale for any one weight alone.
    """
    rows, columns = weights.shape
    noise_power = np.float32(noise * noise)
    scales = np.zeros(columns, np.float32)
    for row in range(rows):
        kept = shares[row] / (shares[row] + noise_power)
        for column in range(columns):
            scales[column] = max(scales[column], kept * abs(weights[row, column]))
    for _ in range(STEPS):
        pull, hold = np.zeros(columns, np.float32), np.full(columns, noise_power)
        for row in range(rows):
            for column in range(columns):
                size = abs(weights[row, column])
                share = shares[row] if size > scales[column] else np.float32(0)
                pull[column] += share * size
                hold[column] += share
        scales = np.maximum(scales, pull / hold)
    return scales
