"""Phase-change memory."""

import math
from dataclasses import KW_ONLY

import numpy as np

from crossbar_sim.devices import empirical
from crossbar_sim.devices.published import Published
from crossbar_sim.effects import Devices, Effect, Stage
from crossbar_sim.effects.drift import drift
from crossbar_sim.support.settings import Positive, settings

G_MAX = 25e-6  # S: the fits take conductances relative to this
FIRST_READ = 20.0  # seconds after the write
READ_TIME = 250e-9  # s


@settings
class PCM(Published, kind="PCM"):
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
    compensate: bool | None = None
    read_noise: bool = True
    fitted = 0, 25
    polynomial = 0.26348, 1.9650 / 25, -1.1731 / 25**2

    def own_effects(self) -> tuple[Effect, ...]:
        return (PCMHistory(self),)

    def measured_stages(self) -> dict[Stage, str]:
        return {Stage.WRITE: "the write error", Stage.AGE: "drift"}


@settings
class PCMHistory(Effect, kind="PCMHistory"):
    """The write, drift and read noise of ``PCM``: one effect, because all three depend on the target."""

    device: PCM
    stage = Stage.AGE

    @property
    def compensate(self) -> bool | None:
        return self.device.compensate

    @property
    def makes_reads_noisy(self) -> bool:
        return self.device.read_noise

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        target = empirical.reachable(devices)
        devices.conductance = np.maximum(self.device.written(target, devices.normal(rng)), 0)
        log_g = np.log(target / G_MAX)
        nu = np.clip(0.0244 - 0.0155 * log_g, 0.049, 0.1)
        spread = np.clip(-0.0059 - 0.0125 * log_g, 0.008, 0.045)
        drift(devices, nu, spread, FIRST_READ, self.device.compensate, rng)
        if self.device.read_noise:
            bandwidth = math.log((FIRST_READ + devices.age + READ_TIME) / (2 * READ_TIME))
            devices.read_variance = np.minimum(0.0088 * np.exp(-0.65 * log_g), 0.2) ** 2 * bandwidth
