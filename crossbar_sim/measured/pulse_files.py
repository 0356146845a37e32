"""Potentiation and depression curves, from files as labs save them."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured import columns, curves, jump_files, level_columns, pulse_columns, pulse_curves, pulse_logs
from crossbar_sim.measured.columns import Column, Intake
from crossbar_sim.measured.pulse_columns import Found
from crossbar_sim.measured.pulse_curves import FEWEST_READINGS, Branch, PulseCurves
from crossbar_sim.measured.questions import WrongCurve
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CURRENT, PULSE, READING, VOLTAGE, Unit

MOST_READINGS = 200_000
MOST_PULSES = 2_000_000
MOST_SPIKES = 0.05  # the share of a curve's readings that can be accidents
SURELY_SIEMENS = 0.02  # numbers without a unit that are all below this are no ohms, and have no prefix

NORMALISED = Unit(1.0, "")
_NORMALISED = re.compile(r"norm(ali[sz]ed)?|weight|a\.? ?u\.?|arb.*", re.IGNORECASE)


class _Trace(NamedTuple):
    """The curves of one column, or of one device in it."""

    name: str
    pieces: list[tuple[Floats, NDArray[np.int64]]]  # readings and their pulse numbers
    device: str | None  # its name, or "" if the trace is a cycle of the one device; None if nothing says


def read_pulses(
    table: Table | Iterable[Table],
    *,
    column: Column = None,
    unit: str | None = None,
    v_read: float | None = None,
    skip_bad: bool = False,
) -> PulseCurves:
    """The responses to pulses in some tables: a reading after each pulse or every so many, or two jump tables.

    A curve may be a column or a line. It may go one way or both, and through many cycles.

    Parameters
    ----------
    column
        The readings' column, by name or by number from 1. By default, all that hold readings.
    unit
        That of the readings, such as "uS", "kohm" or "nA"; or "normalised" if they only follow the conductance.
    v_read
        The volts at which currents were read, unless a column has them.
    skip_bad
        Whether to leave out bad readings, and count them, in place of stopping.
    """
    if v_read is not None and not 0 < abs(v_read) < math.inf:
        raise ValueError(f"`v_read` must be a voltage other than 0, got {v_read}")
    intake = Intake(skip_bad)
    tables = _with_pulses([table] if isinstance(table, Table) else list(table), intake)
    source = tables[0].source + (f" with {len(tables) - 1:,} more" if len(tables) > 1 else "")
    if any(map(jump_files.is_jump_table, tables)):
        given = READING.unit(unit or "S")
        if given is None or given.symbol != "S":
            raise ValueError(f"`unit` must be S, mS, uS or nS for a jump table, got {unit!r}")
        return PulseCurves(source, table=jump_files.read_jumps(tables, given.factor), notes=intake.finish())
    if (cells := sum(len(row.cells) for each in tables for row in each.rows)) > 10 * MOST_READINGS:
        raise ValueError(f"{source} has {cells:,} cells, and the limit is {10 * MOST_READINGS:,}. Give fewer cycles")

    tables = [pulse_columns.upright(each) for each in tables]
    if all(map(pulse_columns.counts_down, tables)):  # if only some do, they are depression, plotted from right to left
        tables = [replace(each, rows=each.rows[::-1]) for each in tables]
    reader = _Reader(intake, unit, v_read)
    traces = [trace for each in tables for trace in reader.traces(each, column)]
    notes = intake.finish()
    if len(reader.normalised) > 1:
        raise ValueError(f"{source}: some readings have a unit and others have none. Give `unit`, or the files apart")
    _check_size(source, traces)
    branches = _branches(source, _without_spikes(traces, notes), notes)
    return PulseCurves(source, branches, normalised=True in reader.normalised, notes=notes)


def _with_pulses(tables: list[Table], intake: Intake) -> list[Table]:
    """The tables, without a workbook's other sheets if only some count pulses."""
    if not tables:
        raise ValueError("give at least one table")
    counting = [each for each in tables if each.sheet and columns.candidates(each, PULSE)]
    books = {each.path for each in counting}
    kept = [each for each in tables if each.path not in books or any(each is one for one in counting)]
    if len(kept) < len(tables):
        intake.notes.append(
            f"Only the sheets that count pulses are used: {', '.join(repr(each.sheet) for each in counting[:8])}."
        )
    return kept


def _check_size(source: str, traces: list[_Trace]) -> None:
    pieces = [pulses for trace in traces for _, pulses in trace.pieces]
    for name, count, most in (
        ("readings", sum(map(len, pieces)), MOST_READINGS),
        ("pulses", sum(float(pulses[-1] - pulses[0]) for pulses in pieces), MOST_PULSES),
    ):
        if count > most:
            raise ValueError(f"{source} has {count:,.0f} {name}, and the limit is {most:,}. Give fewer cycles")


