"""Stepping cell arrays: the fused kernel for one plane, and methods that take the weighted sum as a function.

Time is in units of M(0) C, where the cell obeys ``dx/dt = -x M(0)/M + A*y + B*u + z``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.cellular.boundaries import Boundary
from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.drives import Drive
from crossbar_sim.kernels import cell_row, cells
from crossbar_sim.kernels.cell_step import Step, count_moving, step_cells
from crossbar_sim.kernels.threads import launch

Steps = NDArray[np.int64]
Method = Callable[[NDArray, NDArray, NDArray, Drive, float, Cell], None]
"""Takes one step in place, given the state, the flux, their weighted sum, the drive, the step and the cell."""

KERNEL_BOUNDARIES = {"zero-flux": cells.ZERO_FLUX, "periodic": cells.PERIODIC}
PARALLEL_STEPS = 1 << 16  # cell steps below which waking a thread costs more than it saves
RK4_LIMIT = 2.78  # the end of its stability region on the real axis
LONGEST_STEP = 0.25

# What each tap multiplies a plane wave by, for a grid of waves. The other half of the grid is their mirror image.
_WAVES = np.exp(
    0.25j * np.pi * np.einsum("dt,dw->tw", np.mgrid[-1:2, -1:2].reshape(2, 9), np.mgrid[:5, :8].reshape(2, 40))
)


def stable_step(feedback: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each A, (runs, planes, planes, 3, 3), a step at which patterns that decay in the ODE decay under Euler too.

    A step multiplies a wave with feedback gain g by (1 + h g) / (1 + h). That is below 1 in size for
    h < 2 (1 - Re g) / (|g|^2 - 1), and we take half. Waves that barely decay count as having Re g = 1/2.
    """
    runs, planes = feedback.shape[:2]
    couplings = np.einsum("rpqt,tw->rwpq", feedback.reshape(runs, planes, planes, 9), _WAVES)
    gains = (couplings if planes == 1 else np.linalg.eigvals(couplings)).reshape(runs, -1)
    decay = 1 - gains.real
    rates = np.where(decay > 0, (gains.real**2 + gains.imag**2 - 1) / np.maximum(decay, 0.5), 0)
    return 1 / np.ceil(np.maximum(rates.max(axis=-1), 1 / LONGEST_STEP) - 1e-6)


def steps_in(time: float, step: ArrayLike) -> NDArray[np.float64]:
    """How many equal steps, each at most ``step``, make up ``time``."""
    return np.ceil(np.divide(time, step) * (1 - 1e-12))


@dataclass
class Arrays:
    """Cell arrays of one size, in the middle of their runs. Every field but the first two has a row for each."""

    cell: Cell
    until_settled: bool
    step: NDArray[np.float64]
    tolerance: NDArray[np.float64]
    state: NDArray  # (runs, rows, columns, planes)
    flux: NDArray
    moving: NDArray[np.int64]


Advance = Callable[[Arrays, Steps], Steps]
"""Takes up to so many steps in each array, and returns how many it took."""


def compiled(entries: NDArray[np.float64], images: NDArray[np.float32], boundary: Boundary) -> Advance:
    """The Euler method for templates of one plane, (runs, 19), which take the ``images`` in rotation."""

    def advance(arrays: Arrays, steps: Steps) -> Steps:
        constants = np.empty((len(steps), cell_row.CONSTANTS), np.float32)
        constants[:, : cell_row.STEP] = entries
        constants[:, cell_row.STEP] = arrays.step
        constants[:, cell_row.FLUX_STEP] = arrays.step * arrays.cell.flux_rate
        constants[:, cell_row.FLUX_LOW], constants[:, cell_row.FLUX_HIGH] = arrays.cell.flux_limits
        constants[:, cell_row.TOLERANCE] = arrays.tolerance
        runs = cells.Runs(
            images=np.require(images, np.float32, ["C", "A", "W"]),
            image_of=np.arange(len(entries)) % len(images),
            constants=constants,
            boundary=KERNEL_BOUNDARIES[boundary] if isinstance(boundary, str) else cells.FIXED,
            outside=0.0 if isinstance(boundary, str) else boundary,
            until_settled=arrays.until_settled,
            state=arrays.state[..., 0],
            flux=arrays.flux[..., 0],
            steps=steps.copy(),
            moving=arrays.moving,
        )
        launch(cells.simulate, runs, parallel=int(steps.sum()) * arrays.state[0].size > PARALLEL_STEPS)
        return runs.steps

    return advance


def driven(method: Method, drives: Sequence[Drive]) -> Advance:
    """Any method, with each array's weighted sum given as a function."""

    def advance(arrays: Arrays, steps: Steps) -> Steps:
        taken = np.zeros_like(steps)
        for run, drive in enumerate(drives):
            state, flux = arrays.state[run], arrays.flux[run]
            while taken[run] < steps[run]:
                total = drive(state)
                taken[run] += 1
                checked = taken[run] == steps[run] or (arrays.until_settled and taken[run] % cells.DEPTH == 0)
                if checked:
                    arrays.moving[run] = count_moving(state.ravel(), flux.ravel(), total.ravel(), arrays.tolerance[run])
                method(state, flux, total, drive, float(arrays.step[run]), arrays.cell)
                if checked and not arrays.moving[run]:
                    break
        return taken

    return advance


def euler(state: NDArray, flux: NDArray, total: NDArray, drive: Drive, step: float, cell: Cell) -> None:
    """First order, with the leak implicit, as in the fused kernel."""
    lowest_flux, highest_flux = cell.flux_limits
    constants = Step(
        time=np.float32(step),
        flux_per_volt=np.float32(step * cell.flux_rate),
        lowest_flux=np.float32(lowest_flux),
        highest_flux=np.float32(highest_flux),
    )
    step_cells(state.reshape(-1), flux.reshape(-1), total.reshape(-1), constants)


def rk4(state: NDArray, flux: NDArray, total: NDArray, drive: Drive, step: float, cell: Cell) -> None:
    """The classical Runge-Kutta method: fourth order between the kinks of the output and of the memristor."""
    if step > (limit := RK4_LIMIT * np.sqrt(1 + flux.min())):
        raise ValueError(f"step = {step:g} is unstable in rk4 now that a memristance has fallen: keep below {limit:g}")
    stage = state
    slope = total - state / np.sqrt(1 + flux)
    summed_slopes = slope.copy()
    summed_volts = state.copy()
    for reach, weight in (step / 2, 2), (step / 2, 2), (step, 1):
        stage_flux = np.clip(flux + reach * cell.flux_rate * stage, *cell.flux_limits)
        stage = state + reach * slope
        slope = drive(stage) - stage / np.sqrt(1 + stage_flux)
        summed_slopes += weight * slope
        summed_volts += weight * stage
    state += step / 6 * summed_slopes
    np.clip(flux + step / 6 * cell.flux_rate * summed_volts, *cell.flux_limits, out=flux)
