"""Telling the user when inputs lie far beyond the range that an array was calibrated for."""

import warnings

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.reading.converters import Dac

SUSPICIOUS = 0.02  # a read is looked into if the RMS of what its DAC cut off is above this share of the range
HARMFUL = 0.25  # and it is reported if that is above this share of the RMS of its input


class ClippingWarning(UserWarning):
    """An input lay so far beyond a DAC's range that the output is mostly wrong."""


class ClippingAlarm:
    """Warns once for one array, which is called ``name`` if it is a layer's."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.silent = False

    def check(self, x: NDArray, dac: Dac) -> None:
        """Warn if ``dac`` cuts off much of ``x``."""
        if self.silent:
            return
        levels = np.multiply(x, dac.scales, dtype=np.float64) - dac.shifts
        lost = np.linalg.norm(levels - levels.clip(-dac.top, dac.top)) / np.linalg.norm(levels)
        share = np.mean(np.abs(levels) > dac.top + 0.5)
        if lost > HARMFUL and share > 2 * dac.overflow:
            self.silent = True
            where = f"layer {self.name!r}: " if self.name else ""
            message = (
                f"{where}{100 * share:.3g}% of the inputs lie beyond the calibrated range, and clipping changes the "
                f"input by {lost:.0%}. Calibrate on inputs like these"
            )
            warnings.warn(message, ClippingWarning, stacklevel=2)
