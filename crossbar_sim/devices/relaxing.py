"""Devices whose published fits say where a conductance lies at each age."""

import numpy as np
from numpy.typing import NDArray
from pydantic import InstanceOf

from crossbar_sim.devices import empirical
from crossbar_sim.devices.published import Published
from crossbar_sim.effects import Devices, Effect, Stage
from crossbar_sim.support.settings import settings

Floats = NDArray[np.float32]


class Relaxing(Published):
    """A device that keeps its write error, and gains a shift and a further Gaussian spread as it ages."""

    def relaxation(self, target: Floats, age: float) -> tuple[Floats | float, Floats | float]:
        """The mean shift, and the deviation of what is added to the write error, both in siemens."""
        raise NotImplementedError

    def read_deviation(self, conductance: Floats, age: float) -> Floats | None:
        """The size of the read noise in siemens, or None if the fit has none."""
        return None

    def bounded(self, conductance: Floats, devices: Devices) -> Floats:
        """As far as a device can go."""
        return np.maximum(conductance, empirical.OPEN)

    def own_effects(self) -> tuple[Effect, ...]:
        return (Relaxation(self),)

    def measured_stages(self) -> dict[Stage, str]:
        return {Stage.WRITE: "the write error", Stage.AGE: "relaxation"}


@settings
class Relaxation(Effect, kind="Relaxation"):
    """The write, ageing and read noise of a ``Relaxing`` device. Each device moves the same way at every age."""

    device: InstanceOf[Relaxing]
    stage = Stage.AGE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        target = empirical.reachable(devices)
        conductance = self.device.written(target, devices.normal(rng))
        if devices.age:
            shift, spread = self.device.relaxation(target, devices.age)
            conductance = conductance + shift + spread * devices.normal(rng)
        devices.conductance = self.device.bounded(conductance, devices)
        if (deviation := self.device.read_deviation(devices.conductance, devices.age)) is not None:
            devices.read_variance = np.square(deviation / devices.conductance)
