"""What training minimises. Costs are taken on the cell array's grid, against gold images averaged onto it."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crossbar_sim.cellular import metrics
from crossbar_sim.cellular.contrast import Floats
from crossbar_sim.cellular.processing import Processing, resized
from crossbar_sim.cellular.samples import Sample
from crossbar_sim.support import checks

UserCost = Callable[[Floats, Floats], float]
"""From one output (-1 to 1) and the gold fraction of each of its cells (0 to 1), to a number to minimise."""


class Batch:
    """Samples whose cell arrays have one shape. Arrays are (samples, rows, columns), and colour inputs add planes."""

    def __init__(self, samples: Sequence[Sample], processing: Processing) -> None:
        self.samples = samples
        self.inputs = np.stack([processing.prepare(sample.picture) for sample in samples])
        self.gold = np.stack([self._averaged(sample.gold) for sample in samples])
        self.area = self.gold.sum(axis=(1, 2), dtype=np.float64)

    @cached_property
    def closeness(self) -> Floats:
        return np.stack([self._averaged(metrics.closeness(sample.gold)) for sample in self.samples])

    def _averaged(self, values: NDArray) -> Floats:
        return resized(values, self.inputs.shape[1:3], Image.Resampling.BOX)


Cost = Callable[[NDArray, Batch], NDArray]
"""From outputs, (..., samples, rows, columns), to costs, (..., samples)."""


def batches(samples: Sequence[Sample], processing: Processing) -> list[Batch]:
    """``samples`` grouped by the shape of their cell arrays."""
    shapes = [processing.shape(sample.gold.shape) for sample in samples]
    return [
        Batch([sample for sample, its in zip(samples, shapes, strict=True) if its == shape], processing)
        for shape in dict.fromkeys(shapes)
    ]


def _totals(outputs: NDArray, weights: Floats) -> tuple[NDArray, NDArray]:
    """The weight and the number of the marked cells."""
    marked = (outputs > 0).astype(np.float32)
    return np.einsum("...ij,...ij->...", marked, weights), np.einsum("...ij->...", marked)


def _fom(outputs: NDArray, batch: Batch) -> NDArray:
    return 1 - metrics.merit(*_totals(outputs, batch.closeness), batch.area)


def _dice(outputs: NDArray, batch: Batch) -> NDArray:
    return 1 - metrics.dice_ratio(*_totals(outputs, batch.gold), batch.area)


def _b6(outputs: NDArray, batch: Batch) -> NDArray:
    """The paper's equation B6, with images from 0 to 1. An empty gold image counts as one cell."""
    return (np.abs((outputs + 1) / 2 - batch.gold).sum(axis=(-2, -1)) / np.maximum(batch.area, 1)) ** 2


COSTS: dict[str, Cost] = {"fom": _fom, "dice": _dice, "b6": _b6}


def user_cost(function: UserCost) -> Cost:
    """A cost that calls ``function`` for each output."""

    def cost(outputs: NDArray, batch: Batch) -> NDArray:
        grid = outputs.shape[:-2]
        values = checks.finite("the cost", [function(outputs[i], batch.gold[i[-1]]) for i in np.ndindex(grid)])
        if values.ndim != 1:
            raise ValueError(f"the cost must be one number for each image, got shape {values.shape[1:]}")
        return values.reshape(grid)

    return cost