class _Reader:
    """Turns tables into traces in siemens."""

    def __init__(self, intake: Intake, unit: str | None, v_read: float | None) -> None:
        self.intake = intake
        self.unit = unit
        self.v_read = v_read
        self.normalised: set[bool] = set()

    def traces(self, table: Table, column: Column) -> list[_Trace]:
        table = pulse_logs.reads_only(table, self.v_read)
        found = pulse_columns.find(table, column)
        if not found.counters:
            try:
                curves.refuse_sweep(table)
            except WrongCurve:
                raise WrongCurve(f"{table.source} is an I-V sweep, and not a response to pulses", "sweep") from None
        if not found.readings:
            self.intake.ask_column(table, "reading", [], "column")
        if any(_is_ramped(table, at) for at in found.voltages):
            self.intake.notes.append(
                f"The voltages in {table.source} change from pulse to pulse. The device takes the same steps from "
                "identical pulses, as if a circuit chose each one's size for its state."
            )
        pooled = np.concatenate([[], *(columns.good(table, at) for at in found.readings)])
        traces = []
        for at in found.readings:
            if (values := self._values(table, at, pooled, found)) is not None:
                traces += _traces(table, at, values, found)
        return traces

    def _unit(self, table: Table, column: int, pooled: Floats) -> Unit | None:
        heading = table.heading(column)
        if not pulse_columns.is_resistance(table, column):
            stated = [self.unit] if self.unit else [heading.unit, *heading.words]
            if any(map(_NORMALISED.fullmatch, stated)):
                return NORMALISED
            open_unit = not (self.unit or heading.unit or table.si or heading.quantity is CURRENT)
            if open_unit and len(pooled) and (evident := self._evident_unit(pooled)):
                return evident
        quantities = (CURRENT, READING) if heading.quantity is CURRENT else (READING, CURRENT)
        return self.intake.unit(table, column, quantities, self.unit, "unit")

    def _evident_unit(self, readings: Floats) -> Unit | None:
        """The unit of readings that state none, if their sizes leave no doubt that they follow the conductance."""
        if min(np.mean(readings < 0), np.mean(readings > 0)) > 0.1:
            return NORMALISED
        if 0 < readings.max() < SURELY_SIEMENS:
            self.intake.assumed["conductances in S"] = None
            return Unit(1.0, "S")
        return NORMALISED if abs(readings.min()) < 0.05 and abs(readings.max() - 1) < 0.05 else None

    def _values(self, table: Table, column: int, pooled: Floats, found: Found) -> Floats | None:
        """A column in siemens or in no unit, with NaN where it has no good reading. None if something must be asked."""
        unit = self._unit(table, column, pooled)
        if unit is None:
            return None
        self.normalised.add(unit is NORMALISED)
        if unit is NORMALISED:
            values = table.readings(column)
            if (bad := np.isnan(values) & ~table.empty(column)).any():
                self.intake.count_bad(bad, table.fault(int(bad.argmax()), column))
            return values
        volts = self._read_voltages(table, found) if unit.symbol == "A" else 1.0
        return None if volts is None else level_columns.siemens(table, column, self.intake, unit, volts, ragged=True)

    def _read_voltages(self, table: Table, found: Found) -> Floats | float | None:
        """The volts of the reads. A column of voltages is as likely to hold those of the pulses."""
        v_read = self.v_read
        if v_read is None and (fault := columns.unreadable(table, VOLTAGE)):
            raise ValueError(fault)
        for at in found.voltages if v_read is None else ():
            volts = float(np.nanmedian(np.abs(pulse_logs.volts(table, at))))
            is_read = volts <= pulse_logs.HIGHEST_READ or "read" in "".join(table.heading(at).words)
            if volts and is_read and not columns.varies(table, at):
                v_read = volts
        if v_read is None:
            problem = f"{table.source} holds currents. Give the volts that they were read at as `v_read`."
            self.intake.questions.ask(problem, v_read="VOLTS")
        return v_read


def _is_ramped(table: Table, column: int) -> bool:
    """Whether the voltages of either polarity differ by over a fifth."""
    volts = columns.good(table, column)
    sizes = [np.abs(each) for each in (volts[volts > 0], volts[volts < 0]) if len(each)]
    return any(np.ptp(np.quantile(each, [0.1, 0.9])) > 0.2 * each.max() for each in sizes)


