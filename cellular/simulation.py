"""Running templates on images."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.cellular import drives, integrators, pairs
from crossbar_sim.cellular.bank import TAPS, Bank, Layer
from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.options import Options
from crossbar_sim.cellular.stepping import MOST_STEPS, Stepper
from crossbar_sim.cellular.template import ENTRIES, Template, bounded

BISTABLE_TOLERANCE = 1e-6  # a cell with self-feedback above 1 only lingers between the rails, however slowly it moves
MOST_COUPLED = 1 << 27  # cells in all planes of a bank's array: each takes about 30 bytes
DRIFTED = 0.5  # the fall in memristance, as a fraction of M(0), beyond which a saturated cell may lose its hold


class SettlingWarning(UserWarning):
    """A cell array stopped with outputs still changing, or took so long that its memristors changed its result."""


class Trajectory(NamedTuple):
    """Frames from the start to the end of a run, along the first axis. An array that has stopped repeats its last."""

    time: NDArray[np.float64]
    state: NDArray
    memristance: NDArray  # ohms


@dataclass(frozen=True)
class Result:
    """The end of a run. From ``run_swarm``, every field starts with an axis of templates and an axis of images.

    The state of a ``Bank`` ends with an axis of planes.
    """

    state: NDArray
    time: Any
    """In time constants."""
    moving: Any
    """How many cells had not settled."""
    trajectory: Trajectory | None
    _flux: NDArray = field(repr=False)
    _cell: Cell = field(repr=False)
    oscillating: Any = False
    """Whether the run was stopped because its outputs kept going back and forth."""

    @cached_property
    def output(self) -> NDArray:
        """The state, saturated at +-1."""
        return np.clip(self.state, -1, 1)

    @property
    def memristance(self) -> NDArray:
        """Each cell's, in ohms."""
        return self._cell.ohms(self._flux)

    @property
    def settled(self) -> Any:
        """Whether no output was still changing."""
        return self.moving == 0


def run(template: Layer, image: ArrayLike, *, initial: ArrayLike = 0.0, **options: Any) -> Result:
    """Run a ``Template`` or a ``Bank`` on one image until it settles, with a ``SettlingWarning`` if it does not.

    Parameters
    ----------
    image
        The input u, usually from -1 to 1: (rows, columns), or for a bank (rows, columns, inputs). A boolean image is +1
        where true and -1 elsewhere.
    initial
        The state x(0): a number, an array (rows, columns), or for a bank (rows, columns, planes).
    **options
        The fields of ``Options``.

    Examples
    --------
    >>> result = run(Template(1, (8, -1, -1), -1), np.ones((3, 3)))
    >>> result.output[1], result.settled
    (array([ 1., -1.,  1.], dtype=float32), True)
    """
    if not isinstance(template, Layer):
        raise TypeError(f"template must be a Template or a Bank, got {type(template).__name__}")
    chosen = Options(**options)
    inputs = _inputs_of(template, _signal("image", image))
    start = _signal("initial", initial)
    cells = inputs.shape[:2]
    if isinstance(template, Bank):
        cells += (template.planes,)
        start = start[..., None] if start.ndim == 2 else start
        if math.prod(cells) > MOST_COUPLED:
            raise ValueError(f"a bank takes at most {MOST_COUPLED:,} cells in all its planes, got {math.prod(cells):,}")
    entries = np.reshape(template.entries, (1, template.planes, -1))
    result = _result(_integrate(entries, inputs[None], _filled(cells, start, chosen), chosen), (), cells)
    if chosen.duration is None and (trouble := _trouble(result, chosen)):
        warnings.warn(trouble, SettlingWarning, stacklevel=2)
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
        if any(isinstance(one, Bank) for one in templates):
            raise TypeError("run_swarm takes templates of one plane: give each Bank to run")
        templates = np.array([one.entries if isinstance(one, Template) else one for one in templates])
    if isinstance(images, Sequence) and len(shapes := {np.shape(image) for image in images}) > 1:
        raise ValueError(f"images must all have one size, got {sorted(shapes)}")
    entries = bounded("templates", templates)
    u = _signal("images", images)
    if u.ndim != 3 or u.size == 0:
        raise ValueError(f"images must have shape (images, rows, columns), got {u.shape}")
    if entries.size == 0 or entries.shape[1:] not in ((ENTRIES,), (len(u), ENTRIES)):
        raise ValueError(f"templates must have shape (templates, 19) or (templates, {len(u)}, 19), got {entries.shape}")
    return simulate(entries.reshape(len(entries), -1, ENTRIES), u, _signal("initial", initial), Options(**options))


def simulate(
    entries: NDArray[np.float64],
    images: NDArray[np.float32],
    initial: ArrayLike,
    options: Options,
    chips: Sequence[int] = (),
) -> Result:
    """``run_swarm`` for arrays that are known to be good. ``entries`` is (templates, 1 or images, 19).

    In hardware, the runs take the seeds in ``chips`` in rotation.
    """
    grid = len(entries), len(images)
    state = _filled(grid + images.shape[1:], initial, options)
    each = np.broadcast_to(entries, (*grid, ENTRIES)).reshape(-1, 1, ENTRIES)
    return _result(_integrate(each, images[..., None], state, options, chips), grid, images.shape[1:])


