"""Devices without switching dynamics: a plain one, and those fitted to published measurements."""

import math
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import InstanceOf

from crossbar_sim.device import Device
from crossbar_sim.effects import Devices, Effect, Stage, Wires, empirical
from crossbar_sim.effects.drift import drift
from crossbar_sim.settings import Positive, settings

if TYPE_CHECKING:
    from crossbar_sim.hardware import Hardware

MICRO = 1e-6


@settings
class GenericDevice(Device):
    """A linear resistor that takes any value from ``r_on`` to ``r_off`` ohms. It is no measured device.

    The default window is high enough for 128 x 128 tiles with real wires.
    """

    _: KW_ONLY
    r_on: Positive = 10e3
    r_off: Positive = 1e6

    def __post_init__(self) -> None:
        if self.r_on >= self.r_off:
            raise ValueError(f"r_on = {self.r_on} must be below r_off = {self.r_off}")


class Published(GenericDevice):
    """A device with a Gaussian write error, drawn per write, whose size is a polynomial of the target."""

    fitted: ClassVar[tuple[float, float]]  # uS: the targets that the fit holds for
    polynomial: ClassVar[tuple[float, ...]]  # from uS to uS, constant term first

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.fitted
        for name, ohms in ("r_on", self.r_on), ("r_off", self.r_off):
            if not low * 0.9999 <= 1 / (ohms * MICRO) <= high * 1.0001:
                raise ValueError(
                    f"{name} = {ohms:g} ohms is {1 / (ohms * MICRO):.5g} uS, outside the fitted {low} to {high} uS"
                )

    def write_error(self, target: ArrayLike) -> NDArray:
        """The standard deviation of the conductance written for each target, both in siemens."""
        micro = np.asarray(target) / MICRO
        total = np.zeros_like(micro)
        for coefficient in reversed(self.polynomial):
            total = total * micro + coefficient
        return total * MICRO

    def own_effects(self) -> tuple[Effect, ...]:
        return (PublishedWrite(self),)

    def check(self, hardware: "Hardware") -> None:
        empirical.refuse_twice(hardware, {Stage.WRITE: "the write error"})


@settings
class MiloRRAM(Published):
    """The RRAM of Milo et al. (IRPS 2021), as CrossSim fits their Figure 4: write error only.

    ``r_on`` and ``r_off`` are the window in use, in ohms, within 50 to 225 uS.
    """

    _: KW_ONLY
    r_on: Positive = 1 / 225e-6
    r_off: Positive = 1 / 50e-6
    fitted = 50, 225
    polynomial = 4.782321, -0.009107


@settings
class WanRRAM(Published):
    """The RRAM of Wan et al. (Nature, 2022), as CrossSim fits their Extended Data Figure 3: write error only.

    ``r_on`` and ``r_off`` are the window in use, in ohms, up to 39.26 uS. The default lower end, 1 uS, is our choice.
    """

    _: KW_ONLY
    r_on: Positive = 1 / 39.26e-6
    r_off: Positive = 1e6
    fitted = 0, 39.26
    polynomial = 1.053, 0.2374, -0.01167, 1.536e-4


@settings
class PCM(Published):
    """Phase-change memory (Nandakumar et al. 2019; Joshi et al. 2020), with the coefficients that AIHWKit gives.

    The write error and the drift exponent are drawn per write, and the 1/f noise per read. ``Hardware.age`` counts
    from the first read, 20 s after the write.

    Parameters
    ----------
    r_on, r_off
        The window in use, in ohms, up to 25 uS. The model starts at 0 uS, for which the default of 1 Gohm stands.
    compensate
        Whether to compensate drift, as ``Drift`` does.
    read_noise
        Whether reads are noisy.
    """

    _: KW_ONLY
    r_on: Positive = 40e3
    r_off: Positive = 1e9
    compensate: bool = False
    read_noise: bool = True
    fitted = 0, 25
    polynomial = 0.26348, 1.9650 / 25, -1.1731 / 25**2

    def own_effects(self) -> tuple[Effect, ...]:
        return (PCMHistory(self),)

    def check(self, hardware: "Hardware") -> None:
        empirical.refuse_twice(hardware, {Stage.WRITE: "the write error", Stage.AGE: "drift"})
        for effect in hardware.effects:
            if self.read_noise and isinstance(effect, Wires):
                effect.check_read_noise(hardware)


@settings
class PublishedWrite(Effect):
    """The write error of a ``Published`` device."""

    device: InstanceOf[Published]
    stage = Stage.WRITE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        empirical.land(devices, _written(self.device, empirical.reachable(devices), devices.normal(rng)))


@settings
class PCMHistory(Effect):
    """The write, drift and read noise of ``PCM``: one effect, because all three depend on the target."""

    device: PCM
    stage = Stage.AGE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        first_read, read_time = 20.0, 250e-9  # s
        target = empirical.reachable(devices)
        devices.conductance = np.maximum(_written(self.device, target, devices.normal(rng)), 0)
        log_g = np.log(target / 25e-6)
        nu, spread = np.clip(0.0244 - 0.0155 * log_g, 0.049, 0.1), np.clip(-0.0059 - 0.0125 * log_g, 0.008, 0.045)
        drift(devices, nu, spread, first_read, self.device.compensate, rng)
        if self.device.read_noise:
            bandwidth = math.log((first_read + devices.age + read_time) / (2 * read_time))
            devices.read_variance = np.minimum(0.0088 * np.exp(-0.65 * log_g), 0.2) ** 2 * bandwidth


def _written(device: Published, target: NDArray[np.float32], normal: NDArray[np.float32]) -> NDArray[np.float32]:
    return target + device.write_error(target) * normal
