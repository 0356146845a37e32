"""From targets to the conductances of one chip, with every effect in its physical order."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices import SwitchingDevice, write_verify
from crossbar_sim.effects import Devices, Stage, Wires
from crossbar_sim.effects.base import with_streams
from crossbar_sim.effects.wires import Coupling
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import inspection
from crossbar_sim.reading import path
from crossbar_sim.reading.circuit import DeviceNoise
from crossbar_sim.support import immutable

Floats = NDArray[np.float32]


class WriteSummary(NamedTuple):
    """Totals of programming by pulses. All are 0 for direct writing."""

    devices: int = 0
    pulses: int = 0
    unconverged: int = 0
    seconds: float = 0.0  # the sum of all pulse widths

    def warn(self) -> None:
        """Give the caller's caller a ``WriteWarning``, if any device missed its target."""
        if self.unconverged:
            message = f"{self.unconverged:,} of {self.devices:,} devices did not reach their targets"
            warnings.warn(message, write_verify.WriteWarning, stacklevel=3)


class Written(NamedTuple):
    """What writing and ageing leave in an array."""

    conductances: Floats  # S, (planes, inputs, outputs)
    stuck: NDArray[np.uint8]  # a bit for each device, or no bytes if none is stuck
    noise: DeviceNoise
    gain: float  # the digital factor that effects ask for
    writes: WriteSummary


def nominal_devices(conductance: Floats, hardware: Hardware, groups: int) -> Devices:
    """Faultless devices that hold ``conductance``."""
    return Devices(
        nominal=hardware.device,
        age=hardware.age,
        conductance=conductance,
        r_on=np.array(hardware.device.r_on),
        r_off=np.array(hardware.device.r_off),
        stuck=np.zeros((), np.int8),
        read_variance=np.zeros((), np.float32),
        tile=hardware.tile,
        groups=groups,
    )


def write(targets: Floats, hardware: Hardware, seed: int, groups: int) -> Written:
    """Write fresh devices, using up ``targets``. One seed gives the same draws, whichever other effects are present."""
    devices = nominal_devices(targets, hardware, groups)
    _apply(Stage.WINDOW, devices, hardware, seed)
    _apply(Stage.FAULTS, devices, hardware, seed)
    knows_faults = hardware.fault_aware or (hardware.error_feedback and hardware.mapping == "differential")
    if knows_faults and devices.stuck.any():
        _offset_faults(devices)
    _apply(Stage.LEVELS, devices, hardware, seed)
    summary = _pulse(devices, hardware, seed)
    _apply(Stage.WRITE, devices, hardware, seed)
    low, high = ((1 / ends).astype(np.float32) for ends in (devices.r_off, devices.r_on))
    np.clip(devices.conductance, low, high, out=devices.conductance)
    return _after_writing(devices, hardware, seed, summary)


def hold(conductances: Floats, hardware: Hardware, seed: int) -> Written:
    """Devices that were measured to have ``conductances``, so that only time and reads act on them."""
    return _after_writing(nominal_devices(conductances.copy(), hardware, groups=1), hardware, seed, WriteSummary())


def _after_writing(devices: Devices, hardware: Hardware, seed: int, summary: WriteSummary) -> Written:
    _apply(Stage.AGE, devices, hardware, seed)
    _hold(devices, devices.conductance)
    _apply(Stage.READ, devices, hardware, seed)
    inspection.check_conductance(devices.conductance, "the effects")

    stuck = np.broadcast_to(devices.stuck, devices.shape) != 0 if devices.stuck.any() else np.zeros(0, bool)
    return Written(
        conductances=immutable.sealed(devices.conductance),
        stuck=np.packbits(stuck),
        noise=_noise(devices),
        gain=float(devices.gain),
        writes=summary,
    )


