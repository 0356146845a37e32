"""Readings of many cells, sorted by the level that each was programmed to, and the device that they make."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices.levels import MeasuredLevels
from crossbar_sim.measured import retention
from crossbar_sim.measured.retention import Trace
from crossbar_sim.measured.sheets import Cell
from crossbar_sim.measured.sweeps import Floats

SEPARATION = 0.6  # the least share of the variance that the levels must explain
OPEN_BELOW = 0.1  # of the lowest level, and
SHORTED_ABOVE = 3.0  # of the highest: a cell beyond these is dead, if it is also far from the others of its level


@dataclass(frozen=True, eq=False)
class Readings:
    """Conductances in siemens.

    Attributes
    ----------
    source
        What messages call them.
    levels
        Each level's cells, in the order of the file. A bad reading that was skipped keeps its place, as NaN.
    traces
        For each level, the cells that were followed over time.
    v_read
        The volts that they were read at, if that is known.
    notes
        What was assumed or left out.
    """

    source: str
    levels: dict[Cell, Floats]
    traces: dict[Cell, list[Trace]] = field(default_factory=dict)
    v_read: float | None = None
    notes: list[str] = field(default_factory=list)


class _Sorted(NamedTuple):
    """Which of each level's cells are alive, from the lowest level to the highest, and what the dead ones read."""

    alive: dict[Cell, NDArray[np.bool_]]
    dead: list[float]


def device_from(fresh: Readings, aged: Readings | None = None, age: float | None = None) -> MeasuredLevels:
    """A device from readings just after programming and, if there are any, ``age`` seconds later.

    If every level has as many readings in both, they are taken as the same cells in the same order. Otherwise a cell
    keeps its rank within its level as it ages. In place of ``aged``, ``fresh`` may hold traces over time.
    """
    if aged is not None and (fresh.traces or aged.traces):
        raise ValueError("give either readings against time, or `aged` readings, but not both")
    starts = {label: np.array([trace.siemens[0] for trace in traces]) for label, traces in fresh.traces.items()}
    levels = fresh.levels or starts
    alive, dead = _sort(fresh.source, levels)
    cells = {label: levels[label][chosen] for label, chosen in alive.items()}
    if fresh.levels:
        _check_separated(fresh.source, cells)

    if aged is not None:
        before, after = _before_and_after(fresh, aged, alive)
        return MeasuredLevels(_tuples(before), aged=_tuples(after), age=age, dead=tuple(dead))
    device = MeasuredLevels(_tuples(list(cells.values())), age=age, dead=tuple(dead))
    if not fresh.traces:
        return device
    if fresh.levels:
        followed = retention.by_level(fresh.traces, {label: float(values.mean()) for label, values in cells.items()})
    else:
        followed = [[fresh.traces[label][at] for at in np.flatnonzero(chosen)] for label, chosen in alive.items()]
    times, factors = retention.tabulate(followed)
    return device.replace(retention=factors, times=times)


def paired(fresh: Readings, aged: Readings) -> bool:
    """Whether the two can be the same cells."""
    return all(len(cells) == len(aged.levels[label]) for label, cells in fresh.levels.items())


def _tuples(levels: list[Floats]) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(cells.tolist()) for cells in levels)


def _sort(source: str, levels: dict[Cell, Floats]) -> _Sorted:
    read = {label: cells[~np.isnan(cells)] for label, cells in levels.items()}
    if empty := [label for label, cells in read.items() if not len(cells)]:
        raise ValueError(f"{source}: level {empty[0]!r} has no good reading")
    if len(levels) < 2:
        raise ValueError(f"{source} has only one level, and a device needs at least two")
    medians = {label: float(np.median(cells)) for label, cells in read.items()}
    alive = {}
    dead: list[float] = []
    for label, cells in levels.items():
        deviation = 1.48 * np.median(np.abs(read[label] - medians[label]))  # the standard one, were they normal
        beyond = (cells < OPEN_BELOW * min(medians.values())) | (cells > SHORTED_ABOVE * max(medians.values()))
        is_dead = beyond & (np.abs(cells - medians[label]) > 3 * deviation)
        alive[label] = ~is_dead & ~np.isnan(cells)
        dead += cells[is_dead].tolist()
    order = sorted(levels, key=lambda label: levels[label][alive[label]].mean())
    return _Sorted({label: alive[label] for label in order}, dead)


def _before_and_after(
    fresh: Readings, aged: Readings, alive: dict[Cell, NDArray[np.bool_]]
) -> tuple[list[Floats], list[Floats]]:
    """Each level's cells when fresh and when aged, in an order in which their places match."""
    if unmatched := fresh.levels.keys() ^ aged.levels.keys():
        raise ValueError(f"{fresh.source} and {aged.source} must have the same levels, but only one has {unmatched}")
    if paired(fresh, aged):
        both = {label: chosen & ~np.isnan(aged.levels[label]) for label, chosen in alive.items()}
        return [fresh.levels[at][both[at]] for at in both], [aged.levels[at][both[at]] for at in both]
    later = _sort(aged.source, aged.levels).alive
    before = [np.sort(fresh.levels[label][chosen]) for label, chosen in alive.items()]
    return before, [np.sort(aged.levels[label][later[label]]) for label in alive]


def _check_separated(source: str, levels: dict[Cell, Floats]) -> None:
    """A wrong layout mixes the levels, and would otherwise give a plausible device."""
    for label, group in levels.items():
        if len(group) < 2:
            raise ValueError(
                f"{source}: level {label!r} has one reading, and needs several readings to show its spread. "
                "Is its label mistyped?"
            )
    cells = np.concatenate(list(levels.values()))
    within = sum(group.var() * len(group) for group in levels.values()) / (len(cells) - len(levels))
    if within >= (1 - SEPARATION) * cells.var(ddof=1):
        raise ValueError(
            f"{source}: the readings vary about as much within the levels as between them. "
            "Check `layout`, `levels` and `row_length`, or `level_column`"
        )
