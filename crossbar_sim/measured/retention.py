"""Cells followed over time, as the factors by which a level's conductance changes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured.sheets import Cell
from crossbar_sim.measured.sweeps import Floats

MOST_TIMES = 120  # that a device keeps
CLOCK_START = 0.1  # of the shortest trace: if one starts later than this, its times are a clock's and not ages


class Trace(NamedTuple):
    """One cell's conductance at rising times."""

    seconds: Floats
    siemens: Floats


def split(seconds: Floats) -> list[NDArray[np.intp]]:
    """The rows of each cell in a column of times. Cells follow one another, or take turns at each time."""
    steps = np.diff(seconds)
    if (steps < 0).any() or np.sum(steps == 0) <= 0.45 * len(steps):
        return np.split(np.arange(len(seconds)), np.flatnonzero(steps < 0) + 1)
    turn = np.arange(len(seconds)) - np.searchsorted(seconds, seconds)
    return np.split(np.argsort(turn, kind="stable"), np.cumsum(np.bincount(turn))[:-1])


def bridged(seconds: Floats, siemens: Floats) -> Trace | None:
    """The trace up to its last good reading, interpolated over those that are NaN. None if it spans no time."""
    good = np.flatnonzero(~np.isnan(siemens))
    if len(good) < 2 or seconds[good[0]] == seconds[good[-1]]:
        return None
    times = seconds[: good[-1] + 1]
    return Trace(times, np.interp(times, seconds[good], siemens[good]))


def by_level(traces: dict[Cell, list[Trace]], means: dict[Cell, float]) -> list[list[Trace]]:
    """The traces of each level, given the levels' rising ``means``.

    As many groups of traces as there are levels are matched in order of conductance. More go to the nearest level.
    """
    groups = [[trace for trace in group if trace.siemens[0] > 0] for group in traces.values()]
    groups = sorted(filter(None, groups), key=lambda group: float(np.median([trace.siemens[0] for trace in group])))
    if len(groups) == len(means):
        return groups
    every = [trace for group in groups for trace in group]
    nearest = [int(np.abs(np.array(list(means.values())) - trace.siemens[0]).argmin()) for trace in every]
    if missing := [mean for level, mean in enumerate(means.values()) if level not in nearest]:
        raise ValueError(
            f"ageing needs readings against time for every level, but none of the {len(every):,} traces starts near "
            f"the level at {1e6 * missing[0]:.4g} uS"
        )
    return [[trace for trace, at in zip(every, nearest, strict=True) if at == level] for level in range(len(means))]


def tabulate(levels: list[list[Trace]]) -> tuple[tuple[float, ...], tuple[tuple[tuple[float, ...], ...], ...]]:
    """The ``times`` and the ``retention`` of a ``MeasuredLevels``, up to the end of the shortest trace."""
    every = [trace for traces in levels for trace in traces]
    if min(trace.siemens[0] for trace in every) <= 0:
        raise ValueError("a trace over time starts at a conductance of 0, so it cannot show how a cell ages")
    shortest = min(trace.seconds[-1] - trace.seconds[0] for trace in every)
    on_a_clock = any(not 0 <= trace.seconds[0] <= CLOCK_START * shortest for trace in every)

    def ages(trace: Trace) -> Floats:
        return trace.seconds - trace.seconds[0] if on_a_clock else trace.seconds

    times = np.unique(np.concatenate([[0.0], *map(ages, every)]))
    times = times[times <= min(ages(trace)[-1] for trace in every)]
    if len(times) > MOST_TIMES:  # ageing is fastest at first, so half of those kept are even in log time
        wanted = [spacing(times[1], times[-1], MOST_TIMES // 2) for spacing in (np.linspace, np.geomspace)]
        times = np.unique([0.0, *times[np.searchsorted(times, np.concatenate(wanted)).clip(max=len(times) - 1)]])

    def factors(trace: Trace) -> tuple[float, ...]:
        return tuple((np.interp(times, ages(trace), trace.siemens) / trace.siemens[0]).tolist())

    return tuple(times.tolist()), tuple(tuple(map(factors, traces)) for traces in levels)
