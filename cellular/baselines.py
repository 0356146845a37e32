"""Classical methods to compare with. Each is tuned on the training samples, inside the network's own processing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from skimage import feature, filters, morphology

from crossbar_sim.cellular import metrics
from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.library import LIBRARY
from crossbar_sim.cellular.processing import Processing, off_centre, resized
from crossbar_sim.cellular.samples import Sample, Task
from crossbar_sim.cellular.simulation import run
from crossbar_sim.cellular.template import Template

Response = Callable[
    ..., NDArray
]  # from a prepared input, (rows, columns, planes), and settings to a value for each cell
Grid = Mapping[str, Sequence[float]]

SCALES: Grid = {"size": (128, 160, 200, 250, 320), "blur": (0, 0.5, 0.8, 1.2, 1.7)}
TUNING_SIDE = 320  # pixels: gold images are compared at no more than this, or than the cells if those are finer


@dataclass(frozen=True)
class Baseline:
    """A tuned method, which marks where its response exceeds ``level``. Call it on a picture to get a mask."""

    response: Response
    settings: dict[str, float]
    level: float
    processing: Processing

    def output(self, u: NDArray) -> NDArray:
        """Positive for each marked cell of a prepared input. Like a network's, it places edges between cells too."""
        return self.response(np.atleast_3d(u), **self.settings) - self.level

    def __call__(self, picture: ArrayLike) -> NDArray[np.bool_]:
        return self.processing.finish(self.output(self.processing.prepare(picture)), np.shape(picture))


def _weighted(u: NDArray, colour: float) -> list[NDArray]:
    """The planes of ``u``, with those of colour scaled by ``colour``."""
    brightness, *colours = np.moveaxis(u, -1, 0)
    return [brightness, *(colour * plane for plane in colours)]


def _gradient(operator: Callable[[NDArray], NDArray], u: NDArray, colour: float) -> NDArray:
    return np.linalg.norm([operator(plane) for plane in _weighted(u, colour)], axis=0)


def _canny(u: NDArray, sigma: float, ratio: float, colour: float) -> NDArray:
    """The highest upper threshold at which Canny marks each cell, with the lower one ``ratio`` times that.

    In colour, each cell follows the plane whose gradient is steepest there.
    """
    planes = _weighted(u, colour)
    slopes = np.array([filters.sobel(filters.gaussian(plane, sigma)) for plane in planes])
    ridges = np.array([feature.canny(plane, sigma, 0, 0, mode="nearest") for plane in planes])
    strength = np.linalg.norm(slopes, axis=0) * np.choose(slopes.argmax(axis=0), ridges)
    return morphology.reconstruction(strength, strength / ratio)


def _standard(template: Template, u: NDArray, bias: float) -> NDArray:
    biased = Template(template.a, template.b, bias)
    return run(biased, u[..., 0], cell=Cell.standard(), boundary="zero-flux", duration=2).output


def _otsu(u: NDArray) -> NDArray:
    return u[..., 0] - filters.threshold_otsu(u[..., 0])


def _ellipse(u: NDArray) -> NDArray:
    return -off_centre(u.shape)


def _centred_threshold(u: NDArray, pull: float) -> NDArray:
    return u[..., 0] - pull * off_centre(u.shape) ** 2


class Classical(NamedTuple):
    """A response, and the values that are tried for its settings and, in rising order, for its level."""

    response: Response
    grid: Grid
    levels: ArrayLike = (0.0,)


_COLOUR: Grid = {"colour": (0, 0.6, 1, 1.4, 2)}
_SLOPES = np.geomspace(0.02, 2, 128)
METHODS: dict[Task, dict[str, Classical]] = {
    "edges": {
        "Sobel": Classical(partial(_gradient, filters.sobel), _COLOUR, _SLOPES),
        "Roberts": Classical(partial(_gradient, filters.roberts), _COLOUR, _SLOPES),
        "Prewitt": Classical(partial(_gradient, filters.prewitt), _COLOUR, _SLOPES),
        "Canny": Classical(_canny, {"sigma": (0, 0.5, 1, 2, 3), "ratio": (0.5, 0.75, 1), **_COLOUR}, _SLOPES),
        "Standard CNN": Classical(
            partial(_standard, LIBRARY["edge"].template), {"bias": (-np.geomspace(0.05, 8, 24)).tolist()}
        ),
    },
    "segment": {
        "Fixed ellipse": Classical(_ellipse, {}, np.linspace(-0.5, -0.1, 41)),
        "Otsu": Classical(_otsu, {}),
        "Centred threshold": Classical(
            _centred_threshold, {"pull": np.geomspace(1, 32, 11).tolist()}, np.linspace(-3, 1, 81)
        ),
        "Standard CNN": Classical(
            partial(_standard, LIBRARY["majority"].template), {"bias": np.linspace(-8, 8, 33).tolist()}
        ),
    },
}


def tune_baseline(
    task: Task, name: str, samples: Sequence[Sample], processing: Processing, *, rescale: bool = False
) -> Baseline:
    """The method with the settings that give the best FOM or Dice on ``samples``.

    The settings are changed one at a time, until no change helps. With ``rescale``, the size and the blur of
    ``processing`` are among them.
    """
    if name not in METHODS.get(task, ()):
        raise ValueError(f"the task {task!r} has the baselines {list(METHODS.get(task, ()))}, got {name!r}")
    method = METHODS[task][name]
    levels = np.asarray(method.levels)
    grid = {**method.grid, **(SCALES if rescale else {})}
    if not processing.colour and "colour" in grid:
        grid["colour"] = (0,)
    answers = [_Answer(sample, task, processing) for sample in samples]
    prepared = lru_cache(maxsize=2)(lambda chosen: [chosen.prepare(sample.picture) for sample in samples])

    @cache
    def trial(*values: float) -> tuple[float, Baseline]:
        settings = dict(zip(grid, values, strict=True))
        chosen = processing.replace(**{field: settings.pop(field) for field in SCALES if rescale})
        responses = (method.response(np.atleast_3d(u), **settings) for u in prepared(chosen))
        scores = np.mean([one.scores(found, levels) for one, found in zip(answers, responses, strict=True)], axis=0)
        return scores.max(), Baseline(method.response, settings, float(levels[scores.argmax()]), chosen)

    best, before = [values[len(values) // 2] for values in grid.values()], None
    while best != before:
        before = list(best)
        for place, values in enumerate(grid.values()):
            best[place] = max(values, key=lambda value: trial(*best[:place], value, *best[place + 1 :])[0])
    return trial(*best)[1]


class _Answer:
    """One sample's gold image, against which a response is scored at all levels at once."""

    def __init__(self, sample: Sample, task: Task, processing: Processing) -> None:
        shape = processing.replace(size=processing.size and max(processing.size, TUNING_SIDE)).shape(sample.gold.shape)
        credit = metrics.closeness(sample.gold) if task == "edges" else sample.gold
        self._credit = resized(credit, shape, Image.Resampling.BOX)
        self._area = sample.gold.mean() * self._credit.size
        self._score = metrics.merit if task == "edges" else metrics.dice_ratio

    def scores(self, response: NDArray, levels: NDArray) -> NDArray[np.float64]:
        enlarged = resized(response, self._credit.shape, Image.Resampling.LANCZOS)
        marked = enlarged > levels[0]
        highest_passed = np.searchsorted(levels, enlarged[marked]) - 1

        def total(weights: NDArray | None) -> NDArray:
            return np.bincount(highest_passed, weights, len(levels))[::-1].cumsum()[::-1]

        return self._score(total(self._credit[marked]), total(None), self._area)