def _traces(table: Table, column: int, values: Floats, found: Found) -> list[_Trace]:
    """A column's readings, cut wherever its labels change or its counter starts again."""
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows):
        return []
    counter = found.counter_of(column)
    if counter is not None:
        numbers = np.rint(table.readings(counter))
        rows, values = _once_for_each_pulse(rows, values, numbers)
    gaps = np.diff(rows).astype(float)
    cuts = np.zeros(len(gaps), bool)
    if counter is not None:
        counted = np.diff(numbers[rows])
        gaps = np.where(np.isnan(counted), gaps, np.abs(counted))
        cuts = (counted == 0) | (counted < -2 * np.median(gaps)) if len(gaps) else cuts
    for at in found.voltages:
        cuts |= np.diff(np.nan_to_num(table.readings(at)[rows]) < 0)

    def labels(at: int) -> NDArray[np.str_]:
        """A label that is written only where it changes holds for the rows below."""
        written = np.array([str(row.cell(at)).casefold() for row in table.rows])
        return written[np.maximum.accumulate(np.arange(len(written)) * (written != ""))][rows]

    for at in found.breaks if found.device is None else (*found.breaks, found.device):
        names = labels(at)
        cuts |= names[1:] != names[:-1]
    pulses = np.concatenate([[0], np.minimum(np.where(cuts, 1, gaps), 2 * MOST_PULSES).cumsum()]).astype(np.int64)

    name = f"{table.source}, column {table.label(column)}"
    is_cycle = re.search(r"cycle|loop", f"{table.path.stem} {table.sheet} {table.names[column]}", re.IGNORECASE)
    devices = None if found.device is None else labels(found.device)
    traces: dict[str | None, _Trace] = {}
    for part in np.split(np.arange(len(rows)), np.flatnonzero(cuts) + 1):
        device = ("" if is_cycle else None) if devices is None else str(devices[part[0]])
        trace = traces.setdefault(device, _Trace(f"{name}, device {device}" if device else name, [], device))
        trace.pieces.append((values[rows[part]], pulses[part]))
    return list(traces.values())


def _once_for_each_pulse(rows: NDArray[np.intp], values: Floats, numbers: Floats) -> tuple[NDArray[np.intp], Floats]:
    """``rows`` and ``values``, with one mean where many pulses are followed by several readings."""
    firsts = np.flatnonzero(np.diff(numbers[rows], prepend=np.nan) != 0)
    if len(firsts) > 0.8 * len(rows):  # then a number that repeats starts a new curve
        return rows, values
    means = values.copy()
    means[rows[firsts]] = np.add.reduceat(values[rows], firsts) / np.diff(firsts, append=len(rows))
    return rows[firsts], means


def _without_spikes(traces: list[_Trace], notes: list[str]) -> list[_Trace]:
    cleaned, count = [], 0
    for trace in traces:
        pieces = []
        for readings, pulses in trace.pieces:
            spikes = pulse_curves.spikes(readings)
            spikes &= spikes.sum() <= max(1, MOST_SPIKES * len(readings))
            count += int(spikes.sum())
            pieces.append((readings[~spikes], pulses[~spikes]))
        cleaned.append(trace._replace(pieces=pieces))
    if count:
        notes.append(f"Left out {count:,} reading{'s' * (count > 1)} for lying far from both neighbours.")
    return cleaned


def _branches(source: str, traces: list[_Trace], notes: list[str]) -> list[Branch]:
    """The branches of all traces that move, each with the number of its device."""
    moving, still = [], []
    for trace in traces:
        readings = np.concatenate([readings for readings, _ in trace.pieces])
        span = float(np.ptp(pulse_curves.smoothed(readings)))
        pieces = [piece for piece in trace.pieces if pulse_curves.moves(piece[0])]
        found = [branch for piece in pieces for branch in pulse_curves.split(*piece, span)]
        if found := [branch for branch in found if len(branch.readings) >= FEWEST_READINGS]:
            moving.append((trace, found))
        else:
            still.append(trace)
    if not moving:
        longest = max((len(readings) for trace in traces for readings, _ in trace.pieces), default=0)
        if longest < FEWEST_READINGS:
            raise ValueError(
                f"{source}: a curve needs at least {FEWEST_READINGS} readings each way, but none has over {longest}"
            )
        raise ValueError(
            f"{still[0].name}: the curve does not move. Its readings change by under 1%, or by no more than their "
            "noise, or jump back and forth"
        )
    directions = {branch.up for _, found in moving for branch in found}
    if len(directions) == 1:
        have, lack = ("up", "down") if True in directions else ("down", "up")
        unmoved = f" {still[0].name} does not move." if still else ""
        raise ValueError(
            f"{source} has a single polarity: the conductance only goes {have}.{unmoved} Learning needs both, so give "
            f"the pulses that take it {lack} as well, in the order in which they were applied"
        )
    if still:
        notes.append(
            f"Left out {len(still):,} of {len(traces):,} curves for not moving, the first being {still[0].name}."
        )
    numbers = _device_numbers(moving)
    return [
        branch._replace(device=number) for number, (_, found) in zip(numbers, moving, strict=True) for branch in found
    ]


def _device_numbers(moving: list[tuple[_Trace, list[Branch]]]) -> list[int]:
    """Unless labels say otherwise, a trace is a device, and those that go one way are paired in order."""
    keys: list[object] = []
    singles = {True: 0, False: 0}
    for number, (trace, found) in enumerate(moving):
        if trace.device is not None:
            keys.append(trace.device)
        elif len({branch.up for branch in found}) == 2:
            keys.append(number)
        else:
            keys.append(("pair", singles[found[0].up]))
            singles[found[0].up] += 1
    if singles[True] != singles[False]:  # then nothing tells which belong together
        keys = ["unpaired" if isinstance(key, tuple) else key for key in keys]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return [numbers[key] for key in keys]
