"""What an effect is, and what it acts on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.settings import Part
from crossbar_sim.vteam import VTEAM


class Stage(IntEnum):
    """When an effect acts, and which fields of ``Devices`` it should change."""

    WINDOW = 1
    """``r_on`` and ``r_off``."""
    FAULTS = 2
    """``stuck``. A stuck device holds its nominal G_on or G_off through all that follows."""
    LEVELS = 3
    """``conductance``, which still holds the targets."""
    WRITE = 4
    """``conductance``, just written. It is then clipped to each device's own window."""
    AGE = 5
    """``conductance``, after ``age`` seconds."""
    READ = 6
    """``read_variance``."""


@dataclass
class Devices:
    """The devices of one array while it is programmed.

    Arrays are (2, inputs, outputs), positive devices first. A field that is the same for all may be a 0-d array.
    """

    nominal: VTEAM
    age: float  # s
    conductance: NDArray[np.float32]  # S
    r_on: NDArray[np.float64]  # ohms
    r_off: NDArray[np.float64]
    stuck: NDArray[np.int8]  # +1 at G_on, -1 at G_off, otherwise 0
    read_variance: NDArray[np.float32]  # of the conductance from read to read, relative to its square

    @property
    def shape(self) -> tuple[int, ...]:
        return self.conductance.shape


class Effect(Part, ABC):
    """A non-ideality. To write one, subclass this as a frozen dataclass, set ``stage`` and define ``apply``."""

    stage: ClassVar[Stage]

    @abstractmethod
    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        """Change ``devices``, drawing only from ``rng``: the stream of this effect on this array."""
