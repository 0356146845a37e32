"""Which cells of a table are readings along a train of pulses, and which count the pulses or label the curves."""

import re
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np

from crossbar_sim.measured import columns, notation
from crossbar_sim.measured.columns import Column
from crossbar_sim.measured.pulse_curves import FEWEST_READINGS, roughness
from crossbar_sim.measured.sheets import Cell, Row
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CELL, CURRENT, PULSE, READING, TIME, VOLTAGE, read_heading

MOST_REPEATS = 10  # readings after one pulse

_COUNTER = re.compile(r"n|no|nr|num(ber)?|index|idx|count|step|point|sample|x|x value", re.IGNORECASE)


class Found(NamedTuple):
    """The columns of one table."""

    readings: list[int]
    counters: list[int]  # of pulses
    device: int | None  # names the device of each row
    breaks: list[int]  # a new curve starts wherever one of these changes: cycles, and the names of polarities
    voltages: list[int]  # and wherever one of these changes its sign

    def counter_of(self, reading: int) -> int | None:
        """The nearest counter before a column of readings, or else the first."""
        return max((at for at in self.counters if at < reading), default=min(self.counters, default=None))


@dataclass(frozen=True)
class _Transposed(Table):
    """Each column was one of the file's ``lines``."""

    lines: tuple[int, ...] = ()

    def label(self, column: int) -> str:
        return f"(line {self.lines[column]})"

    def where(self, row: Row, column: int) -> str:
        return f"{self.source}, line {self.lines[column]}, reading {row.line}"


def upright(table: Table) -> Table:
    """``table``, or its transpose if it has a curve on each line. A label before a curve may state its unit."""
    if len(table.names) < 2 * FEWEST_READINGS or sum(table.heading(at).quantity is READING for at in table.filled) == 1:
        return table
    first = columns.good(table, table.filled[0])
    skipped = table.filled[0] + 1 if len(first) > 1 and (first == np.rint(first)).all() and first.max() < 10_000 else 0
    labels, curves = [], []
    for row in table.rows:
        starts = (at for at in range(skipped, len(row.cells)) if _starts_curve(row.cells[at : at + 3]))
        tail = row.cells[next(starts, len(row.cells)) :]
        labels.append([*map(str, row.cells[: len(row.cells) - len(tail)]), *table.names[:50]])
        curves.append(tail)
    along = [_roughness([table.value(cell) for cell in curve]) for curve in curves[:50]]
    down = [_roughness(table.readings(at).tolist()) for at in table.filled[-len(curves[0]) :][:50]]
    if np.median(along) > min(0.5, np.median(down)):
        return table
    return _Transposed(
        path=table.path,
        names=[_name(own) for own in labels],
        rows=[Row(number, list(cells)) for number, cells in enumerate(zip_longest(*curves, fillvalue=""), 1)],
        decimal=table.decimal,
        sheet=table.sheet,
        lines=tuple(row.line for row in table.rows),
    )


def _name(labels: list[str]) -> str:
    """A header for a curve, with only what its labels say of its unit and of its being a cycle."""
    units = (read_heading(label).unit for label in labels if not notation.is_failed(label))
    unit = next((unit for unit in units if READING.unit(unit) or CURRENT.unit(unit)), "")
    name = "cycle curve" if "cycle" in " ".join(labels).casefold() else "curve"
    return f"{name} ({unit})" if unit else name


def _starts_curve(cells: list[Cell]) -> bool:
    """Labels may hold a number or two, but not three in a row."""
    return len(cells) == 3 and all(notation.is_number(cell) or notation.is_failed(cell) for cell in cells)


def _roughness(cells: list[Cell]) -> float:
    values = np.array([cell for cell in cells if isinstance(cell, float) and np.isfinite(cell)])
    return roughness(values) if len(values) >= FEWEST_READINGS else 1.0


def _words(table: Table, column: int) -> str:
    return " ".join(table.heading(column).words)


