"""Fitting VTEAM to an I-V sweep."""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, stats

from crossbar_sim.devices.switching import Response
from crossbar_sim.devices.vteam import VTEAM
from crossbar_sim.devices.windows import Window
from crossbar_sim.measured.sweeps import Sweep
from crossbar_sim.support import checks

Floats = NDArray[np.float64]

LENGTH = 10e-9  # m. A sweep fixes only k / length
FEWEST_SAMPLES = 20
SCOUT_SAMPLES = 600  # a longer sweep is thinned while starting points are compared
POOR = 0.1  # an error above this is called a poor fit
NOISE_FLOOR = 0.05  # of the peak voltage: below it, a ratio of currents says little


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted device, and how well it reproduces the sweep.

    Attributes
    ----------
    polarity
        -1 if the device is fitted with its terminals swapped: in VTEAM, a positive voltage raises the resistance.
    state
        The state at the first sample.
    sweep, used
        The data, with any sign put right, and which of its samples were compared.
    notes
        What to know before trusting the device.
    """

    device: VTEAM
    polarity: int
    state: float
    sweep: Sweep = field(repr=False)
    used: NDArray[np.bool_] = field(repr=False)
    notes: list[str] = field(default_factory=list)

    def predict(self, time: ArrayLike, voltage: ArrayLike, state: float | None = None) -> Response:
        """The response to another waveform, with signs as measured. By default it starts from ``self.state``."""
        seconds, volts = checks.finite("time", time), self.polarity * checks.finite("voltage", voltage)
        start = self.state if state is None else state
        current, states = self.device.simulate(volts, np.diff(seconds, prepend=seconds[:1]), state=start)
        return Response(self.polarity * current, states)

    @property
    def response(self) -> Response:
        """The model's current and state over the fitted sweep."""
        return self.predict(self.sweep.time, self.sweep.voltage)

    @property
    def error(self) -> float:
        """The RMS error of the current, over the RMS current."""
        return self._error(self.response.current)

    @property
    def resistor_error(self) -> float:
        """``error`` for the best fixed resistor, to compare with."""
        volts, amperes = self.sweep.voltage[self.used], self.sweep.current[self.used]
        return self._error(self.sweep.voltage * (volts @ amperes) / (volts @ volts))

    @property
    def typical_factor(self) -> float:
        """The median factor between fitted and measured current. Unlike ``error``, it sees small currents."""
        clear = _clear(self.sweep) & self.used
        return float(np.exp(np.median(np.abs(np.log(self.response.current[clear] / self.sweep.current[clear])))))

    def _error(self, current: Floats) -> float:
        measured = self.sweep.current[self.used]
        return float(np.linalg.norm(current[self.used] - measured) / np.linalg.norm(measured))


class _Problem(NamedTuple):
    """The fit for one polarity and one law of resistance, in variables of like size.

    They are: log R_on; log log (R_off / R_on); each threshold over that side's peak voltage; the log of the distance
    that each side of the sweep would move the state; each exponent; and the first state.
    """

    sweep: Sweep
    used: NDArray[np.bool_]
    polarity: int
    resistance: Literal["linear", "exponential"]
    window: Window | None
    log: bool

    def fit(self, x: Floats) -> Fit:
        volts, dt = self.polarity * self.sweep.voltage, np.diff(self.sweep.time)
        sides: dict[str, Any] = {}
        for side, sign, (share, distance, alpha) in ("off", 1, x[2:8:2]), ("on", -1, x[3:8:2]):
            threshold = share * (sign * volts[1:]).max()
            overdrive = np.maximum(sign * volts[1:] / threshold - 1, 0)
            speed = math.exp(distance) * LENGTH / max(float((overdrive**alpha * dt).sum()), 1e-200)
            sides |= {f"v_{side}": sign * threshold, f"k_{side}": sign * speed, f"alpha_{side}": alpha}
        ends = {"r_on": math.exp(x[0]), "r_off": math.exp(x[0] + math.exp(x[1]))}
        device = VTEAM(**ends, **sides, length=LENGTH, resistance=self.resistance, window=self.window)
        return Fit(device, self.polarity, float(x[8]), self.sweep, self.used)

    def solve(self, x: Floats, bounds: tuple[Floats, Floats], steps: int) -> optimize.OptimizeResult:
        measured = self.sweep.current[self.used]
        scale = (
            np.quantile(np.abs(self.sweep.current[_clear(self.sweep)]), 0.05) if self.log else np.abs(measured).max()
        )

        def shown(current: Floats) -> Floats:
            return np.arcsinh(current / scale) if self.log else current / scale

        wanted = shown(measured)

        def residuals(x: Floats) -> Floats:
            return shown(self.fit(x).response.current[self.used]) - wanted

        return optimize.least_squares(residuals, x, bounds=bounds, max_nfev=steps, ftol=1e-7)


