"""The read noise of weights that keep changing, as a function of each weight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.learning import chip
from crossbar_sim.learning.population import Population, padded

Floats = NDArray[np.float32]

FITTED_AT = 0.25, 0.625, 1.0  # shares of the window
CHECKED_AT = 0.0, 0.1, 0.45, 0.8
TOLERANCE = 0.02  # of the largest variance


class PairNoise(NamedTuple):
    """The variance of a weight w from read to read is ``largest`` times a quadratic in w.

    ``coefficients`` is (3, rows, padded columns), with the constant term first, and a single row if all are alike.
    """

    coefficients: Floats
    largest: float

    @classmethod
    def of(cls, population: Population, hardware: Hardware, limit: float) -> "PairNoise | None":
        """The noise that the hardware's effects give each device and its reference, for weights up to ``limit``."""
        if not hardware.effects_at(Stage.READ):
            return None
        device = population.device
        references = population.references.astype(np.float64)

        def variances(weights: NDArray[np.float64]) -> NDArray[np.float64]:
            conductances = np.maximum(device.conductance([weights + references, references]), 0)
            relative = chip.affected(conductances, Stage.READ, hardware, population.seed).read_variance
            return np.sum(relative * np.square(conductances / device.siemens_per_weight), axis=0)

        def weights_at(share: float) -> NDArray[np.float64]:
            return device.w_min + share * (device.w_max - device.w_min) - references

        coefficients = _parabola([(w, variances(w)) for w in map(weights_at, FITTED_AT)])
        largest = max(float(_value(coefficients, w).max()) for w in np.linspace(-limit, limit, 5))
        misfit = max(np.abs(_value(coefficients, w) - variances(w)).max() for w in map(weights_at, CHECKED_AT))
        if misfit > TOLERANCE * largest:
            names = " and ".join(type(effect).__name__ for effect in hardware.effects_at(Stage.READ))
            raise ValueError(
                f"{names} cannot act on an array that learns, where the variance of read noise must be a quadratic in "
                f"the conductance. Here it is off by over {TOLERANCE:.0%}"
            )
        if largest <= 0:
            return None
        rows = 1 if (coefficients == coefficients[:, :1]).all() else len(references)
        tables = np.zeros((3, rows, padded(references.shape[1])), np.float32)
        tables[..., : references.shape[1]] = coefficients[:, :rows] / largest
        return cls(tables, largest)

    def of_rows(self, rows: NDArray[np.int64]) -> "PairNoise":
        """The noise of a matrix that is made of these rows."""
        if self.coefficients.shape[1] == 1:
            return self
        return self._replace(coefficients=self.coefficients.take(rows, axis=1))


def _parabola(points: list[tuple[NDArray, NDArray]]) -> NDArray[np.float64]:
    """The coefficients of each entry's quadratic through three points, by divided differences."""
    (x0, y0), (x1, y1), (x2, y2) = points
    slope = (y1 - y0) / (x1 - x0)
    curvature = ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0)
    return np.array([y0 - slope * x0 + curvature * x0 * x1, slope - curvature * (x0 + x1), curvature])


def _value(coefficients: NDArray, weights: NDArray | float) -> NDArray[np.float64]:
    return np.polynomial.polynomial.polyval(weights, coefficients, tensor=False)
