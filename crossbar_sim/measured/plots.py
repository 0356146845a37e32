"""Pictures of a sweep's cycles, of fits, and of measured levels."""

import math

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from crossbar_sim.devices.levels import MeasuredLevels
from crossbar_sim.measured.cycles import Cycles
from crossbar_sim.measured.fits import Fit
from crossbar_sim.measured.halves import excursions
from crossbar_sim.measured.sweeps import Floats

MOST_SAMPLES = 20_000  # that a panel draws
MOST_CYCLES = 200
FIT_CYCLES = 10  # the first so many are drawn with a fit
MOST_CELLS = 500  # of each level
MOST_TRACES = 20
CONDUCTANCE = "Conductance (µS)"


def cycles_figure(cycles: Cycles) -> Figure:
    """The usual pictures: log |I| against V over the cycles, and the cumulative distributions of their figures."""
    figure = Figure(figsize=(13, 3.9), layout="constrained")
    loops, voltages, resistances = figure.subplots(1, 3, width_ratios=[1.3, 1, 1])
    _draw_loops(loops, cycles)
    for axes, names in (voltages, ("v_set", "v_reset")), (resistances, ("r_on", "r_off")):
        for name, color in zip(names, ("C3", "C0"), strict=True):
            values = np.sort(cycles.values(name))
            shares = 100 * (np.arange(len(values)) + 0.5) / max(len(values), 1)
            axes.plot(values, shares, "o-", ms=4, color=color, label=name + " (open)" * (name in cycles.open))
        axes.set(ylabel="Cumulative share of cycles (%)", ylim=(0, 100))
        axes.legend()
    voltages.set(xlabel="Voltage (V)", title="Switching voltages")
    resistances.set(xlabel="Resistance (Ω)", xscale="log", title=f"Resistances at {cycles.v_read:g} V")
    resistances.xaxis.set_minor_formatter(ticker.NullFormatter())
    low, high = np.log10(resistances.get_xlim())
    resistances.set_xlim(10.0 ** math.floor(low), 10.0 ** math.ceil(high))
    return figure


def _draw_loops(axes: Axes, cycles: Cycles) -> None:
    count = len(cycles.table)
    colors = ScalarMappable(Normalize(1, max(count, 2)), colormaps["viridis"])
    volts = cycles.sweep.device_voltage
    drawn = range(0, count, math.ceil(count / MOST_CYCLES))
    for at in drawn:
        span = cycles.span(at)
        thinned = slice(span.start, span.stop, math.ceil((span.stop - span.start) * len(drawn) / (5 * MOST_SAMPLES)))
        axes.plot(
            volts[thinned], np.abs(cycles.sweep.current[thinned]), lw=1, color=colors.cmap(at / max(count - 1, 1))
        )
    for name, color in ("v_set", "C3"), ("v_reset", "C0"):
        axes.axvline(cycles.median(name), color=color, ls=":")
    _log_current(axes, cycles.sweep.current)
    axes.set_title(f"{count:,} cycle{'s' * (count > 1)}, with the median switching voltages")
    if count > 1:
        axes.figure.colorbar(colors, ax=axes, label="Cycle", ticks=ticker.MaxNLocator(integer=True))


def _log_current(axes: Axes, amperes: Floats) -> None:
    magnitudes = np.abs(amperes[amperes != 0])
    axes.set(xlabel="Voltage (V)", ylabel="|Current| (A)")
    axes.set_yscale("log", nonpositive="mask")
    axes.set_ylim(np.quantile(magnitudes, 0.02) / 3, 3 * magnitudes.max())


def fit_figure(fit: Fit) -> Figure:
    """The fit against the data: the loop, the loop on a log scale, and the current over the record."""
    sweep = fit.sweep
    stop = excursions(sweep.voltage)[: 2 * FIT_CYCLES][-1].stop
    shown = np.arange(0, stop, math.ceil(stop / MOST_SAMPLES))
    progress = shown + 1 if sweep.time is None else sweep.time[shown]
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    loop, logarithmic, timed = figure.subplots(1, 3)
    for current, style in (
        (sweep.current[shown], {"marker": ".", "ms": 3, "ls": "", "color": "0.5"}),
        (fit.response.current[shown], {"color": "C3", "lw": 1.2}),
    ):
        loop.plot(sweep.voltage[shown], current, **style)
        logarithmic.plot(sweep.voltage[shown], np.abs(current), **style)
        timed.plot(progress, current, **style)
    _log_current(logarithmic, sweep.current)
    loop.set(xlabel="Voltage (V)", ylabel="Current")
    timed.set(xlabel="Sample" if sweep.time is None else "Time (s)", ylabel="Current")
    for axes in loop, timed:
        axes.yaxis.set_major_formatter(ticker.EngFormatter("A"))
    loop.legend(["measured", type(fit.device).__name__])
    verdict = "RMS error" if fit.good else "A poor fit, which is not written: RMS error"
    figure.suptitle(f"{verdict} {fit.error:.1%}; a typical sample is off by a factor of {fit.typical_factor:.3g}")
    return figure


def levels_figure(device: MeasuredLevels) -> Figure:
    """The cells of each level, and their retention if it was measured."""
    panels = 2 if device.retention else 1
    figure = Figure(figsize=(6 * panels + 1, 4), layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    _draw_levels(axes[0], device)
    if device.retention and device.times:
        for level, (mean, traces) in enumerate(zip(device.means, device.retention, strict=True)):
            axes[1].plot(device.times, 1e6 * mean * np.transpose(traces[:MOST_TRACES]), lw=1, color=f"C{level}")
        axes[1].set(xlabel="Age (s)", ylabel=CONDUCTANCE, title="Retention of each level's mean")
        if device.times[-1] > 300 * device.times[1]:
            axes[1].set_xscale("symlog", linthresh=device.times[1])
        axes[1].set_xlim(0, device.times[-1])
    return figure


def _draw_levels(axes: Axes, device: MeasuredLevels) -> None:
    order = np.argsort(device.means)
    series = {"fresh": device.fresh} | ({f"after {device.age:g} s": device.aged} if device.aged else {})
    for shift, (label, levels) in zip((-0.15, 0.15) if device.aged else (0.0,), series.items(), strict=True):
        cells = [levels[level][:: math.ceil(len(levels[level]) / MOST_CELLS)] for level in order]
        places = np.repeat(np.arange(len(cells)), [len(each) for each in cells]) + shift
        axes.plot(places, 1e6 * np.concatenate(cells), ".", ms=4, alpha=0.6, label=label)
    dead = f", without {len(device.dead):,} dead" if device.dead else ""
    axes.set(xlabel="Level", ylabel=CONDUCTANCE, title=f"Measured cells{dead}")
    axes.locator_params("x", integer=True)
    axes.legend()
