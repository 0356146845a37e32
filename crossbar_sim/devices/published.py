"""What the devices that are fitted to a published write error have in common."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import InstanceOf

from crossbar_sim.devices import empirical
from crossbar_sim.devices.generic import GenericDevice
from crossbar_sim.effects import Devices, Effect, Stage
from crossbar_sim.support.settings import settings

MICRO = 1e-6


class Published(GenericDevice):
    """A device with a Gaussian write error, drawn per write, whose size is a polynomial of the target."""

    if TYPE_CHECKING:

        @property
        def fitted(self) -> tuple[float, float]:
            """The targets that the fit holds for, in uS."""

        @property
        def polynomial(self) -> tuple[float, ...]:
            """From the target to its error, both in uS. The constant term comes first."""

    @staticmethod
    def relative_polynomial(fit: tuple[float, ...], measured: float, g_max: float) -> tuple[float, ...]:
        """``polynomial`` for a ``fit`` against ``G / measured``, on that device scaled to ``g_max`` siemens."""
        return tuple(term * (g_max / measured) / (g_max / MICRO) ** power for power, term in enumerate(fit))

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
        return empirical.evaluate(self.polynomial, np.asarray(target) / MICRO) * MICRO

    def own_effects(self) -> tuple[Effect, ...]:
        return (PublishedWrite(self),)

    def measured_stages(self) -> dict[Stage, str]:
        return {Stage.WRITE: "the write error"}

    def written(self, target: NDArray[np.float32], normal: NDArray[np.float32]) -> NDArray[np.float32]:
        """The conductance written for each target, given a standard normal draw for each."""
        return target + self.write_error(target) * normal


@settings
class PublishedWrite(Effect, kind="PublishedWrite"):
    """The write error of a ``Published`` device."""

    device: InstanceOf[Published]
    stage = Stage.WRITE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        empirical.write_unclipped(devices, self.device.written(empirical.reachable(devices), devices.normal(rng)))
