"""One device behind a series resistor, driven by a waveform as in an I-V measurement.

The resistor takes a share of the voltage that changes as the device switches. So a step is cut into shorter ones, in
each of which that share hardly changes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels import memdiode, vteam
from crossbar_sim.kernels.compiling import inner, kernel

Floats = NDArray[np.float64]

TOLERANCE = 0.01  # the most that the device's voltage may change in one short step, relative to the source's
SHORTEST = 2.0**-60  # of a step. A device that switches faster than this just jumps
MOST_TRIES = 2000  # for one step, after which the rest of it is taken whole


@inner(inline="always")
def _drive(
    current: Callable[..., float],
    state_after: Callable[..., float],
    model: Any,
    volts: Floats,
    seconds: Floats,
    series: float,
    state: float,
) -> tuple[Floats, Floats]:
    amperes = np.empty(len(volts))
    states = np.empty(len(volts))
    for step in range(len(volts)):
        source = volts[step]
        left = seconds[step]
        width = left
        tries = 0
        while series > 0 and left > 0 and tries < MOST_TRIES:
            tries += 1
            before = source - series * current(model, state, source, series)
            after = source - series * current(model, state_after(model, state, before, width), source, series)
            if abs(after - before) <= TOLERANCE * abs(source) or width <= SHORTEST * seconds[step]:
                state = state_after(model, state, (before + after) / 2, width)
                left -= width
                width = min(2 * width, left)
            else:
                width /= 4
        if left > 0:
            across = source - series * current(model, state, source, series) if series > 0 else source
            state = state_after(model, state, across, left)
        amperes[step] = current(model, state, source, series)
        states[step] = state
    return amperes, states


@kernel()
def drive_vteam(
    model: vteam.Model, volts: Floats, seconds: Floats, series: float, state: float
) -> tuple[Floats, Floats]:
    """The current and the state after each step of the source's ``volts``, starting from ``state``."""
    return _drive(vteam.current, vteam.state_after, model, volts, seconds, series, state)


@kernel()
def drive_memdiode(
    model: memdiode.Model, volts: Floats, seconds: Floats, series: float, state: float
) -> tuple[Floats, Floats]:
    """The current and the state after each step of the source's ``volts``, starting from ``state``."""
    return _drive(memdiode.current, memdiode.state_after, model, volts, seconds, series, state)
