"""Readings of many cells, sorted by the level that each was programmed to."""

import unicodedata
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices.levels import MeasuredLevels
from crossbar_sim.measured.columns import Column, find_column, find_unit
from crossbar_sim.measured.sheets import Cell
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import LEVEL, READING

Floats = NDArray[np.float64]
Layout = Literal["cycle", "blocks", "diagonal", "columns"]

SEPARATION = 0.6  # the least share of the variance that the levels must explain
MOST_SIEMENS = 1.0


@dataclass(frozen=True, eq=False)
class Readings:
    """Conductances in siemens by level, each level's in the order of the file. ``source`` names them in messages."""

    source: str
    levels: dict[Cell, Floats]


def read_levels(
    table: Table,
    *,
    column: Column = None,
    unit: str | None = None,
    level_column: Column = None,
    layout: Layout | None = None,
    levels: int | None = None,
    row_length: int | None = None,
) -> Readings:
    """The readings in ``table``, which are resistances or conductances.

    Parameters
    ----------
    column, unit
        The readings' column, by name or by number from 1, and their unit. Needed where the header is unclear.
    level_column
        The column that labels each reading's level, with numbers or text.
    layout, levels, row_length
        For a file without one. Reading ``i``, from 0, has level ``i % levels`` in the "cycle" layout, and
        ``(i + i // row_length) % levels`` in "diagonal". In "blocks", equal runs share a level. In "columns", each
        column is a level.
    """
    if (levels is None) == (layout in ("cycle", "blocks", "diagonal")):
        raise ValueError("`levels` and `layout` cycle, blocks or diagonal go together: give both, or neither")
    if (row_length is None) == (layout == "diagonal"):
        raise ValueError("`row_length` and `layout` diagonal go together: give both, or neither")
    if layout and level_column is not None:
        raise ValueError("give `layout` or `level_column`, not both")
    if layout == "columns":
        if column is not None or not all(table.names[at] for at in table.filled):
            raise ValueError(f"{table.path}: `layout` columns takes every column, each under a name such as 'level 1'")
        return Readings(str(table.path), {float(at): _siemens(table, at, unit, ragged=True) for at in table.filled})

    others, labels = table.filled, None
    if not layout:
        labelled = find_column(table, LEVEL, level_column, _HOW, list(range(len(table.names))))
        others, labels = [at for at in others if at != labelled], _labels(table, labelled)
    alone = column is None and len(others) == 1
    siemens = _siemens(table, others[0] if alone else find_column(table, READING, column, "`column`", others), unit)
    grouped: dict[Cell, list[float]] = {}
    for label, value in zip(labels or _pattern(table, layout, levels or 0, row_length or 0), siemens, strict=True):
        grouped.setdefault(label, []).append(value)
    return Readings(str(table.path), {label: np.array(values) for label, values in grouped.items()})


_HOW = "`layout` and `levels` if the order of the lines tells the level. Or give `level_column`"


def _labels(table: Table, column: int) -> list[Cell]:
    labels = [table.value(row.cell(column)) for row in table.rows]
    if "" in labels:
        raise ValueError(f"{table.where(table.rows[labels.index('')], column)}: the level is missing")
    return [unicodedata.normalize("NFKC", label).casefold() if isinstance(label, str) else label for label in labels]


def _pattern(table: Table, layout: Layout | None, levels: int, row_length: int) -> list[float]:
    count = len(table.rows)
    if levels < 2 or (layout == "diagonal" and row_length < 1):
        raise ValueError(f"`levels` must be at least 2, and `row_length` at least 1; got {levels} and {row_length}")
    if count % levels:
        raise ValueError(f"{table.path} has {count:,} readings, which {levels} levels cannot share equally")
    i = np.arange(count, dtype=np.float64)
    if layout == "blocks":
        return (i // (count // levels)).tolist()
    return ((i + i // row_length if layout == "diagonal" else i) % levels).tolist()


def _siemens(table: Table, column: int, given: str | None, ragged: bool = False) -> Floats:
    unit = find_unit(table, column, READING, given, "`unit`")
    values = unit.factor * table.numbers(column, ragged=ragged)
    with np.errstate(divide="ignore"):
        siemens = 1 / values if unit.ohms else values
    if (wrong := np.flatnonzero((siemens < 0) | (siemens > MOST_SIEMENS))).size:
        row = [row for row in table.rows if row.cell(column) != ""][wrong[0]]
        raise ValueError(
            f"{table.where(row, column)}: {row.cell(column)} is {siemens[wrong[0]]:.3g} S, outside 0 to "
            f"{MOST_SIEMENS:g} S. Check the unit, and remove failed readings"
        )
    return siemens


def device_from(fresh: Readings, aged: Readings | None = None, age: float | None = None) -> MeasuredLevels:
    """A device from readings just after programming and, if there are any, ``age`` seconds later.

    If every level has as many readings in both, they are taken as the same cells in the same order. Otherwise a cell
    keeps its rank within its level as it ages.
    """
    _check_separated(fresh)
    labels = sorted(fresh.levels, key=lambda label: fresh.levels[label].mean())
    if aged is None:
        return MeasuredLevels(tuple(tuple(fresh.levels[label].tolist()) for label in labels), age=age)
    if unmatched := fresh.levels.keys() ^ aged.levels.keys():
        raise ValueError(f"{fresh.source} and {aged.source} must have the same levels, but only one has {unmatched}")
    order = np.asarray if paired(fresh, aged) else np.sort
    before, after = (tuple(tuple(order(each.levels[label]).tolist()) for label in labels) for each in (fresh, aged))
    return MeasuredLevels(before, aged=after, age=age)


def paired(fresh: Readings, aged: Readings) -> bool:
    """Whether the two can be the same cells."""
    return all(len(cells) == len(aged.levels[label]) for label, cells in fresh.levels.items())


def _check_separated(readings: Readings) -> None:
    """A wrong layout mixes the levels, and would otherwise give a plausible device."""
    groups = list(readings.levels.values())
    cells = np.concatenate(groups)
    if len(groups) < 2:
        raise ValueError(f"{readings.source} has only one level, and a device needs at least two")
    for label, group in readings.levels.items():
        if len(group) < 2:
            raise ValueError(
                f"{readings.source}: level {label!r} has one reading, and needs several readings to show its spread. "
                "Is its label mistyped?"
            )
    within = sum(group.var() * len(group) for group in groups) / (len(cells) - len(groups))
    if within >= (1 - SEPARATION) * cells.var(ddof=1):
        raise ValueError(
            f"{readings.source}: the readings vary about as much within the levels as between them. "
            "Check `layout`, `levels` and `row_length`, or `level_column`"
        )
