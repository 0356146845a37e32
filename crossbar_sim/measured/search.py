"""Least squares for one form of a model on some cycles of a sweep."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize, stats

from crossbar_sim.measured.fits import respond
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.variables import SIDES, Form, Variable

SCOUT_STEPS = 15
FINALISTS = 8
LOG_WEIGHT = 0.15  # of errors in the logarithm of the current, against those in the current over its RMS
PENALTY_WEIGHT = 3.0

# A model's switching voltage over the measured one
SHARP_VOLTAGE = Variable.log(0.95, 1.05, 0.96, 1.03)
VAGUE_VOLTAGE = Variable.log(0.2, 1.25, 0.4, 1.1)
FREE_VOLTAGE = Variable.log(0.15, 1.5, 0.4, 1)


@dataclass(frozen=True)
class Samples:
    """The samples that drive a model, and those of them that its current is compared with."""

    volts: Floats
    seconds: Floats  # for which each is held
    amperes: Floats
    limit: Floats
    compared: NDArray[np.bool_]
    series_resistance: float
    floor: float  # A: well below this, currents are compared as they are, and not as logarithms
    log: bool | None  # whether to compare only logarithms, only currents, or with None both

    def errors(self, current: Floats) -> Floats:
        """The errors of ``current``, scaled so that their norm is an RMS error."""
        model = np.clip(current, -self.limit, self.limit)[self.compared]
        measured = self.amperes[self.compared]
        parts = []
        if self.log is not True:
            parts.append((model - measured) / np.linalg.norm(measured))
        if self.log is not False:
            logarithmic = np.arcsinh(model / self.floor) - np.arcsinh(measured / self.floor)
            parts.append((1 if self.log else LOG_WEIGHT) * logarithmic / math.sqrt(len(measured)))
        return np.concatenate(parts)


class Solution(NamedTuple):
    """Values of a problem's variables, with their residuals."""

    problem: "Problem"
    values: dict[str, float]
    residuals: Floats
    jacobian: Floats

    @property
    def cost(self) -> float:
        return float(np.linalg.norm(self.residuals))

    @property
    def leaves_only_noise(self) -> bool:
        """Whether the errors are tiny, or no larger than their own scatter from one sample to the next."""
        steps = np.abs(np.diff(self.residuals)) / math.sqrt(2)
        scatter = ndimage.median_filter(steps, 15) / 0.6745  # a normal's median size over its standard deviation
        return self.cost < max(0.002, 1.25 * float(np.linalg.norm(scatter)))


@dataclass(frozen=True)
class Problem:
    """A form on some samples. Unless they are freed, its resistances are the measured ones, and its voltages close."""

    form: Form
    samples: Samples
    free_voltages: bool = False
    free_resistances: bool = False

    def variables(self) -> dict[str, Variable]:
        variables = self.form.variables() | {"state": Variable(0, 1, 0, 1)}
        anchors = self.form.anchors
        for name in SIDES:
            anchored = SHARP_VOLTAGE if getattr(anchors, name).sharp else VAGUE_VOLTAGE
            voltage = FREE_VOLTAGE if self.free_voltages else anchored
            above_reads = math.log(1.02 * abs(anchors.v_read / getattr(anchors, name).volts))
            variables[f"v_{name}"] = voltage._replace(low=max(voltage.low, above_reads))
        if self.free_resistances:
            inwards = math.log(anchors.off.ohms / anchors.on.ohms) / 3
            variables["r_on"] = Variable(-5, inwards, 0, 0)
            variables["r_off"] = Variable(-inwards, 5, 0, 0)
        return variables

    def starts(self, count: int, state: float) -> list[dict[str, float]]:
        """Fixed starting points that spread evenly, all with this first ``state``."""
        variables = self.variables()
        _, _, first, last = np.transpose(list(variables.values()))
        points = first + (last - first) * stats.qmc.Halton(len(variables), seed=0).random(count)
        return [dict(zip(variables, point.tolist(), strict=True)) | {"state": state} for point in points]

    def residuals(self, values: dict[str, float]) -> Floats:
        model = self.form.model(values)
        samples = self.samples
        current, _ = respond(
            model,
            self.form.polarity,
            volts=samples.volts,
            seconds=samples.seconds,
            ohms=samples.series_resistance,
            state=values["state"],
        )
        return np.append(samples.errors(current), PENALTY_WEIGHT * self.form.penalty(model))

    def solve(self, start: dict[str, float], steps: int) -> Solution:
        """Take up to ``steps`` steps of least squares."""
        variables = self.variables()
        low, high, _, _ = np.transpose(list(variables.values()))

        def named(x: Floats) -> dict[str, float]:
            return {"r_on": 0.0, "r_off": 0.0} | dict(zip(variables, x.tolist(), strict=True))

        def residuals(x: Floats) -> Floats:
            return self.residuals(named(x))

        inside = 1e-3 * (high - low)
        first = np.clip([start[name] for name in variables], low + inside, high - inside)
        found = optimize.least_squares(residuals, first, bounds=(low, high), max_nfev=steps, ftol=1e-5)
        return Solution(self, named(found.x), found.fun, np.asarray(found.jac))


def best(
    problems: list[Problem], starts: int, state: float, samples: Samples, near: dict[str, float] | None = None
) -> Solution:
    """Take a few steps from every start and from ``near``, finish the best few, and polish one on ``samples``."""
    scouts = [
        problem.solve(start, SCOUT_STEPS)
        for problem in problems
        for start in [*problem.starts(starts, state), *([near] if near else [])]
    ]
    scouts.sort(key=lambda scout: scout.cost)
    finalists = [scout.problem.solve(scout.values, 80) for scout in scouts[:FINALISTS]]
    winner = min(finalists, key=lambda finalist: finalist.cost)
    return replace(winner.problem, samples=samples).solve(winner.values, 40)


def open_parameters(solution: Solution) -> list[str]:
    """The parameters that can change much, with the others following, while the error hardly grows.

    "Much" is 10% for a voltage or an end of the window, and otherwise a factor of 2. The error is linearised.
    """
    form = solution.problem.form
    variables = solution.problem.variables()

    def logs(values: dict[str, float]) -> Floats:
        return np.log(np.abs(list(form.fields(values).values())))

    nudge = 1e-5
    here = logs(solution.values)
    gradients = np.array([logs(solution.values | {name: solution.values[name] + nudge}) - here for name in variables])
    gradients /= nudge
    # A move of the variables by this covariance's standard deviation adds a tenth to the squared error.
    curvature = solution.jacobian.T @ solution.jacobian / (0.1 * max(solution.cost, 1e-3) ** 2)
    widths = np.array([variable.high - variable.low for variable in variables.values()])
    covariance = np.linalg.pinv(curvature + np.diag(4 / widths**2), hermitian=True)
    deviations = np.sqrt(np.einsum("vp,vw,wp->p", gradients, covariance, gradients))

    at_bound = {
        name
        for name, variable in variables.items()
        if min(solution.values[name] - variable.low, variable.high - solution.values[name]) < 0.01
    }
    return [
        name
        for name, deviation in zip(form.fields(solution.values), deviations, strict=True)
        if name in at_bound or deviation > math.log(1.1 if name[:2] in ("v_", "r_") else 2)
    ]
