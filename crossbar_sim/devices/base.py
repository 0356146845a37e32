"""What every kind of memory device has."""

import math
from typing import TYPE_CHECKING, Any

from crossbar_sim.effects import Effect, Stage
from crossbar_sim.support.settings import Part


class Device(Part):
    """A nominal device. A subclass is a frozen dataclass that has ``r_on`` below ``r_off``, in ohms."""

    if TYPE_CHECKING:

        @property
        def r_on(self) -> float: ...
        @property
        def r_off(self) -> float: ...

    @property
    def g_on(self) -> float:
        """The highest conductance, in siemens."""
        return 1 / self.r_on

    @property
    def g_off(self) -> float:
        """The lowest conductance, in siemens."""
        return 1 / self.r_off

    @property
    def threshold(self) -> float:
        """The largest voltage, of either sign, that leaves the device as it is."""
        return math.inf

    @property
    def window_voltage(self) -> float | None:
        """The read voltage at which ``r_on`` and ``r_off`` hold, or None if they hold at any."""
        return None

    def own_effects(self) -> tuple[Effect, ...]:
        """Effects that belong to the device, and act besides those of the hardware."""
        return ()

    def measured_stages(self) -> dict[Stage, str]:
        """The stages that the device's measurements already cover, each with what it covers there."""
        return {}

    def measured_ages(self) -> tuple[float, ...] | None:
        """The only ages, in seconds, for which there is data; or None if any age can be simulated."""
        return None

    def longest_age(self) -> float:
        """The seconds up to which there is data on ageing."""
        return math.inf

    def check(self, hardware: Any) -> None:
        """Raise ``ValueError`` if a device of your own cannot be simulated in this ``Hardware``."""
