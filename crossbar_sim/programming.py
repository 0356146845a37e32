"""From targets to the conductances of one chip, with every effect in its physical order."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim import checks, seeds, writing
from crossbar_sim.effects import Devices, Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.vteam import VTEAM


class WriteSummary(NamedTuple):
    """Totals of programming by pulses. All are 0 for direct writing."""

    devices: int = 0
    pulses: int = 0
    unconverged: int = 0
    seconds: float = 0.0  # the sum of all pulse widths


class Programmed(NamedTuple):
    """What programming leaves in an array."""

    conductances: NDArray[np.float32]  # S, (planes, inputs, outputs)
    stuck: NDArray[np.uint8]  # a bit for each device, or no bytes if none is stuck
    read_variance: NDArray[np.float32]
    traps: NDArray[np.int64]  # the flat index of each device with telegraph noise
    trap_depths: NDArray[np.float32]
    gain: float
    writes: WriteSummary


def nominal_devices(conductance: NDArray[np.float32], hardware: Hardware, groups: int) -> Devices:
    """Faultless devices that hold ``conductance``."""
    device = hardware.device
    return Devices(
        device,
        hardware.age,
        conductance,
        r_on=np.array(device.r_on),
        r_off=np.array(device.r_off),
        stuck=np.zeros((), np.int8),
        read_variance=np.zeros((), np.float32),
        tile=hardware.tile,
        groups=groups,
    )


def program(targets: NDArray[np.float32], hardware: Hardware, seed: int, groups: int) -> Programmed:
    """Program fresh devices, in place. One seed gives the same draws, whichever other effects are present."""
    devices = nominal_devices(targets, hardware, groups)
    _apply(Stage.WINDOW, devices, hardware, seed)
    _apply(Stage.FAULTS, devices, hardware, seed)
    if hardware.fault_aware and devices.stuck.any():
        _offset_faults(devices)
    _apply(Stage.LEVELS, devices, hardware, seed)
    summary = _write(devices, hardware, seed)
    _apply(Stage.WRITE, devices, hardware, seed)
    low, high = ((1 / ends).astype(np.float32) for ends in (devices.r_off, devices.r_on))
    np.clip(devices.conductance, low, high, out=devices.conductance)
    _apply(Stage.AGE, devices, hardware, seed)
    _hold(devices, devices.conductance)
    _apply(Stage.READ, devices, hardware, seed)
    if not (devices.conductance.min() >= 0 and np.isfinite(devices.conductance.max())):
        checks.finite("the conductance that the effects left", devices.conductance)
        raise ValueError(f"the effects left a negative conductance: {devices.conductance.min()} S")
    stuck = np.broadcast_to(devices.stuck, devices.shape) != 0 if devices.stuck.any() else np.zeros(0, bool)
    variance = np.asarray(devices.read_variance, np.float32)
    if variance.ndim:
        variance = np.ascontiguousarray(np.broadcast_to(variance, devices.shape))
    depths = np.zeros(0, np.float32) if devices.trap_depth is None else devices.trap_depth.ravel()
    traps = np.flatnonzero(depths)
    return Programmed(
        devices.conductance, np.packbits(stuck), variance, traps, depths[traps], float(devices.gain), summary
    )


def through_wires(conductance: NDArray[np.float32], hardware: Hardware, seed: int, groups: int) -> NDArray[np.float32]:
    """The current into each column for one volt on each row, for devices that hold ``conductance``."""
    if not any(effect.stage == Stage.WIRES for effect in hardware.all_effects):
        return conductance
    devices = nominal_devices(conductance.copy(), hardware, groups)
    _apply(Stage.WIRES, devices, hardware, seed)
    return devices.conductance


def _apply(stage: Stage, devices: Devices, hardware: Hardware, seed: int) -> None:
    seen: Counter[str] = Counter()
    effects = [effect for effect in hardware.all_effects if effect.stage == stage]
    for effect in sorted(effects, key=lambda effect: (type(effect).__name__, repr(effect))):
        name = type(effect).__name__
        effect.apply(devices, seeds.stream(seed, name, seen[name]))
        devices.conductance = np.ascontiguousarray(devices.conductance, np.float32)
        seen[name] += 1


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
    (where, held), wanted = _faults(devices), devices.conductance
    partners = (where + wanted.size // 2) % wanted.size
    moved = wanted.take(partners) + held - wanted.take(where)
    wanted.put(partners, np.clip(moved, devices.nominal.g_off, devices.nominal.g_on))
    wanted.put(where, held)


def _write(devices: Devices, hardware: Hardware, seed: int) -> WriteSummary:
    device = devices.nominal
    if hardware.write is None or not isinstance(device, VTEAM):
        return WriteSummary()
    initial = np.full(devices.shape, writing.erased(device, devices.r_on, devices.r_off))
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
    return WriteSummary(initial.size, int(result.pulses.sum()), missed, float(result.duration.sum()))
