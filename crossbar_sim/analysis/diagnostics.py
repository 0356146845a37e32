"""Measuring a programmed array against its float weights."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.crossbar import Crossbar


class Probe:
    """Clipping and error of one array, over all the inputs given to ``add``. The array's own reads stay uncounted."""

    def __init__(self, array: Crossbar) -> None:
        self.array = array.copy()
        self._exact = array.programmed.product.exact_reader()
        self._analog = array.programmed.analog_reader() if array.hardware.adc_bits else None
        self._inputs = self._clipped_inputs = 0
        self._currents = self._clipped_currents = 0
        self._signal = self._error = 0.0

    def _read(self, x: NDArray) -> NDArray:
        """Without a warning of clipping, which is what is being measured."""
        reader = self.array.reader
        return reader(x, self.array.claim_reads(reader.count(x.shape)))

    def add(self, x: NDArray) -> None:
        product, scales = self.array.programmed.product, self.array.programmed.scales
        for chunk in self._exact.chunks(x):
            self._inputs += chunk.size
            self._clipped_inputs += scales.dac.clipped(chunk)
            for term, currents in self._analog.currents(chunk) if self._analog else ():
                self._currents += currents.size
                self._clipped_currents += scales.adcs[term % len(scales.adcs)].clipped(currents)
            wanted = self._exact(chunk)
            error = product.without_bias(self._read(chunk) - wanted)
            self._signal += np.square(wanted, dtype=np.float64).sum()
            self._error += np.square(error, dtype=np.float64).sum()

    @property
    def dac_clipped(self) -> float:
        """The fraction of inputs beyond the DAC's last code."""
        return self._clipped_inputs / max(self._inputs, 1)

    @property
    def adc_clipped(self) -> float:
        """The fraction of tile currents, before read noise, beyond the ADC's last code."""
        return self._clipped_currents / max(self._currents, 1)

    @property
    def signal_to_error(self) -> float:
        """The power of the float product over that of the array's error, in decibels. NaN before any input."""
        with np.errstate(all="ignore"):
            return float(10 * np.log10(np.divide(self._signal, self._error)))
