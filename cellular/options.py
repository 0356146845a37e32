"""The settings of one run of a cell array."""

from dataclasses import KW_ONLY, field
from typing import Literal

from pydantic import InstanceOf

from crossbar_sim.cellular.boundaries import Boundary
from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.template import bounded
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.support.settings import Count, Part, Positive, settings


@settings
class Options(Part, kind="Options"):
    """The keywords of ``run`` and ``run_swarm``. Times are in units of the cell's ``time_constant``.

    Parameters
    ----------
    boundary
        The input and output of the cells outside the array: a number, "zero-flux" or "periodic".
    cell
        The capacitor and the memristor.
    max_time
        Stop once settled, or else at this time. By default an array runs until it settles or is seen to oscillate.
    duration
        Run for exactly this long, settled or not.
    step
        By default, one that is stable for the template. It is shortened to divide ``duration``.
    method
        "euler" is compiled, in float32. "rk4" is a slow check on it, in float64.
    tolerance
        An array has settled when no output is further than this from where its present drive would leave it.
    record
        Keep the state and the memristance after every so many steps.
    hardware
        Computes A*y + B*u + z on memristor pairs, through its converters and effects.
    per_cell
        Whether each cell has pairs of its own, drawn separately. Otherwise all cells share one set.
    calibration
        The converters' ranges. By default they follow from the template alone.
    seed
        Fixes the pairs and their read noise.
    """

    _: KW_ONLY
    boundary: Boundary = -1.0
    cell: Cell = field(default_factory=Cell)
    max_time: Positive | None = None
    duration: Positive | None = None
    step: Positive | None = None
    method: Literal["euler", "rk4"] = "euler"
    tolerance: Positive = 1e-4
    record: Count | None = None
    hardware: InstanceOf[Hardware] | None = None
    per_cell: bool = False
    calibration: InstanceOf[Calibration] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.boundary, str):
            bounded("boundary", self.boundary)
        if self.max_time and self.duration:
            raise ValueError(f"give max_time or duration, not both: got {self.max_time} and {self.duration}")
        if self.hardware is None and (self.per_cell or self.calibration):
            raise ValueError("per_cell and calibration would change nothing without hardware")
        if self.hardware and self.method == "rk4":
            raise ValueError("method = 'rk4' needs a smooth drive, so it cannot be used with hardware")
