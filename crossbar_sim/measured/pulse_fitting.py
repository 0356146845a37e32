"""Fitting a ``PulsedDevice`` to measured branches, by the likelihood of their readings.

Each device's readings are scaled to its own window, and each direction is fitted by itself. Steps are linear in the
conductance, unless the readings show clearly that they are not.

Real noise often lasts for some pulses without adding up. From one reading to the next that looks like noise of the
pulses, and would be taken to grow without limit. So a slow branch is fitted as several thinned copies of itself.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize, special

from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.devices.steps import LinearStep, PiecewiseStep
from crossbar_sim.kernels.tracking import Track, track
from crossbar_sim.measured.pulse_curves import Branch, smoothed
from crossbar_sim.measured.sweeps import Floats

NODES = 9  # of a piecewise step
ROUNDS = 3  # of fitting shapes, and then each device's speed and window
UNBOUNDED = 1e3
NEGLIGIBLE = 2e-3  # a misfit, in half windows, that no further parameter is worth
READINGS_TO_HALFWAY = 6  # that a branch is thinned to
MOST_COPIES = 8
STIFFNESS = 0.02  # keeps the nodes that few readings pass in line with their neighbours


class Fitted(NamedTuple):
    """The device, and each measured device's lowest and highest reading, (devices, 2)."""

    device: PulsedDevice
    windows: Floats


