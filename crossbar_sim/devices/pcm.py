"""Phase-change memory."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import InstanceOf

from crossbar_sim.devices import empirical
from crossbar_sim.devices.published import Published
from crossbar_sim.effects import Devices, Effect, Stage
from crossbar_sim.effects.drift import drift
from crossbar_sim.support.settings import Positive, settings

Floats = NDArray[np.float32]

G_MAX = 25e-6  # S: the largest conductance of ``PCM`` as it was measured


class PhaseChange(Published):
    """A device with a write error, power-law drift and 1/f noise, all fitted against ``g = G / full_scale``."""

    compensate: bool | None
    read_noise: bool | Literal["frozen"]
    read_time: ClassVar[float]  # s

    @property
    def first_read(self) -> float:
        """Seconds from the write to the read that verified it."""
        raise NotImplementedError

    @property
    def full_scale(self) -> float:
        """The conductance in siemens at which ``g`` is 1."""
        return self.g_on

    def drift_exponent(self, g: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of the exponent."""
        raise NotImplementedError

    def flicker(self, target: Floats, written: Floats) -> Floats:
        """The size of the 1/f noise relative to the conductance, before its bandwidth, given the target as ``g``.

        ``written`` is in siemens.
        """
        raise NotImplementedError

    def own_effects(self) -> tuple[Effect, ...]:
        return (PCMHistory(self),)

    def measured_stages(self) -> dict[Stage, str]:
        return {Stage.WRITE: "the write error", Stage.AGE: "drift"}


@settings
class PCM(PhaseChange, kind="PCM"):
    """Phase-change memory (Nandakumar et al. 2019; Joshi et al. 2020), with the coefficients that AIHWKit gives.

    The write error and the drift exponent are drawn per write. ``Hardware.age`` counts from the first read, 20 s after
    the write.

    Parameters
    ----------
    r_on, r_off
        The window in use, in ohms, up to 25 uS. The model starts at 0 uS, for which the default of 1 Gohm stands.
    compensate
        Whether to compensate drift, as ``Drift`` does.
    read_noise
        Whether the 1/f noise is drawn per read, or left out; or "frozen", to draw it once for each age.
    g_max
        The conductance in siemens that all the fits are relative to. By default it is G_on, as in the source, so that a
        narrower window is the same device scaled down. With 25e-6, it is the lower part of the measured device.
    """

    _: KW_ONLY
    r_on: Positive = 40e3
    r_off: Positive = 1e9
    compensate: bool | None = None
    read_noise: bool | Literal["frozen"] = True
    g_max: Positive | None = None
    fitted = 0, 25
    read_time = 250e-9

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.g_on > 1.0001 * self.full_scale:
            raise ValueError(f"r_on = {self.r_on:g} ohms lies outside the fit, which ends at g_max = {self.g_max:g} S")

    @classmethod
    def from_format_1(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Its fits were relative to 25 uS in any window."""
        return table if table.get("r_on", 40e3) == 40e3 else {"g_max": G_MAX} | table

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Only pickles of release 0.1.0 come here."""
        vars(self).update(vars(type(self)(**self.from_format_1(fields))))

    @property
    def first_read(self) -> float:
        return 20.0

    @property
    def full_scale(self) -> float:
        return self.g_max or self.g_on

    @property
    def polynomial(self) -> tuple[float, ...]:
        return self.relative_polynomial((0.26348, 1.9650, -1.1731), G_MAX, self.full_scale)

    def drift_exponent(self, g: Floats) -> tuple[Floats, Floats]:
        log_g = np.log(g)
        return np.clip(0.0244 - 0.0155 * log_g, 0.049, 0.1), np.clip(-0.0059 - 0.0125 * log_g, 0.008, 0.045)

    def flicker(self, target: Floats, written: Floats) -> Floats:
        g = written / self.full_scale if self.read_noise == "frozen" else target
        return np.minimum(0.0088 * np.exp(-0.65 * np.log(g + 1e-30)), 0.2)


@settings
class PCMHistory(Effect, kind="PCMHistory"):
    """The write, drift and read noise of phase-change memory: one effect, because all three depend on the target."""

    device: InstanceOf[PhaseChange]
    stage = Stage.AGE

    @property
    def compensate(self) -> bool | None:
        return self.device.compensate

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        device = self.device
        target = empirical.reachable(devices)
        written = devices.conductance = np.maximum(device.written(target, devices.normal(rng)), 0)
        g = target / device.full_scale
        if devices.age:
            drift(devices, *device.drift_exponent(g), device.first_read, device.compensate, rng)
        if not device.read_noise:
            return
        bandwidth = math.log((device.first_read + devices.age + device.read_time) / (2 * device.read_time))
        variance = device.flicker(g, written) ** 2 * bandwidth
        if device.read_noise == "frozen":
            noise = np.sqrt(variance) * devices.normal(empirical.stream_at_age(rng, devices.age))
            devices.conductance = devices.conductance * np.maximum(1 + noise, 0)
        else:
            devices.read_variance = variance
