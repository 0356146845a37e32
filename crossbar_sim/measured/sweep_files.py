"""Reading a sweep from tables, and joining the halves and cycles that they hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured import columns, curves, sweep_columns
from crossbar_sim.measured.columns import Column, Intake
from crossbar_sim.measured.questions import WrongCurve
from crossbar_sim.measured.sheets import Row
from crossbar_sim.measured.sweep_columns import Found, Pair
from crossbar_sim.measured.sweeps import Floats, Sweep
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CURRENT, LEVEL, READING, TIME, VOLTAGE, Unit

Across = Literal["resistor", "device"]


class _Part(NamedTuple):
    """The samples of one pair of columns, in SI units."""

    time: Floats | None
    volts: Floats
    amperes: Floats

    @property
    def polarity(self) -> int:
        """That of a half which starts near 0 V, or 0 for anything else."""
        low = self.volts.min()
        high = self.volts.max()
        if min(-low, high) > 0.1 * max(-low, high) or abs(self.volts[0]) > 0.25 * max(-low, high):
            return 0
        return 1 if high > -low else -1


def read_sweep(
    table: Table | Sequence[Table],
    *,
    time: Column = None,
    voltage: Column = None,
    current: Column = None,
    time_unit: str | None = None,
    voltage_unit: str | None = None,
    current_unit: str | None = None,
    step: float | None = None,
    series_resistance: float = 0.0,
    across: Across = "resistor",
    skip_bad: bool = False,
) -> Sweep:
    """The sweep in one table, or in several. Tables and pairs of columns are joined, as halves or as cycles.

    Parameters
    ----------
    time, voltage, current, time_unit, voltage_unit, current_unit
        Columns, by name or by number from 1, and their units. They are needed only where a table is unclear.
    step
        The seconds between samples, in place of a time column. A sweep may also have neither.
    series_resistance
        The ohms of a resistor in series, if the voltage was measured across it and the device together.
    across
        Where an oscilloscope's second channel was measured, if it stands in for the current.
    skip_bad
        Whether to leave out samples with a bad reading, and count them, in place of stopping.
    """
    if step is not None and (time is not None or not 0 < step < math.inf):
        raise ValueError(f"`step` must be a positive number of seconds, given without `time`; got {step}")
    reader = _Reader(
        Intake(skip_bad),
        time_unit=time_unit,
        voltage_unit=voltage_unit,
        current_unit=current_unit,
        step=step,
        series_resistance=series_resistance,
        across=across,
    )
    tables = _channels_together([table] if isinstance(table, Table) else list(table))
    found = [sweep_columns.find(each, time=time, voltage=voltage, current=current) for each in tables]
    swept = {each.path for each, its in zip(tables, found, strict=True) if its.pairs()}
    parts: list[_Part] = []
    for each, its in zip(tables, found, strict=True):
        if not its.voltages and each.path in swept:
            reader.intake.notes.append(f"Left out a table without a swept voltage in {each.source}.")
        else:
            parts += reader.parts(each, its)
    notes = reader.intake.finish()
    if not parts:
        raise ValueError("the sweep has no sample with good readings")
    return Sweep(*_joined(parts), series_resistance=series_resistance, notes=notes)


@dataclass(frozen=True)
class _Reader:
    """The options of ``read_sweep`` that apply once the columns are known."""

    intake: Intake
    time_unit: str | None
    voltage_unit: str | None
    current_unit: str | None
    step: float | None
    series_resistance: float
    across: Across

    def parts(self, table: Table, found: Found) -> list[_Part]:
        """The sweeps in ``table``. Those for which something had to be asked are left out."""
        curves.refuse_pulses(table)
        if not found.times and not self.step:
            self._check_unused_times(table)
        if pairs := found.pairs():
            return [part for pair in pairs if (part := self._part(table, pair, several=len(pairs) > 1))]
        if fault := columns.unreadable(table, VOLTAGE) or columns.unreadable(table, CURRENT):
            raise ValueError(fault)
        if not (found.voltages and columns.candidates(table, VOLTAGE)):
            _refuse_levels(table)
        sweep_columns.ask(table, found, self.intake)

        # The same error asks for the units, unless every column that may be chosen states its own.
        unknown = [at for at in table.filled if not table.heading(at).quantity and at not in found.times]
        for column in found.voltages or unknown[:1]:
            self.intake.unit(table, column, [VOLTAGE], self.voltage_unit, "voltage_unit")
        for column in found.currents or unknown[-1:]:
            self.intake.unit(table, column, [CURRENT, VOLTAGE], self.current_unit, "current_unit")
        return []

    def _check_unused_times(self, table: Table) -> None:
        """A column called time may hold times of day, which are passed over, or faulty numbers."""
        if not (fault := columns.unreadable(table, TIME)):
            return
        named = columns.candidates(table, TIME, range(len(table.names)))
        if any(":" in str(table.rows[0].cell(column)) for column in named):
            self.intake.notes.append("The times are clock times, and are not used.")
        else:
            self.intake.questions.ask(f"{fault}. Correct the times, or give `step` in their place.", step="SECONDS")

    def _part(self, table: Table, pair: Pair, several: bool) -> _Part | None:
        timed = pair.time if self.step is None else None
        used = [pair.voltage, pair.current, *([] if timed is None else [timed])]
        rows = self._good_rows(table, used, several)
        voltage_unit = self.intake.unit(table, pair.voltage, [VOLTAGE], self.voltage_unit, "voltage_unit")
        current_unit = self._current_unit(table, pair)
        seconds = self._seconds(table, timed, rows)
        if not (voltage_unit and current_unit and len(rows)):
            return None
        volts = voltage_unit.factor * table.readings(pair.voltage)[rows]
        amperes = current_unit.factor * table.readings(pair.current)[rows]
        if current_unit.symbol == "V":
            amperes = (amperes if self.across == "resistor" else volts - amperes) / self.series_resistance
        return _Part(seconds, volts, amperes)

    def _good_rows(self, table: Table, used: list[int], several: bool) -> NDArray[np.intp]:
        """The rows with a good reading in each of these columns. One of ``several`` pairs may end before the rest."""
        bad = np.isnan([table.readings(column) for column in used])
        if bad.any():
            voltage, current, *_ = used
            ended = table.empty(current) & (table.empty(voltage) | several)
            bad = bad[:, : len(ended) - int(np.argmin(ended[::-1]))]
        bad_rows = np.logical_or.reduce(bad)
        if bad_rows.any():
            row = int(bad_rows.argmax())
            self.intake.count_bad(bad_rows, table.fault(row, used[bad[:, row].argmax()]))
        return np.flatnonzero(~bad_rows)

    def _current_unit(self, table: Table, pair: Pair) -> Unit | None:
        """The unit of the current's column, which is one of voltage for an oscilloscope's second channel."""
        heading = table.heading(pair.current)
        unlabelled_channel = (
            heading.quantity is None and self.series_resistance > 0 and columns.is_usual(table, pair.current, "V")
        )
        quantities = [VOLTAGE, CURRENT] if heading.quantity is VOLTAGE or unlabelled_channel else [CURRENT, VOLTAGE]
        unit = self.intake.unit(table, pair.current, quantities, self.current_unit, "current_unit")
        if unit and unit.symbol == "V":
            wiring = (
                f"column {table.label(pair.current)} is taken as the voltage across the {self.across}, and "
                f"{table.label(pair.voltage)} as that across resistor and device together"
            )
            if not self.series_resistance > 0:
                self.intake.questions.ask(
                    f"{table.source} has two voltages and no current. If they come from a series resistor, give its "
                    f"ohms as `series_resistance`. Then {wiring}; see `across`.",
                    series_resistance="OHMS",
                )
                return None
            self.intake.notes.append(f"With the series resistor, {wiring}.")
        return unit

    def _seconds(self, table: Table, column: int | None, rows: NDArray[np.intp]) -> Floats | None:
        if column is None:
            step = self.step or table.step
            return step * rows.astype(np.float64) if step else None
        unstated = self.time_unit is None and not table.heading(column).unit
        if unstated and not table.si:  # only the speeds of switching depend on it
            self.intake.assumed["the time in s"] = None
        unit = self.intake.unit(table, column, [TIME], "s" if unstated else self.time_unit, "time_unit")
        if not unit or not len(rows):
            return None
        seconds = unit.factor * table.readings(column)[rows]

        # A clock may start again with each record. Any other step back is a fault.
        steps = np.diff(seconds)
        restarts = (steps < 0) & (seconds[1:] - seconds[0] < 0.05 * (seconds[:-1] - seconds[0]))
        if (back := np.flatnonzero((steps < 0) & ~restarts)).size:
            where = table.where(table.rows[rows[back[0] + 1]], column)
            raise ValueError(f"{where}: time goes back. Put the rows in the order of time, or give `step`")
        if not restarts.any():
            return seconds
        return np.cumsum([seconds[0], *np.where(restarts, max(np.median(steps), 0), steps)])


def _refuse_levels(table: Table) -> None:
    """Raise ``WrongCurve`` if a table without a swept voltage holds readings of cells."""
    labelled = columns.candidates(table, LEVEL, range(len(table.names)))
    values = [column for column in table.filled if not columns.counts(table, column)]
    unknown = all(table.heading(column).quantity is None for column in values)
    readings = columns.candidates(table, READING) or (values if len(values) == 1 and unknown else [])
    read_currents = columns.candidates(table, VOLTAGE) and columns.candidates(table, CURRENT)
    if readings and not labelled and not columns.candidates(table, TIME):
        curves.refuse_unlabelled_pulses(table, readings[0])
    if readings or labelled or read_currents:
        raise WrongCurve(
            f"{table.source} has no swept voltage, and looks like the levels or retention of cells", "levels"
        )


def _channels_together(tables: list[Table]) -> list[Table]:
    """Some oscilloscopes save a file for each channel. Two such tables on the same times become one."""
    if len(tables) != 2:
        return tables
    first, second = tables
    single = all(len(table.filled) == 2 and columns.candidates(table, TIME) == table.filled[:1] for table in tables)
    if not single or not np.array_equal(first.readings(first.filled[0]), second.readings(second.filled[0])):
        return tables
    width = len(first.names)
    column = second.filled[1]
    rows = [
        Row(row.line, [*(row.cell(at) for at in range(width)), second.value(other.cell(column))])
        for row, other in zip(first.rows, second.rows, strict=True)
    ]
    return [replace(first, names=[*first.names, second.names[column]], rows=rows)]


def _joined(parts: list[_Part]) -> tuple[Floats | None, Floats, Floats]:
    """The parts one after another. If all halves of one polarity come before those of the other, they take turns."""
    polarities = [part.polarity for part in parts]
    if all(polarities) and np.count_nonzero(np.diff(polarities)) == 1:
        count = polarities.count(polarities[0])
        parts = [part for part in chain(*zip_longest(parts[:count], parts[count:])) if part]
    volts = np.concatenate([part.volts for part in parts])
    amperes = np.concatenate([part.amperes for part in parts])
    clocks = [part.time for part in parts if part.time is not None]
    if len(clocks) < len(parts):
        return None, volts, amperes
    for at in range(1, len(clocks)):
        pause = np.median(np.diff(clocks[at])) if len(clocks[at]) > 1 else 0
        clocks[at] = clocks[at] - clocks[at][0] + clocks[at - 1][-1] + pause
    return np.concatenate(clocks), volts, amperes
