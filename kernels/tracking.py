"""Following a device's state through noisy readings of its response to pulses, with a Kalman filter.

Noise of the pulses adds up along a curve, and noise of the readings does not. A plain fit would take the one for a
shape, and a fit of differences would be swamped by the other.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel

Floats = NDArray[np.float64]

SMALLEST_NOISE = 0.02  # of a pulse whose noise follows its step, as a share of that at mid-range


class Track(NamedTuple):
    """For each reading: its error against the prediction, that error's variance, and the best estimate of the state."""

    errors: Floats
    variances: Floats
    states: Floats


@inner()
def _step(nodes: Floats, state: float) -> tuple[float, float]:
    """The step and its derivative, between nodes that are equally spaced from -1 to 1."""
    per_state = (len(nodes) - 1) / 2
    position = (state + 1) * per_state
    node = int(min(max(position, 0), len(nodes) - 2))
    rise = nodes[node + 1] - nodes[node]
    return nodes[node] + rise * max(position - node, 0), rise * per_state * (position > 0)


@kernel()
def track(
    readings: Floats,
    pulses: NDArray[np.int64],
    gains: Floats,
    nodes: Floats,
    bound: float,
    share: float,
    additive: bool,
) -> Track:
    """Follow rising curves that are laid end to end. ``pulses`` came before each reading, and a 0 starts a curve.

    A pulse adds ``gains`` times the step of ``nodes``, up to ``bound``. Variances are in a unit of which one pulse at
    mid-range has ``share``, and one reading the rest.
    """
    count = len(readings)
    errors, variances, states = np.zeros(count), np.ones(count), np.empty(count)
    predicted, trust = np.empty(count), np.zeros(count)
    middle = max(_step(nodes, 0.0)[0], 1e-12)
    state = variance = 0.0
    for i in range(count):
        if pulses[i] == 0:
            state, variance = readings[i], 1 - share
        else:
            before, sensitivity = variance, 1.0
            for _ in range(pulses[i]):
                step, derivative = _step(nodes, state)
                growth = 1 + gains[i] * derivative
                size = 1.0 if additive else max(abs(step) / middle, SMALLEST_NOISE)
                state += gains[i] * step
                if state > bound:
                    state, growth, size = bound, 0.0, size if additive else SMALLEST_NOISE
                variance = growth**2 * variance + share * (gains[i] * size) ** 2
                sensitivity *= growth
            predicted[i], trust[i] = state, before * sensitivity / max(variance, 1e-300)
            errors[i], variances[i] = readings[i] - state, variance + 1 - share
            state += variance / variances[i] * errors[i]
            variance *= (1 - share) / variances[i]
        states[i] = state
    for i in range(count - 1, 0, -1):  # Rauch, Tung and Striebel's pass, by which later readings inform earlier states
        if pulses[i]:
            states[i - 1] += trust[i] * (states[i] - predicted[i])
    return Track(errors, variances, states)
