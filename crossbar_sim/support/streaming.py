"""Statistics of data that arrives in batches, in constant memory."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

GAIN_DOUBT = 0.1


class Magnitudes:
    """Each channel's largest absolute value, and an upper quantile over all of them that is at most 0.4% high."""

    def __init__(self, overflow: float) -> None:
        self.overflow = overflow
        self.peaks = np.zeros(1, np.float32)
        self.counts = np.zeros(1 << 16 if overflow else 0, np.int64)  # by exponent and 8 leading bits

    def add(self, values: Floats) -> None:
        """Take in an array of shape (..., channels)."""
        peaks = np.abs(values)
        if self.overflow:
            self.counts += np.bincount(peaks.ravel("K").view(np.uint32) >> 15, minlength=1 << 16)
        while peaks.ndim > 1:  # an axis at a time keeps NumPy's inner loop long
            peaks = peaks.max(axis=0, initial=0)
        self.peaks = np.maximum(self.peaks, peaks)

    def limit(self) -> float:
        """The value that all but the share ``overflow`` lie within."""
        peak = float(self.peaks.max())
        if not self.overflow:
            return peak
        below = np.cumsum(self.counts)
        # Where nearly all values are zero, the limit is the smallest of the others.
        cell = np.searchsorted(below, max((1 - self.overflow) * below[-1], below[0] + 1))
        return min(float(np.uint32(min(cell + 1, 0xFF00) << 15).view(np.float32)), peak)


class Regression:
    """A least-squares line through pairs of outputs: one for all columns, or one for each."""

    def __init__(self, per_column: bool = False) -> None:
        self.axis = 0 if per_column else None
        self.count = 0
        self.sums: NDArray[np.float64] | float = 0.0

    def compare(self, found: Callable, wanted: Callable, batches: Iterable[NDArray]) -> None:
        """Take in what two functions give for each batch."""
        for batch in batches:
            x, y = (out.reshape(-1, out.shape[-1]).astype(np.float64) for out in (found(batch), wanted(batch)))
            self.count += x.size if self.axis is None else len(x)
            self.sums = self.sums + np.array([term.sum(self.axis) for term in (x, y, x * x, x * y, y * y)])

    def gain_and_offset(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The line. Where the outputs say little of its gain, that stays near the ratio of their sizes.

        The ratio counts as a prior that is uncertain by ``GAIN_DOUBT``. So a few outputs that are nearly alike cannot
        give a wild gain, and many give that of least squares.
        """
        x, y, xx, xy, yy = np.divide(self.sums, self.count)
        prior = np.sqrt(yy.sum() / xx.sum()) if xx.any() and yy.any() else 1.0
        misfit = np.maximum(yy - 2 * prior * xy + prior**2 * xx, 0)  # the mean square of y - prior * x
        trust = misfit / self.count / (GAIN_DOUBT * prior) ** 2 + 1e-9 * xx + 1e-300
        gain = np.maximum((xy - x * y + trust * prior) / (xx - x * x + trust), 0)
        return gain, y - gain * x
