"""How the values that reach a converter are spread, and the range that gives them the least error."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels import moments as kernel

Doubles = NDArray[np.float64]

HEAVIEST_TAIL = 2.5  # the least exponent that a tail is taken to have: at 2, no range would be wide enough


class Moments:
    """Moments of each of many columns, over all the values given to ``add``. Its memory is constant."""

    def __init__(self, columns: int) -> None:
        self.count = 0
        self._totals = np.zeros((kernel.ROWS, columns))
        self._totals[kernel.LOWEST] = np.inf
        self._totals[kernel.HIGHEST] = -np.inf

    def add(self, values: NDArray[np.float32]) -> None:
        """Take in an array of shape (..., columns)."""
        rows = np.require(values, requirements=["C", "W"]).reshape(-1, values.shape[-1])
        kernel.accumulate(rows, self._totals)
        self.count += len(rows)

    def peak(self, centre: Doubles | float = 0.0) -> Doubles:
        """How far the farthest value lay from ``centre``."""
        return np.maximum(self._totals[kernel.HIGHEST] - centre, centre - self._totals[kernel.LOWEST])

    def mean(self) -> Doubles:
        return self._totals[kernel.SUM] / self.count

    def deviation(self) -> Doubles:
        return np.sqrt(np.maximum(self._totals[kernel.SQUARES] / self.count - self.mean() ** 2, 0))

    def tail_exponent(self) -> float:
        """The ``a`` for which the share of values beyond ``t`` falls as ``t^-a``, near the columns' peaks.

        For such a tail, the 16th powers of all the other values add up to ``a / (16 - a)`` of the peak's, on average.
        A few imagined columns with ``a = 8`` steady the mean.
        """
        with np.errstate(all="ignore"):
            others = self._totals[kernel.SIXTEENTHS] / self.peak() ** 16 - 1
        others = np.append(others[np.isfinite(others)].clip(0, 20), np.ones(3))
        return max(16 * others.mean() / (1 + others.mean()), HEAVIEST_TAIL)

    def least_error_range(self, top: int, headroom: float) -> Doubles:
        """For each column, the range of a converter with codes up to ``top`` that best trades rounding for clipping.

        Rounding costs ``(range / top)^2 / 12``, but for zeros. The next value exceeds all so far with a chance of one
        in their number, and then by as much as the tail says. With few samples, heavy tails or many bits, that puts the
        best range beyond the peak, though never by more than the factor ``headroom``.

        Otherwise it lies within the values seen. Whatever their distribution, clipping them costs at most
        ``c * mean(x^p) / range^(p - 2)``, with ``c = 4 (p - 2)^(p - 2) / p^p``, so rare large values are kept. For
        Gaussian values and 8 bits this gives 4.1 deviations, where the true optimum is 3.9.
        """
        exponent, fineness = self.tail_exponent(), 12 * top**2 / np.maximum(self._totals[kernel.NONZERO], 1)
        beyond = (fineness / (exponent - 1)) ** (1 / exponent)
        with np.errstate(all="ignore"):
            bounds = [
                (2 * (p - 2) ** (p - 1) / p**p * fineness * self._totals[row]) ** (1 / p)
                for p, row in ((4, kernel.FOURTHS), (8, kernel.EIGHTHS), (16, kernel.SIXTEENTHS))
            ]
        best = np.min(bounds, axis=0)
        best = np.where(best > 0, np.minimum(best, self.peak()), self.peak())  # powers of tiny values vanish
        return np.where(beyond >= 1, np.minimum(beyond, headroom) * self.peak(), best)
