"""VTEAM dynamics: waveforms and write-verify.

A constant voltage gives a *dose*, the distance that the state would travel without a window. A window is a table of
the dose that reaches each state, so a pulse of any length is one look-up there and back, and needs no time steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.noise import normal, stream_key
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float64]
BLOCK = 256  # devices that advance together
STALLS = 3  # pulses in a row that change nothing before the controller gives up


class Model(NamedTuple):
    """Nominal parameters. States run from 0 (on) to 1 (off)."""

    v_off: float
    v_on: float
    rate_off: float  # k_off / length, 1/s
    rate_on: float  # negative
    alpha_off: float
    alpha_on: float
    r_on: float
    r_off: float
    exponential: bool
    window: Floats  # rows: states, dose towards off, dose towards on. No columns without a window


class Controller(NamedTuple):
    """Settings of write-verify."""

    tolerance: float  # S
    max_pulses: int
    resolution: float  # s
    overdrive: float
    k_spread: float  # standard deviation of log k
    pulse_noise: float


@inner(inline="always")
def _power(base: float, exponent: float) -> float:
    if exponent == 1:
        return base
    return base * base * base if exponent == 3 else base**exponent


@inner(inline="always")
def _rate(model: Model, volts: float) -> float:
    if volts > model.v_off:
        return model.rate_off * _power(volts / model.v_off - 1, model.alpha_off)
    if volts < model.v_on:
        return model.rate_on * _power(volts / model.v_on - 1, model.alpha_on)
    return 0.0


@inner(_nrt=False)
def _look_up(table: Floats, known: int, value: float, wanted: int) -> float:
    low, high = 0, table.shape[1] - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if table[known, middle] <= value else (low, middle)
    if value - table[known, low] > table[known, high] - value:  # from the nearer node, for precision
        low, high = high, low
    share = (value - table[known, low]) / (table[known, high] - table[known, low])
    return table[wanted, low] + share * (table[wanted, high] - table[wanted, low])


@inner(inline="always")
def _move(window: Floats, state: float, dose: float) -> float:
    if window.shape[1] == 0:
        state += dose
    elif dose != 0:
        row = 1 if dose > 0 else 2
        moved = _look_up(window, row, _look_up(window, 0, state, row) + dose, 0)
        state = max(state, moved) if dose > 0 else min(state, moved)
    return min(max(state, 0.0), 1.0)


def resistance(state: Any, r_on: float, r_off: float, exponential: bool) -> Any:
    """The ohms of one state, or in Python of an array of them."""
    return r_on * (r_off / r_on) ** state if exponential else r_on + (r_off - r_on) * state


_resistance = inner(inline="always")(resistance)


@inner(inline="always")
def _state(ohms: float, r_on: float, r_off: float, exponential: bool) -> float:
    if exponential:
        return math.log(ohms / r_on) / math.log(r_off / r_on)
    return (ohms - r_on) / (r_off - r_on)


@inner()
def current(model: Model, state: float, volts: float, series: float) -> float:
    """The amperes that ``volts`` drive through the device and ``series`` more ohms."""
    return volts / (_resistance(state, model.r_on, model.r_off, model.exponential) + series)


@inner()
def state_after(model: Model, state: float, volts: float, seconds: float) -> float:
    """The state after ``seconds`` at ``volts``."""
    return _move(model.window, state, _rate(model, volts) * seconds)


@kernel()
def pulse(model: Model, states: Floats, volts: Floats, seconds: Floats) -> None:
    """Give each of ``states`` a pulse of its own, in place."""
    for i in range(len(states)):
        states[i] = state_after(model, states[i], volts[i], seconds[i])


@inner(_nrt=False)
def _drive_share(
    thread: int,
    threads: int,
    model: Model,
    volts: Floats,
    dt: Floats,
    every: int,
    now: Floats,
    amps: Floats,
    states: Floats,
) -> int:
    window, common = model.window, volts.shape[1] == 1
    first, last = len(now) * thread // threads, len(now) * (thread + 1) // threads
    for start in range(first, last, 4 * BLOCK):
        stop = min(start + 4 * BLOCK, last)
        here = now[start:stop]
        for step in range(len(volts)):
            applied = volts[step] if common else volts[step, start:stop]
            if common:
                dose = _rate(model, applied[0]) * dt[step]
                for i in range(len(here) if dose != 0 else 0):
                    here[i] = _move(window, here[i], dose)
            else:
                for i in range(len(here)):
                    here[i] = _move(window, here[i], _rate(model, applied[i]) * dt[step])
            if (step + 1) % every == 0 or step + 1 == len(volts):
                current, state = amps[step // every, start:stop], states[step // every, start:stop]
                for i in range(len(here)):
                    ohms = _resistance(here[i], model.r_on, model.r_off, model.exponential)
                    current[i], state[i] = (applied[0] if common else applied[i]) / ohms, here[i]
    return 0


_drive = shared(_drive_share)


@kernel()
def drive(threads: int, *arguments: Any) -> None:
    """``drive(threads, model, volts, dt, every, now, amps, states)`` advances the states ``now``.

    ``volts`` is (steps, devices or 1). One step in ``every`` is recorded, and the last.
    """
    _drive(threads, arguments)


@inner(inline="always")
def _distance(model: Model, start: float, end: float) -> float:
    """The dose that takes a nominal device from one state to another."""
    window = model.window
    if window.shape[1] == 0:
        return end - start
    # Towards its bounds a window closes, and the dose is infinite. The part outside counts as if there were no window.
    row, inner_start, inner_end = 1 if end > start else 2, min(max(start, 1e-4), 0.9999), min(max(end, 1e-4), 0.9999)
    inside = _look_up(window, 0, inner_end, row) - _look_up(window, 0, inner_start, row)
    return inside + (end - inner_end) - (start - inner_start)


@inner(inline="always")
def _choose_pulse(model: Model, controller: Controller, dose: float) -> tuple[float, float]:
    """The fewest steps of width that can give a nominal device ``dose``, and the amplitude that gives just that."""
    off = dose > 0
    threshold, alpha = (model.v_off, model.alpha_off) if off else (model.v_on, model.alpha_on)
    seconds = dose / (model.rate_off if off else model.rate_on)  # at twice the threshold
    steps = max(1.0, np.ceil(seconds / (_power(controller.overdrive, alpha) * controller.resolution)))
    width = steps * controller.resolution
    return threshold * (1 + _power(seconds / width, 1 / alpha)), width


class _Block(NamedTuple):
    """The devices that are being written together. Pulses go round them, so the processor overlaps their work."""

    active: NDArray[np.int64]  # those not finished; ``keys``, ``asked``, ``doses`` and ``widths`` are in this order
    keys: NDArray[np.uint32]
    asked: Floats  # the dose that the controller means a nominal device to get
    doses: Floats
    widths: Floats
    own: Floats  # the true state, or -1 for a device that cannot move. Hidden from the controller, like ``speeds``
    speeds: Floats  # (2, devices): k over its nominal value, towards on and towards off
    seen: Floats  # the state that a nominal device would have at the resistance read back
    goals: Floats
    gains: Floats  # the controller's estimate of ``speeds``
    stalls: NDArray[np.int64]


@inner(_nrt=False)
def _write_block(
    model: Model,
    controller: Controller,
    seed: int,
    first: int,
    targets: Floats,
    windows: Floats,
    stuck: NDArray[np.bool_],
    conductances: Floats,
    pulses: NDArray[np.int32],
    durations: Floats,
    block: _Block,
) -> None:
    active, keys, asked, doses, widths, own, speeds, seen, goals, gains, stalls = block
    exponential, window = model.exponential, model.window
    spread = controller.k_spread
    count = 0
    for i in range(len(targets)):
        active[count] = i
        count += abs(conductances[i] - targets[i]) > controller.tolerance
    for a in range(count):
        j = np.uint64(active[a])
        w = min(first + active[a], windows.shape[1] - 1)
        closed = stuck[j] or windows[0, w] >= windows[1, w]
        own[j] = -1.0 if closed else _state(1 / conductances[j], windows[0, w], windows[1, w], exponential)
        seen[j] = _state(1 / conductances[j], model.r_on, model.r_off, exponential)
        goals[j] = _state(1 / targets[j], model.r_on, model.r_off, exponential)
        keys[a], stalls[j] = stream_key(seed, first + active[a]), 0
    for side in range(2):
        for a in range(count):
            doses[a] = spread * (normal(keys[a], side) - spread / 2)
        for a in range(count):
            speeds[side, np.uint64(active[a])], gains[side, np.uint64(active[a])] = math.exp(doses[a]), 1.0

    for number in range(controller.max_pulses):
        if count == 0:
            break
        for a in range(count):
            j = np.uint64(active[a])
            distance = _distance(model, seen[j], goals[j])
            asked[a] = distance / gains[np.uint64(distance > 0), j]
        for a in range(count):
            volts, width = _choose_pulse(model, controller, asked[a])
            doses[a], widths[a] = _rate(model, volts) * width, width
        for a in range(count):
            doses[a] *= max(0.0, 1 + controller.pulse_noise * normal(keys[a], 2 + number))
        for a in range(count):
            j, towards, moved = np.uint64(active[a]), np.uint64(asked[a] > 0), 0.0
            if own[j] >= 0:
                w = min(first + active[a], windows.shape[1] - 1)
                own[j] = _move(window, own[j], doses[a] * speeds[towards, j])
                ohms = _resistance(own[j], windows[0, w], windows[1, w], exponential)
                conductances[j] = 1 / ohms
                state = _state(ohms, model.r_on, model.r_off, exponential)
                moved, seen[j] = _distance(model, seen[j], state), state
            gains[towards, j] = min(max(moved / asked[a], gains[towards, j] / 4), gains[towards, j] * 4)
            durations[j] += widths[a]
            pulses[j], stalls[j] = number + 1, (stalls[j] + 1) * (moved == 0)
        left = 0
        for a in range(count):
            j = np.uint64(active[a])
            active[np.uint64(left)], keys[np.uint64(left)] = j, keys[a]
            left += (abs(conductances[j] - targets[j]) > controller.tolerance) & (stalls[j] < STALLS)
        count = left


@inner()
def _write_share(
    thread: int,
    threads: int,
    model: Model,
    controller: Controller,
    seed: int,
    targets: Floats,
    windows: Floats,
    stuck: NDArray[np.bool_],
    conductances: Floats,
    pulses: NDArray[np.int32],
    durations: Floats,
) -> int:
    block = _Block(
        active=np.empty(BLOCK, np.int64),
        keys=np.empty(BLOCK, np.uint32),
        asked=np.empty(BLOCK),
        doses=np.empty(BLOCK),
        widths=np.empty(BLOCK),
        own=np.empty(BLOCK),
        speeds=np.empty((2, BLOCK)),
        seen=np.empty(BLOCK),
        goals=np.empty(BLOCK),
        gains=np.empty((2, BLOCK)),
        stalls=np.empty(BLOCK, np.int64),
    )
    for first in range(thread * BLOCK, len(targets), threads * BLOCK):
        at = slice(first, first + BLOCK)
        results = conductances[at], pulses[at], durations[at]
        _write_block(model, controller, seed, first, targets[at], windows, stuck[at], *results, block)
    return 0


_write = shared(_write_share)


@kernel()
def write_verify(threads: int, *arguments: Any) -> None:
    """``write_verify(threads, model, controller, seed, targets, windows, stuck, conductances, pulses, durations)``.

    It pulses ``conductances`` towards ``targets``. ``windows`` is (2, devices or 1): their own R_on and R_off.
    """
    _write(threads, arguments)
