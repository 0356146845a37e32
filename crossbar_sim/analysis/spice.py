"""A tile as a SPICE netlist."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects import Wires


def netlist(conductance: NDArray[np.float64], volts: NDArray[np.float64], wires: Wires) -> str:
    """The operating point of a tile, (rows, columns) in siemens, with ``volts`` on its rows."""
    rows, columns = conductance.shape
    lines = [
        f"crossbar-sim tile: {rows} rows, {columns} columns",
        "* VIN<i> drives row i. RM<i>_<j> is a device. The current in VOUT<j> is the output of column j.",
    ]
    on_row, on_column = {}, {}
    for i, value in enumerate(volts.tolist()):
        lines.append(f"VIN{i} in{i} 0 DC {value!r}")
        steps = [(f"d{i}", wires.driver), *((f"r{i}_{j}", wires.row) for j in range(columns))]
        on_row[i] = list(_wire(f"in{i}", steps, lines))[1:]
    for j in range(columns):
        lines.append(f"VOUT{j} out{j} 0 DC 0")
        steps = [(f"s{j}", wires.sense), *((f"c{i}_{j}", wires.column) for i in reversed(range(rows)))]
        on_column[j] = list(_wire(f"out{j}", steps, lines))[:0:-1]
    for i, j in np.argwhere(conductance > 0).tolist():
        lines.append(f"RM{i}_{j} {on_row[i][j]} {on_column[j][i]} {1 / float(conductance[i, j])!r}")
    lines += [".op", "* For another simulator than ngspice, delete from .control to .endc.", ".control"]
    lines += ["set numdgt=15", "run", *(f"print i(VOUT{j})" for j in range(columns)), "quit", ".endc", ".end", ""]
    return "\n".join(lines)


def _wire(node: str, steps: list[tuple[str, float]], lines: list[str]) -> Iterator[str]:
    """Add resistors in series from ``node`` to ``lines``, and yield the node after each.

    SPICE has no resistor of zero ohms, so there the two nodes are one.
    """
    for name, ohms in steps:
        if ohms:
            lines.append(f"R{name.upper()} {node} {name} {ohms!r}")
            node = name
        yield node
