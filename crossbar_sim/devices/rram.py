"""Resistive memories, fitted to published measurements."""

import math
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices.empirical import evaluate, reachable
from crossbar_sim.devices.published import MICRO, Published
from crossbar_sim.devices.relaxing import Relaxing
from crossbar_sim.effects import Devices
from crossbar_sim.support.settings import Positive, settings

Floats = NDArray[np.float32]


@settings
class MiloRRAM(Published, kind="MiloRRAM"):
    """The RRAM of Milo et al. (IRPS 2021), as CrossSim fits their Figure 4: write error only.

    ``r_on`` and ``r_off`` are the window in use, in ohms, within 50 to 225 uS.
    """

    _: KW_ONLY
    r_on: Positive = 1 / 225e-6
    r_off: Positive = 1 / 50e-6
    fitted = 50, 225
    polynomial = 4.782321, -0.009107


@settings
class WanRRAM(Published, kind="WanRRAM"):
    """The RRAM of Wan et al. (Nature, 2022), as CrossSim fits their Extended Data Figure 3: write error only.

    That was measured one second after the write. ``AgeingWanRRAM`` has the later measurements.
    ``r_on`` and ``r_off`` are the window in use, in ohms, up to 39.26 uS. The default lower end, 1 uS, is our choice.
    """

    _: KW_ONLY
    r_on: Positive = 1 / 39.26e-6
    r_off: Positive = 1e6
    fitted = 0, 39.26
    polynomial = 1.053, 0.2374, -0.01167, 1.536e-4


# The whole deviation from the target in uS, as a polynomial in G / 40 uS, by age in seconds.
WAN_DEVIATIONS = {
    1: (0.348, 16.03, -43.853, 45.393, -16.815),
    86_400: (0.701, 22.086, -50.773, 47.095, -16.458),
    172_800: (0.782, 20.274, -43.507, 37.062, -11.934),
}


@settings
class AgeingWanRRAM(Relaxing, kind="AgeingWanRRAM"):
    """The RRAM of Wan et al. (Nature, 2022) after a second, a day and two days, as AIHWKit fits it.

    An age of 0 stands for the first of these, and no other ages exist. ``r_on`` and ``r_off`` are the window in use, in
    ohms, up to 40 uS. The default lower end, 1 uS, is our choice.
    """

    _: KW_ONLY
    r_on: Positive = 25e3
    r_off: Positive = 1e6
    fitted = 0, 40

    @property
    def polynomial(self) -> tuple[float, ...]:
        return self.relative_polynomial(WAN_DEVIATIONS[1], 40e-6, 40e-6)

    def measured_ages(self) -> tuple[float, ...]:
        return 0, *WAN_DEVIATIONS

    def relaxation(self, target: Floats, age: float) -> tuple[float, Floats]:
        fresh, now = (evaluate(WAN_DEVIATIONS[seconds], target / 40e-6) for seconds in (1, int(age)))
        return 0.0, np.sqrt(np.maximum(now**2 - fresh**2, 0)) * MICRO


@settings
class CmoRRAM(Relaxing, kind="CmoRRAM"):
    """The conductive-metal-oxide/HfOx RRAM of Falcone et al., as AIHWKit fits it: write error, ageing and read noise.

    Parameters
    ----------
    r_on, r_off
        The window in use, in ohms, within 9 to 88.19 uS. No device leaves it.
    acceptance
        The error, as a share of the target, at which writing stopped: 0.002 or 0.02.
    """

    _: KW_ONLY
    r_on: Positive = 1 / 88.19e-6
    r_off: Positive = 1 / 9e-6
    acceptance: float = 0.002
    fitted = 9, 88.19

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.acceptance not in (0.002, 0.02):
            raise ValueError(f"acceptance = {self.acceptance} was not measured: give 0.002 or 0.02")

    @property
    def polynomial(self) -> tuple[float, ...]:
        return (0.00081107, 0.00106879) if self.acceptance == 0.002 else (0.0112185, 0.0112903)

    def check(self, hardware: Any) -> None:
        if 0 < hardware.age < 1:
            raise ValueError(f"age = {hardware.age} s lies outside the fit, which starts at 1 s")

    def relaxation(self, target: Floats, age: float) -> tuple[float, float]:
        return -0.08900206 * math.log(age) * MICRO, (0.41183342 + 0.04201137 * math.log(age)) * MICRO

    def read_deviation(self, conductance: Floats, age: float) -> Floats:
        bandwidth = math.log((max(age, 1) + 1e-6) / 2e-6)
        return np.log10(conductance / np.float32(MICRO)) * np.float32(0.0277316 * math.sqrt(bandwidth) * MICRO)

    def bounded(self, conductance: Floats, devices: Devices) -> Floats:
        devices.conductance = conductance
        return reachable(devices)