class _Readings(NamedTuple):
    """The branches of one direction, laid end to end, scaled to their windows and turned so that they rise."""

    values: Floats
    gaps: Any  # the pulses before each, or 0 at the start of a branch
    devices: Any
    copies: float  # how many times over they tell of each branch's course

    @classmethod
    def thinned(cls, branches: list[Branch], windows: Floats) -> Self:
        copies = []
        for branch in branches:
            stride = max(1, min(_halfway(branch), len(branch.readings) // 2) // READINGS_TO_HALFWAY)
            for first in range(0, stride, -(-stride // MOST_COPIES)):
                copies.append(
                    branch._replace(readings=branch.readings[first::stride], pulses=branch.pulses[first::stride])
                )
        return cls.of(copies, windows)._replace(copies=len(copies) / len(branches))

    @classmethod
    def of(cls, branches: list[Branch], windows: Floats) -> Self:
        devices = np.concatenate([np.full(len(branch.readings), branch.device) for branch in branches])
        low, high = windows[devices].T
        values = 2 * (np.concatenate([branch.readings for branch in branches]) - low) / (high - low) - 1
        gaps = np.concatenate([np.diff(branch.pulses, prepend=branch.pulses[0]) for branch in branches])
        return cls(values if branches[0].up else -values, gaps, devices, 1)


def _halfway(branch: Branch) -> int:
    """The first reading that is halfway along the branch's rise or fall."""
    values = smoothed(branch.readings) * (1 if branch.up else -1)
    return max(1, int(np.argmax(values >= (values[0] + values.max()) / 2)))


@dataclass(frozen=True)
class _Model:
    """One direction, in the terms of ``kernels.tracking.track``."""

    nodes: Floats
    gains: Floats  # of each device
    bound: float = UNBOUNDED
    share: float = 0.05
    additive: bool = True

    def follow(self, readings: _Readings) -> Track:
        gains = self.gains[readings.devices]
        return track(readings.values, readings.gaps, gains, self.nodes, self.bound, self.share, self.additive)

    def residuals(self, readings: _Readings) -> Floats:
        """Errors whose least squares are the greatest likelihood, whatever the size of the noise."""
        found, predicted = self.follow(readings), readings.gaps > 0
        variances = found.variances[predicted]
        return found.errors[predicted] / np.sqrt(variances) * np.exp(np.log(variances).mean() / 2)

    def score(self, readings: _Readings) -> float:
        """Schwarz's criterion, with twice its usual price for a parameter. Less is better."""
        residuals = self.residuals(readings)
        count = len(residuals) / readings.copies
        parameters = len(self.nodes) + (self.bound < UNBOUNDED)
        return count * math.log(np.mean(residuals**2) + NEGLIGIBLE**2) + 2 * parameters * math.log(count)

    def variance(self, readings: _Readings) -> float:
        """The unit of the variances of ``follow``. Readings at a bound, which may have no noise, count for little."""
        found = self.follow(readings)
        return float(np.sum(found.errors**2) / np.sum(found.variances[readings.gaps > 0]))

    def steps(self, states: Any) -> Any:
        return np.interp(states, np.linspace(-1, 1, len(self.nodes)), self.nodes)

    def fitted(self, readings: _Readings) -> "_Model":
        """The best model with as many nodes, starting from this one."""
        straight, bounded = len(self.nodes) == 2, self.bound < UNBOUNDED
        unit = float(self.nodes.max())
        # A line is given by its start and its middle, which must both move forwards. Its end need not.
        steps = (self.steps([-1, 0]) if straight else self.nodes) / unit

        def model(values: Floats) -> "_Model":
            odds, bound, *rest = values
            nodes = unit * np.array([rest[0], 2 * rest[1] - rest[0]] if straight else rest)
            return replace(self, nodes=nodes, share=float(special.expit(odds)), bound=bound if bounded else UNBOUNDED)

        def residuals(values: Floats) -> Floats:
            errors = model(values).residuals(readings)
            return np.concatenate([errors, STIFFNESS * np.diff(values[2:], 2), [1e-6 * (values[1] - 1)]])

        lowest = np.array([-14, 0.5, *np.full(len(steps), 1e-3)])
        highest = np.array([9, 1.5, *np.full(len(steps), 4 / unit)])
        start = np.clip([special.logit(self.share), self.bound if bounded else 1, *steps], lowest, highest)
        return model(optimize.least_squares(residuals, start, bounds=(lowest, highest), max_nfev=60, ftol=1e-7).x)

    def with_fitted_gains(self, readings: _Readings) -> Self:
        """The same shape, with each device's own speed after a few steps of Gauss and Newton."""
        present = np.unique(readings.devices)
        if len(present) == 1:
            return self
        gains = self.gains
        for _ in range(4):
            here, faster = (replace(self, gains=gains * factor).follow(readings) for factor in (1, 1.001))
            slopes = (here.errors - faster.errors) / 0.001
            pull, stiffness = (
                np.bincount(readings.devices, slopes * other / here.variances, len(gains))
                for other in (here.errors, slopes)
            )
            gains = gains * np.exp(np.clip(pull / np.maximum(stiffness, 1e-30), -0.5, 0.5))
        mean = gains[present].mean()
        scaled = np.ones(len(gains))
        scaled[present] = gains[present] / mean
        return replace(self, gains=scaled, nodes=self.nodes * mean)


def _first_guess(branches: list[Branch], windows: Floats) -> _Model:
    """From the pulses that each branch takes for half of its way."""
    speeds: list[list[float]] = [[] for _ in windows]
    for branch in branches:
        half = np.ptp(branch.readings) / np.ptp(windows[branch.device])
        speeds[branch.device].append(half / (branch.pulses[_halfway(branch)] - branch.pulses[0]))
    typical = float(np.median(np.concatenate(speeds)))
    gains = np.array([np.median(own) / typical if own else 1.0 for own in speeds])
    return _Model(nodes=typical * np.array([1.2, 0.4]), gains=gains)


def _best(readings: _Readings, start: _Model) -> _Model:
    """The best of a line, a line that a bound stops, and a piecewise step."""
    line = replace(start, nodes=start.steps([-1, 1]), bound=UNBOUNDED, share=0.05).fitted(readings)
    stopped = replace(line, nodes=line.steps([-1, -0.5]), bound=0.98, share=0.05).fitted(readings)
    better = min(line, stopped, key=lambda model: model.score(readings))
    if np.count_nonzero(readings.gaps) < 2 * NODES:
        return better
    nodes = np.maximum(better.steps(np.linspace(-1, 1, NODES)), 0.05 * better.nodes.max())
    piecewise = replace(better, nodes=nodes, share=0.05).fitted(readings)
    return min(better, piecewise, key=lambda model: model.score(readings))


def _windows(branches: list[Branch], states: list[Floats], noise: float) -> Floats:
    """Each device's window, from the ``states`` along each branch.

    Where up and down end within twice the ``noise`` of each other, in half windows, they are taken to agree.
    """
    ends: dict[tuple[int, bool], list[Floats]] = {}
    extremes: dict[int, list[float]] = {}
    for branch, along in zip(branches, states, strict=True):
        ends.setdefault((branch.device, branch.up), []).append(np.sort(along[[0, -1]]))
        extremes.setdefault(branch.device, []).extend([branch.readings.min(), branch.readings.max()])
    windows = np.empty((len(extremes), 2))
    for device, seen in extremes.items():
        each_way = np.array([np.median(ends[device, up], axis=0) for up in (True, False) if (device, up) in ends])
        widest = each_way[:, 0].min(), each_way[:, 1].max()
        window = np.where(np.ptp(each_way, axis=0) < noise * np.ptp(widest), each_way.mean(axis=0), widest)
        windows[device] = np.clip(window, min(seen), max(seen))
        if np.ptp(windows[device]) < 0.1 * np.ptp(seen):
            windows[device] = min(seen), max(seen)
    return windows


def fit_pulses(branches: list[Branch], *, normalised: bool) -> Fitted:
    """The device that best explains ``branches``, whose readings are siemens unless they are ``normalised``."""
    sides = [[branch for branch in branches if branch.up == up] for up in (True, False)]
    windows = _windows(branches, [smoothed(branch.readings) for branch in branches], 0.0)
    readings = [_Readings.thinned(side, windows) for side in sides]
    models = [_first_guess(side, windows) for side in sides]
    for turn in range(ROUNDS):
        if turn:
            windows = _tracked_windows(sides, readings, models, windows)
            readings = [_Readings.thinned(side, windows) for side in sides]
        models = [_best(each, model).with_fitted_gains(each) for each, model in zip(readings, models, strict=True)]

    def with_noise(additive: bool) -> list[_Model]:
        return [replace(model, additive=additive).fitted(each) for each, model in zip(readings, models, strict=True)]

    def score(pair: list[_Model]) -> float:
        return sum(model.score(each) for each, model in zip(readings, pair, strict=True))

    models = min(with_noise(False), with_noise(True), key=score)
    fields = _steps(models) | _noise(models, readings) | _spreads(models, windows)
    low, high = windows.mean(axis=0)
    if not normalised:
        fields |= {"r_on": 1 / high, "r_off": 1 / max(low, 1e-9 * high)}
    return Fitted(PulsedDevice(**fields), windows)


def _reading_noise(models: list[_Model], readings: list[_Readings]) -> float:
    return math.sqrt(
        np.mean([(1 - model.share) * model.variance(each) for model, each in zip(models, readings, strict=True)])
    )


def _tracked_windows(sides: list[list[Branch]], readings: list[_Readings], models: list[_Model], old: Floats) -> Floats:
    states = []
    for sign, side, model in zip((1, -1), sides, models, strict=True):
        each = _Readings.of(side, old)
        low, high = old[each.devices].T
        tracked = low + (sign * model.follow(each).states + 1) / 2 * (high - low)
        states += np.split(tracked, np.flatnonzero(each.gaps == 0)[1:])
    return _windows([*sides[0], *sides[1]], states, _reading_noise(models, readings))


def _middles(models: list[_Model]) -> Floats:
    return np.array([model.steps(0) for model in models])


def _steps(models: list[_Model]) -> dict[str, Any]:
    up, down = middles = _middles(models)
    shape: LinearStep | PiecewiseStep
    if all(len(model.nodes) == 2 for model in models):
        lost = [1 - model.nodes[1] / middle for model, middle in zip(models, middles, strict=True)]
        shape = LinearStep(*lost, own_bounds=True)
    else:
        grid = np.linspace(-1, 1, NODES)
        shape = PiecewiseStep(tuple(models[0].steps(grid) / up), tuple(models[1].steps(-grid) / down))
    return {"shape": shape, "step": middles.max(), "asymmetry": (up - down) / middles.max()}


def _noise(models: list[_Model], readings: list[_Readings]) -> dict[str, Any]:
    middles = _middles(models)
    of_pulses = [model.share * model.variance(each) for model, each in zip(models, readings, strict=True)]
    return {
        "pulse_noise": round(math.sqrt(sum(of_pulses) / np.sum(middles**2)), 4),
        "additive_noise": models[0].additive,
        "write_noise": round(_reading_noise(models, readings) / middles.max(), 4),
    }


def _spreads(models: list[_Model], windows: Floats) -> dict[str, Any]:
    if len(windows) == 1:
        return {}
    widths, middles = np.ptp(windows, axis=1), _middles(models)
    up, down = (
        model.gains * widths / widths.mean() * middle / middles.max()
        for model, middle in zip(models, middles, strict=True)
    )
    low, high = 2 * windows.T / widths.mean()
    varying = {
        "step_spread": (up + down) / 2,
        "asymmetry_spread": (up - down) / 2,
        "w_min_spread": low,
        "w_max_spread": high,
    }
    return {name: min(round(float(values.std(ddof=1)), 4), 2.0) for name, values in varying.items()}
