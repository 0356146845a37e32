"""Which columns of a table hold readings of cells, their levels and their times, and the readings in siemens."""

import re
from typing import NamedTuple

import numpy as np

from crossbar_sim.measured import columns
from crossbar_sim.measured.columns import Column, Intake
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CELL, CURRENT, LEVEL, READING, TIME, VOLTAGE, Unit

MOST_SIEMENS = 1.0


class Found(NamedTuple):
    """The columns of one table. ``readings`` is empty if it had to be asked for."""

    readings: list[int]
    label: int | None
    time: int | None
    cell: int | None


def find(
    table: Table, intake: Intake, *, column: Column, level_column: Column, time: Column, layout: str | None
) -> Found:
    """The columns that were given, or else that the headers suggest."""
    every = range(len(table.names))
    if len(table.names) == 1:  # options that name columns are then meant for the other files
        return Found([0], label=None, time=None, cell=None)

    labels = [] if layout else [at for at in columns.candidates(table, LEVEL, every) if not _is_a_level(table, at)]
    if level_column is not None:
        labels = [columns.named(table, level_column, "level_column")]
    if len(labels) > 1:
        intake.ask_column(table, "level", labels, "level_column")
    times = [at for at in columns.candidates(table, TIME, every) if columns.changes(table, at)]
    if time is not None:
        times = [columns.named(table, time, "time")]
    cells = columns.candidates(table, CELL, every)
    found = Found(
        readings=[],
        label=labels[0] if labels else None,
        time=times[0] if times else None,
        cell=cells[0] if len(cells) == 1 else None,
    )

    if column is not None:
        return found._replace(readings=[columns.named(table, column, "column")])
    if fault := columns.unreadable(table, READING):
        raise ValueError(fault)
    others = [at for at in table.filled if at not in (*labels, *times, found.cell, *columns.candidates(table, VOLTAGE))]
    others = [at for at in others if table.heading(at).unit or not columns.counts(table, at)] or others
    readings = columns.candidates(table, READING, others) or columns.candidates(table, CURRENT, others) or others
    if layout == "columns":
        return found._replace(readings=[at for at in others if not table.heading(at).derived])
    if len(readings) == 1 or (readings and _are_a_series(table, readings)):
        return found._replace(readings=readings)
    if not times and not any(table.names) and len(readings) > 1 and columns.rises(table, table.filled[0]):
        first, second, *_ = table.filled
        intake.ask_column(table, "time for certain, though the first rises", [], "time", guess=first + 1)
        intake.ask_column(table, "reading", readings, "column", guess=second + 1)
        return found._replace(time=first)
    name = "reading" if labels else "reading (if each is a level, give `layout` columns)"
    intake.ask_column(table, name, readings, "column")
    return found


def _is_a_level(table: Table, column: int) -> bool:
    """Whether a column is called "Level 3" or the like, and so holds a level's readings and not their labels."""
    return column in table.filled and any(re.search(r"\d", word) for word in table.heading(column).words)


def _are_a_series(table: Table, readings: list[int]) -> bool:
    """Whether the names of these columns differ only in a number, or as those of the two states do."""
    outlines = {re.sub(r"\d+|[lh]rs|on|off|low|high", "0", "".join(table.heading(at).words)) for at in readings}
    return len(outlines) == 1 and outlines != {""}


def siemens(table: Table, column: int, intake: Intake, unit: Unit, volts: Floats | float, ragged: bool) -> Floats:
    """A column's conductances, with NaN for each bad reading and, if ``ragged``, each empty cell. Bad ones are counted.

    ``volts`` are those at which currents were read. Currents are taken in the direction that most of them have.
    """
    values = unit.factor * table.readings(column)
    with np.errstate(divide="ignore", invalid="ignore"):
        if unit.symbol == "ohm":
            values = 1 / values
        elif unit.symbol == "A":
            values = values * np.sign(np.nansum(np.sign(values))) / np.abs(volts)
    # Noise can take the reading of an open cell just below 0.
    plausible = values[(values > 0) & (values <= MOST_SIEMENS)]
    if len(plausible) and unit.symbol != "ohm":
        values = np.where((values < 0) & (values > -0.05 * np.median(plausible)), 0.0, values)

    outside = (values < 0) | (values > MOST_SIEMENS)
    bad = outside | (np.isnan(values) & ~(table.empty(column) & ragged))
    if bad.any():
        first = int(bad.argmax())
        fault = table.fault(first, column)
        row = table.rows[first]
        if np.isnan(values[first]) and not np.isnan(table.readings(column)[first]):
            fault = f"{table.where(row, column)}: the voltage of this current is missing, or no number"
        elif outside[first]:
            problem = f"{row.cell(column)} is {values[first]:.3g} S, outside 0 to {MOST_SIEMENS:g} S"
            fault = f"{table.where(row, column)}: {problem}"
        if outside.sum() > len(plausible):
            raise ValueError(f"{fault}, and so are most readings. Check the unit")
        intake.count_bad(bad, fault)
    return np.where(bad, np.nan, values)


def read_voltages(table: Table, intake: Intake, v_read: float | None) -> Floats | float | None:
    """The volts at which a table's currents were read: ``v_read``, or else those of its own column, if it has one."""
    if v_read is not None:
        return v_read
    if fault := columns.unreadable(table, VOLTAGE):
        raise ValueError(fault)
    if len(found := columns.candidates(table, VOLTAGE)) != 1:
        problem = f"{table.source} holds currents. Give the volts that they were read at as `v_read`."
        intake.questions.ask(problem, v_read="VOLTS")
        return None
    if table.heading(found[0]).unit or columns.is_usual(table, found[0], "V"):
        unit = VOLTAGE.unit(table.heading(found[0]).unit or "V")
        if unit:
            return unit.factor * table.readings(found[0])
    problem = f"{table.source}: the unit of {table.label(found[0])} is unclear. Give its volts as `v_read`."
    intake.questions.ask(problem, v_read="VOLTS")
    return None
