"""A device that is only a window of resistance."""

from dataclasses import KW_ONLY

from crossbar_sim.devices.base import Device
from crossbar_sim.support.settings import Positive, settings


@settings
class GenericDevice(Device, kind="GenericDevice"):
    """A linear resistor that takes any value from ``r_on`` to ``r_off`` ohms. It is no measured device.

    The default window is high enough for 128 x 128 tiles with real wires.
    """

    _: KW_ONLY
    r_on: Positive = 10e3
    r_off: Positive = 1e6

    def __post_init__(self) -> None:
        if self.r_on >= self.r_off:
            raise ValueError(f"r_on = {self.r_on} must be below r_off = {self.r_off}")
