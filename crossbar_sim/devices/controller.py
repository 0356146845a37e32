"""Write-verify for any switching model, through its ``current`` and ``pulse`` alone.

VTEAM's pulses have a closed form, and ``kernels.vteam`` follows the same plan with it, far faster.
"""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices.switching import EDGE, Floats, SwitchingDevice
from crossbar_sim.kernels.vteam import STALLS, Controller
from crossbar_sim.support import seeds


def write_verify(
    device: SwitchingDevice,
    controller: Controller,
    seed: int,
    targets: Floats,
    windows: Floats,
    stuck: NDArray[np.bool_],
    conductances: Floats,
    pulses: NDArray[np.int32],
    durations: Floats,
) -> None:
    """Pulse ``conductances`` towards ``targets``, in place, and count the ``pulses`` and their ``durations``.

    ``windows`` is (2, devices or 1): the devices' own R_on and R_off, which the controller does not know.
    """
    states = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, 4097))
    shares = device.resistance_share(states)

    def nominal_state(conductance: Floats) -> Floats:
        return np.interp((1 / conductance - device.r_on) / (device.r_off - device.r_on), shares, states)

    rng = seeds.stream(seed)
    r_on, r_off = np.broadcast_to(windows, (2, len(targets)))
    movable = ~stuck & (r_on < r_off)
    own = np.interp((1 / conductances - r_on) / np.where(movable, r_off - r_on, 1), shares, states)
    speeds = np.exp(controller.k_spread * (rng.standard_normal((2, len(targets))) - controller.k_spread / 2))
    estimates = np.ones_like(speeds)  # of those speeds, towards on and towards off
    stalls = np.zeros(len(targets), int)

    for number in range(controller.max_pulses):
        active = np.flatnonzero((np.abs(conductances - targets) > controller.tolerance) & (stalls < STALLS))
        if not len(active):
            break
        towards_off = targets[active] < conductances[active]
        side = towards_off.astype(int), active
        seen = nominal_state(conductances[active])
        goal = np.clip(nominal_state(targets[active]), EDGE, 1 - EDGE)
        # A device whose window is wider than the nominal one can read as beyond its end, and must still be moved.
        seen = np.where(towards_off, np.minimum(seen, goal - EDGE / 2), np.maximum(seen, goal + EDGE / 2))

        most = np.where(towards_off, device.v_off, device.v_on) * (1 + controller.overdrive)
        goal = device.within_reach(seen, goal, most)
        needed = device.width_to_reach(seen, goal, most) / estimates[side]
        widths = np.ceil(needed / controller.resolution) * controller.resolution
        volts = device.amplitude_to_reach(seen, goal, widths * estimates[side], most)

        jitter = np.maximum(1 + controller.pulse_noise * rng.standard_normal(len(targets))[active], 0)
        after = device.pulse(own[active], volts, widths * speeds[side] * jitter)
        moved = movable[active] & (after != own[active])
        changed = active[moved]
        own[changed] = after[moved]
        conductances[changed] = 1 / (r_on + (r_off - r_on) * device.resistance_share(own))[changed]

        shown = device.width_to_reach(seen, nominal_state(conductances[active]), volts) / widths
        estimates[side] = np.clip(shown, estimates[side] / 4, estimates[side] * 4)
        durations[active] += widths
        pulses[active] = number + 1
        stalls[active] = np.where(moved, 0, stalls[active] + 1)
