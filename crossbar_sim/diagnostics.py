"""Measuring a programmed array against its float weights."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.crossbar import Crossbar


class Probe:
    """Clipping and error of one array, over all the inputs given to ``add``. The array's own reads stay uncounted."""

    def __init__(self, array: Crossbar) -> None:
        self.array, self.exact = array.copy(), array.exact_reader()
        self.analog = array.analog_reader() if array.hardware.adc_bits else None
        self.dac_counts, self.adc_counts = np.zeros(2), np.zeros(2)  # clipped, all
        self.signal = self.error = 0.0

    def add(self, x: NDArray) -> None:
        dac, adcs = self.array.dac, self.array.adcs
        for chunk in self.exact.chunks(x):
            self.dac_counts += dac.clipped(chunk), chunk.size
            for term, currents in self.analog.currents(chunk) if self.analog else ():
                self.adc_counts += adcs[term % len(adcs)].clipped(currents), currents.size
            wanted = self.exact(chunk)
            error = self.array(chunk) - wanted - (0 if self.array.bias is None else self.array.bias)
            self.signal += np.square(wanted, dtype=np.float64).sum()
            self.error += np.square(error, dtype=np.float64).sum()

    @property
    def dac_clipped(self) -> float:
        """The fraction of inputs beyond the DAC's last code."""
        return float(self.dac_counts[0] / max(self.dac_counts[1], 1))

    @property
    def adc_clipped(self) -> float:
        """The fraction of tile currents, before read noise, beyond the ADC's last code."""
        return float(self.adc_counts[0] / max(self.adc_counts[1], 1))

    @property
    def signal_to_error(self) -> float:
        """The power of the float product over that of the array's error, in decibels. NaN before any input."""
        with np.errstate(all="ignore"):
            return float(10 * np.log10(np.divide(self.signal, self.error)))
