"""Classical templates whose settled output is known exactly. The object is +1, and the boundary is fixed at -1."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.simulation import Result, run
from crossbar_sim.cellular.template import CENTRE, Template

# A wave may wind for a million time constants. At 1 nF, a few thousand would drive the memristors to R_ON.
QUICK_CELL = Cell(capacitance=100e-15)


class Operation(NamedTuple):
    """A template with the initial state that it needs. Call it on an image, with any options of ``run``.

    A template that propagates from cell to cell runs on ``QUICK_CELL``, unless it is given another ``cell``.
    """

    template: Template
    initial: float | Literal["image"] = 0.0

    def __call__(self, image: ArrayLike, **options: Any) -> Result:
        if np.delete(self.template.a, CENTRE).any():
            options.setdefault("cell", QUICK_CELL)
        return run(self.template, image, initial=image if self.initial == "image" else self.initial, **options)


def threshold(level: float) -> Operation:
    """Marks where a grey image exceeds ``level``, which lies between -1 and 1."""
    if not -1 < level < 1:
        raise ValueError(f"level must lie between -1 and 1, got {level}")
    return Operation(Template(2, 0, -level), "image")


def _along_rows(left: float, centre: float, right: float) -> list[list[float]]:
    return [[0, 0, 0], [left, centre, right], [0, 0, 0]]


LIBRARY = {
    "edge": Operation(Template(1, (8, -1, -1), -1)),
    "corner": Operation(Template(1, (4, -1, -1), -5)),
    "dilate": Operation(Template(2, (1, 1, 1), 8)),
    "erode": Operation(Template(2, (1, 1, 1), -8)),
    "remove-isolated": Operation(Template(1, (8, 1, 1), -1)),
    "majority": Operation(Template(2, (1, 1, 1), 0)),
    "fill-holes": Operation(Template((3, 1, 0), 4, -1), 1.0),
    "shadow": Operation(Template(_along_rows(0, 2, 2), 2, 0), 1.0),
    "components": Operation(Template(_along_rows(1, 2, -1), 0, 0), "image"),
    "threshold": threshold(0),
}
