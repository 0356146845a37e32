"""Wear and loss of state, after the fits of Lammie, Rahimi Azghadi and Ielmini (2021).

Resistance holds until ``x = p0 exp(E)`` cycles or seconds, with ``E = p1 size_nm + p2 298 / T``, and then follows a
power law with exponent ``p3 E``. The fits are of other materials than the VTEAM presets, so they act as factors.
"""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.effects.base import Devices, Effect, Stage
from crossbar_sim.support.settings import NonNegative, Positive, settings

Spread = Annotated[float, Field(ge=0, le=5)]

_SIZES = {"gradual": (10, 20), "sudden": (20, 40)}  # nm, as fitted
_GRADUAL = 10, 0.690776, 0.0176194, -0.0229534  # p0, p1, then p3 of LRS and of HRS
_SUDDEN = (10500.2, 0.251945, 5e7 / 14e3), (10629.5, 0.241997, 5e7 / 300e3)  # p0, p1 and the factor: LRS, HRS
_RETENTION = {"hfox": (1.541e-13, 63.43, 0.04), "hfalo": (4.764e-17, 76.47, 0.014)}  # p0, p2, p3


def _log_use(use: float, spread: float, devices: Devices, rng: np.random.Generator) -> NDArray[np.float32]:
    """The logarithm of ``use``, shifted by how much sooner than the median each device reaches its threshold."""
    shifted = devices.normal(rng)
    shifted *= spread
    shifted += math.log(use)
    return shifted


@settings
class Endurance(Effect, kind="Endurance"):
    """Wear from switching, which narrows each device's window.

    Parameters
    ----------
    cycles
        Switching cycles before the array is programmed.
    failure
        "gradual": R_on and R_off move together until they meet. "sudden": the device goes open.
    size_nm
        Cell size in nanometres: 10 to 20 for gradual failure, 20 to 40 for sudden. By default the smallest.
    spread
        Standard deviation of the logarithm of each device's threshold, drawn per chip.
    """

    cycles: NonNegative
    _: KW_ONLY
    failure: Literal["gradual", "sudden"] = "gradual"
    size_nm: Positive | None = None
    spread: Spread = 0.5
    stage = Stage.WINDOW

    def __post_init__(self) -> None:
        low, high = _SIZES[self.failure]
        if self.size_nm is not None and not low <= self.size_nm <= high:
            raise ValueError(f"size_nm = {self.size_nm} is outside the {self.failure} fit's {low} to {high} nm")

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        if self.cycles == 0:
            return
        size = self.size_nm or min(_SIZES[self.failure])
        use = _log_use(self.cycles, self.spread, devices, rng)
        if self.failure == "sudden":
            on, off = (np.where(use > math.log(p0) + p1 * size, factor, 1) for p0, p1, factor in _SUDDEN)
        else:
            p0, p1, p3_on, p3_off = _GRADUAL
            closed = np.log(devices.r_off / devices.r_on, dtype=np.float32) / (p3_on - p3_off)
            wear = np.clip((use - math.log(p0) - p1 * size) * (p1 * size), 0, closed)
            on, off = np.exp(p3_on * wear), np.exp(p3_off * wear)
        devices.r_off = devices.r_off * off
        devices.r_on = np.minimum(devices.r_on * on, devices.r_off)


@settings
class Retention(Effect, kind="Retention"):
    """Loss of conductance during ``Hardware.age`` seconds.

    The fit gives the factor on resistance at R_on. It falls to 1 at R_off, in proportion to log R.

    Parameters
    ----------
    temperature
        Kelvin. HfOx was fitted from 473 to 573 K; other temperatures extrapolate the Arrhenius law.
    material
        "hfox" or "hfalo".
    spread
        Standard deviation of the logarithm of each device's threshold, drawn per chip.
    """

    temperature: Annotated[float, Field(ge=200, le=1000)]
    _: KW_ONLY
    material: Literal["hfox", "hfalo"] = "hfox"
    spread: Spread = 0.5
    stage = Stage.AGE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        if devices.age == 0:
            return
        p0, p2, p3 = _RETENTION[self.material]
        energy = p2 * 298 / self.temperature
        excess = _log_use(devices.age, self.spread, devices, rng) - math.log(p0) - energy
        past = np.flatnonzero(excess > 0)
        r_on, r_off = (ends.take(past) if ends.ndim else ends for ends in (devices.r_on, devices.r_off))
        conductance = devices.conductance.take(past)
        # The share of its way to R_off, in log R, that a device has gone is the same from any start.
        gone = np.minimum(p3 * energy * excess.take(past) / np.maximum(np.log(r_off / r_on), 1e-12), 1)
        devices.conductance.put(past, conductance * (conductance * r_off) ** -gone)
