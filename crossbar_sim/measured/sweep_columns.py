"""Which columns of a table are the voltages, currents and times of its sweeps."""

from typing import NamedTuple

import numpy as np

from crossbar_sim.measured import columns
from crossbar_sim.measured.columns import Column, Intake
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CURRENT, TIME, VOLTAGE, Quantity


class Pair(NamedTuple):
    """The columns of one sweep. On an oscilloscope, ``current`` is a second voltage."""

    voltage: int
    current: int
    time: int | None


class Found(NamedTuple):
    """The columns that could be each quantity."""

    voltages: list[int]
    currents: list[int]
    times: list[int]

    def pairs(self) -> list[Pair]:
        """The sweeps side by side: each with columns of its own, or all on one voltage. Empty if that is unclear."""
        if not self.currents or len(self.voltages) not in (1, len(self.currents)):
            return []
        count = len(self.currents)
        voltages = self.voltages * (count // len(self.voltages))
        times = self.times if len(self.times) == count else [next(iter(self.times), None)] * count
        return [Pair(*each) for each in zip(voltages, self.currents, times, strict=True)]


def find(table: Table, *, time: Column, voltage: Column, current: Column) -> Found:
    """The columns that were given, or else that the headers suggest, or else that the readings themselves do."""
    given = {
        quantity.name: [columns.named(table, column, quantity.name)]
        for quantity, column in ((TIME, time), (VOLTAGE, voltage), (CURRENT, current))
        if column is not None
    }
    taken = [column for (column,) in given.values()]
    if len(set(taken)) < len(taken):
        raise ValueError(f"{table.source}: `time`, `voltage` and `current` must be different columns")
    free = [column for column in table.filled if column not in taken]
    moving = [column for column in free if columns.varies(table, column)]

    def by_header(quantity: Quantity, among: list[int]) -> list[int]:
        return given.get(quantity.name) or columns.candidates(table, quantity, among)

    times = by_header(TIME, [column for column in free if columns.changes(table, column)])
    voltages = by_header(VOLTAGE, [column for column in moving if not _counts_unnamed(table, column)])
    currents = by_header(CURRENT, [column for column in moving if not _counts_unnamed(table, column)])

    unknown = [at for at in moving if table.heading(at).quantity is None and not columns.counts(table, at)]
    if not voltages and not columns.candidates(table, VOLTAGE):
        voltages = _by_size(table, unknown, "V")
    unknown = [column for column in unknown if column not in voltages]
    if voltages and not currents and not columns.candidates(table, CURRENT):
        currents = _by_size(table, unknown, "A")
        if not currents and len(unknown) == len(voltages) == 1 and not columns.rises(table, unknown[0]):
            currents = unknown
    if not times and not any(table.names):
        times = [column for column in unknown if column not in currents and columns.rises(table, column)]

    if not currents and len(voltages) == 2:  # an oscilloscope's channels: the source has the larger swing
        smaller, larger = sorted(voltages, key=lambda column: _swing(table, column))
        return Found([larger], [smaller], times)
    if not currents and voltage is not None:
        currents = columns.candidates(table, VOLTAGE, moving)
    return Found(voltages, _own_currents(table, voltages, currents), times)


def _counts_unnamed(table: Table, column: int) -> bool:
    """Whether a column without a unit only numbers the rows, as one called ID may."""
    return not table.heading(column).unit and columns.counts(table, column) and columns.rises(table, column)


def _by_size(table: Table, among: list[int], symbol: str) -> list[int]:
    """The columns with the usual size of volts or amperes. One that only rises is more likely the time."""
    usual = [column for column in among if columns.is_usual(table, column, symbol)]
    return [column for column in usual if not columns.rises(table, column)] or usual


def _swing(table: Table, column: int) -> float:
    unit = VOLTAGE.unit(table.heading(column).unit)
    return columns.peak(table, column) * (unit.factor if unit else 1)


def _own_currents(table: Table, voltages: list[int], currents: list[int]) -> list[int]:
    """An analyser also saves the currents of its other terminals. Those of the swept one are named like its voltage."""
    if len(currents) <= len(voltages):
        return currents
    channels = {table.heading(column).channel for column in voltages}
    if own := [column for column in currents if table.heading(column).channel in channels]:
        return own

    # The current that comes out at the other terminal is no further cycle.
    first = np.nan_to_num(table.readings(currents[0]))
    return [column for column in currents if first @ np.nan_to_num(table.readings(column)) >= 0]


def ask(table: Table, found: Found, intake: Intake) -> None:
    """Ask for the columns that are unclear."""
    if len(found.voltages) != 1:
        intake.ask_column(table, "voltage", found.voltages, "voltage")
    if len(found.currents) != 1:
        intake.ask_column(table, "current", found.currents, "current")
