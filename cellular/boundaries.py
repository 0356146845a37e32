"""What lies beyond the edge of a cell array."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Boundary = float | Literal["zero-flux", "periodic"]


def close(padded: NDArray, boundary: Boundary) -> None:
    """Fill in the outer ring of ``padded``, (..., rows + 2, columns + 2, planes), from the cells within it."""
    for lines in np.moveaxis(padded, -3, 0), np.moveaxis(padded, -2, 0):
        if boundary == "zero-flux":
            lines[0], lines[-1] = lines[1], lines[-2]
        elif boundary == "periodic":
            lines[0], lines[-1] = lines[-2], lines[1]
        else:
            lines[0] = lines[-1] = boundary


def pad(cells: NDArray, boundary: Boundary) -> NDArray:
    """``cells``, (..., rows, columns, planes), with their ring of boundary cells."""
    padded = _with_room(cells)
    padded[..., 1:-1, 1:-1, :] = cells
    close(padded, boundary)
    return padded


def padded_outputs(state: NDArray, boundary: Boundary) -> NDArray:
    """The outputs of cells in ``state``, with their ring of boundary cells."""
    padded = _with_room(state)
    np.clip(state, -1, 1, out=padded[..., 1:-1, 1:-1, :])
    close(padded, boundary)
    return padded


def _with_room(cells: NDArray) -> NDArray:
    *batch, rows, columns, planes = cells.shape
    return np.empty((*batch, rows + 2, columns + 2, planes), cells.dtype)
