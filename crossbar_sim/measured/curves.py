"""Telling an I-V sweep, the levels of cells and a pulse curve apart, so that none is read as another."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import signal

from crossbar_sim.measured import columns
from crossbar_sim.measured.questions import WrongCurve
from crossbar_sim.measured.sweeps import Floats
from crossbar_sim.measured.tables import Table
from crossbar_sim.measured.units import CURRENT, PULSE, READING, VOLTAGE

FEWEST_READINGS = 12  # fewer show no shape


def _roughness(series: Sequence[Floats]) -> float:
    """Half the mean squared step over the variance: about 1 for unrelated readings, and near 0 along a curve."""
    series = [values for values in series if len(values) > 3]
    variance = sum(values.var() * len(values) for values in series)
    if sum(map(len, series)) < FEWEST_READINGS or variance == 0:
        return 1.0
    return sum(np.square(np.diff(values)).sum() for values in series) / (2 * variance)


def _goes_up_and_down(values: Floats) -> bool:
    """Whether readings rise and fall in small steps, without the jumps that lie between levels."""
    if _roughness([values]) > 0.2 or len(np.unique(values)) < FEWEST_READINGS // 2:
        return False
    steps = np.diff(values)
    return bool(steps.min() < 0 < steps.max() and np.abs(steps).max() < 0.4 * np.ptp(values))


def _is_swept(table: Table, column: int) -> bool:
    return columns.varies(table, column) and _goes_up_and_down(columns.good(table, column))


def refuse_sweep(table: Table) -> None:
    """Raise ``WrongCurve`` if ``table`` is an I-V sweep."""
    unknown = [at for at in table.filled[:4] if table.heading(at).quantity is None]
    voltages = columns.candidates(table, VOLTAGE) or [at for at in unknown if columns.is_usual(table, at, "V")]
    currents = columns.candidates(table, CURRENT) or [at for at in unknown if columns.is_usual(table, at, "A")]
    channels = len(columns.candidates(table, VOLTAGE)) > 1
    if (currents or channels) and any(_is_swept(table, column) for column in voltages):
        raise WrongCurve(f"{table.source} is an I-V sweep, and not the levels of cells", "sweep")


def refuse_pulses(table: Table) -> None:
    """Raise ``WrongCurve`` if ``table`` counts pulses, and has a reading after each that follows from the last."""
    readings = columns.candidates(table, READING) or columns.candidates(table, CURRENT)
    counted = any(columns.counts(table, column) for column in columns.candidates(table, PULSE))
    swept = any(_is_swept(table, column) for column in columns.candidates(table, VOLTAGE))
    if counted and readings and not swept and _roughness([columns.good(table, readings[0])]) < 0.5:
        raise pulse_curve(table, readings[0])


def refuse_unlabelled_pulses(table: Table, column: int) -> None:
    """Raise ``WrongCurve`` if readings that have neither levels nor times lie along one curve."""
    values = columns.good(table, column)
    if _goes_up_and_down(values) and np.abs(np.diff(values)).max() < 12 * np.abs(np.diff(values)).mean():
        raise pulse_curve(table, column)


def drifts_through(levels: Sequence[Floats]) -> bool:
    """Whether these supposed levels are stretches of one curve: each has a slope, and leads into the next."""
    levels = [values[~np.isnan(values)] for values in levels if not np.isnan(values).all()]
    if len(levels) < 2 or _roughness(levels) > 0.4:
        return False
    usual_step = np.abs(np.concatenate([np.diff(values) for values in levels])).mean()
    return bool(np.median([abs(after[0] - before[-1]) for before, after in pairwise(levels)]) < 3 * usual_step)


def pulse_curve(table: Table, column: int) -> WrongCurve:
    """The error for a pulse curve, which says how many of its readings go up and down."""
    values = np.abs(columns.good(table, column))
    turns = [at for sign in (1, -1) for at in signal.find_peaks(sign * values, prominence=np.ptp(values) / 2)[0]]
    corners = np.array([0, *sorted(turns), len(values) - 1])
    lengths = np.diff([-1, *corners[1:]])
    rising = np.diff(values[corners]) > 0
    return WrongCurve(
        f"{table.source} is a pulse curve, with {lengths[rising].sum():,} readings up and {lengths[~rising].sum():,} "
        "down. It is neither an I-V sweep nor the levels of cells, and cannot be imported as either",
        "pulses",
    )
