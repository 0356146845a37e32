"""The weighted sum A*y + B*u + z that drives each cell.

Arrays of cells are (rows, columns, planes), and ``entries`` are laid out as those of a ``Bank``.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from crossbar_sim.cellular.bank import split
from crossbar_sim.cellular.boundaries import Boundary, pad, padded_outputs
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.reading.convolution import Convolution

Drive = Callable[[NDArray], NDArray]
"""From the cells' states to their weighted sums."""

NEIGHBOURHOOD = Convolution(kernel=(3, 3))
IDEAL = Hardware.ideal()


def as_matrix(templates: NDArray) -> NDArray:
    """Templates, (planes, sources, 3, 3), as the weights of a crossbar that slides over ``NEIGHBOURHOOD``."""
    return templates.transpose(2, 3, 1, 0).reshape(-1, len(templates))


def neighbourhoods(padded: NDArray) -> NDArray:
    """What each cell applies to the rows of ``as_matrix``: (rows, columns, 9 x sources)."""
    windows = np.moveaxis(sliding_window_view(padded, (3, 3), axis=(0, 1)), 2, -1)
    return windows.reshape(*windows.shape[:2], -1)


def on_ideal_crossbars(entries: NDArray, image: NDArray, boundary: Boundary) -> Drive:
    """The sum in float32, as two convolutions on ideal hardware. That of the input is read only once."""
    a, b, bias = split(entries)
    feedback = Crossbar(as_matrix(a), IDEAL, convolution=NEIGHBOURHOOD)
    control = Crossbar(as_matrix(b), IDEAL, convolution=NEIGHBOURHOOD, bias=bias)
    constant = control(pad(image, boundary))

    def drive(state: NDArray) -> NDArray:
        total = feedback(padded_outputs(state, boundary))
        total += constant
        return total

    return drive


def in_float64(entries: NDArray, image: NDArray, boundary: Boundary) -> Drive:
    """The sum in float64, for the Runge-Kutta method."""
    a, b, bias = split(entries)
    feedback = as_matrix(a)
    constant = neighbourhoods(pad(image.astype(np.float64), boundary)) @ as_matrix(b) + bias
    return lambda state: neighbourhoods(padded_outputs(state, boundary)) @ feedback + constant
