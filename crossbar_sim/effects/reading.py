"""Effects that act while an array is read."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.effects.base import Devices, Effect, ReadPath, Stage
from crossbar_sim.support.settings import Fraction, Positive, settings

Dwell = Annotated[float, Field(ge=1e-3, le=1e15)]


@settings
class ReadNoise(Effect, kind="ReadNoise"):
    """Gaussian noise of ``sigma`` times each device's conductance, drawn per read."""

    sigma: Fraction
    stage = Stage.READ

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        devices.read_variance = devices.read_variance + np.float32(self.sigma**2)


@settings
class ShortTermNoise(Effect, kind="ShortTermNoise"):
    """Gaussian noise that grows as the root of each device's conductance, drawn per read.

    ``sigma`` is its size at G_on, relative to G_on.
    """

    sigma: Fraction
    stage = Stage.READ

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        shares = np.maximum(devices.conductance / np.float32(devices.nominal.g_on), np.float32(self.sigma**2 + 1e-12))
        devices.read_variance = devices.read_variance + np.float32(self.sigma**2) / shares


@settings
class Telegraph(Effect, kind="Telegraph"):
    """Random telegraph noise: a trap that lowers its device's conductance while it is filled.

    Time passes in reads, one for each input vector or patch. Each trap's state is correlated from read to read.

    Parameters
    ----------
    probability
        The fraction of devices that have a trap, drawn per chip.
    amplitude
        The median loss, relative to the device's conductance. Each trap's is lognormal, at most 1, and drawn per chip.
    filled, empty
        The mean time that a trap stays in each state, in reads.
    spread
        Standard deviation of the logarithm of the amplitude.
    """

    probability: Fraction
    amplitude: Fraction
    _: KW_ONLY
    filled: Dwell
    empty: Dwell
    spread: Annotated[float, Field(ge=0, le=5)] = 0.0
    stage = Stage.READ

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        trapped = devices.uniform(rng) < self.probability
        depths = np.exp(devices.normal(rng) * self.spread)
        devices.trap_depth = np.minimum(depths * self.amplitude, 1) * trapped

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        path.dwell = self.filled, self.empty


@settings
class Nonlinearity(Effect, kind="Nonlinearity"):
    """Currents that follow ``sinh(V / v0)``, with ``v0`` in volts. A conductance is I / V at ``v_read``.

    The law is the same for every device and state, and nothing is drawn at random.
    """

    v0: Positive
    stage = Stage.CURVE

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        path.current = _sinh(self.v0)


@functools.lru_cache(maxsize=16)
def _sinh(v0: float) -> Callable[[NDArray[np.float64]], NDArray[np.float64]]:
    """The same function for the same ``v0``, so that all arrays share one table of it."""
    return lambda volts: np.sinh(volts / v0)
