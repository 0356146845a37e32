"""Pictures of a fit and of measured levels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crossbar_sim.devices.levels import MeasuredLevels
from crossbar_sim.measured.fitting import Fit


def fit_figure(fit: Fit) -> Figure:
    """The fit against the data: the loop, the loop on a log scale, and the current over time."""
    sweep, fitted = fit.sweep, fit.response.current
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    loop, logarithmic, timed = figure.subplots(1, 3)
    for current, style in (
        (sweep.current, {"marker": ".", "ms": 3, "ls": "", "color": "0.5"}),
        (fitted, {"color": "C3"}),
    ):
        loop.plot(sweep.voltage, 1e3 * current, **style)
        logarithmic.semilogy(sweep.voltage, np.abs(current), **style)
        timed.plot(sweep.time, 1e3 * current, **style)
    magnitudes = np.abs(sweep.current[sweep.current != 0])
    logarithmic.set(xlabel="Voltage (V)", ylabel="|Current| (A)")
    logarithmic.set_ylim(np.quantile(magnitudes, 0.01) / 3, 3 * magnitudes.max())
    loop.set(xlabel="Voltage (V)", ylabel="Current (mA)")
    timed.set(xlabel="Time (s)", ylabel="Current (mA)")
    loop.legend(["measured", "VTEAM"])
    figure.suptitle(f"RMS error {fit.error:.1%}; a typical sample is off by a factor of {fit.typical_factor:.3g}")
    return figure


def draw_levels(axes: Axes, device: MeasuredLevels) -> None:
    """Up to 500 cells of each level, fresh and aged."""
    order = np.argsort(device.means)
    series = [
        ("fresh", device.fresh, -0.15),
        *([(f"after {device.age:g} s", device.aged, 0.15)] if device.aged else []),
    ]
    for label, levels, shift in series:
        cells = [levels[level][:: -(-len(levels[level]) // 500)] for level in order]
        places = np.repeat(np.arange(len(cells)), [len(each) for each in cells]) + shift * (len(series) - 1)
        axes.plot(places, 1e6 * np.concatenate(cells), ".", ms=3, alpha=0.5, label=label)
    axes.set(xlabel="Level", ylabel="Conductance (µS)", title="Measured cells")
    axes.locator_params("x", integer=True)
    axes.legend()


def levels_figure(device: MeasuredLevels) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    draw_levels(figure.subplots(), device)
    return figure