def _integrate(
    entries: NDArray[np.float64], images: NDArray, state: NDArray, options: Options, chips: Sequence[int] = ()
) -> Stepper:
    """Run layers, (runs, planes, entries), on ``images``, (any, rows, columns, inputs), which they take in rotation."""
    runs, planes, _ = entries.shape
    size = images.shape[1:3]
    feedback = entries[..., : planes * TAPS].reshape(runs, planes, planes, 3, 3)
    bistable = (feedback[..., 1, 1].diagonal(axis1=1, axis2=2) > 1).any(axis=1)
    step, steps = _schedule(feedback, size, options)
    arrays = integrators.Arrays(
        cell=options.cell,
        until_settled=options.duration is None,
        step=step,
        tolerance=np.where(bistable, min(options.tolerance, BISTABLE_TOLERANCE), options.tolerance),
        state=state.reshape(runs, *size, planes),
        flux=np.zeros((runs, *size, planes), state.dtype),
        moving=np.ones(runs, np.int64),
    )
    stepper = Stepper(arrays, _integrator(entries, images, options, chips or [options.seed]), options.record)
    stepper.run_for(steps)
    if options.duration is None and options.max_time is None:
        stepper.run_on()
    return stepper


def crossing_time(size: tuple[int, ...]) -> float:
    """Long enough for a wave to cross an array, and so for all but a winding one to settle."""
    return 100 + 8 * (size[0] + size[1])


def _schedule(
    feedback: NDArray[np.float64], size: tuple[int, ...], options: Options
) -> tuple[NDArray[np.float64], integrators.Steps]:
    """Each run's step, and how many steps its time allows."""
    step = np.full(len(feedback), options.step) if options.step else integrators.stable_step(feedback)
    if options.method == "rk4" and not options.step:
        step = np.minimum(step, 2 * math.sqrt(1 + options.cell.flux_limits[0])).clip(max=0.025)
    time = options.duration or options.max_time or crossing_time(size)
    steps = integrators.steps_in(time, step)
    if steps.max() > MOST_STEPS:
        raise ValueError(f"a time of {time:g} in steps of {step.min():g} is more than the {MOST_STEPS:,} steps allowed")
    return time / steps if options.duration else step, steps.astype(np.int64)


def _integrator(
    entries: NDArray[np.float64], images: NDArray, options: Options, chips: Sequence[int]
) -> integrators.Advance:
    if entries.shape[1:] == (1, ENTRIES) and options.hardware is None and options.method == "euler":
        return integrators.compiled(entries[:, 0], images[..., 0], options.boundary)

    def drive(layer: NDArray[np.float64], image: NDArray, seed: int) -> drives.Drive:
        if options.hardware:
            chip = pairs.Chip(options.hardware, seed, calibration=options.calibration, per_cell=options.per_cell)
            return pairs.on_pairs(layer, image, options.boundary, chip)
        exact = drives.in_float64 if options.method == "rk4" else drives.on_ideal_crossbars
        return exact(layer, image, options.boundary)

    method = integrators.rk4 if options.method == "rk4" else integrators.euler
    return integrators.driven(method, list(map(drive, entries, cycle(images), cycle(chips))))


def _result(stepper: Stepper, grid: tuple[int, ...], cells: tuple[int, ...]) -> Result:
    """The end of the runs, which are laid out as ``grid``. Without a grid, each run's figures are plain numbers."""

    def of_each_run(values: NDArray) -> Any:
        return values.reshape(grid) if grid else values.item()

    arrays = stepper.arrays
    trajectory = None
    if stepper.frames:
        times, states, fluxes = map(np.stack, zip(*stepper.frames, strict=True))
        trajectory = Trajectory(
            time=times.reshape(-1, *grid),
            state=states.reshape(-1, *grid, *cells),
            memristance=arrays.cell.ohms(fluxes).reshape(-1, *grid, *cells),
        )
    return Result(
        state=arrays.state.reshape(grid + cells),
        time=of_each_run(stepper.time),
        moving=of_each_run(arrays.moving),
        oscillating=of_each_run(stepper.oscillating),
        trajectory=trajectory,
        _flux=arrays.flux.reshape(grid + cells),
        _cell=arrays.cell,
    )


def _trouble(result: Result, options: Options) -> str | None:
    """What is wrong with a run that was to go on until it settled, if anything."""
    if result.moving:
        cells = f"{result.moving:,} of {result.state.size:,} cells had not settled after {result.time:g} time constants"
        return f"the array oscillates: {cells}" if result.oscillating else cells
    if result.time > crossing_time(result.state.shape):
        lowest = float(result.memristance.min())
        if lowest < (1 - DRIFTED) * options.cell.memristor.initial:
            return (
                f"the array took {result.time:g} time constants to settle, in which memristors fell to {lowest:.0f} "
                "ohms. That may have changed its outputs: a cell with a smaller capacitance drifts less"
            )
    return None


def _inputs_of(layer: Layer, image: NDArray[np.float32]) -> NDArray[np.float32]:
    """``image`` as (rows, columns, inputs)."""
    inputs = image[..., None] if image.ndim == 2 else image
    if inputs.shape[2:] != (layer.inputs,) or inputs.size == 0:
        wanted = "be grey, with shape (rows, columns)"
        if layer.inputs > 1:
            wanted = f"have a plane for each input, with shape (rows, columns, {layer.inputs})"
        raise ValueError(f"image must {wanted}, got {image.shape}")
    return inputs


def _filled(shape: tuple[int, ...], initial: ArrayLike, options: Options) -> NDArray:
    state = np.empty(shape, np.float64 if options.method == "rk4" else np.float32)
    try:
        state[...] = initial
    except ValueError:
        raise ValueError(f"initial has shape {np.shape(initial)}, which does not fit cells of shape {shape}") from None
    return state


def _signal(name: str, values: ArrayLike) -> NDArray[np.float32]:
    array = np.asarray(values)
    return np.where(array, np.float32(1), np.float32(-1)) if array.dtype == bool else bounded(name, array, np.float32)
