"""The steps that identical pulses cause in a model of switching."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crossbar_sim.devices.base import Device
from crossbar_sim.devices.switching import Floats, SwitchingDevice
from crossbar_sim.support import checks

Pair = tuple[float, float]

NODES = 257
DEFAULT_STEP = 0.002  # of the state from -1 to 1, at mid-range
FEWEST_STEPS, MOST_STEPS = 2, 1e6  # across the window, at the mean step


class Steps(NamedTuple):
    """Each is for up, then down."""

    steps: Floats  # (2, NODES): of a state that runs from -1 at G_off to 1 at G_on
    volts: Pair  # their sizes
    seconds: Pair


def respond(device: Device, volts: float | Pair | None, seconds: float | Pair | None) -> Steps:
    """Pulse ``device`` once each way, from conductances that are equally spaced over its window."""
    if not isinstance(device, SwitchingDevice):
        raise ValueError(f"a {type(device).__name__} has no model of switching, so pulses cannot be simulated on it")
    thresholds = np.array([device.v_on, device.v_off])
    sizes = 2 * np.abs(thresholds) if volts is None else np.abs(each_way("volts", volts))
    for name, size, threshold in zip(("up", "down"), sizes, np.abs(thresholds), strict=True):
        if size <= threshold:
            raise ValueError(f"`volts` = {size:g} does not move the device {name}: its threshold is {threshold:g} V")
    amplitudes = np.copysign(sizes, thresholds)

    def level(state: Floats) -> Floats:
        ohms = device.r_on + device.resistance_share(state) * (device.r_off - device.r_on)
        return 2 * (1 / ohms - device.g_off) / (device.g_on - device.g_off) - 1

    near_ends = np.geomspace(1e-9, 0.5, 4000)  # a wide window crowds most of its conductances at one end of the state
    grid = np.concatenate([[1], 1 - near_ends, near_ends[-2::-1], [0]])

    def state_at(levels: Floats) -> Floats:
        return np.interp(levels, level(grid), grid)

    suitable = device.width_to_reach(state_at(np.zeros(2)), state_at(DEFAULT_STEP * np.array([1, -1])), amplitudes)
    widths = suitable if seconds is None else each_way("seconds", seconds)
    if (widths <= 0).any():
        raise ValueError(f"`seconds` must be above 0, got {seconds}")
    states = state_at(np.linspace(-1, 1, NODES))
    steps = np.abs(level(device.pulse(states, amplitudes[:, None], widths[:, None])) - level(states))
    for name, step, width in zip(("up", "down"), steps[:, NODES // 2], widths, strict=True):
        if not 2 / MOST_STEPS < step < 0.999 * 2 / FEWEST_STEPS:
            problem = "hardly moves the device" if step < DEFAULT_STEP else "takes the device straight to its bound"
            raise ValueError(
                f"one {name} pulse of {width:.3g} s {problem}. Give `seconds` a width for each direction: "
                f"{suitable[0]:.3g} s up and {suitable[1]:.3g} s down each move it by "
                f"{DEFAULT_STEP / 2:.1%} of its window"
            )
    return Steps(steps, (float(sizes[0]), float(sizes[1])), (float(widths[0]), float(widths[1])))


def each_way(name: str, given: ArrayLike) -> Floats:
    """One number or two, as one for up and one for down."""
    values = checks.finite(name, given).ravel()
    if len(values) not in (1, 2):
        raise ValueError(f"`{name}` must be one number, or one for up and one for down, got {given!r}")
    return np.resize(values, 2)
