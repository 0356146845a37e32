"""A sweep as its halves: the excursions from 0 V to a peak and back, each with the current limit that it met."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.measured.sweeps import Floats, Sweep

ENTER = 0.15  # of a polarity's highest voltage: an excursion starts above this,
LEAVE = 0.05  # and ends below this
MOST_POINTS = 400  # a longer branch is averaged over so many ranges of voltage
MOST_HALVES = 40_000
AT_LIMIT = 0.98  # a current above this share of a given compliance counts as limited


@dataclass(frozen=True)
class Branch:
    """One way of a half, in order of rising voltage. Volts and amperes are counted along the half's polarity."""

    source: Floats  # V, across the device and any series resistor. It never falls
    volts: Floats  # across the device
    amperes: Floats
    limited: NDArray[np.bool_]  # by the compliance

    def __getitem__(self, chosen: NDArray | slice) -> "Branch":
        return Branch(self.source[chosen], self.volts[chosen], self.amperes[chosen], self.limited[chosen])

    @property
    def conductance(self) -> Floats:
        return self.amperes / self.volts


@dataclass(frozen=True)
class Half:
    """One excursion. A branch that was not recorded is None."""

    samples: slice  # of the sweep
    polarity: int
    peak: float  # V, of the source
    rise_time: float  # s that the source would take from 0 V to the peak
    limit: float  # A: the compliance, or infinity
    outward: Branch | None
    back: Branch | None


def noise(amperes: Floats) -> float:
    """The standard deviation of the scatter about a smooth curve."""
    if len(amperes) < 5:
        return 0.0
    # Third differences pass over a curve's slope and bend, and leave 20 times the variance of white noise.
    differences = np.abs(np.diff(amperes, 3)) / math.sqrt(20)
    return float(np.quantile(differences, 0.68))  # unlike the RMS, this is not moved by a jump


def split(sweep: Sweep, compliance: float | None = None) -> tuple[Sweep, list[Half]]:
    """The sweep with the signs of its currents put right, and its halves.

    ``compliance`` is the current limit in amperes. By default each half's own is found from its plateau, if it has one.
    """
    if compliance is not None and not compliance > 0:
        raise ValueError(f"`compliance` must be a positive current, got {compliance}")
    spans = excursions(sweep.voltage)
    sweep = _signed(sweep, spans)
    limits = [compliance] * len(spans) if compliance else _limits(sweep, spans)
    clock = sweep.clock
    device_voltage = sweep.device_voltage
    halves = [_half(sweep, clock, device_voltage, span, limit) for span, limit in zip(spans, limits, strict=True)]

    # A sweep that starts and ends at a peak has that half's way back at its start, and its way out at its end.
    if len(halves) > 2 and not halves[0].outward and not halves[-1].back and halves[0].polarity == halves[-1].polarity:
        halves[-1] = replace(halves[-1], back=halves[0].back)
    return sweep, [half for half in halves if half.outward]


def excursions(volts: Floats) -> list[slice]:
    """The samples of each excursion. They meet where the voltage is nearest to 0."""
    highest = np.abs(volts).max(initial=0)
    if highest == 0:
        return []
    peaks = np.maximum(np.where(volts > 0, volts.max(), -volts.min()), LEAVE / ENTER * highest)
    height = np.abs(volts) / peaks
    high = np.flatnonzero(height > ENTER)
    lows_before = np.cumsum(height < LEAVE)[high]
    ends = np.flatnonzero((np.diff(lows_before) > 0) | (np.diff(np.sign(volts[high])) != 0))
    if len(ends) >= MOST_HALVES:
        raise ValueError(f"the voltage leaves 0 V {len(ends):,} times, and the limit is {MOST_HALVES // 2:,} cycles")
    meetings = [high[end] + 1 + int(np.abs(volts[high[end] + 1 : high[end + 1] + 1]).argmin()) for end in ends]
    return [slice(int(start), int(stop)) for start, stop in pairwise([0, *meetings, len(volts)])]


def _polarity(volts: Floats) -> int:
    return 1 if volts.max() > -volts.min() else -1


