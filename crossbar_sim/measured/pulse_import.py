"""From measured responses to pulses to a device that can learn, and the figures that papers quote of it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize

from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.measured.pulse_curves import Branch, PulseCurves
from crossbar_sim.measured.pulse_fitting import fit_pulses
from crossbar_sim.measured.sweeps import Floats

POOR_FIT = 0.1  # of the window
LONGEST = 100_000  # pulses in which a jump table is followed across its window


class Direction(NamedTuple):
    """One polarity. After n pulses it has moved in proportion to ``1 - exp(-nonlinearity * n / pulses)``."""

    pulses: int  # in a typical branch
    nonlinearity: float


@dataclass(frozen=True, eq=False)
class PulseImport:
    """All that some curves say about a device.

    Attributes
    ----------
    windows
        The lowest and the highest reading of each measured device.
    error
        The RMS difference between the readings and the nominal device's curves, as a share of the window.
    notes
        What to know before trusting it.
    """

    curves: PulseCurves
    device: PulsedDevice
    windows: Floats
    up: Direction
    down: Direction
    error: float
    notes: list[str]

    def reading(self, states: Any) -> Floats:
        """The nominal device's reading at each state."""
        return _reading(self.windows, states)

    def model(self, branch: Branch) -> Floats:
        """The nominal device's readings along a branch, without noise."""
        return _model(self.device, self.windows, branch)

    @property
    def pulse_noise(self) -> float:
        """The standard deviation of a pulse's step over its mean."""
        if self.curves.table is None:
            return self.device.pulse_noise
        table = self.device.law.table
        return math.sqrt(table.var(axis=1).mean()) / float(table.mean())

    def summary(self) -> pd.DataFrame:
        """A row for each figure. One that the curves leave open is NaN."""
        device, known = self.device, not self.curves.normalised
        point = device.symmetry_point if device.has_symmetry_point else math.nan
        figures = {
            "states": device.states,
            "pulses up": self.up.pulses,
            "pulses down": self.down.pulses,
            "G min (S)": 1 / device.r_off if known else math.nan,
            "G max (S)": 1 / device.r_on if known else math.nan,
            "on/off ratio": device.r_off / device.r_on if known else math.nan,
            "nonlinearity up": self.up.nonlinearity,
            "nonlinearity down": self.down.nonlinearity,
            "symmetry point (share of window)": (point + 1) / 2,
            "symmetry point (S)": float(device.conductance(point)) if known else math.nan,
            "pulse noise (share of step)": self.pulse_noise,
            "write noise (share of window)": device.write_noise * device.step / 2,
            "step spread": device.step_spread if len(self.windows) > 1 else math.nan,
            "error (share of window)": self.error,
        }
        return pd.DataFrame({"figure": list(figures), "value": list(figures.values())})


def _reading(windows: Floats, states: Any) -> Floats:
    low, high = windows.mean(axis=0)
    return low + (np.asarray(states) + 1) / 2 * (high - low)


def _model(device: PulsedDevice, windows: Floats, branch: Branch) -> Floats:
    """A branch that starts near its bound is taken to start there, since a single reading is noisy."""
    low, high = windows[branch.device]
    start = np.clip(2 * (branch.readings[0] - low) / (high - low) - 1, -1, 1)
    sign = 1 if branch.up else -1
    start = -sign if abs(start + sign) < 3 * device.write_noise * device.step else start
    pulses = branch.pulses - branch.pulses[0]
    return _reading(windows, device.response(np.full(pulses[-1], sign), start)[pulses])


def _direction(device: PulsedDevice, up: bool, pulses: int | None) -> Direction:
    """The figures of the nominal device's curve from one bound, over so many pulses or until it has nearly stopped."""
    sign = 1 if up else -1
    curve = sign * device.response(np.full(pulses or min(LONGEST, 20 * round(device.states)), sign), -sign) + 1
    if pulses is None:
        pulses = max(2, int(np.argmax(curve >= 0.99 * curve.max())))
    times, curve = np.linspace(0, 1, pulses + 1), curve[: pulses + 1]

    def misfit(rate: float) -> float:
        shape = np.expm1(-rate * times) if rate else times
        return float(np.sum((curve - shape * (shape @ curve) / (shape @ shape)) ** 2))

    rough = min(np.sinh(np.linspace(-4, 6, 41)), key=misfit)
    best = optimize.minimize_scalar(misfit, bounds=(rough - 0.3 * (1 + abs(rough)), rough + 0.3 * (1 + abs(rough))))
    return Direction(pulses, float(best.x))


def import_pulses(curves: PulseCurves, **changes: Any) -> PulseImport:
    """Make a device of what ``read_pulses`` found. ``changes`` are fields that curves omit, such as ``volts``."""
    notes = list(curves.notes)
    if curves.table:
        device = PulsedDevice.from_jumps(curves.table.up, curves.table.down)
        windows, error = np.array([curves.table.window]), math.nan
        up, down = (_direction(device, way, None) for way in (True, False))
    else:
        device, windows = fit_pulses(curves.branches, normalised=curves.normalised)
        lengths = [[np.ptp(each.pulses) for each in curves.branches if each.up == way] for way in (True, False)]
        up, down = (
            _direction(device, way, round(np.median(own))) for way, own in zip((True, False), lengths, strict=True)
        )
        errors = np.concatenate([each.readings - _model(device, windows, each) for each in curves.branches])
        error = math.sqrt(np.mean(errors**2)) / float(np.ptp(windows.mean(axis=0)))
        notes += _notes_on_fit(curves, device, windows, error)
    if not device.has_symmetry_point:
        notes.append("Up and down steps are nowhere equal within the window, which Tiki-Taka and TTv2 rely on.")
    if not {"volts", "seconds"} <= changes.keys():
        notes.append("Energies are for pulses of 1 V and 100 ns, as far as `volts` and `seconds` do not say otherwise.")
    return PulseImport(curves, device.replace(**changes), windows, up, down, error, notes)


def _notes_on_fit(curves: PulseCurves, device: PulsedDevice, windows: Floats, error: float) -> list[str]:
    notes = []
    if curves.normalised:
        notes.append(
            f"The readings have no unit, so r_on and r_off are examples, {device.r_on:g} and {device.r_off:g} ohms. "
            "Only energy, read noise and ageing depend on them."
        )
    if len(windows) > 1:
        notes.append(
            f"The curves are taken as those of {len(windows):,} devices, whose differences become the spreads. If they "
            'are cycles of one device, put "cycle" in the names of their columns or files.'
        )
    else:
        notes.append("One device shows no spread between devices, so there is none. A real array may do far worse.")
    if error > POOR_FIT and len(windows) == 1:
        notes.append(f"The model is off by {error:.0%} of the window. See the plot before relying on it.")
    return notes
