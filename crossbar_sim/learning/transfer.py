"""What all rules share that gather gradients on a second, fast array, and carry them over a row at a time."""

from dataclasses import KW_ONLY

from pydantic import InstanceOf

from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.learning.array import PulsedArray
from crossbar_sim.learning.rule import ByTrains, Memory
from crossbar_sim.support.settings import Count, NonNegative, Positive, settings


@settings
class Transfer(ByTrains):
    """The base of ``TikiTaka``, ``TTv2`` and ``AGAD``.

    Parameters
    ----------
    fast_lr, transfer_lr
        Factors on the rates at which the fast array learns, and at which the weights learn from it.
    every
        How often the next row is carried over.
    mixing
        The network reads the weights plus this much of the fast array.
    zero_shift
        Whether the fast array's references are put at its devices' symmetry points, as these rules assume.
    fast_device
        By default the fast array has the same kind of device as the weights.
    slots, saturate
        As for ``learning.rule.ByTrains``.
    """

    _: KW_ONLY
    fast_lr: Positive = 1.0
    transfer_lr: Positive = 1.0
    every: Count = 1
    mixing: NonNegative = 0.0
    zero_shift: bool = True
    fast_device: InstanceOf[PulsedDevice] | None = None

    def start(self, array: PulsedArray) -> Memory:
        device = self.fast_device or array.device
        if self.zero_shift and device.has_symmetry_point:
            device = device.replace(reference="symmetry-point")
        return {"fast": array.sibling("fast", device), "elapsed": 0}

    def mixed_in(self, memory: Memory) -> list[tuple[float, PulsedArray]]:
        return [(self.mixing, memory["fast"])] if self.mixing else []