def fit_vteam(
    sweep: Sweep, *, window: Window | None = None, log: bool | None = None, compliance: float | None = None
) -> Fit:
    """Fit VTEAM by least squares from fixed starting points, trying both polarities and both laws of resistance.

    Parameters
    ----------
    window
        The window that the device is to have. Its parameters are not fitted.
    log
        Whether to compare logarithms of the current, so that small currents count as much as large ones. That
        predicts other waveforms better, while comparing currents gives the least ``Fit.error``. By default currents
        are compared only if logarithms leave an error above 10%.
    compliance
        The instrument's current limit in amperes. Samples within 2% of it, or above, are not compared.
    """
    sweep, notes = _signed(sweep)
    if compliance is not None and not compliance > 0:
        raise ValueError(f"compliance must be a positive current, got {compliance}")
    used = np.abs(sweep.current) < 0.98 * (compliance or math.inf)
    clear = _clear(sweep) & used
    if clear.sum() < FEWEST_SAMPLES:
        raise ValueError(f"a fit needs {FEWEST_SAMPLES} samples with a clear current, but the sweep has {clear.sum()}")
    if min(sweep.voltage[1:].max(), -sweep.voltage[1:].min()) < NOISE_FLOOR * np.abs(sweep.voltage).max():
        raise ValueError(
            f"the sweep covers {sweep.voltage.min():g} to {sweep.voltage.max():g} V. VTEAM switches on at one "
            "polarity and off at the other, so it needs both"
        )
    if sweep.time[-1] == sweep.time[0]:
        raise ValueError(f"time stands still at {sweep.time[0]} s")

    fit = _search(sweep, used, window, log is not False)
    if log is None and fit.error > POOR:
        fit = min(fit, _search(sweep, used, window, False), key=lambda each: each.error)
    fit.notes.extend(notes + _doubts(fit))
    return fit


def _search(sweep: Sweep, used: NDArray[np.bool_], window: Window | None, log: bool) -> Fit:
    """Take a few steps from every start, finish the best few, and polish the winner on all of the samples."""
    clear = _clear(sweep) & used
    low, high = np.quantile(np.log(sweep.voltage[clear] / sweep.current[clear]), [0.02, 0.98])
    span = math.log(min(max(high - low, 0.01), 20))
    bounds = np.array(
        [(low - 5, high + 1), (-7, 3.2), *[(0.01, 0.99)] * 2, *[(-8, 25)] * 2, *[(0.2, 12)] * 2, (0, 1)]
    ).T
    spread = stats.qmc.Halton(6, scramble=False).random(7)[1:]
    starts = [[low, span, *(0.15 + 0.7 * u[:2]), *(4 * u[2:4] - 0.5), *(1 + 3 * u[4:])] for u in spread]
    first = np.clip((math.log(sweep.voltage[clear][0] / sweep.current[clear][0]) - low) / math.exp(span), 0.02, 0.98)

    every = -(-len(used) // (SCOUT_SAMPLES * max(1, _cycles(sweep))))
    thin = Sweep(sweep.time[::every], sweep.voltage[::every], sweep.current[::every]), used[::every]
    scouts = []
    laws: tuple[Literal["linear", "exponential"], ...] = "linear", "exponential"
    for polarity, law, start in product((1, -1), laws, starts):
        problem = _Problem(*thin, polarity, law, window, log)
        scouts.append((problem.solve(np.array([*start, first]), (*bounds,), 20), problem))
    finalists = []
    for result, problem in sorted(scouts, key=lambda scout: scout[0].cost)[:4]:
        finalists.append((problem.solve(result.x, (*bounds,), 150), problem))
    result, problem = min(finalists, key=lambda finalist: finalist[0].cost)
    problem = problem._replace(sweep=sweep, used=used)
    return problem.fit(problem.solve(result.x, (*bounds,), 60).x)


def _clear(sweep: Sweep) -> NDArray[np.bool_]:
    """The samples that give a resistance."""
    volts = np.abs(sweep.voltage)
    return (volts > NOISE_FLOOR * volts.max(initial=0)) & (sweep.voltage * sweep.current > 0)


def _cycles(sweep: Sweep) -> int:
    return int(np.count_nonzero(np.diff(np.sign(sweep.voltage[_clear(sweep)])) < 0))


def _signed(sweep: Sweep) -> tuple[Sweep, list[str]]:
    """A passive device's current has the sign of its voltage, however the instrument saved it."""
    time, volts, amperes = sweep.time, sweep.voltage, sweep.current
    if (amperes >= 0).all():
        note = "No current is negative, so they were taken as magnitudes and given the sign of the voltage."
        return Sweep(time, volts, np.copysign(amperes, volts)), [note]
    if (volts * amperes).sum() < 0:
        return Sweep(time, volts, -amperes), ["The current flows against the voltage, so its sign was reversed."]
    return sweep, []


def _doubts(fit: Fit) -> list[str]:
    notes, state = [], fit.response.state
    if fit.error > POOR or fit.typical_factor > 1 + 5 * POOR:
        notes.append(
            "This is a poor fit. VTEAM is ohmic at any one state, so it cannot follow a rectifying or strongly "
            "nonlinear device: it then imitates the curve by switching. Do not rely on these parameters."
        )
    if fit.polarity < 0:
        notes.append("A positive voltage lowered the resistance, so the device is given with its terminals swapped.")
    for name, reached in ("r_on", state.min() < 0.01), ("r_off", state.max() > 0.99):
        if not reached:
            notes.append(f"The sweep never takes the device to {name}, so it does not determine that value.")
    moving = np.sign(np.diff(state))
    for side, direction in ("on", -1), ("off", 1):
        starts = np.count_nonzero(np.diff((moving == direction).astype(int), prepend=0) > 0)
        if np.count_nonzero(moving == direction) <= 2 * starts:
            notes.append(
                f"The device never takes more than a sample or two to switch {side}, so the sweep does not determine "
                f"k_{side} and alpha_{side}."
            )
    return notes
