"""What a ``Hardware`` means for an array that learns, whose devices are those of a ``PulsedDevice``."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices import GenericDevice
from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.effects import Devices, Stage
from crossbar_sim.effects.base import with_streams
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import inspection, writing

# Settings of how a chip is programmed, with the only value that each can have where nothing is.
_FIXED = {
    "write": None,
    "error_feedback": False,
    "fault_aware": False,
    "slice_bits": None,
    "mapping": "differential",
    "subtraction": "analog",
    "age": 0.0,
}
_REFUSED = {
    Stage.WINDOW: "give the PulsedDevice a w_min_spread and a w_max_spread instead",
    Stage.LEVELS: "the PulsedDevice's step sets its states",
    Stage.WRITE: "give the PulsedDevice a write_noise instead",
    Stage.WIRES: "the wires would have to be solved again after every pulse",
}


def around(device: PulsedDevice, hardware: Hardware | None) -> Hardware:
    """``hardware`` with the window of ``device``. What cannot act on an array that learns is refused."""
    if not isinstance(device, PulsedDevice):
        raise TypeError(
            f"device must be a PulsedDevice, got {type(device).__name__}. Make one with PulsedDevice.preset, "
            "PulsedDevice.load or PulsedDevice.from_switching"
        )
    if not isinstance(hardware, Hardware | None):
        raise TypeError(f"hardware must be a Hardware, got {type(hardware).__name__}")
    hardware = hardware or Hardware()
    if hardware.device.own_effects():
        raise ValueError(
            f"the hardware's device, a {type(hardware.device).__name__}, has effects of its own, but the devices that "
            "learn are the PulsedDevice's. Leave it out, and list any noise or ageing in effects"
        )
    for name, value in _FIXED.items():
        if getattr(hardware, name) != value:
            raise ValueError(
                f"{name} = {getattr(hardware, name)!r} is for a programmed chip. An array that learns has one fresh "
                "device and one reference for each weight, and only pulses change them"
            )
    for effect in hardware.effects:
        if effect.stage in _REFUSED:
            raise ValueError(f"{type(effect).__name__} cannot act on an array that learns: {_REFUSED[effect.stage]}")
    return hardware.replace(device=GenericDevice(r_on=device.r_on, r_off=device.r_off))


def affected(conductances: NDArray, stage: Stage, hardware: Hardware, seed: int) -> Devices:
    """The devices and their references, (2, inputs, outputs), after the effects of one stage."""
    devices = writing.nominal_devices(np.array(conductances, np.float32, order="C"), hardware, groups=1)
    for effect, rng in with_streams(hardware.all_effects, stage, seed):
        if effect.acts_on_devices:
            inspection.apply(effect, devices, rng)
            if devices.trap_depth is not None:
                raise ValueError(f"{type(effect).__name__} cannot act on an array that learns: use ReadNoise instead")
    return devices
