"""Effects that act while an array is read."""

import functools
import math
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.effects.base import Devices, Effect, Stage
from crossbar_sim.settings import Fraction, Positive, settings

if TYPE_CHECKING:
    from crossbar_sim.hardware import Hardware

Dwell = Annotated[float, Field(ge=1e-3, le=1e15)]


@settings
class ReadNoise(Effect):
    """Gaussian noise of ``sigma`` times each device's conductance, drawn per read."""

    sigma: Fraction
    stage = Stage.READ

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        devices.read_variance = devices.read_variance + np.float32(self.sigma**2)


@settings
class Telegraph(Effect):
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
        trapped, depths = devices.uniform(rng) < self.probability, np.exp(devices.normal(rng) * self.spread)
        devices.trap_depth = np.minimum(depths * self.amplitude, 1) * trapped

    def check(self, hardware: "Hardware") -> None:
        _check_single(self, hardware)


@settings
class Nonlinearity(Effect):
    """Currents that follow ``sinh(V / v0)``, with ``v0`` in volts. A conductance is I / V at ``v_read``.

    The law is the same for every device and state, and nothing is drawn at random.
    """

    v0: Positive
    stage = Stage.CURVE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        """The conductances stay as they are."""

    def curve(self, top: int, v_read: float) -> NDArray[np.float32]:
        """The current for each DAC code from ``-top`` to ``top``, in codes. It is shared, and must not be changed."""
        return _sinh_table(top, v_read / self.v0)

    def check(self, hardware: "Hardware") -> None:
        _check_single(self, hardware)
        if not 1e-6 < hardware.v_read / self.v0 < 50:
            raise ValueError(f"v0 = {self.v0} V is out of all proportion to v_read = {hardware.v_read} V")
        if hardware.dac_bits is None:
            raise ValueError(
                "Nonlinearity needs dac_bits, whose range fixes the voltages. 24 bits are as good as ideal"
            )
        for effect in hardware.all_effects:
            if effect.stage == Stage.WIRES:
                raise ValueError(
                    f"Nonlinearity cannot be simulated with {type(effect).__name__}, which is solved for linear devices"
                )


@functools.lru_cache(maxsize=4)
def _sinh_table(top: int, bend: float) -> NDArray[np.float32]:
    return (np.sinh(np.arange(-top, top + 1) * (bend / top)) * (top / math.sinh(bend))).astype(np.float32)


def _check_single(effect: Effect, hardware: "Hardware") -> None:
    if sum(isinstance(other, type(effect)) for other in hardware.all_effects) > 1:
        raise ValueError(f"effects may hold only one {type(effect).__name__}")