def _counts_pulses(table: Table, column: int) -> bool:
    heading, values = table.heading(column), columns.good(table, column)
    if heading.quantity not in (PULSE, None) or len(values) < 2:
        return False
    steps, whole = np.abs(np.diff(values)), (values == np.rint(values)).all()
    if heading.quantity is PULSE and not whole:  # as read off a published figure
        return not heading.unit and bool(np.median(steps) > 0.8 and np.median(steps) < np.ptp(values) / FEWEST_READINGS)
    if heading.quantity is PULSE and len(np.unique(values)) > FEWEST_READINGS:
        return bool(np.mean(steps > 0) > 0.8 / MOST_REPEATS)
    if not whole:
        return False
    if heading.quantity is PULSE or _COUNTER.fullmatch(_words(table, column)):
        return bool(np.mean(steps > 0) > 0.8)
    even = np.median(steps) > 0 and np.mean(steps == np.median(steps)) > 0.8
    return bool(even and len(table.filled) > 1 and (np.median(steps) == 1 or column == table.filled[0]))


def counts_down(table: Table) -> bool:
    """Whether ``table`` counts pulses, and only ever downwards."""
    counters = [at for at in table.filled if _counts_pulses(table, at)]
    return bool(counters) and all((np.diff(np.abs(columns.good(table, at))) <= 0).all() for at in counters)


def _labels_curves(table: Table, column: int) -> bool:
    """Whether a column holds signs, or words that stay the same for whole curves, such as LTP and LTD."""
    labels = [row.cell(column) for row in table.rows]
    if column in table.filled:
        return set(columns.good(table, column)) <= {-1, 0, 1}
    runs = [label for label, _ in groupby(str(label).casefold() for label in labels if label != "")]
    return 1 < len(runs) <= len(labels) / (2 * FEWEST_READINGS) and max(map(runs.count, runs[:2])) >= len(runs) / 4


def find(table: Table, column: Column) -> Found:
    """The columns that the headers and the numbers suggest, with ``column`` as the readings if it is given."""
    every = range(len(table.names))
    cells = [at for at in columns.candidates(table, CELL, every) if not re.search(r"\d", _words(table, at))]
    cycles = [at for at in every if re.fullmatch(r"(cycle|run|loop|repeat)( (no|number|index))?", _words(table, at))]
    polarities = [at for at in every if len(table.names) > 1 and _labels_curves(table, at)]
    counters = [at for at in table.filled if at not in (*cells, *cycles) and _counts_pulses(table, at)]
    voltages = columns.candidates(table, VOLTAGE)
    found = Found([], counters, device=cells[0] if cells else None, breaks=cycles + polarities, voltages=voltages)
    if column is not None:
        return found._replace(readings=[columns.named(table, column, "column")])
    if fault := columns.unreadable(table, READING if columns.candidates(table, READING, every) else CURRENT):
        raise ValueError(fault)

    taken = {*cells, *cycles, *polarities, *counters}
    others = [at for at in table.filled if at not in taken and table.heading(at).quantity not in (TIME, VOLTAGE, PULSE)]
    for quantity in READING, CURRENT:
        if named := [at for at in others if table.heading(at).quantity is quantity and not table.heading(at).derived]:
            # One measurement may be given both as a conductance and as a resistance.
            in_ohms = [at for at in named if is_resistance(table, at)]
            return found._replace(readings=[at for at in named if at not in in_ohms] or in_ohms)
    others = [at for at in others if not table.heading(at).derived]
    if len(others) > 1 and not counters and _is_a_clock(table, others[0]):
        others = others[1:]
    return found._replace(readings=others)


def _is_a_clock(table: Table, column: int) -> bool:
    """Whether an unnamed column rises in equal steps, as no measured conductance does."""
    steps = np.diff(columns.good(table, column))
    return not table.names[column] and len(steps) > 2 and bool(np.ptp(steps) < 0.01 * steps.mean())


def is_resistance(table: Table, column: int) -> bool:
    """Whether a column's unit, or else its name, says that it holds resistances."""
    heading = table.heading(column)
    if unit := READING.unit(heading.unit):
        return unit.symbol == "ohm"
    return any(re.fullmatch(r"(r|resistances?)\d*", word) for word in heading.words)
