"""Conductance that decays as a power of time."""

import math
from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects.base import Devices, Effect, Stage
from crossbar_sim.support.settings import Fraction, Positive, settings

Floats = NDArray[np.float32]


@settings
class Drift(Effect, kind="Drift"):
    """``G(t) = G (t / t0)^-nu`` with ``t = t0 + Hardware.age``. A device may drift below its G_off.

    Parameters
    ----------
    nu, spread
        Each device's exponent is ``|N(nu, spread)|``, drawn per write. No unit.
    t0
        Seconds from the write to the read that verified it.
    compensate
        Whether drift is undone digitally. By default, it is with the balanced mapping, from reads of each tile. With
        one scale for a matrix, True multiplies each array's output by its total conductance when fresh over that now.
    """

    nu: Fraction
    spread: Fraction = 0.0
    _: KW_ONLY
    t0: Positive = 20.0
    compensate: bool | None = None
    stage = Stage.AGE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        drift(devices, self.nu, self.spread, self.t0, self.compensate, rng)


def drift(
    devices: Devices,
    nu: Floats | float,
    spread: Floats | float,
    t0: float,
    compensate: bool | None,
    rng: np.random.Generator,
) -> None:
    """Apply ``Drift``, with a mean and a spread of the exponent that may differ from device to device."""
    if devices.age == 0:
        return
    exponents = np.abs(nu + spread * devices.normal(rng))
    fresh = devices.conductance
    devices.conductance = fresh * np.exp(exponents * -math.log1p(devices.age / t0))
    if compensate and (now := _total(devices, devices.conductance)) > 0:
        devices.gain *= _total(devices, fresh) / now


def _total(devices: Devices, conductance: Floats) -> float:
    """What the chip measures with one volt on every row: stuck devices count, at the value that they hold."""
    if devices.stuck.any():
        held = np.where(devices.stuck > 0, devices.nominal.g_on, devices.nominal.g_off)
        conductance = np.where(devices.stuck, held, conductance)
    return float(conductance.sum(dtype=np.float64))
