"""How an array's inputs, weights and currents are scaled to fit its converters and devices."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.reading.converters import Adc, Dac

Floats = NDArray[np.float32]


class Scales(NamedTuple):
    """In each column of each tile, the whole range of conductance stands for the weight ``columns * tiles``."""

    dac: Dac
    adcs: list[Adc]  # one for each slice, for currents in units of input times conductance range
    columns: Floats  # (outputs,)
    tiles: Floats | None = None  # (rows of tiles, outputs), at most 1. None if a column's tiles share its scale
    common: Floats | None = None  # (inputs,): the part of each row's weights that digital logic applies to all columns

    def with_weights(self, weights: NDArray) -> Self:
        """These scales, with the weight that the range stands for in each column of each tile."""
        columns = np.where(weights.any(axis=0), weights.max(axis=0), weights.max() or 1)
        return self._replace(columns=columns.astype(np.float32), tiles=(weights / columns).astype(np.float32))

    @property
    def weights(self) -> Floats:
        """(rows of tiles or 1, outputs)."""
        return self.columns[None] if self.tiles is None else self.columns * self.tiles

    def divide(self, weights: Floats, tile_rows: int) -> Floats:
        """``weights`` as fractions of the conductance range. A column without any is left at 0."""
        scales = np.where(self.weights > 0, self.weights, 1)
        fractions = np.empty(weights.shape, np.float32)
        for rows, scale in by_tile_row(len(weights), tile_rows, scales):
            np.divide(weights[rows], scale, out=fractions[rows])
        return fractions


def by_tile_row(inputs: int, tile_rows: int, values: NDArray) -> list[tuple[slice, NDArray]]:
    """The rows of each row of tiles, with its row of ``values``. If those have one row, it serves the whole matrix."""
    step = inputs if len(values) == 1 else tile_rows
    return [(slice(first, first + step), row) for first, row in zip(range(0, inputs, step), values, strict=True)]
