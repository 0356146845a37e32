"""One Euler step of cells whose drive has been computed elsewhere, such as on a crossbar."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import kernel

Floats = NDArray[np.float32]


class Step(NamedTuple):
    """The constants of a step. Flux is in units that make (M / M(0))^2 = 1 + flux."""

    time: np.float32
    flux_per_volt: np.float32
    lowest_flux: np.float32
    highest_flux: np.float32


@kernel()
def step_cells(state: Floats, flux: Floats, drive: Floats, step: Step) -> None:
    """Advance flat arrays of cells in place. The leak is stiff, so it is implicit."""
    for cell in range(len(state)):
        volts = state[cell]
        memristance = np.sqrt(np.float32(1) + flux[cell])
        state[cell] = (volts + step.time * drive[cell]) * (memristance / (memristance + step.time))
        flux[cell] = min(max(flux[cell] + step.flux_per_volt * volts, step.lowest_flux), step.highest_flux)


@kernel()
def count_moving(state: NDArray, flux: NDArray, drive: NDArray, tolerance: float) -> int:
    """Count the outputs that are further than ``tolerance`` from where their present drive would leave them."""
    one = np.float32(1)
    moving = 0
    for cell in range(len(state)):
        destination = min(max(np.sqrt(one + flux[cell]) * drive[cell], -one), one)
        if abs(destination - min(max(state[cell], -one), one)) > tolerance:
            moving += 1
    return moving
