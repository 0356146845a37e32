"""A picture of measured responses to pulses, beside the model's."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crossbar_sim.measured.plots import CONDUCTANCE
from crossbar_sim.measured.pulse_import import PulseImport

MOST_BRANCHES = 100  # of each direction
COLORS = {True: "C3", False: "C0"}
NAMES = {True: "up", False: "down"}


def pulses_figure(result: PulseImport) -> Figure:
    """Conductance against pulse number, and the step against conductance, each as measured and as modelled."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    curves, steps = figure.subplots(1, 2)
    scale, label = (1.0, "Reading") if result.curves.normalised else (1e6, CONDUCTANCE)
    _draw_curves(curves, result, scale)
    _draw_steps(steps, result, scale)
    curves.set(xlabel="Pulse", ylabel=label, title="Potentiation and depression")
    steps.set(xlabel=label, ylabel="Change by one pulse" + " (µS)" * (scale != 1), title="Steps")
    for axes in curves, steps:
        axes.legend()
    return figure


def _draw_curves(axes: Axes, result: PulseImport, scale: float) -> None:
    for up, direction, first in (True, result.up, 0), (False, result.down, result.up.pulses):
        branches = [branch for branch in result.curves.branches if branch.up == up]
        drawn = branches[:: 1 + len(branches) // MOST_BRANCHES]
        for number, branch in enumerate(drawn):
            pulses, label = first + branch.pulses - branch.pulses[0], f"measured, {NAMES[up]}" * (number == 0)
            axes.plot(
                pulses,
                scale * branch.readings,
                ".",
                ms=4,
                color=COLORS[up],
                alpha=max(0.15, 0.8 / len(drawn) ** 0.5),
                label=label,
            )
        sign = 1 if up else -1
        states = result.device.response(np.full(direction.pulses, sign), -sign)
        axes.plot(first + np.arange(len(states)), scale * result.reading(states), "k", lw=1.3, label="model" * (not up))


def _draw_steps(axes: Axes, result: PulseImport, scale: float) -> None:
    device, table = result.device, result.curves.table
    states = np.linspace(-1, 1, 200)
    per_state = scale * np.ptp(result.reading([0, 1]))
    for up, steps in zip((True, False), device.mean_steps(states), strict=True):
        label = f"measured, {NAMES[up]}"
        if table:
            jumps = table.up if up else table.down
            bins = np.array(jumps.conductances)
            low, high = scale * np.quantile(jumps.sampled(bins), [0.1, 0.9], axis=0)
            axes.fill_between(scale * bins, low, high, color=COLORS[up], alpha=0.3, lw=0, label=f"{label}: 10 to 90%")
        else:
            axes.plot(*(scale * _measured_steps(result, up)), ".", ms=4, color=COLORS[up], alpha=0.5, label=label)
        signed = per_state * steps * (1 if up else -1)
        axes.plot(scale * result.reading(states), signed, "k", lw=1.3, label="model" * (not up))
    axes.axhline(0, color="0.6", lw=0.8)
    if device.has_symmetry_point:
        axes.axvline(scale * float(result.reading(device.symmetry_point)), color="0.3", ls=":", label="symmetry point")


def _measured_steps(result: PulseImport, up: bool) -> np.ndarray:
    """Readings, and the change per pulse from each. Long branches are averaged in runs, or noise would hide it."""
    branches = [branch for branch in result.curves.branches if branch.up == up]
    points = []
    for branch in branches[:: 1 + len(branches) // MOST_BRANCHES]:
        runs = np.array_split(
            np.arange(len(branch.readings)), len(branch.readings) if len(branch.readings) < 70 else 20
        )
        readings, pulses = (
            np.array([values[run].mean() for run in runs]) for values in (branch.readings, branch.pulses)
        )
        starts = readings[:-1] if len(runs) == len(branch.readings) else (readings[:-1] + readings[1:]) / 2
        points.append([starts, np.diff(readings) / np.diff(pulses)])
    return np.concatenate(points, axis=1)
