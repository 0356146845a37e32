"""Reading the levels of cells, and their retention, from tables."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured import columns, curves, level_columns, retention
from crossbar_sim.measured.cells import Readings
from crossbar_sim.measured.columns import Column, Intake
from crossbar_sim.measured.level_columns import Found
from crossbar_sim.measured.retention import Trace
from crossbar_sim.measured.sheets import Cell
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CURRENT, READING, TIME, Unit

Layout = Literal["cycle", "blocks", "diagonal", "columns"]
Rows = NDArray[np.intp]


def read_levels(
    table: Table | Sequence[Table],
    *,
    column: Column = None,
    unit: str | None = None,
    level_column: Column = None,
    layout: Layout | None = None,
    levels: int | None = None,
    row_length: int | None = None,
    time: Column = None,
    time_unit: str | None = None,
    v_read: float | None = None,
    skip_bad: bool = False,
) -> Readings:
    """The resistances, conductances or read currents in one table or several. Each table without labels is one level.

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
    time, time_unit
        The column of times and its unit, in a table that follows cells as they age.
    v_read
        The volts at which the cells were read. Currents need it, unless a column has it.
    skip_bad
        Whether to leave out bad readings, and count them, in place of stopping.
    """
    _check_layout(layout, levels, row_length, level_column)
    if v_read is not None and not 0 < abs(v_read) < math.inf:
        raise ValueError(f"`v_read` must be a voltage other than 0, got {v_read}")
    tables = [table] if isinstance(table, Table) else list(table)
    intake = Intake(skip_bad)
    reader = _Reader(
        intake,
        unit=unit,
        time_unit=time_unit,
        v_read=v_read,
        pattern=_Pattern(layout, levels, row_length or 1) if layout and levels else None,
        time_given=time is not None,
    )
    found = []
    for each in tables:
        if level_column is None:
            curves.refuse_pulses(each)
            curves.refuse_sweep(each)
        found.append(
            level_columns.find(each, intake, column=column, level_column=level_column, time=time, layout=layout)
        )
    _check_sheets(tables, found, intake, patterned=layout is not None)

    timed = [reader.follows_cells(each, its) for each, its in zip(tables, found, strict=True)]
    for number, (each, its) in enumerate(zip(tables, found, strict=True)):
        # A table is one level where there are others of its kind.
        own = float(timed[:number].count(timed[number])) if timed.count(timed[number]) > 1 else None
        reader.read(each, its, own, timed[number])
    notes = intake.finish()
    return Readings(
        source=tables[0].source + (f" with {len(tables) - 1:,} more" if len(tables) > 1 else ""),
        levels={label: np.concatenate(parts) for label, parts in reader.cells.items()},
        traces=dict(reader.traces),
        v_read=float(np.median(reader.read_at)) if reader.read_at else v_read and abs(v_read),
        notes=notes,
    )


def _check_layout(layout: Layout | None, levels: int | None, row_length: int | None, level_column: Column) -> None:
    if (levels is None) == (layout in ("cycle", "blocks", "diagonal")):
        raise ValueError("`levels` and `layout` cycle, blocks or diagonal go together: give both, or neither")
    if (row_length is None) == (layout == "diagonal"):
        raise ValueError("`row_length` and `layout` diagonal go together: give both, or neither")
    if layout and level_column is not None:
        raise ValueError("give `layout` or `level_column`, not both")
    if (levels is not None and levels < 2) or (row_length is not None and row_length < 1):
        raise ValueError(f"`levels` must be at least 2, and `row_length` at least 1; got {levels} and {row_length}")


def _check_sheets(tables: list[Table], found: list[Found], intake: Intake, patterned: bool) -> None:
    """Sheets that each hold all levels may be the same cells before and after ageing, and so are never pooled."""
    whole = defaultdict(list)
    for table, its in zip(tables, found, strict=True):
        if table.sheet and its.time is None and (patterned or its.label is not None or len(its.readings) > 1):
            whole[table.path].append(table.sheet)
    for path, sheets in whole.items():
        if len(sheets) > 1:
            problem = (
                f"{path} has levels on several sheets, such as {sheets[0]!r} and {sheets[1]!r}. Name one with `sheet`."
            )
            intake.questions.ask(problem, sheet="NAME")


@dataclass(frozen=True)
class _Pattern:
    """The level of each line, where only its place tells it."""

    layout: Layout
    levels: int
    row_length: int

    def labels(self, table: Table) -> list[float]:
        count = len(table.rows)
        if count % self.levels:
            raise ValueError(f"{table.source} has {count:,} readings, which {self.levels} levels cannot share equally")
        i = np.arange(count, dtype=np.float64)
        if self.layout == "blocks":
            return (i // (count // self.levels)).tolist()
        return ((i + i // self.row_length if self.layout == "diagonal" else i) % self.levels).tolist()


def _grouped(labels: Iterable[Cell]) -> dict[Cell, Rows]:
    """The rows of each label. Text is compared in any letter case, and rows without a label are left out."""
    groups = defaultdict(list)
    for at, label in enumerate(labels):
        groups[unicodedata.normalize("NFKC", label).casefold() if isinstance(label, str) else label].append(at)
    return {label: np.array(rows) for label, rows in groups.items() if label != ""}


def _labels(table: Table, column: int) -> list[Cell]:
    return ["" if row.line in table.strays else table.value(row.cell(column)) for row in table.rows]


@dataclass(frozen=True)
class _Reader:
    """Gathers the cells and the traces of each level, table by table."""

    intake: Intake
    unit: str | None
    time_unit: str | None
    v_read: float | None
    pattern: _Pattern | None
    time_given: bool
    cells: dict[Cell, list[Floats]] = field(default_factory=lambda: defaultdict(list))
    traces: dict[Cell, list[Trace]] = field(default_factory=lambda: defaultdict(list))
    read_at: list[float] = field(default_factory=list)  # V

    def follows_cells(self, table: Table, found: Found) -> bool:
        """Whether a table's times are ages. They may also only say when each of many cells was read."""
        if found.time is None or self.time_given:
            return found.time is not None
        each_once = found.cell is not None and len(_grouped(_labels(table, found.cell))) > len(table.rows) / 2
        one_clock = (np.diff(columns.good(table, found.time)) >= 0).all()
        if found.label is not None and one_clock:  # then only levels that take turns can be ageing side by side
            levels = _grouped(_labels(table, found.label)).values()
            times = [set(table.readings(found.time)[rows].tolist()) for rows in levels]
            return len(times) > 1 and len(set.intersection(*times)) > 1 and not each_once
        return not (each_once or self.pattern)

    def read(self, table: Table, found: Found, own: float | None, timed: bool) -> None:
        """Add a table's readings. ``own`` is its level, if it has no other way of telling levels."""
        several = len(found.readings) > 1
        conductances = [self._siemens(table, column, ragged=several) for column in found.readings]
        if not found.readings:  # they were asked for, and the same error should ask for their unit
            self._unit(table, table.filled[-1])
        groups = self._levels(table, found)
        seconds = self._seconds(table, found.time) if timed and found.time is not None else None
        if found.time is not None and not timed:
            self.intake.notes.append(
                "The times are taken to say only when cells were read. If they are ages, give `time`."
            )

        for column, values in zip(found.readings, conductances, strict=True):
            # Columns side by side are the levels, unless labels are. In a level's own table over time, they are cells.
            label = float(column) if several and (own is None or not timed) else own
            levels = groups or ({} if label is None else {label: np.arange(len(table.rows))})
            if not timed and not levels:
                self._ask_for_levels(table, column)
            elif values is not None and not timed:
                self._add_cells(table, column, values, levels, ragged=several)
            elif values is not None and seconds is not None:
                self._add_traces(table, found, seconds, values, levels)

    def _unit(self, table: Table, column: int) -> Unit | None:
        quantities = [CURRENT, READING] if table.heading(column).quantity is CURRENT else [READING, CURRENT]
        return self.intake.unit(table, column, quantities, self.unit, "unit")

    def _siemens(self, table: Table, column: int, ragged: bool) -> Floats | None:
        if (unit := self._unit(table, column)) is None:
            return None
        volts = level_columns.read_voltages(table, self.intake, self.v_read) if unit.symbol == "A" else 1.0
        if volts is None:
            return None
        if unit.symbol == "A":
            self.read_at.append(float(np.nanmedian(np.abs(volts))))
        return level_columns.siemens(table, column, self.intake, unit, volts, ragged)

    def _seconds(self, table: Table, column: int) -> Floats | None:
        unit = self.intake.unit(table, column, [TIME], self.time_unit, "time_unit")
        if (bad := np.isnan(table.readings(column))).any():
            self.intake.count_bad(bad, table.fault(int(bad.argmax()), column))
        return unit.factor * table.readings(column) if unit else None

    def _levels(self, table: Table, found: Found) -> dict[Cell, Rows]:
        """The rows of each level, or nothing if the rows are not told apart."""
        if self.pattern:
            return _grouped(self.pattern.labels(table))
        if found.label is None:
            return {}
        if (missing := table.empty(found.label)).any():
            where = table.where(table.rows[missing.argmax()], found.label)
            self.intake.count_bad(missing, f"{where}: the level is missing")
        return _grouped(_labels(table, found.label))

    def _ask_for_levels(self, table: Table, column: int) -> None:
        if fault := columns.unreadable(table, TIME):
            raise ValueError(fault)
        curves.refuse_unlabelled_pulses(table, column)
        problem = (
            f"{table.source}: nothing tells the level of each reading. Give a file for each level, or `level_column`. "
            "Or, if the order of the lines tells it, give `layout` and `levels`."
        )
        self.intake.questions.ask(problem, layout="LAYOUT", levels="NUMBER")

    def _add_cells(self, table: Table, column: int, values: Floats, groups: dict[Cell, Rows], ragged: bool) -> None:
        if self.pattern and self.pattern.layout != "blocks":
            curves.refuse_unlabelled_pulses(table, column)
        elif self.pattern and curves.drifts_through([values[rows] for rows in groups.values()]):
            raise curves.pulse_curve(table, column)
        written = ~table.empty(column) if ragged else np.ones(len(values), bool)
        for label, rows in groups.items():
            self.cells[label].append(values[rows[written[rows]]])

    def _add_traces(
        self, table: Table, found: Found, seconds: Floats, values: Floats, groups: dict[Cell, Rows]
    ) -> None:
        """Without ``groups``, each of the traces is a level."""
        names = None if found.cell is None else _labels(table, found.cell)
        for label, rows in (groups or {"": np.arange(len(values))}).items():
            rows = rows[~np.isnan(seconds[rows])]
            cells = [rows[each] for each in _grouped(names[at] for at in rows).values()] if names else [rows]
            for trace in (cell[part] for cell in cells if len(cell) for part in retention.split(seconds[cell])):
                if (followed := retention.bridged(seconds[trace], values[trace])) is None:
                    where = table.where(table.rows[trace[0]], found.time or 0)
                    raise ValueError(f"{where}: a cell is read at only one time. Are the rows in the order of time?")
                self.traces[label if groups else f"trace {len(self.traces) + 1}"].append(followed)
