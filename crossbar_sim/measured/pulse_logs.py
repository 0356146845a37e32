"""A source meter's log, which has a row for each pulse as well as for each read."""

from dataclasses import replace

import numpy as np

from crossbar_sim.measured import columns
from crossbar_sim.measured.pulse_curves import FEWEST_READINGS
from crossbar_sim.measured.sheets import Row
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import PULSE, VOLTAGE

HIGHEST_READ = 0.5  # V: a voltage above this may be that of a pulse
ALIKE = 0.1  # the share by which the voltages of reads may differ


def volts(table: Table, column: int) -> Floats:
    """A column of voltages, in volts unless it states another unit."""
    unit = VOLTAGE.unit(table.heading(column).unit)
    return table.readings(column) * (unit.factor if unit else 1)


def reads_only(table: Table, v_read: float | None) -> Table:
    """``table`` or, if it is such a log, its reads, with a last column that counts the pulses before each."""
    voltages = columns.candidates(table, VOLTAGE)
    if len(voltages) != 1:
        return table
    sizes = np.nan_to_num(np.abs(volts(table, voltages[0])))
    gentle = sizes[(sizes > 0.01 * sizes.max()) & (sizes <= min(HIGHEST_READ, sizes.max() / 2))]
    if not (v_read or len(gentle)):
        return table
    level = abs(v_read or float(np.median(gentle)))
    reads, pulses = np.abs(sizes - level) <= ALIKE * level, sizes > 1.5 * level
    between = ~reads & ~pulses & (sizes > level / 2)  # as a sweep has them
    turns = np.count_nonzero(np.diff(reads[reads | pulses]))
    if turns < 4 * FEWEST_READINGS or np.count_nonzero(between) > turns / 10:
        return table
    if (doubled := np.flatnonzero(pulses[1:] & pulses[:-1])).size:
        raise ValueError(
            f"{table.source}, line {table.rows[doubled[0] + 1].line}: two rows in turn have a pulse's voltage, and "
            "could be one pulse or two. Keep only the reads, with a column that counts the pulses before each"
        )

    # Its other counters may count rows.
    dropped = {at for at in table.filled if columns.counts(table, at)} | set(columns.candidates(table, PULSE))
    counts = pulses.cumsum().tolist()
    rows = [
        Row(row.line, [*("" if at in dropped else row.cell(at) for at in range(len(table.names))), float(count)])
        for row, count, is_read in zip(table.rows, counts, reads, strict=True)
        if is_read
    ]
    return replace(table, names=[*table.names, "Pulse"], rows=rows)
