"""Resistances at a read voltage, taken from the branches of a sweep."""

import math
from typing import NamedTuple

import numpy as np

from crossbar_sim.measured.halves import Branch, noise


class Resistance(NamedTuple):
    """V / I across the device, in ohms, and its standard error as a share of that."""

    ohms: float
    error: float


UNKNOWN = Resistance(math.nan, math.inf)


def at(branch: Branch | None, v_read: float) -> Resistance:
    """The resistance of ``branch`` at ``v_read`` volts, from a line through the samples around that voltage.

    A current that is lost in the noise gives the least resistance that it could stand for.
    """
    if branch is None:
        return UNKNOWN
    # Behind a series resistor, the device's voltage can come back down to v_read after it has switched.
    beyond = np.flatnonzero(branch.limited | (branch.volts > 3 * v_read))
    low = branch[: beyond[0] + 1] if len(beyond) else branch
    low = low[~low.limited]
    if not len(low.volts) or not low.volts.min() / 1.25 <= v_read <= 1.25 * low.volts.max():
        return UNKNOWN
    distance = np.abs(low.volts - v_read)
    near = low[distance <= max(0.35 * v_read, 1.001 * np.sort(distance)[:2][-1])]

    scatter = current_noise(branch, v_read)
    amperes = float(near.amperes.mean() * v_read / near.volts.mean())
    if amperes > 5 * scatter and near.amperes.min() > 0 and np.ptp(near.volts) > 0.1 * v_read:
        amperes = v_read * math.exp(np.polyfit(near.volts - v_read, np.log(near.conductance), 1)[1])
    error = scatter / math.sqrt(len(near.volts))
    amperes = max(amperes, error)
    return Resistance(v_read / amperes, error / amperes) if amperes > 0 else UNKNOWN


def current_noise(branch: Branch, v_read: float) -> float:
    """The noise of the current near ``v_read``, from at least the branch's first 16 samples."""
    free = branch[~branch.limited]
    low = free[: max(16, int(np.argmax(free.volts > 2 * v_read)))]
    if low.amperes.min() > 0:  # logarithms keep a steep curve from passing for noise
        return min(
            noise(low.amperes), noise(np.log(low.conductance)) * float(np.interp(v_read, low.volts, low.amperes))
        )
    return noise(low.amperes)
