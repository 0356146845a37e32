"""What a ``Hardware`` means for an array that learns, whose devices are those of a ``PulsedDevice``."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices import GenericDevice
from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.effects import Devices, Stage
from crossbar_sim.effects.base import with_streams
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import inspection, writing

# The fields that act. Any other is for programming a chip, and is refused unless it has its default or is in _ALLOWED.
_HONOURED = {
    "device",
    "tile",
    "dac_bits",
    "adc_bits",
    "adc_bound",
    "bit_serial",
    "v_read",
    "effects",
    "compensate_drift",
}
# Values that say what an array that learns does anyway.
_ALLOWED = {"scaling": "matrix", "outlier_ratio": None, "tune": False, "input_scaling": "per-vector"}
_STAGES = Stage.FAULTS, Stage.AGE, Stage.READ, Stage.CURVE, Stage.CONVERT
_WHY_NOT = {
    Stage.WINDOW: "the PulsedDevice sets each window, by w_min_spread and w_max_spread, and pulses do not wear it",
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
    plain = Hardware()
    for name in (field.name for field in dataclasses.fields(hardware) if field.name not in _HONOURED):
        value, usual = getattr(hardware, name), getattr(plain, name)
        if value not in (usual, _ALLOWED.get(name, usual)):
            raise ValueError(
                f"{name} = {value!r} is for a programmed chip. An array that learns has one fresh device and one "
                "reference for each weight, at one scale. Nothing is calibrated, and only pulses change the devices"
            )
    for effect in hardware.effects:
        if effect.stage not in _STAGES:
            raise ValueError(f"{type(effect).__name__} cannot act on an array that learns: {_WHY_NOT[effect.stage]}")
    return hardware.replace(device=GenericDevice(r_on=device.r_on, r_off=device.r_off))


def affected(conductances: NDArray, stage: Stage, hardware: Hardware, seed: int) -> Devices:
    """The devices and their references, (2, inputs, outputs), after the effects of one stage."""
    given = np.asarray(conductances, np.float32)
    devices = writing.nominal_devices(given.copy(order="C"), hardware, groups=1)
    for effect, rng in with_streams(hardware.all_effects, stage, seed):
        if effect.acts_on_devices:
            inspection.apply(effect, devices, rng)
            if devices.trap_depth is not None:
                raise ValueError(f"{type(effect).__name__} cannot act on an array that learns: use ReadNoise instead")
            if stage != Stage.AGE and (devices.gain != 1 or not np.array_equal(devices.conductance, given)):
                raise ValueError(
                    f"{type(effect).__name__} cannot act on an array that learns, whose conductances and gain change "
                    "only by pulses and at Stage.AGE"
                )
    return devices
