"""What an effect is, and what it acts on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.device import Device
from crossbar_sim.kernels import noise
from crossbar_sim.settings import Part

if TYPE_CHECKING:
    from crossbar_sim.hardware import Hardware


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
    """``conductance``, after ``age`` seconds; and ``gain``."""
    READ = 6
    """``read_variance``; and ``trap_depth``, for ``Telegraph``."""
    WIRES = 7
    """``conductance``, which becomes the current into each column for one volt on each row.

    This stage describes the circuit and not the devices, so it acts on a copy whenever an array is packed for reading.
    """
    CURVE = 8
    """Nothing: ``Nonlinearity`` changes what the rows are driven with."""


@dataclass
class Devices:
    """The devices of one array while it is programmed.

    Arrays are (planes, inputs, outputs). Each plane has physical tiles of its own: by default there are two, the
    positive devices and then the negative. A field that is the same for all devices may be a 0-d array.
    """

    nominal: Device
    age: float  # s
    conductance: NDArray[np.float32]  # S
    r_on: NDArray[np.float64]  # ohms
    r_off: NDArray[np.float64]
    stuck: NDArray[np.int8]  # +1 at G_on, -1 at G_off, otherwise 0
    read_variance: NDArray[np.float32]  # of the conductance from read to read, relative to its square
    tile: tuple[int, int]  # rows and columns
    groups: int = 1  # equal runs of columns, each with inputs and tiles of its own
    gain: float = 1.0  # a digital factor on the output, such as drift compensation
    trap_depth: NDArray[np.float32] | None = None  # the share of its conductance that a filled trap takes, or 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.conductance.shape

    def normal(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """A standard normal draw for each device, several times faster than ``rng`` gives them."""
        return self._draw(rng, gaussian=True)

    def uniform(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """A draw from [0, 1) for each device."""
        return self._draw(rng, gaussian=False)

    def _draw(self, rng: np.random.Generator, gaussian: bool) -> NDArray[np.float32]:
        draws = np.empty(self.shape, np.float32)
        noise.fill(draws.ravel(), int(rng.integers(2**63)), gaussian)
        return draws

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """The rows and the columns of each tile of a plane."""
        (_, inputs, outputs), (rows, columns) = self.shape, self.tile
        width = outputs // self.groups
        for row, group, column in product(range(0, inputs, rows), range(0, outputs, width), range(0, width, columns)):
            yield slice(row, min(row + rows, inputs)), slice(group + column, group + min(column + columns, width))


class Effect(Part, ABC):
    """A non-ideality. To write one, subclass this as a frozen dataclass, set ``stage`` and define ``apply``."""

    stage: ClassVar[Stage]

    @abstractmethod
    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        """Change ``devices``, drawing only from ``rng``: the stream of this effect on this array."""

    def check(self, hardware: "Hardware") -> None:
        """Raise ``ValueError`` if this effect cannot be simulated correctly in ``hardware``."""
