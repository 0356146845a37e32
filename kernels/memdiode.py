"""The dynamic memdiode: opposed diodes behind a resistance, and a state that relaxes at a rate set by the voltage."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel

Floats = NDArray[np.float64]

LARGEST_EXPONENT = 300.0  # keeps rates and currents finite at any voltage


class Model(NamedTuple):
    """The parameters of ``devices.Memdiode``. States run from 0 (on) to 1 (off)."""

    i0_on: float
    i0_off: float
    alpha_on: float
    alpha_off: float
    rs_on: float
    rs_off: float
    beta: float
    v_on: float
    v_off: float
    slope_on: float
    slope_off: float
    tau_on: float
    tau_off: float


@inner()
def current(model: Model, state: float, volts: float, series: float) -> float:
    """The amperes that ``volts`` drive through the device and ``series`` more ohms."""
    i0 = model.i0_on + (model.i0_off - model.i0_on) * state
    alpha = model.alpha_on + (model.alpha_off - model.alpha_on) * state
    ohms = model.rs_on + (model.rs_off - model.rs_on) * state + series
    forward = model.beta if volts >= 0 else 1 - model.beta

    # Newton's method finds w = alpha |U| in w + load (exp(forward w) - exp((forward - 1) w)) = drive. It starts from
    # the smaller of two upper bounds: all of the voltage across the diodes, or all of it across the resistance.
    drive = alpha * abs(volts)
    load = alpha * ohms * i0
    w = min(drive, LARGEST_EXPONENT)
    if load > 0:
        w = min(w, math.log1p(drive / load) / forward)
        for _ in range(100):
            rising = math.exp(forward * w)
            falling = math.exp((forward - 1) * w)
            gradient = 1 + load * (forward * rising + (1 - forward) * falling)
            change = (w + load * (rising - falling) - drive) / gradient
            w = max(w - change, 0.0)
            if abs(change) <= 1e-7 * w:  # the error that is left is about the square of this
                break
    return math.copysign(-i0 * math.exp(forward * w) * math.expm1(-w), volts)


@inner(inline="always")
def _rate(volts: float, threshold: float, slope: float, tau: float) -> float:
    beyond = (volts / threshold - 1) * abs(threshold)
    return math.exp(min(max(beyond / slope, -LARGEST_EXPONENT), LARGEST_EXPONENT)) / tau


@inner()
def state_after(model: Model, state: float, volts: float, seconds: float) -> float:
    """The state after ``seconds`` at ``volts``, which is exact for any length of time."""
    towards_on = _rate(volts, model.v_on, model.slope_on, model.tau_on)
    towards_off = _rate(volts, model.v_off, model.slope_off, model.tau_off)
    total = towards_on + towards_off
    return state - (towards_off / total - state) * math.expm1(-total * seconds)


@kernel()
def currents(model: Model, states: Floats, volts: Floats) -> Floats:
    """The current of each of ``states`` at its own voltage."""
    amperes = np.empty(len(states))
    for i in range(len(states)):
        amperes[i] = current(model, states[i], volts[i], 0.0)
    return amperes


@kernel()
def states_after(model: Model, states: Floats, volts: Floats, seconds: Floats) -> Floats:
    """Each of ``states`` after a pulse of its own."""
    after = np.empty(len(states))
    for i in range(len(states)):
        after[i] = state_after(model, states[i], volts[i], seconds[i])
    return after
