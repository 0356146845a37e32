"""What a learning rule is, and the simplest one."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY
from typing import Annotated, Any

from pydantic import Field

from crossbar_sim.kernels.pulse_block import SLOTS
from crossbar_sim.learning.array import MOST_PULSES, Floats, PulsedArray
from crossbar_sim.support.settings import Part, settings

Slots = Annotated[int, Field(ge=1, le=MOST_PULSES)]
Memory = dict[str, Any]


class Rule(Part, ABC):
    """Turns the inputs and gradients of a mini-batch into pulses.

    To write one, subclass this as a frozen dataclass and define ``update``. One rule serves all arrays, so whatever it
    must remember of each goes in that array's ``memory``, which is then saved and restored with it.
    """

    def start(self, array: PulsedArray) -> Memory:
        """The memory for ``array``: NumPy arrays, numbers, and further arrays from ``array.sibling``."""
        return {}

    @abstractmethod
    def update(self, array: PulsedArray, memory: Memory, x: Floats, d: Floats, lr: float) -> None:
        """Learn from one mini-batch, where plain SGD would add ``-lr * x.T @ d`` to the weights.

        ``x`` is (samples, inputs), and ``d`` is (samples, outputs).
        """

    def mixed_in(self, memory: Memory) -> list[tuple[float, PulsedArray]]:
        """Further arrays that the network reads, each with the factor on its output."""
        return []


@settings
class ByTrains(Rule):
    """The base of the rules that send stochastic pulse trains.

    Parameters
    ----------
    slots
        The most pulses that one sample can send a device.
    saturate
        Whether a sample that needs more is clipped in its largest gradients alone, as in AIHWKit. By default it is
        scaled down as a whole, which keeps its direction.
    """

    _: KW_ONLY
    slots: Slots = SLOTS
    saturate: bool = False


@settings
class SGD(ByTrains, kind="SGD"):
    """Pulsed SGD (Gokmen and Vlasov, 2016): each sample's trains go straight to the array. See ``ByTrains``."""

    def update(self, array: PulsedArray, memory: Memory, x: Floats, d: Floats, lr: float) -> None:
        array.update(x, d, lr, slots=self.slots, saturate=self.saturate)
