"""Figures of a sweep's summary. The first of the axes runs along x."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

MOST_CURVES = 40
MOST_PANELS = 12
MOST_LABELS = 12  # along one axis
MOST_CHARACTERS = 45  # in level labels along x

Grid = dict[str, list[Any]]


def _text(value: Any) -> str:
    """``value`` as matplotlib will show it unchanged."""
    return (f"{value:g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def _groups(summary: pd.DataFrame, names: list[str], most: int) -> list[tuple[str, pd.DataFrame]]:
    """The rows for each setting of the axes ``names``, with a caption."""
    if not names:
        return [("", summary)]
    groups = summary.groupby(names, sort=False)
    if groups.ngroups > most:
        raise ValueError(f"{groups.ngroups:,} settings of {names} are too many to draw: the limit is {most}")
    return [
        ("; ".join(f"{_text(n)} = {_text(v)}" for n, v in zip(names, key, strict=True)), rows) for key, rows in groups
    ]


def _series(summary: pd.DataFrame, grid: Grid, axes: Axes) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each curve's rows and style."""
    groups = _groups(summary, list(grid)[1:], MOST_CURVES)
    for index, (caption, rows) in enumerate(groups):
        colour = f"C{index}" if len(groups) <= 10 else colormaps["turbo"](index / (len(groups) - 1))
        yield rows, {"fmt": "o-", "markersize": 4, "capsize": 3, "color": colour, "label": caption}
    axes.grid(alpha=0.3)


def _finish(axes: Axes, in_float: float | None) -> None:
    """Draw the float model's score, and the legend."""
    if in_float is not None:
        axes.axhline(in_float, color="black", linestyle="--", linewidth=1, label="float")
    if entries := len(axes.get_legend_handles_labels()[0]):
        axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), ncols=math.ceil(entries / 22))


def _ticks(values: list[Any]) -> tuple[range, list[str]]:
    places = range(0, len(values), math.ceil(len(values) / MOST_LABELS))
    return places, [_text(values[place]) for place in places]


def _label_x(values: list[Any], axes: Axes) -> None:
    """Evenly spaced ticks along x, slanted if they are long."""
    places, labels = _ticks(values)
    slanted = sum(map(len, labels)) > MOST_CHARACTERS
    axes.set_xticks(places, labels, rotation=20 * slanted, ha="right" if slanted else "center")


def _suit_log_scale(rising: list[float]) -> bool:
    """Whether positive numbers span a wide range, and are spaced at least as evenly in the logarithm."""
    if len(rising) < 2 or rising[-1] < 8 * rising[0]:
        return False
    gaps, ratios = np.diff(rising), np.diff(np.log(rising))
    return bool(ratios.std() / ratios.mean() <= gaps.std() / gaps.mean())


def _places(values: list[Any], axes: Axes) -> dict[Any, float]:
    """Where each value lies along x: numbers on a linear or a log scale, and all else evenly."""
    if any(isinstance(value, str | bool) for value in values):
        _label_x(values, axes)
        return {value: place for place, value in enumerate(values)}
    positive = sorted(value for value in values if value > 0)
    if min(values) >= 0 and _suit_log_scale(positive):
        axes.set_xscale("log") if min(values) else axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        axes.minorticks_off()
    if len(values) <= MOST_LABELS:
        axes.set_xticks(values, list(map(_text, values)))
    return {value: value for value in values}


def curves(
    summary: pd.DataFrame,
    grid: Grid,
    mean: pd.Series,
    low: pd.Series,
    high: pd.Series,
    name: str,
    in_float: float | None = None,
) -> Figure:
    """``mean`` with its interval against the first axis."""
    if not grid:
        raise ValueError("the sweep has no axis to plot against")
    figure, x = Figure(figsize=(8, 4.2), layout="constrained"), next(iter(grid))
    axes = figure.subplots()
    places = summary[x].map(_places(grid[x], axes))
    for rows, style in _series(summary, grid, axes):
        at = places[rows.index].sort_values().index
        axes.errorbar(places[at], mean[at], [(mean - low)[at], (high - mean)[at]], **style)
    axes.set(xlabel=_text(x), ylabel=_text(name))
    _finish(axes, in_float)
    return figure


def against_energy(summary: pd.DataFrame, grid: Grid, name: str, unit_costs: str) -> Figure:
    """The mean against the mean energy. The first curve's points are marked with their value on the first axis."""
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for index, (rows, style) in enumerate(_series(summary, grid, axes)):
        axes.errorbar(rows["energy"], rows["mean"], rows["margin"], **style)
        if grid and index == 0 and len(rows) <= MOST_LABELS:
            for value, energy, mean in zip(rows[next(iter(grid))], rows["energy"], rows["mean"], strict=True):
                axes.annotate(_text(value), (energy, mean), (5, -11), textcoords="offset points", fontsize="small")
    best = summary[summary["unbeaten"]]
    axes.plot(best["energy"], best["mean"], "o", color="black", markersize=11, fillstyle="none", label="unbeaten")
    _finish(axes, summary["float"].iloc[0] if "float" in summary else None)
    source = textwrap.fill(f"Unit costs: {unit_costs or 'not recorded'}", 80)
    axes.set(xlabel=f"Energy for one inference (J)\n{_text(source)}", ylabel=_text(name), xscale="log")
    axes.set_title(f"Along each curve: {_text(next(iter(grid)))}" if grid else "", fontsize="medium")
    return figure


def heat_maps(summary: pd.DataFrame, grid: Grid, name: str) -> Figure:
    """The mean over the first two axes."""
    x, y, *others = grid
    groups = _groups(summary, others, MOST_PANELS)
    across = min(len(groups), 3)
    down = math.ceil(len(groups) / across)
    figure = Figure(figsize=(1.5 + 5.5 * across, 4.2 * down), layout="constrained")
    low, high = summary["mean"].min(), summary["mean"].max()
    for index, (caption, rows) in enumerate(groups, 1):
        means, axes = np.full((len(grid[y]), len(grid[x])), np.nan), figure.add_subplot(down, across, index)
        means[rows[y].map(grid[y].index), rows[x].map(grid[x].index)] = rows["mean"]
        image = axes.imshow(means, origin="lower", aspect="auto", vmin=low, vmax=high, cmap="viridis")
        _label_x(grid[x], axes)
        axes.set_yticks(*_ticks(grid[y]))
        axes.set(xlabel=_text(x), ylabel=_text(y), title=caption)
        if max(means.shape) <= MOST_LABELS:
            for row, column in np.argwhere(np.isfinite(means)):
                colour = "black" if means[row, column] > (low + high) / 2 else "white"
                axes.text(
                    column, row, f"{means[row, column]:.3g}", ha="center", va="center", color=colour, size="small"
                )
    figure.colorbar(image, ax=figure.axes, label=_text(name))
    return figure
