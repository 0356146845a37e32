"""Effects that do not depend on use or time."""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.effects.base import Devices, Effect, Stage
from crossbar_sim.support.settings import Fraction, settings


@settings
class DeviceSpread(Effect, kind="DeviceSpread"):
    """Device-to-device spread of the window, drawn per chip.

    ``r_on`` and ``r_off`` are relative standard deviations of lognormal resistances with the nominal mean. A device
    whose R_on would reach its R_off is drawn again.
    """

    r_on: Fraction = 0.0
    r_off: Fraction = 0.0
    stage = Stage.WINDOW

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        def draw(mean: NDArray, spread: float) -> NDArray:
            sigma = math.sqrt(math.log1p(spread**2))
            return mean * rng.lognormal(-(sigma**2) / 2, sigma, mean.shape)

        low, high = (np.broadcast_to(ends, devices.shape) for ends in (devices.r_on, devices.r_off))
        devices.r_on, devices.r_off = draw(low, self.r_on), draw(high, self.r_off)
        while (crossed := (devices.r_on >= devices.r_off) & (low < high)).any():
            devices.r_on[crossed], devices.r_off[crossed] = (
                draw(low[crossed], self.r_on),
                draw(high[crossed], self.r_off),
            )


@settings
class StuckAt(Effect, kind="StuckAt"):
    """Each device is stuck at G_on with probability ``on``, or at G_off with probability ``off``. Drawn per chip.

    For one seed, raising a fraction only adds faults.
    """

    on: Fraction = 0.0
    off: Fraction = 0.0
    stage = Stage.FAULTS

    def __post_init__(self) -> None:
        if self.on + self.off > 1:
            raise ValueError(f"on = {self.on} and off = {self.off} are fractions, and add up to more than 1")

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        draw = devices.uniform(rng)
        drawn = (draw < self.on).view(np.int8) - (draw >= 1 - self.off).view(np.int8)
        devices.stuck = np.where(devices.stuck, devices.stuck, drawn) if devices.stuck.any() else drawn


@settings
class FiniteStates(Effect, kind="FiniteStates"):
    """Targets snap to the nearest of ``levels`` conductances, evenly spaced over the nominal window."""

    levels: Annotated[int, Field(ge=2, le=2**20)]
    stage = Stage.LEVELS

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        g = devices.conductance
        low = devices.nominal.g_off
        step = (devices.nominal.g_on - low) / (self.levels - 1)
        g -= low
        g /= step
        np.rint(g, out=g)
        g *= step
        g += low


@settings
class Variation(Effect, kind="Variation"):
    """Gaussian write error of ``sigma`` times each device's conductance, drawn per write."""

    sigma: Fraction
    stage = Stage.WRITE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        factor = devices.normal(rng)
        factor *= self.sigma
        factor += 1
        devices.conductance *= factor
