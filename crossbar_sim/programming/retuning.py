"""Fitting digital gains and offsets to an array as it is now."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.programming.programmed import Programmed
from crossbar_sim.reading.clock import NoiseClock
from crossbar_sim.reading.reader import Reads
from crossbar_sim.support import seeds
from crossbar_sim.support.streaming import Regression


class Retuner:
    """Compares an array with its float product, for inputs that arrive in batches. ``reads`` numbers its first read."""

    def __init__(self, programmed: Programmed, reads: int, *, per_column: bool) -> None:
        self._product = programmed.product
        self._uncorrected = programmed.corrected(None).reader()
        self._exact = programmed.product.exact_reader()
        self._seed = seeds.derive(programmed.seed, "reads")
        self._clock = NoiseClock(reads)
        self._fit = Regression(per_column)

    def _read(self, x: NDArray) -> NDArray:
        first = self._clock.claim(self._uncorrected.count(x.shape))
        y = self._uncorrected(x, Reads(self._seed, first))
        return self._product.without_bias(y.astype(np.result_type(x, y), copy=False))

    def add(self, x: NDArray) -> None:
        self._fit.compare(self._read, self._exact, self._exact.chunks(x))

    def gains_and_offsets(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The least-squares line from the array's outputs to the float ones: one for all columns, or one for each."""
        if not self._fit.count:
            raise ValueError("retuning needs some inputs, but got none")
        return self._fit.gain_and_offset()
