"""The resistance of a tile's wires, drivers and sense amplifiers."""

import itertools
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from crossbar_sim.effects.base import Devices, Effect, Nominal, Stage
from crossbar_sim.kernels import ladders
from crossbar_sim.kernels import wires as kernels
from crossbar_sim.kernels.threads import launch
from crossbar_sim.support import checks
from crossbar_sim.support.settings import settings

Floats = NDArray[np.float64]
Ohms = Annotated[float, Field(ge=0, le=1e9)]

LONGEST = 2048  # cells along a wire: 2048 x 2048 takes a gigabyte to solve


class Coupling(NamedTuple):
    """What each device gives, in siemens, with one volt on its own row ``alone``, and on all rows ``together``."""

    alone: NDArray[np.float32]
    together: NDArray[np.float32]


class Tiled(Protocol):
    """As much of a ``Hardware`` as the load on its wires depends on."""

    @property
    def tile(self) -> tuple[int, int]: ...
    @property
    def device(self) -> Nominal: ...


@settings
class Wires(Effect, kind="Wires"):
    """Resistive wires, solved exactly for each tile of each polarity. Nothing is drawn at random.

    Rows are driven from the side of column 0, and columns end in a virtual ground beyond the last row. A partly filled
    tile uses the corner nearest to both, with the transistors of its other cells off, so it acts as a smaller tile.

    Parameters
    ----------
    row, column
        Ohms in each segment: one before each cell of a row, and one after each cell of a column.
    driver
        Ohms in series with each row's voltage source.
    sense
        Ohms between each column and its virtual ground.

    Examples
    --------
    >>> (1 / Wires(1.0, 2.0, driver=10.0).transfer([[1 / 100]])).round(9)
    array([[113.]])
    """

    row: Ohms
    column: Ohms
    _: KW_ONLY
    driver: Ohms = 0.0
    sense: Ohms = 0.0
    stage = Stage.WIRES

    def transfer(self, conductance: ArrayLike) -> Floats:
        """The amperes out of each column for one volt on each row, for tiles (..., rows, columns) in siemens."""
        tiles = _tiles(conductance)
        stack = np.require(tiles.reshape(-1, *tiles.shape[-2:]), requirements=["C", "W"])
        if not (self.row or self.driver):  # then no column affects another
            return np.reshape([tile * self._shares(tile)[1] for tile in stack], tiles.shape)
        out = np.empty_like(stack)
        ohms = self.row, self.column, self.driver, self.sense
        launch(kernels.transfer, stack, *ohms, out, parallel=len(stack) > 1 and stack.size > 1024)
        return out.reshape(tiles.shape)

    def voltage_drop(self, conductance: ArrayLike, volts: ArrayLike) -> Floats:
        """The volts that each device of one tile loses to the wires. ``volts`` is one value, or one for each row."""
        tile = _tiles(conductance)
        if tile.ndim != 2:
            raise ValueError(f"conductance must be one tile, (rows, columns), got shape {tile.shape}")
        return self._solved_drop(tile, row_volts(volts, len(tile)), tolerance=1e-13)

    def _solved_drop(self, tile: Floats, volts: Floats, tolerance: float) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg  # slow to import

        root = np.sqrt(tile)

        # The unknowns are the devices' currents over ``root``, which makes Ohm's law symmetric and positive definite.
        def applied(scaled: NDArray) -> Floats:
            return scaled + (root * self._drop(root * scaled.reshape(tile.shape))).ravel()

        system = LinearOperator(shape=(tile.size, tile.size), matvec=applied, dtype=np.float64)
        scaled, failed = cg(system, (root * volts[:, None]).ravel(), rtol=tolerance, maxiter=20_000)
        if failed:
            raise ValueError(f"the voltages did not converge: {self} resists far more than the devices do")
        return self._drop(root * scaled.reshape(tile.shape))

    def _drop(self, currents: Floats) -> Floats:
        """The volts lost on the way to each device and back, when the devices carry ``currents``."""
        in_rows = currents[:, ::-1].cumsum(axis=1)[:, ::-1]
        in_columns = currents.cumsum(axis=0)
        there = self.driver * in_rows[:, :1] + self.row * in_rows.cumsum(axis=1)
        return there + self.sense * in_columns[-1] + self.column * in_columns[::-1].cumsum(axis=0)[::-1]

    def _shares(self, tile: Floats) -> tuple[Floats, Floats]:
        """The share of its row's voltage that each device sees, and the share of a change in its current that arrives.

        Each wire is solved alone, and the crossing wire then counts as a resistor in series with the device.
        """
        volts, along_row = (each.T for each in ladders.solve(tile.T.copy(), self.row, self.driver))
        arriving, along_column = (each[::-1] for each in ladders.solve(tile[::-1].copy(), self.column, self.sense))
        loaded = 1 + tile * (along_row + along_column)
        return volts * (1 + tile * along_row) / loaded, arriving * (1 + tile * along_column) / loaded

    def coupling(self, devices: Devices, *, to_outputs: bool) -> Coupling:
        """The current that each device draws or, ``to_outputs``, the part of that whose noise reaches its output."""
        found = Coupling(np.empty(devices.shape, np.float32), np.empty(devices.shape, np.float32))
        for plane, (rows, columns) in itertools.product(range(devices.shape[0]), devices.tiles()):
            tile = devices.conductance[plane, rows, columns].astype(np.float64)
            volts, arriving = self._shares(tile)
            weighted = tile * arriving if to_outputs else tile
            found.alone[plane, rows, columns] = weighted * volts
            if self.row or self.driver:
                together = 1 - self._solved_drop(tile, np.ones(len(tile)), tolerance=1e-5)
            else:  # driving all rows of a lone column is the same as driving it from its other end
                together = arriving
            found.together[plane, rows, columns] = weighted * together
        return found

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        for rows, columns in devices.tiles():
            devices.conductance[:, rows, columns] = self.transfer(devices.conductance[:, rows, columns])

    def loading(self, hardware: Tiled) -> float:
        """To first order, the share of the voltage that a full tile loses with every device in mid-window."""
        rows, columns = hardware.tile
        ohms = columns * (self.driver + self.row * columns / 3) + rows * (self.sense + self.column * rows / 3)
        return ohms * (hardware.device.g_on + hardware.device.g_off) / 2


def row_volts(volts: ArrayLike, rows: int) -> Floats:
    """``volts`` as one value for each row."""
    given = checks.finite("volts", volts)
    if given.shape not in ((), (rows,)):
        raise ValueError(f"volts must be one value, or one for each of {rows} rows, got shape {given.shape}")
    return np.full(rows, given)


def _tiles(conductance: ArrayLike) -> Floats:
    tiles = checks.finite("conductance", conductance)
    if tiles.ndim < 2 or tiles.size == 0:
        raise ValueError(f"conductance must have shape (..., rows, columns), got {tiles.shape}")
    if max(tiles.shape[-2:]) > LONGEST:
        raise ValueError(f"Wires solves tiles of up to {LONGEST} rows and columns, got {tiles.shape[-2:]}")
    if tiles.min() < 0:
        raise ValueError(f"conductance must not be negative, got {tiles.min()} S. Solve each polarity by itself")
    return tiles
