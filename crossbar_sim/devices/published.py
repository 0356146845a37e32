"""What the devices that are fitted to a published write error have in common."""

from typing import ClassVar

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
            total *= micro
            total += coefficient
        return total * MICRO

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
