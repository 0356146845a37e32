"""Stepping cell arrays: the compiled Euler method, and NumPy methods for checking it and for hardware.

Time is in units of M(0) C, where the cell obeys ``dx/dt = -x M(0)/M + A*y + B*u + z``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular.cell import Cell
from crossbar_sim.kernels import cell_row, cells
from crossbar_sim.kernels.threads import launch

Boundary = float | Literal["zero-flux", "periodic"]
Drive = Callable[[NDArray], NDArray]  # from outputs to A*y + B*u + z
Method = Callable[[NDArray, NDArray, NDArray, Drive, float, Cell], tuple[NDArray, NDArray]]

BOUNDARIES = {"zero-flux": (cells.ZERO_FLUX, "edge"), "periodic": (cells.PERIODIC, "wrap")}
PARALLEL_STEPS = 1 << 16  # cell steps below which waking a thread costs more than it saves
RK4_LIMIT = 2.78  # the end of its stability region on the real axis

# What each tap multiplies a plane wave by, for a grid of waves. The other half of the grid is their mirror image.
_WAVES = np.exp(
    0.25j * np.pi * np.einsum("dt,dw->tw", np.mgrid[-1:2, -1:2].reshape(2, 9), np.mgrid[:5, :8].reshape(2, 40))
)


def stable_step(entries: NDArray[np.float64]) -> NDArray[np.float64]:
    """For templates (..., 19), a step of at most 1/4 at which patterns that decay in the ODE decay under Euler too.

    A step multiplies a wave with feedback gain g by (1 + h g) / (1 + h). That is below 1 in size for
    h < 2 (1 - Re g) / (|g|^2 - 1), and we take half. Waves that barely decay count as having Re g = 1/2.
    """
    gains = np.einsum("...t,tw->...w", entries[..., :9], _WAVES)
    decay = 1 - gains.real
    rates = np.where(decay > 0, (gains.real**2 + gains.imag**2 - 1) / np.maximum(decay, 0.5), 0)
    return 1 / np.ceil(np.maximum(rates.max(axis=-1), 4) - 1e-6)


def pad(image: NDArray, boundary: Boundary) -> NDArray:
    """``image`` with its ring of boundary cells."""
    if isinstance(boundary, str):
        return np.pad(image, 1, BOUNDARIES[boundary][1])  # type: ignore[call-overload]
    return np.pad(image, 1, constant_values=boundary)


@dataclass
class Arrays:
    """Cell arrays of one size, in the middle of their runs. Every field but the first three has a row for each."""

    cell: Cell
    boundary: Boundary
    images: NDArray[np.float32]
    image_of: NDArray[np.int64]
    entries: NDArray[np.float64]
    step: NDArray[np.float64]
    tolerance: NDArray[np.float64]
    state: NDArray
    flux: NDArray
    moving: NDArray[np.int64]


def advance_compiled(arrays: Arrays, steps: NDArray[np.int64], until_settled: bool) -> NDArray[np.int64]:
    """Take up to ``steps`` Euler steps in each array, and return those taken."""
    constants = np.empty((len(steps), cell_row.CONSTANTS), np.float32)
    constants[:, : cell_row.STEP] = arrays.entries
    constants[:, cell_row.STEP] = arrays.step
    constants[:, cell_row.FLUX_STEP] = arrays.step * arrays.cell.flux_rate
    constants[:, cell_row.FLUX_LOW], constants[:, cell_row.FLUX_HIGH] = arrays.cell.flux_limits
    constants[:, cell_row.TOLERANCE] = arrays.tolerance
    boundary = arrays.boundary
    kind, outside = (BOUNDARIES[boundary][0], 0.0) if isinstance(boundary, str) else (cells.FIXED, boundary)
    taken = steps.copy()
    changing = arrays.state, arrays.flux, taken, arrays.moving
    runs = cells.Runs(arrays.images, arrays.image_of, constants, kind, outside, until_settled, *changing)
    launch(cells.simulate, runs, parallel=int(steps.sum()) * arrays.state[0].size > PARALLEL_STEPS)
    return taken


def advance_plainly(
    method: Method, drives: list[Drive], arrays: Arrays, steps: NDArray[np.int64], until_settled: bool
) -> NDArray[np.int64]:
    """``advance_compiled`` for any method, with each array's weighted sum given as a function."""
    taken = np.zeros_like(steps)
    for run, drive in enumerate(drives):
        x, flux = arrays.state[run], arrays.flux[run]
        while taken[run] < steps[run]:
            total = drive(np.clip(x, -1, 1))
            taken[run] += 1
            check = taken[run] % cells.DEPTH == 0 or taken[run] == steps[run]
            if check:
                arrays.moving[run] = _moving(x, flux, total, arrays.tolerance[run])
            x[:], flux[:] = method(x, flux, total, drive, float(arrays.step[run]), arrays.cell)
            if check and until_settled and not arrays.moving[run]:
                break
    return taken


def _moving(x: NDArray, flux: NDArray, total: NDArray, tolerance: float) -> int:
    """How many outputs are further than ``tolerance`` from where their present drive would leave them."""
    distance = np.clip(np.sqrt(1 + flux) * total, -1, 1)
    distance -= np.clip(x, -1, 1)
    return int(np.count_nonzero(np.abs(distance, out=distance) > tolerance))


def euler(x: NDArray, flux: NDArray, total: NDArray, drive: Drive, step: float, cell: Cell) -> tuple[NDArray, NDArray]:
    """First order, with the leak implicit, as in the kernel."""
    new = x + step * total
    new /= 1 + step / np.sqrt(1 + flux)
    return new, np.clip(flux + step * cell.flux_rate * x, *cell.flux_limits)


def rk4(x: NDArray, flux: NDArray, total: NDArray, drive: Drive, step: float, cell: Cell) -> tuple[NDArray, NDArray]:
    """The classical Runge-Kutta method: fourth order between the kinks of the output and of the memristor."""
    if step > (limit := RK4_LIMIT * np.sqrt(1 + flux.min())):
        raise ValueError(f"step = {step:g} is unstable in rk4 now that a memristance has fallen: keep below {limit:g}")
    stage, slope = x, total - x / np.sqrt(1 + flux)
    slopes, volts = slope.copy(), x.copy()
    for reach, weight in (step / 2, 2), (step / 2, 2), (step, 1):
        stage_flux = np.clip(flux + reach * cell.flux_rate * stage, *cell.flux_limits)
        stage = x + reach * slope
        slope = drive(np.clip(stage, -1, 1)) - stage / np.sqrt(1 + stage_flux)
        slopes += weight * slope
        volts += weight * stage
    return x + step / 6 * slopes, np.clip(flux + step / 6 * cell.flux_rate * volts, *cell.flux_limits)


def exact_drive(entries: NDArray[np.float64], image: NDArray, boundary: Boundary) -> Drive:
    """The weighted sum in float64."""
    from scipy.signal import correlate2d

    a, b = entries[:18].reshape(2, 3, 3)
    constant = correlate2d(pad(image.astype(np.float64), boundary), b, "valid") + entries[18]
    return lambda y: correlate2d(pad(y, boundary), a, "valid") + constant
