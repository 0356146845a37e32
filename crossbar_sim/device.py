"""What every kind of memory device has."""

import math
from typing import TYPE_CHECKING

from crossbar_sim.settings import Part

if TYPE_CHECKING:
    from crossbar_sim.effects import Effect
    from crossbar_sim.hardware import Hardware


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

    def own_effects(self) -> tuple["Effect", ...]:
        """Effects that belong to the device, and act besides those of the hardware."""
        return ()

    def check(self, hardware: "Hardware") -> None:
        """Raise ``ValueError`` if this device cannot be simulated correctly in ``hardware``."""
