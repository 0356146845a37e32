"""Whether a half of a sweep switches the device, and at which voltage. No model is needed.

On its way back from the peak, a half shows the curve of the state that it ended in. The *gap* is the difference in
conductance between that curve and the way out. It closes as the device switches, and the switching voltage is the knee
at which it starts to close. So neither a nonlinear curve nor a compliance is taken for switching.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from crossbar_sim.measured.halves import Branch, Half, noise
from crossbar_sim.measured.sweeps import Floats

SET = 1  # towards on
RESET = -1
LEAST_LOOP = 0.01  # of the conductance: a narrower loop is no switching
NEARBY = 1.15  # the factor of voltage within which a device with a sharp onset does most of its switching
COARSEST_STEP = 1.15  # from one sample to the next. Halfway between them is then within 10% of either
NEAR_LIMIT = 0.7  # of the compliance: a current above this cannot show a jump


class Transition(NamedTuple):
    """What one half did to the device."""

    direction: int  # SET, RESET, or 0 if it did not switch
    volts: float = math.nan  # across the device, with their sign
    vague: str = ""  # why ``volts`` may be more than 10% from where switching starts
    unfinished: str = ""  # why the device might switch further than it did


def find(half: Half, following: Half | None) -> Transition:
    """The transition in ``half``. If that has no way back, the ``following`` half shows the state that it ended in."""
    assert half.outward
    outward = half.outward[half.outward.source > 0.02 * half.peak]
    free = ~outward.limited
    if free.sum() < 3:
        return Transition(0)
    before = np.interp(outward.source, outward.source[free], outward.conductance[free])
    after = _final_conductance(half, following, outward, before)
    scatter = noise(outward.amperes[free & (outward.source < half.peak / 2)])

    # Weighting by the voltage keeps the noisy conductances near 0 V from deciding.
    loop = ((after - before) * outward.volts)[free]
    size = ((after + before) * outward.volts)[free]
    if abs(loop.sum()) <= max(LEAST_LOOP * size.sum() / 2, 4 * scatter * math.sqrt(2 * len(loop))):
        return Transition(0)
    direction = SET if loop.sum() > 0 else RESET
    gap = direction * (after - before)
    if direction == SET:
        gap[np.logical_or.accumulate(outward.limited)] = 0
    gap = ndimage.median_filter(gap, 3 + 2 * (len(gap) // 100), mode="nearest")

    # The knee is looked for from where the gap is clear of the noise.
    widest = np.argmax(gap * outward.volts)
    first = min(int(np.argmax(scatter / outward.volts < 0.05 * gap[widest])), int(widest))
    knee, sharp = _knee(outward.source[first:], gap[first:], before[first:])
    knee += first
    step = outward.source[min(knee + 1, len(gap) - 1)] / outward.source[knee]
    volts = float(outward.volts[: knee + 1].max() * (1 + step) / 2)  # it lies between this sample and the next

    unfinished = _unfinished(half, outward, before, after, volts, sharp)
    # A half that turns while the device still creeps closes its gap at the peak, which can look like a knee.
    soon_after = np.interp(NEARBY * outward.source[knee], outward.source, before)
    creeps = unfinished and not outward.limited[-1] and 0.6 * before[knee] < soon_after < before[knee] / 0.6
    vague = "" if sharp and not creeps else "switching has no sharp onset"
    if step > COARSEST_STEP:
        vague = "the voltage steps are too coarse"
    if outward.amperes[: knee + 1].max() > NEAR_LIMIT * half.limit:
        vague = "the compliance hides the switching"
    return Transition(direction, half.polarity * volts, vague, unfinished)


def _final_conductance(half: Half, following: Half | None, outward: Branch, before: Floats) -> Floats:
    """The conductance at each voltage of ``outward``, in the state that the half ended in."""
    if half.back:
        shown = half.back[~half.back.limited]
    elif following and following.outward:
        shown = following.outward[following.outward.source < 0.2 * following.peak]
    else:
        return np.full(len(before), before[-1])
    if not len(shown.source):  # at the limit all the way back, so it conducts at least this much
        return np.full(len(before), half.limit / outward.volts[0])
    return np.interp(outward.source, shown.source, shown.conductance)


def _falls(volts: Floats, gap: Floats, factor: float) -> Floats:
    """How far the gap closes from each sample to ``factor`` times its voltage, or at least to the next sample."""
    ahead = np.maximum(factor * volts, np.append(volts[1:], np.inf))
    return gap - np.interp(ahead, volts, gap, right=0)


def _knee(volts: Floats, gap: Floats, conductance: Floats) -> tuple[int, bool]:
    """The last sample before the gap starts to close, and whether that knee is sharp.

    The knee is the point farthest above a chord that ends at the foot of the steepest fall.
    """
    falls = _falls(volts, gap, NEARBY)
    steepest = int(falls.argmax())
    fallen = np.flatnonzero(gap[steepest:] <= gap[steepest] - 0.9 * falls[steepest])
    foot = steepest + int(fallen[0]) if len(fallen) else len(gap) - 1
    foot_gap = gap[foot] if len(fallen) else 0.0

    # A short chord is not misled by a nonlinear curve below the knee. A long one finds the start of a slow fall.
    for start in min(int(np.searchsorted(volts, volts[foot] / 2)), steepest), 0:
        chord = np.interp(volts[start : foot + 1], volts[[start, foot]], [gap[start], foot_gap])
        knee = start + int((gap[start : foot + 1] - chord).argmax())
        fall_before = np.interp(volts[knee] / NEARBY, volts, gap) - gap[knee]
        if falls[knee] > max(0.08 * gap[knee], 2 * fall_before):
            corner, square = _corner(volts, gap, knee)
            return (corner, True) if square and _steady(volts, conductance, volts[knee]) else (knee, False)
    return knee, False


def _corner(volts: Floats, gap: Floats, knee: int) -> tuple[int, bool]:
    """The last sample up to the knee at which the gap is still on its line, and whether that corner is square.

    A square corner does not round off on the way to it, and soon falls at a good part of the steepest rate.
    """
    below = volts[knee] * np.linspace(0.65, 0.85, 20)
    line = np.polyval(np.polyfit(below, np.interp(below, volts, gap), 1), volts)
    nearby = np.flatnonzero((volts >= 0.85 * volts[knee]) & (volts <= volts[knee]))
    on_line = nearby[gap[nearby] >= 0.97 * line[nearby]]
    if not len(on_line):
        return knee, False
    corner = int(on_line[-1])
    just_below = volts[knee] * np.linspace(0.92, 0.98, 10)
    rounds_off = np.interp(just_below, volts, gap).mean() < 0.985 * np.interp(just_below, volts, line).mean()
    falls = _falls(volts, gap, 1.05)
    return corner, bool(not rounds_off and falls[corner] > 0.4 * falls[corner:].max())


def _steady(volts: Floats, conductance: Floats, knee: float) -> bool:
    """Whether the conductance keeps to its trend up to the knee. A device may creep for long before it jumps."""
    far, middle, near = np.interp(knee * np.array([0.68, 0.83, 0.95]), volts, conductance)
    if min(far, middle, near) <= 0:
        return True  # lost in the noise, which shows no creep
    return abs(math.log(near / middle)) < 0.03 + 1.2 * abs(math.log(middle / far))


def _unfinished(half: Half, outward: Branch, before: Floats, after: Floats, volts: float, sharp: bool) -> str:
    """Why a wider sweep might take the device further, or "" if it had stopped switching."""
    if outward.limited[-1]:
        # A set that the compliance stopped leaves the device at about its switching voltage.
        held_at = half.limit / after[-1]  # the volts that the compliance left across the device
        return "" if sharp and held_at < 0.75 * volts else "the compliance ended the switching"
    near_peak = outward.source >= outward.source[np.searchsorted(outward.source, 0.85 * half.peak) - 1]
    lower, higher = sorted([after[near_peak].sum(), before[near_peak].sum()])
    return "" if higher <= 1.03 * lower else "the device was still switching at the sweep's peak"
