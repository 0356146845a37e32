"""Measured responses to trains of pulses, and where each turns from going up to going down."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from crossbar_sim.devices.jumps import JumpTable
from crossbar_sim.measured.sweeps import Floats

FEWEST_READINGS = 4  # of a branch
SWINGS = 0.15, 0.25, 0.35, 0.5  # shares of the range by which readings may have to come back, to count as a turn
SPIKE = 0.2  # of the range: the least by which a single reading must stand out, to be left out
RATES = np.concatenate([-np.geomspace(30, 0.1, 30), np.geomspace(0.1, 150, 60)])  # of exponentials, over a stretch


class Branch(NamedTuple):
    """Readings along one train of pulses of one polarity."""

    readings: Floats  # siemens, or in no unit
    pulses: NDArray[np.int64]  # the number of pulses before each, from any start
    up: bool
    device: int = 0


@dataclass(frozen=True, eq=False)
class PulseCurves:
    """What some files say of a device's response to pulses: its ``branches``, or else a ``table``.

    Attributes
    ----------
    normalised
        Whether the readings have no unit, and so give no conductances.
    """

    source: str
    branches: list[Branch] = field(default_factory=list)
    table: JumpTable | None = None
    normalised: bool = False
    notes: list[str] = field(default_factory=list)


def scatter(readings: Floats) -> float:
    """The standard deviation of single readings around a smooth curve."""
    return 1.48 * float(np.median(np.abs(np.diff(readings, 2)))) / math.sqrt(6) if len(readings) > 2 else 0.0


def roughness(readings: Floats) -> float:
    """Half the mean squared step over the variance: about 1 for unrelated readings, and near 0 along a curve."""
    return float(np.mean(np.diff(readings) ** 2) / (2 * readings.var())) if np.ptp(readings) else 1.0


def moves(readings: Floats) -> bool:
    """Whether readings follow a curve that stands out from their noise, and changes by at least 1%."""
    if len(readings) < FEWEST_READINGS or np.ptp(readings) < 0.01 * np.abs(readings).max():
        return False
    return roughness(readings) < max(0.5, 1 - 4 / math.sqrt(len(readings)))


def smoothed(readings: Floats) -> Floats:
    """Readings without single outliers, averaged until their noise is about 3% of their range."""
    wanted = (scatter(readings) / (0.03 * np.ptp(readings))) ** 2 if np.ptp(readings) else 0
    if wanted < 0.25:
        return readings
    width = 1 + 2 * int(min(wanted, len(readings) / 10))
    return ndimage.uniform_filter1d(ndimage.median_filter(readings, 3, mode="nearest"), width, mode="nearest")


def spikes(readings: Floats) -> NDArray[np.bool_]:
    """Which readings lie far beyond both their neighbours, where those agree: a contact that failed, say."""
    found = np.zeros(len(readings), bool)
    if len(readings) >= 3 * FEWEST_READINGS:
        calm = ndimage.median_filter(readings, 3, mode="nearest")
        steps = np.abs(np.diff(calm))
        largest_nearby = ndimage.maximum_filter1d(np.r_[steps, 0], 7)
        far = max(SPIKE * np.ptp(calm), 8 * scatter(readings))
        found = np.abs(readings - calm) > np.maximum(far, 3 * largest_nearby)
    return found


def split(readings: Floats, pulses: NDArray[np.int64], span: float) -> list[Branch]:
    """The branches of one trace. Two that meet share a reading. ``span`` is the range of the device's readings."""
    smooth, noise = smoothed(readings), scatter(readings)
    for swing in SWINGS:
        if swing < SWINGS[-1] and swing * span < 8 * noise:
            continue
        corners = _corners(smooth, swing * span)
        rising = np.diff(smooth[corners]) > 0
        for at in range(1, len(corners) - 1):
            near = _around(smooth, corners[at - 1], corners[at], corners[at + 1], noise)
            corners[at] = near.start + _best_turn(readings[near], pulses[near], corners[at] - near.start)
        lengths = np.diff(pulses[corners])
        # Noise that adds up also makes swings, but short and uneven ones. A recording may stop within a branch.
        whole = lengths[:-1] if len(lengths) > 2 and lengths[-1] >= FEWEST_READINGS else lengths
        if whole.min() >= 0.3 * np.median(lengths):
            break
    parts = [slice(first, last + 1) for first, last in pairwise(corners)]
    return [Branch(readings[part], pulses[part], bool(up)) for part, up in zip(parts, rising, strict=True)]


def _corners(values: Floats, swing: float) -> list[int]:
    """The first index, the last, and each extreme between from which the values come back by over ``swing``."""
    corners = [0]
    direction = lowest = highest = 0
    plain = values.tolist()
    for at, value in enumerate(plain):
        lowest = at if value < plain[lowest] else lowest
        highest = at if value > plain[highest] else highest
        if direction <= 0 and value - plain[lowest] > swing:
            corners += [lowest] * (direction < 0)
            direction, highest = 1, at
        elif direction >= 0 and plain[highest] - value > swing:
            corners += [highest] * (direction > 0)
            direction, lowest = -1, at
    return [*corners, len(values) - 1]


def _around(smooth: Floats, previous: int, extreme: int, following: int, noise: float) -> slice:
    """The end of the approach to an extreme, and half of the way back. Whole branches can have any shape."""
    distances = np.abs(smooth[previous : following + 1] - smooth[extreme])
    before, after = distances[: extreme - previous + 1], distances[extreme - previous :]
    first = previous + np.flatnonzero(before >= max(0.1 * before.max(), 3 * noise)).max(initial=0)
    last = extreme + np.argmax(after >= after.max() / 2)
    return slice(max(previous, int(first) - FEWEST_READINGS), min(following, int(last) + FEWEST_READINGS) + 1)


def _best_turn(readings: Floats, pulses: NDArray[np.int64], extreme: int) -> int:
    """Where two exponentials best meet. On a plateau, the ``extreme`` reading may lie anywhere."""
    if len(readings) < 2 * FEWEST_READINGS:
        return extreme
    values = (readings - readings.mean()) / np.ptp(readings)
    times = (pulses - pulses[0]) / (pulses[-1] - pulses[0])
    before, after = np.full((2, len(values)), np.inf)
    for rates in np.array_split(RATES, min(len(RATES), 1 + len(values) // 5000)):
        curves = np.exp(-np.outer(rates, times))
        before = np.minimum(before, _running_misfits(curves, values))
        after = np.minimum(after, _running_misfits(curves[:, ::-1], values[::-1])[::-1])
    return 2 + int(np.argmin((before + after)[2:-2]))


def _running_misfits(curves: Floats, values: Floats) -> Floats:
    """Up to each index, the least sum of squares that a constant plus any multiple of one curve leaves."""
    counts = np.arange(1, len(values) + 1)
    curves = curves - curves[:, :1]
    sums, value_sums = curves.cumsum(axis=1), values.cumsum()
    variances = np.square(curves).cumsum(axis=1) - sums**2 / counts
    covariances = (curves * values).cumsum(axis=1) - sums * value_sums / counts
    explained = np.divide(covariances**2, variances, out=np.zeros_like(variances), where=variances > 0)
    return np.square(values).cumsum() - value_sums**2 / counts - explained.max(axis=0)
