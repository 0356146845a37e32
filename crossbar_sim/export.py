"""The physical tiles of a programmed array, as conductances and as SPICE netlists."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.analysis import spice
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.effects import Stage, Wires
from crossbar_sim.effects.wires import row_volts
from crossbar_sim.programming import writing
from crossbar_sim.support import files

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Tile:
    """One physical array: linear devices as programmed and aged, and their wires. No converters and no read noise.

    Attributes
    ----------
    plane
        Its place in ``Crossbar.conductances``: for pairs, 0 is positive and 1 negative.
    rows, columns
        The inputs and outputs that it serves.
    conductance
        (rows, columns), in siemens.
    v_read
        The volts on every row, where a method is given no ``volts``.
    """

    plane: int
    rows: slice
    columns: slice
    conductance: Floats = field(repr=False)
    wires: Wires
    v_read: float

    def currents(self, volts: ArrayLike | None = None) -> Floats:
        """The amperes out of each column. ``volts`` is one value, or one for each row."""
        return self._volts(volts) @ self.wires.transfer(self.conductance)

    def voltage_drop(self, volts: ArrayLike | None = None) -> Floats:
        """(rows, columns): the volts that each device loses to the wires."""
        return self.wires.voltage_drop(self.conductance, self._volts(volts))

    def netlist(self, volts: ArrayLike | None = None) -> str:
        """A SPICE netlist. ``ngspice -b`` runs it, and prints each column's current."""
        return spice.netlist(self.conductance, self._volts(volts), self.wires)

    def save_netlist(self, path: str | os.PathLike[str], volts: ArrayLike | None = None) -> None:
        """Write ``netlist`` to a file."""
        with files.replacing(path) as temporary:
            temporary.write_text(self.netlist(volts), encoding="ascii")

    def _volts(self, volts: ArrayLike | None) -> Floats:
        return row_volts(self.v_read if volts is None else volts, len(self.conductance))


def tiles(array: Crossbar) -> list[Tile]:
    """Every physical tile of ``array``: plane by plane, and within a plane row by row."""
    wires = Wires(0, 0)
    for effect in array.hardware.all_effects:
        if isinstance(effect, Wires):
            wires = effect
        elif effect.stage in (Stage.WIRES, Stage.CURVE):
            raise ValueError(f"{type(effect).__name__} cannot be exported: a tile holds linear devices and Wires only")
    return _tiles(array, wires)


def _tiles(array: Crossbar, wires: Wires) -> list[Tile]:
    hardware = array.hardware
    planes = array.programmed.written.conductances
    places = list(writing.nominal_devices(planes, hardware, array.convolution.groups).tiles())
    return [
        Tile(
            plane=plane,
            rows=rows,
            columns=columns,
            conductance=conductance[rows, columns].astype(np.float64),
            wires=wires,
            v_read=hardware.v_read,
        )
        for plane, conductance in enumerate(planes)
        for rows, columns in places
    ]


def save_conductances(array: Crossbar, path: str | os.PathLike[str]) -> None:
    """Write the devices' conductances in siemens, without the wires.

    A ``.npy`` file holds (planes, inputs, outputs). A ``.csv`` file has a line for each device, with its plane, input
    and output, and its place in ``tiles(array)``.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".npy"):
        raise ValueError(f"{path} must end in .csv or .npy")
    with files.replacing(path) as temporary, temporary.open("wb") as file:
        if suffix == ".npy":
            np.save(file, np.stack(array.conductances))
            return
        file.write(b"tile,plane,input,output,conductance (S)\n")
        for number, tile in enumerate(_tiles(array, Wires(0, 0))):
            lines = np.column_stack([*np.mgrid[tile.rows, tile.columns].reshape(2, -1), tile.conductance.ravel()])
            np.savetxt(file, lines, fmt=f"{number},{tile.plane},%d,%d,%.9g")