def through_wires(conductance: Floats, hardware: Hardware, seed: int, groups: int) -> Floats:
    """The current into each column for one volt on each row, for devices that hold ``conductance``."""
    if not hardware.effects_at(Stage.WIRES):
        return conductance
    devices = nominal_devices(conductance.copy(), hardware, groups)
    _apply(Stage.WIRES, devices, hardware, seed)
    return immutable.sealed(devices.conductance)


def coupling(conductance: Floats, hardware: Hardware, groups: int, *, to_outputs: bool) -> Coupling | None:
    """``Wires.coupling`` for devices that hold ``conductance``, or None without ``Wires``."""
    for effect in hardware.effects:
        if isinstance(effect, Wires):
            return effect.coupling(nominal_devices(conductance, hardware, groups), to_outputs=to_outputs)
    return None


def _apply(stage: Stage, devices: Devices, hardware: Hardware, seed: int) -> None:
    for effect, rng in with_streams(hardware.all_effects, stage, seed):
        if effect.acts_on_devices:
            inspection.apply(effect, devices, rng)
            devices.conductance = np.ascontiguousarray(devices.conductance, np.float32)


def _noise(devices: Devices) -> DeviceNoise:
    variance = np.asarray(devices.read_variance, np.float32)
    if variance.ndim:
        variance = np.ascontiguousarray(np.broadcast_to(variance, devices.shape))
    if devices.trap_depth is None:
        return DeviceNoise(variance)
    depths = np.broadcast_to(np.asarray(devices.trap_depth, np.float32), devices.shape).ravel()
    traps = np.flatnonzero(depths)
    return DeviceNoise(variance, traps, depths[traps])


def _faults(devices: Devices) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The flat index of each stuck device, and the conductance that it holds."""
    stuck = np.broadcast_to(devices.stuck, devices.shape).ravel()
    where = np.flatnonzero(stuck != 0)
    return where, np.where(stuck[where] > 0, devices.nominal.g_on, devices.nominal.g_off)


def _hold(devices: Devices, conductance: NDArray) -> None:
    if devices.stuck.any():
        conductance.put(*_faults(devices))


def _offset_faults(devices: Devices) -> None:
    """Move the target of each stuck device's partner by as much as the fault moves the device."""
    where, held = _faults(devices)
    wanted = devices.conductance
    partners = (where + wanted.size // 2) % wanted.size
    moved = wanted.take(partners) + held - wanted.take(where)
    wanted.put(partners, np.clip(moved, devices.nominal.g_off, devices.nominal.g_on))
    wanted.put(where, held)


def _pulse(devices: Devices, hardware: Hardware, seed: int) -> WriteSummary:
    """Write the targets by pulses, if the hardware says so."""
    device = hardware.device
    if hardware.write is None or not isinstance(device, SwitchingDevice):
        return WriteSummary()
    initial = np.full(devices.shape, write_verify.erased(device, devices.r_on, devices.r_off))
    _hold(devices, initial)
    result = hardware.write.program(
        device,
        devices.conductance,
        r_on=devices.r_on,
        r_off=devices.r_off,
        initial=initial,
        stuck=devices.stuck != 0,
        seed=seed,
    )
    devices.conductance = result.conductance.astype(np.float32)
    missed = initial.size - int(np.count_nonzero(result.converged))
    return WriteSummary(
        devices=initial.size, pulses=int(result.pulses.sum()), unconverged=missed, seconds=float(result.duration.sum())
    )


def as_read(wired: Floats, noise: DeviceNoise, hardware: Hardware, seed: int) -> tuple[Floats, Floats]:
    """The mean of each conductance over many reads, and its relative variance, with telegraph noise taken in."""
    if not noise.traps.size:
        return wired, noise.variance
    filled, empty = path.read_path(hardware, seed).dwell or (1, 1)
    duty = filled / (filled + empty)
    depths = np.zeros(wired.shape, np.float32)
    depths.put(noise.traps, noise.trap_depths)
    return wired * (1 - duty * depths), noise.variance + depths**2 * (duty * (1 - duty))