def _signed(sweep: Sweep, spans: list[slice]) -> Sweep:
    """A passive device's current has the sign of its voltage, however the instrument saved it."""
    amperes = sweep.current.copy()
    against = [span for span in spans if sweep.voltage[span] @ amperes[span] < 0]
    if not against:
        return sweep
    for span in against:
        if (amperes[span] >= 0).all():
            amperes[span] = np.copysign(amperes[span], sweep.voltage[span])
        else:
            amperes[span] *= -1
    if all(_polarity(sweep.voltage[span]) < 0 for span in against):
        note = "The currents were taken as magnitudes, and given the sign of the voltage."
    else:
        note = "The current flows against the voltage, so its sign was reversed."
    notes = [*sweep.notes, note]
    return Sweep(sweep.time, sweep.voltage, amperes, series_resistance=sweep.series_resistance, notes=notes)


def _limits(sweep: Sweep, spans: list[slice]) -> list[float]:
    """Each half's compliance. One that another half shows is recognised from a much shorter plateau."""
    volts = np.abs(sweep.voltage)
    amperes = np.abs(sweep.current)
    limits = [_plateau(volts[span], amperes[span]) for span in spans]
    if found := [limit for limit in limits if limit < math.inf]:
        usual = float(np.median(found))
        for at, span in enumerate(spans):
            stops_there = amperes[span].max() < 1.01 * usual and np.sum(amperes[span] > 0.995 * usual) >= 3
            if limits[at] == math.inf and stops_there:
                limits[at] = usual
    return limits


def _plateau(volts: Floats, amperes: Floats) -> float:
    """The current that stays the same while the voltage falls back from its peak, or infinity if none does.

    On its way back a device no longer switches, so its current falls at least as fast as the voltage.
    """
    turn = int(volts.argmax())
    way = slice(turn, None) if len(volts) - turn > 3 else slice(turn, None, -1)  # a half may end at its peak
    volts = volts[way]
    falling = amperes[way]
    count = max(3, int(np.argmax(volts < 0.85 * volts[0])))
    if count > len(volts) or volts[count - 1] > 0.95 * volts[0]:
        return math.inf
    top = falling[:count]
    level = float(np.median(top))
    if level == 0 or level < 0.9 * np.quantile(amperes, 0.95):
        return math.inf
    exponent = np.polyfit(volts[:count] / volts[0], top / level, 1)[0]
    scatter = noise(amperes[amperes > 0.85 * level])
    flat = abs(exponent) < 0.5 and top.std() < max(0.005 * level, 1.8 * scatter)
    return level if flat and top.std() < 0.1 * level else math.inf


def is_limited(amperes: Floats, limit: Floats | float) -> NDArray[np.bool_]:
    """Which currents are at ``limit``, to within their own scatter there."""
    shares = np.abs(amperes) / limit
    return shares >= min(AT_LIMIT, 1 - 4 * noise(shares[shares > 0.85]))


def _half(sweep: Sweep, clock: Floats, device_voltage: Floats, span: slice, limit: float) -> Half:
    polarity = _polarity(sweep.voltage[span])
    source = polarity * sweep.voltage[span]
    amperes = polarity * sweep.current[span]
    samples = Branch(source, polarity * device_voltage[span], amperes, is_limited(amperes, limit))
    turn = int(source.argmax())
    peak = float(source[turn])
    start = int(np.argmax(source > ENTER * peak))
    seconds = clock[span]
    return Half(
        samples=span,
        polarity=polarity,
        peak=peak,
        rise_time=float((seconds[turn] - seconds[start]) * peak / max(peak - source[start], 1e-3 * peak)),
        limit=limit,
        outward=_branch(samples[: turn + 1]),
        back=_branch(samples[turn:][::-1]),
    )


def _branch(samples: Branch) -> Branch | None:
    """These samples, which end at the peak, as a branch. None if they do not come from near 0 V."""
    peak = samples.source[-1]
    if len(samples.source) < 4 or samples.source[0] > peak / 2:
        return None
    if len(samples.source) > MOST_POINTS:
        ranges = np.maximum.accumulate(np.floor(MOST_POINTS * samples.source / peak))
        _, starts, counts = np.unique(ranges, return_index=True, return_counts=True)
        samples = Branch(
            source=np.add.reduceat(samples.source, starts) / counts,
            volts=np.add.reduceat(samples.volts, starts) / counts,
            amperes=np.add.reduceat(samples.amperes, starts) / counts,
            limited=np.logical_or.reduceat(samples.limited, starts),
        )
    rising = replace(samples, source=np.maximum.accumulate(samples.source))
    clear_of_zero = rising[(samples.source > 1e-3 * peak) & (samples.volts > 0)]
    return clear_of_zero if len(clear_of_zero.source) >= 3 else None
