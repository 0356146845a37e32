"""Single wires of a tile, each taken alone: a chain of resistors with a device to ground at every node."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import kernel

Floats = NDArray[np.float64]


@kernel()
def solve(conductance: Floats, segment: float, source: float) -> tuple[Floats, Floats]:
    """For wires (nodes, wires) that are driven with one volt through ``source`` ohms, before their first segment.

    Returns each node's voltage, and the resistance that the rest of the wire shows to that node's device.
    """
    nodes, wires = conductance.shape
    beyond = np.zeros((nodes, wires))  # the conductance of all that follows a node
    for node in range(nodes - 1, 0, -1):
        for wire in range(wires):
            load = beyond[node, wire] + conductance[node, wire]
            beyond[node - 1, wire] = load / (1 + segment * load)

    volts, resistance = np.empty((nodes, wires)), np.empty((nodes, wires))
    before = np.full(wires, source)  # the resistance of all that precedes a node
    for node in range(nodes):
        for wire in range(wires):
            load = beyond[node, wire] + conductance[node, wire]
            if node == 0:
                volts[node, wire] = 1 / (1 + (source + segment) * load)
            else:
                volts[node, wire] = volts[node - 1, wire] / (1 + segment * load)
            behind = before[wire] + segment
            resistance[node, wire] = behind / (1 + behind * beyond[node, wire])
            before[wire] = behind / (1 + behind * conductance[node, wire])
    return volts, resistance
