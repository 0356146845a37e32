"""A measured I-V sweep."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.measured.columns import Column, candidates, find_column, find_unit
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CURRENT, TIME, VOLTAGE, Quantity
from crossbar_sim.support import checks

Floats = NDArray[np.float64]


@dataclass(init=False, eq=False)
class Sweep:
    """Seconds, volts and amperes at each sample. A sample's voltage is taken as held since the sample before."""

    time: Floats
    voltage: Floats
    current: Floats

    def __init__(self, time: ArrayLike, voltage: ArrayLike, current: ArrayLike) -> None:
        self.time, self.voltage = checks.finite("time", time), checks.finite("voltage", voltage)
        self.current = checks.finite("current", current)
        shapes = self.time.shape, self.voltage.shape, self.current.shape
        if self.time.ndim != 1 or len(set(shapes)) > 1:
            raise ValueError(f"time, voltage and current must each have one value for each sample, got shapes {shapes}")
        if (back := np.flatnonzero(np.diff(self.time) < 0)).size:
            raise ValueError(f"time goes back from {self.time[back[0]]} to {self.time[back[0] + 1]} s")


def read_sweep(
    table: Table,
    *,
    time: Column = None,
    voltage: Column = None,
    current: Column = None,
    time_unit: str | None = None,
    voltage_unit: str | None = None,
    current_unit: str | None = None,
    step: float | None = None,
) -> Sweep:
    """The sweep in ``table``. Columns, by name or by number from 1, and units are needed where the header is unclear.

    ``step`` is the seconds between samples, in place of a time column.
    """
    used: list[int] = []

    def values(quantity: Quantity, given: Column, unit: str | None) -> Floats:
        column = find_column(table, quantity, given, f"`{quantity.name}`")
        if column in used:
            raise ValueError(f"{table.path}: column {table.label(column)} cannot be the {quantity.name} as well")
        used.append(column)
        return find_unit(table, column, quantity, unit, f"`{quantity.name}_unit`").factor * table.numbers(column)

    volts, amperes = values(VOLTAGE, voltage, voltage_unit), values(CURRENT, current, current_unit)
    if step is not None:
        if time is not None or not 0 < step < math.inf:
            raise ValueError(f"`step` must be a positive number of seconds, given without `time`; got {step}")
        return Sweep(step * np.arange(len(volts)), volts, amperes)
    if time is None and not candidates(table, TIME, table.filled):
        raise ValueError(
            f"{table.path}: no column could be the time. Name it with `time`, or give the seconds between samples "
            "with `step`: switching speeds depend on it"
        )
    seconds = values(TIME, time, time_unit)
    if (back := np.flatnonzero(np.diff(seconds) < 0)).size:
        raise ValueError(
            f"{table.where(table.rows[back[0] + 1], used[-1])}: time goes back. Keep one sweep, or give `step`"
        )
    return Sweep(seconds, volts, amperes)
