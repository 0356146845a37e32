"""Sums of powers, for each column of a matrix."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import kernel

NONZERO, SUM, SQUARES, FOURTHS, EIGHTHS, SIXTEENTHS, LOWEST, HIGHEST = range(8)
ROWS = 8


@kernel(fastmath={"nnan", "nsz"})
def accumulate(values: NDArray[np.float32], totals: NDArray[np.float64]) -> None:
    """Add finite ``values``, (samples, columns), to ``totals``, which has the rows named above."""
    nonzero, sums, lowest, highest = totals[NONZERO], totals[SUM], totals[LOWEST], totals[HIGHEST]
    squares, fourths, eighths, sixteenths = totals[SQUARES], totals[FOURTHS], totals[EIGHTHS], totals[SIXTEENTHS]
    for sample in range(len(values)):
        row = values[sample]
        for column in range(len(row)):
            value = np.float64(row[column])
            square = value * value
            fourth = square * square
            eighth = fourth * fourth
            nonzero[column] += value != 0
            sums[column] += value
            squares[column] += square
            fourths[column] += fourth
            eighths[column] += eighth
            sixteenths[column] += eighth * eighth
            lowest[column] = min(lowest[column], value)
            highest[column] = max(highest[column], value)
