"""Running templates on images."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import InstanceOf

from crossbar_sim.cellular import integrators
from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.integrators import Arrays, Boundary, Drive
from crossbar_sim.cellular.pairs import Pairs
from crossbar_sim.cellular.template import CENTRE, ENTRIES, Template, bounded
from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels.cells import DEPTH
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.support.settings import Count, Part, Positive, settings

BISTABLE_TOLERANCE = 1e-6  # a cell with self-feedback above 1 only lingers between the rails, however slowly it moves
CALL_STEPS = 1 << 32  # cell steps between returns to Python, where Ctrl-C is heard
MOST_STEPS = 10**8
MOST_RECORDED = 1 << 28  # cell states in a trajectory


class SettlingWarning(UserWarning):
    """A cell array reached its time limit with outputs still changing."""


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
        Stop once settled, or else at this time. By default 100 + 8 (rows + columns), enough for a wave to cross.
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
        The converters' ranges. By default those at which nothing clips.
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


class Trajectory(NamedTuple):
    """Frames from the start to the end of a run, along the first axis. An array that has stopped repeats its last."""

    time: NDArray[np.float64]
    state: NDArray
    memristance: NDArray  # ohms


@dataclass(frozen=True)
class Result:
    """The end of a run. From ``run_swarm``, every field starts with an axis of templates and an axis of images."""

    state: NDArray
    time: Any
    """In time constants."""
    moving: Any
    """How many cells had not settled."""
    trajectory: Trajectory | None
    _flux: NDArray = field(repr=False)
    _cell: Cell = field(repr=False)

    @cached_property
    def output(self) -> NDArray:
        """The state, saturated at +-1."""
        return np.clip(self.state, -1, 1)

    @property
    def memristance(self) -> NDArray:
        """Each cell's, in ohms."""
        return _ohms(self._flux, self._cell)

    @property
    def settled(self) -> Any:
        """Whether no output was still changing."""
        return self.moving == 0


def run(template: Template, image: ArrayLike, *, initial: ArrayLike = 0.0, **options: Any) -> Result:
    """Run one template on one image until it settles, with a ``SettlingWarning`` if it does not.

    Parameters
    ----------
    image
        The input u, (rows, columns), usually from -1 to 1. A boolean image is +1 where true and -1 elsewhere.
    initial
        The state x(0): a number, or an array like ``image``.
    **options
        The fields of ``Options``.

    Examples
    --------
    >>> result = run(Template(1, (8, -1, -1), -1), np.ones((3, 3)))
    >>> result.output[1], result.settled
    (array([ 1., -1.,  1.], dtype=float32), True)
    """
    if not isinstance(template, Template):
        raise TypeError(f"template must be a Template, got {type(template).__name__}")
    u, chosen = _signal("image", image), Options(**options)
    if u.ndim != 2 or u.size == 0:
        raise ValueError(f"image must be grey, with shape (rows, columns), got {u.shape}")
    whole = simulate(np.array([[template.entries]]), u[None], _signal("initial", initial), chosen)
    path = whole.trajectory and Trajectory(*(frames[:, 0, 0] for frames in whole.trajectory))
    result = Result(whole.state[0, 0], whole.time.item(), whole.moving.item(), path, whole._flux[0, 0], chosen.cell)
    if result.moving and chosen.duration is None:
        message = f"{result.moving:,} of {u.size:,} cells had not settled after {result.time:g} time constants"
        warnings.warn(message, SettlingWarning, stacklevel=2)
    return result


def run_swarm(
    templates: Sequence[Template] | ArrayLike, images: ArrayLike, *, initial: ArrayLike = 0.0, **options: Any
) -> Result:
    """Run every template on every image. Each run stops by itself, and ``settled`` says how it ended.

    Parameters
    ----------
    templates
        Templates, or their entries as (templates, 19). With (templates, images, 19), each image has its own.
    images
        (images, rows, columns).
    initial
        Anything that broadcasts to (templates, images, rows, columns).
    **options
        The fields of ``Options``. Every run has the same ``seed``, so it equals ``run`` alone.
    """
    if isinstance(templates, Sequence):
        templates = np.array([one.entries if isinstance(one, Template) else one for one in templates])
    if isinstance(images, Sequence) and len(shapes := {np.shape(image) for image in images}) > 1:
        raise ValueError(f"images must all have one size, got {sorted(shapes)}")
    entries, u = bounded("templates", templates), _signal("images", images)
    if u.ndim != 3 or u.size == 0:
        raise ValueError(f"images must have shape (images, rows, columns), got {u.shape}")
    if entries.size == 0 or entries.shape[1:] not in ((ENTRIES,), (len(u), ENTRIES)):
        raise ValueError(f"templates must have shape (templates, 19) or (templates, {len(u)}, 19), got {entries.shape}")
    return simulate(entries.reshape(len(entries), -1, ENTRIES), u, _signal("initial", initial), Options(**options))


