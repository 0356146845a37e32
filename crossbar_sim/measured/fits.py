"""A switching model fitted to a sweep, and how well it reproduces the sweep."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.devices import VTEAM, Memdiode
from crossbar_sim.devices.switching import Response
from crossbar_sim.kernels import memdiode, series, vteam
from crossbar_sim.measured.halves import is_limited
from crossbar_sim.measured.sweeps import Floats, Sweep
from crossbar_sim.support import checks

MOST_ERROR = 0.1  # a fit with a larger RMS error is poor,
MOST_FACTOR = 1.5  # and so is one whose typical sample is off by more than this factor
NOISE_FLOOR = 0.05  # of the peak voltage: below it, a ratio of currents says little


def respond(
    model: vteam.Model | memdiode.Model, polarity: int, volts: Floats, seconds: Floats, ohms: float, state: float
) -> Response:
    """The response of a device behind ``ohms``. With ``polarity`` -1, its terminals are swapped."""
    drive = series.drive_vteam if isinstance(model, vteam.Model) else series.drive_memdiode
    current, states = drive(model, polarity * volts, seconds, ohms, state)  # type: ignore[arg-type]
    return Response(polarity * current, states)


def respond_to(
    sweep: Sweep, limit: Floats, model: vteam.Model | memdiode.Model, polarity: int, state: float
) -> Response:
    """The response to a whole sweep, with its series resistor and under its current ``limit``."""
    clock = sweep.clock
    seconds = np.diff(clock, prepend=clock[0])
    current, states = respond(model, polarity, sweep.voltage, seconds, sweep.series_resistance, state)
    return Response(np.clip(current, -limit, limit), states)


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted device, and how well it reproduces the sweep.

    Attributes
    ----------
    polarity
        -1 if the device is given with its terminals swapped: in VTEAM, a positive voltage raises the resistance.
    state
        The state at the first sample.
    sweep
        The data, with any sign put right.
    limit
        The compliance at each sample, in amperes, or infinity.
    used
        The samples that the errors are taken over: those of the cycles that count.
    held_out
        The current of each cycle as predicted by a fit that left that cycle out. None if there is only one cycle.
    open
        The parameters that the sweep does not determine.
    notes
        What to know before trusting the device.
    """

    device: VTEAM | Memdiode
    polarity: int
    state: float
    sweep: Sweep = field(repr=False)
    limit: Floats = field(repr=False)
    used: NDArray[np.bool_] = field(repr=False)
    held_out: Floats | None = field(repr=False)
    open: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def predict(self, time: ArrayLike, voltage: ArrayLike, state: float | None = None) -> Response:
        """The device's own response to another waveform, with signs as measured. It starts from ``state``, if given."""
        seconds = checks.finite("time", time)
        volts = self.polarity * checks.finite("voltage", voltage)
        start = self.state if state is None else state
        current, states = self.device.simulate(volts, np.diff(seconds, prepend=seconds[:1]), state=start)
        return Response(self.polarity * current, states)

    @cached_property
    def response(self) -> Response:
        """The model's current and state over the whole sweep, with its series resistor and its compliance."""
        return respond_to(self.sweep, self.limit, self.device.parameters(), self.polarity, self.state)

    @property
    def error(self) -> float:
        """The RMS error of the current over the RMS current. With several cycles, it is that of ``held_out``."""
        return self._error(self._scored)

    @property
    def fitted_error(self) -> float:
        """``error`` for ``response``, which has seen the cycles that it is compared with."""
        return self._error(self.response.current)

    @property
    def resistor_error(self) -> float:
        """``error`` for the best fixed resistor, to compare with."""
        free = self.used & ~is_limited(self.sweep.current, self.limit)
        volts = self.sweep.voltage[free]
        current = self.sweep.voltage * (volts @ self.sweep.current[free]) / (volts @ volts)
        return self._error(np.clip(current, -self.limit, self.limit))

    @property
    def typical_factor(self) -> float:
        """The median factor between fitted and measured current. Unlike ``error``, it sees small currents."""
        volts = np.abs(self.sweep.voltage)
        clear = self._compared(self._scored) & (volts > NOISE_FLOOR * volts.max())
        clear &= self._scored * self.sweep.current > 0
        return float(np.exp(np.median(np.abs(np.log(self._scored[clear] / self.sweep.current[clear])))))

    @property
    def good(self) -> bool:
        """Whether ``error`` is at most 10%, and ``typical_factor`` at most 1.5."""
        return self.error <= MOST_ERROR and self.typical_factor <= MOST_FACTOR

    @property
    def _scored(self) -> Floats:
        return self.response.current if self.held_out is None else self.held_out

    def _compared(self, current: Floats) -> NDArray[np.bool_]:
        """Where both currents are at the compliance they agree for no merit of the model's, so that does not count."""
        return self.used & ~(is_limited(self.sweep.current, self.limit) & (np.abs(current) >= self.limit))

    def _error(self, current: Floats) -> float:
        compared = self._compared(current)
        measured = self.sweep.current[compared]
        return float(np.linalg.norm(current[compared] - measured) / np.linalg.norm(measured))
