"""Classical methods to compare with. Each is tuned on the training samples, inside the network's own processing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage import feature, filters

from crossbar_sim.cellular import costs
from crossbar_sim.cellular.cell import Cell
from crossbar_sim.cellular.library import LIBRARY
from crossbar_sim.cellular.processing import Processing, off_centre
from crossbar_sim.cellular.samples import Sample, Task
from crossbar_sim.cellular.simulation import run
from crossbar_sim.cellular.template import Template

Marker = Callable[..., NDArray[np.bool_]]  # from a prepared input and settings to marked cells


@dataclass(frozen=True)
class Baseline:
    """A tuned method. Call it on a picture to get a mask."""

    marker: Marker
    settings: dict[str, float]
    processing: Processing

    def output(self, u: NDArray) -> NDArray:
        """+1 or -1 for each cell of a prepared input."""
        return np.where(self.marker(u, **self.settings), np.float32(1), np.float32(-1))

    def __call__(self, picture: ArrayLike) -> NDArray[np.bool_]:
        return self.processing.finish(self.output(self.processing.prepare(picture)), np.shape(picture))


def _gradient(operator: Callable[[NDArray], NDArray], u: NDArray, level: float) -> NDArray[np.bool_]:
    return operator(u) > level


def _canny(u: NDArray, sigma: float, high: float, ratio: float) -> NDArray[np.bool_]:
    level = high / np.hypot(1, sigma)  # smoothing lowers the slope of a step
    return feature.canny(u, sigma, ratio * level, level, mode="nearest")


def _standard(template: Template, u: NDArray, bias: float) -> NDArray[np.bool_]:
    fixed = Template(template.a, template.b, bias)
    return run(fixed, u, cell=Cell.standard(), boundary="zero-flux", duration=2).state > 0


def _otsu(u: NDArray) -> NDArray[np.bool_]:
    return u > filters.threshold_otsu(u)


def _ellipse(u: NDArray, radius: float) -> NDArray[np.bool_]:
    return off_centre(u.shape) <= radius


def _centred_threshold(u: NDArray, pull: float, level: float) -> NDArray[np.bool_]:
    return u - pull * off_centre(u.shape) ** 2 > level


_LEVELS: dict[str, Iterable[float]] = {"level": np.geomspace(0.02, 1, 48)}
METHODS: dict[Task, dict[str, tuple[Marker, dict[str, Iterable[float]]]]] = {
    "edges": {
        "Sobel": (partial(_gradient, filters.sobel), _LEVELS),
        "Roberts": (partial(_gradient, filters.roberts), _LEVELS),
        "Prewitt": (partial(_gradient, filters.prewitt), _LEVELS),
        "Canny": (_canny, {"sigma": (0, 1, 2, 3), "high": np.geomspace(0.4, 5, 16), "ratio": (0.5, 0.8)}),
        "Standard CNN": (partial(_standard, LIBRARY["edge"].template), {"bias": -np.geomspace(0.02, 8, 48)}),
    },
    "segment": {
        "Fixed ellipse": (_ellipse, {"radius": np.linspace(0.1, 0.5, 41)}),
        "Otsu": (_otsu, {}),
        "Centred threshold": (_centred_threshold, {"pull": np.geomspace(1, 32, 11), "level": np.linspace(-3, 1, 41)}),
        "Standard CNN": (partial(_standard, LIBRARY["majority"].template), {"bias": np.linspace(-8, 8, 33)}),
    },
}


def tune_baseline(task: Task, name: str, samples: Sequence[Sample], processing: Processing) -> Baseline:
    """The method with the settings, from a grid, that give the best FOM or Dice on ``samples``."""
    if name not in METHODS.get(task, ()):
        raise ValueError(f"the task {task!r} has the baselines {list(METHODS.get(task, ()))}, got {name!r}")
    (marker, grid), groups = METHODS[task][name], costs.batches(samples, processing)
    cost = costs.COSTS["fom" if task == "edges" else "dice"]

    def total(baseline: Baseline) -> float:
        return sum(cost(np.stack([baseline.output(u) for u in batch.inputs]), batch).sum() for batch in groups)

    choices = (dict(zip(grid, map(float, values), strict=True)) for values in product(*grid.values()))
    return min((Baseline(marker, settings, processing) for settings in choices), key=total)