def simulate(entries: NDArray[np.float64], images: NDArray[np.float32], initial: ArrayLike, options: Options) -> Result:
    """``run_swarm`` for arrays that are known to be good. ``entries`` is (templates, 1 or images, 19)."""
    grid, size = (len(entries), len(images)), images.shape[1:]
    state = np.empty(grid + size, np.float64 if options.method == "rk4" else np.float32)
    try:
        state[...] = initial
    except ValueError:
        raise ValueError(f"initial has shape {np.shape(initial)}, which does not fit an image of {size}") from None
    entries = np.broadcast_to(entries, (*grid, ENTRIES)).reshape(-1, ENTRIES)
    step, steps = _schedule(entries, size, options)
    arrays = Arrays(
        options.cell,
        options.boundary,
        np.require(images, np.float32, ["C", "A", "W"]),
        np.arange(len(entries)) % len(images),
        entries,
        step,
        np.where(entries[:, CENTRE] > 1, min(options.tolerance, BISTABLE_TOLERANCE), options.tolerance),
        state.reshape(-1, *size),
        np.zeros((len(entries), *size), state.dtype),
        np.ones(len(entries), np.int64),
    )
    advance, flux = _integrator(arrays, options), arrays.flux.reshape(state.shape)
    taken, frames = np.zeros_like(steps), []
    stride = options.record or DEPTH * max(8, CALL_STEPS // (DEPTH * state.size))
    while True:
        if options.record:
            frames.append(((taken * step).reshape(grid), state.copy(), _ohms(flux, options.cell)))
            if (len(frames) - 2) * state.size > MOST_RECORDED:
                raise ValueError(f"record = {stride} keeps over {MOST_RECORDED:,} states: raise it, or run for less")
        left = (steps - taken) * (arrays.moving > 0 if options.duration is None else 1)
        if not left.any():
            break
        taken += advance(arrays, np.minimum(left, stride), options.duration is None)
    trajectory = Trajectory(*map(np.stack, zip(*frames, strict=True))) if frames else None
    return Result(state, (taken * step).reshape(grid), arrays.moving.reshape(grid), trajectory, flux, options.cell)


def _schedule(
    entries: NDArray[np.float64], size: tuple[int, ...], options: Options
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Each run's step, and the most steps that it may take."""
    step = np.full(len(entries), options.step) if options.step else integrators.stable_step(entries)
    if options.method == "rk4" and not options.step:
        step = np.minimum(step, 2 * math.sqrt(1 + options.cell.flux_limits[0])).clip(max=0.025)
    time = options.duration or options.max_time or 100 + 8 * sum(size)
    steps = np.ceil(time / step * (1 - 1e-12))
    if steps.max() > MOST_STEPS:
        raise ValueError(f"a time of {time:g} in steps of {step.min():g} is more than the {MOST_STEPS:,} steps allowed")
    return time / steps if options.duration else step, steps.astype(np.int64)


def _integrator(arrays: Arrays, options: Options) -> Any:
    if options.hardware is None and options.method == "euler":
        return integrators.advance_compiled
    hardware, boundary = options.hardware, options.boundary
    runs = zip(arrays.entries, (arrays.images[i] for i in arrays.image_of), strict=True)
    drives: list[Drive] = [
        Pairs(entries, image, boundary, hardware, options.calibration, options.per_cell, options.seed)
        if hardware
        else integrators.exact_drive(entries, image, boundary)
        for entries, image in runs
    ]
    return partial(integrators.advance_plainly, integrators.euler if hardware else integrators.rk4, drives)


def _signal(name: str, values: ArrayLike) -> NDArray[np.float32]:
    array = np.asarray(values)
    return np.where(array, np.float32(1), np.float32(-1)) if array.dtype == bool else bounded(name, array, np.float32)


def _ohms(flux: NDArray, cell: Cell) -> NDArray:
    device = cell.memristor
    return np.clip(np.sqrt(1 + flux) * device.initial, device.r_on, device.r_off)
