"""Jump tables as CrossSim saves them: a row of conductances, a row of quantiles, and a row of changes for each."""

import re

import numpy as np

from crossbar_sim.devices.jumps import Jumps, JumpTable
from crossbar_sim.measured.sheets import Row
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.tables import Table
from crossbar_sim.support.settings import explain

_TITLE = re.compile(r"\bcdf\b|g ?bins|jump table", re.IGNORECASE)


def is_jump_table(table: Table) -> bool:
    """Whether ``table`` says that it is one, or has that layout."""
    if len(table.rows) < 4:
        return False
    bins, quantiles, *changes = table.rows
    values = [table.value(cell) for cell in quantiles.cells]
    shares = all(isinstance(value, float) and 0 <= value <= 1 for value in values)
    fits = len(changes) == len(values) and all(len(row.cells) == len(bins.cells) for row in changes)
    return bool(_TITLE.search(" ".join(table.names))) or (fits and shares and np.ptp(np.array(values)) > 0.5)


def _numbers(table: Table, row: Row, count: int | None = None) -> Floats:
    values = [table.value(cell) for cell in row.cells]
    for column, value in enumerate(values):
        if not isinstance(value, float):
            raise ValueError(f"{table.source}, line {row.line}, column {column + 1}: expected a number, got {value!r}")
    if count not in (None, len(values)):
        raise ValueError(f"{table.source}, line {row.line} has {len(values)} changes, for {count} conductances")
    return np.array(values)


def _jumps(table: Table, siemens: float) -> Jumps:
    bins, quantiles = (_numbers(table, row) for row in table.rows[:2])
    changes = np.array([_numbers(table, row, len(bins)) for row in table.rows[2:]])
    if bins.max() * siemens > 1:
        raise ValueError(f"{table.source}: conductances of up to {bins.max():g} cannot be siemens. Give their `unit`")
    try:
        return Jumps((bins * siemens).tolist(), quantiles.tolist(), (changes * siemens).tolist())
    except ValueError as error:
        raise ValueError(f"{table.source}: {explain(error).removeprefix('Jumps: ')[:300]}") from None


def read_jumps(tables: list[Table], siemens: float) -> JumpTable:
    """The table of each polarity, told apart by their mean change. ``siemens`` is the unit of their numbers."""
    found: dict[bool, Jumps] = {}
    for table in tables:
        if not is_jump_table(table):
            raise ValueError(f"{table.source} is no jump table, but other files are. Import each device by itself")
        jumps = _jumps(table, siemens)
        mean = jumps.sampled(np.array(jumps.conductances)).mean()
        if mean == 0:
            raise ValueError(f"{table.source}: the conductance does not move, since the changes are 0 on average")
        if bool(mean > 0) in found:
            raise ValueError(
                f"{table.source} is a second table that goes {'up' if mean > 0 else 'down'}: give one each way"
            )
        found[bool(mean > 0)] = jumps
    if len(found) == 1:
        have, lack = ("up", "down") if True in found else ("down", "up")
        raise ValueError(
            f"{tables[0].source} has a single polarity: it is the jump table of pulses that go {have}. Learning needs "
            f"both, so give the file for {lack} as well"
        )
    return JumpTable(found[True], found[False])
