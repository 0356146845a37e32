"""The flux-controlled HP memristor, and the cell that has one in place of its resistor."""

from dataclasses import KW_ONLY, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.support import checks
from crossbar_sim.support.settings import Part, Positive, settings


@settings
class HPMemristor(Part, kind="HPMemristor"):
    """The linear-drift TiO2 memristor.

    Parameters
    ----------
    r_on, r_off
        The limits of the memristance, in ohms.
    initial
        M(0), in ohms. Every run starts from it.
    thickness
        Of the film, in metres.
    mobility
        Of the dopants, in m^2 / (V s).
    """

    _: KW_ONLY
    r_on: Positive = 100.0
    r_off: Positive = 16e3
    initial: Positive = 8e3
    thickness: Positive = 10e-9
    mobility: Positive = 1e-14

    def __post_init__(self) -> None:
        if not self.r_on <= self.initial <= self.r_off:
            raise ValueError(f"initial = {self.initial} ohms must lie from r_on = {self.r_on} to r_off = {self.r_off}")

    @property
    def k(self) -> float:
        """The change of memristance with charge, in ohms per coulomb."""
        return (self.r_on - self.r_off) * self.mobility * self.r_on / self.thickness**2

    def memristance(self, flux: ArrayLike) -> NDArray[np.float64]:
        """Ohms after ``flux`` volt seconds: the paper's equation A8."""
        square = self.initial**2 + 2 * self.k * checks.finite("flux", flux)
        return np.sqrt(np.clip(square, self.r_on**2, self.r_off**2))


@settings
class Cell(Part, kind="Cell"):
    """A capacitor that leaks through a memristor. Its state is in volts, and its output saturates at 1 V.

    Parameters
    ----------
    capacitance
        Farads. A larger one makes the cell slower, so that the memristor has longer to move.
    memristor
        The leak.
    memristive
        False holds the leak at M(0), which is the standard Chua-Yang cell.
    """

    capacitance: Positive = 1e-9
    _: KW_ONLY
    memristor: HPMemristor = field(default_factory=HPMemristor)
    memristive: bool = True

    @classmethod
    def standard(cls) -> "Cell":
        """The cell with a fixed resistor."""
        return cls(memristive=False)

    @property
    def time_constant(self) -> float:
        """M(0) C, in seconds: the unit of every time and step."""
        return self.memristor.initial * self.capacitance

    # Integrators hold the flux in units that make (M / M(0))^2 = 1 + flux. Starting at 0, it keeps its small steps.

    @property
    def flux_rate(self) -> float:
        """The scaled flux of one volt for one time constant."""
        return 2 * self.memristor.k * self.capacitance / self.memristor.initial if self.memristive else 0.0

    @property
    def flux_limits(self) -> tuple[float, float]:
        """The scaled flux at R_ON and at R_OFF."""
        device = self.memristor
        return (device.r_on / device.initial) ** 2 - 1, (device.r_off / device.initial) ** 2 - 1

    def ohms(self, flux: NDArray) -> NDArray:
        """The memristance at a scaled flux."""
        device = self.memristor
        return np.clip(np.sqrt(1 + flux) * device.initial, device.r_on, device.r_off)
