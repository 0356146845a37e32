"""A measured I-V sweep."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.support import checks

Floats = NDArray[np.float64]

ASSUMED_RATE = 1.0  # V/s: how fast a sweep without times is taken to run


@dataclass(init=False, eq=False)
class Sweep:
    """Seconds, volts and amperes at each sample. A sample's voltage is taken as held since the sample before.

    Parameters
    ----------
    time
        None if it was not recorded. Switching speeds then stay open.
    voltage
        The voltage across the device and ``series_resistance`` together.
    series_resistance
        The ohms of a resistor in series with the device.
    notes
        What was assumed or left out while the sweep was read.
    """

    time: Floats | None
    voltage: Floats
    current: Floats
    series_resistance: float
    notes: list[str]

    def __init__(
        self,
        time: ArrayLike | None,
        voltage: ArrayLike,
        current: ArrayLike,
        *,
        series_resistance: float = 0.0,
        notes: Iterable[str] = (),
    ) -> None:
        self.time = None if time is None else checks.finite("time", time)
        self.voltage = checks.finite("voltage", voltage)
        self.current = checks.finite("current", current)
        self.series_resistance = float(series_resistance)
        self.notes = list(notes)
        shapes = [values.shape for values in (self.time, self.voltage, self.current) if values is not None]
        if self.voltage.ndim != 1 or len(set(shapes)) > 1:
            raise ValueError(f"time, voltage and current must each have one value for each sample, got shapes {shapes}")
        if self.time is not None and (back := np.flatnonzero(np.diff(self.time) < 0)).size:
            raise ValueError(f"time goes back from {self.time[back[0]]} to {self.time[back[0] + 1]} s")
        if not 0 <= self.series_resistance < math.inf:
            raise ValueError(f"`series_resistance` must be 0 or more ohms, got {series_resistance}")

    @property
    def device_voltage(self) -> Floats:
        """The volts across the device alone."""
        return self.voltage - self.series_resistance * self.current

    @property
    def clock(self) -> Floats:
        """``time``, or without it the seconds of evenly spaced samples of a sweep at ``ASSUMED_RATE``."""
        if self.time is not None:
            return self.time
        return np.linspace(0, np.abs(np.diff(self.voltage)).sum() / ASSUMED_RATE, len(self.voltage))
