"""Making and scoring one chip of a study."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from crossbar_sim import models
from crossbar_sim.devices.write_verify import WriteWarning
from crossbar_sim.models import structure
from crossbar_sim.studies import points, remedies, witness
from crossbar_sim.studies.points import Point
from crossbar_sim.studies.results import COSTS, RESERVED, WRITES
from crossbar_sim.studies.study import Study

Metric = Callable[[nn.Module], Any]
Task = tuple[str, int]  # a point's key, and the number of a chip

FLOAT: Task = "float", 0


def calibration_key(point: Point) -> str:
    """Points with the same key share one calibration."""
    return repr((point.hardware.calibration_fields(), point.options))


class Scorer:
    """All that a worker needs. It keeps its latest calibrated chip, as tasks come in order of calibration.

    ``options`` are those of ``convert``.
    """

    def __init__(
        self, study: Study, model: nn.Module, metric: Metric, options: dict[str, Any], device: torch.device
    ) -> None:
        self.study = study
        self.points = {points.key(point.labels): point for point in study.plan().valid}
        self.model = model
        self.metric = metric
        self.options = options
        self.device = device
        self._latest: tuple[str, nn.Module] | None = None

    def chip(self, point: Point, number: int) -> nn.Module:
        """Chip ``number`` at a point, with the point's remedy."""
        seed, key = self.study.chip_seed(number), calibration_key(point)
        with warnings.catch_warnings(action="ignore", category=WriteWarning):  # the row counts them
            if self._latest and self._latest[0] == key:
                chip = models.reprogram(self._latest[1], point.hardware, seed=seed)
            else:
                self._latest = None  # frees the old chip before the new one is made
                options = self.options | point.options
                self._latest = key, models.convert(self.model, point.hardware, seed=seed, **options)
                chip = structure.duplicate(self._latest[1])
        treat = remedies.named(point.remedy).treat
        return treat(chip, self.options["calibration"]) if treat else chip

    def score(self, model: nn.Module) -> witness.Outcome:
        """What the metric gives for a chip, or for a copy of the float model."""
        return witness.witnessed(model.to(self.device), lambda moved: _numbers(self.metric(moved)))

    def __call__(self, task: Task) -> witness.Outcome:
        if task == FLOAT:
            return self.score(structure.float_copy(self.model))
        point = self.points[task[0]]
        chip = self.chip(point, task[1])
        extras: dict[str, float] = {}
        if point.hardware.write:
            devices, pulses, unconverged, _ = models.writes(chip)
            extras |= dict(zip(WRITES, (pulses / devices, unconverged / devices), strict=True))
        if self.study.costs:
            costs = models.costs(chip, self.options["calibration"], self.study.unit_costs)
            extras |= {name: float(costs[name].sum()) for name in COSTS}
        outcome = self.score(chip)
        if taken := outcome["scores"].keys() & {*RESERVED, *self.study.grid, *extras}:
            raise ValueError(f"the metric gives {sorted(taken)}, but the table has such a column already")
        return outcome | {"scores": outcome["scores"] | extras}


def _numbers(given: Any) -> dict[str, float]:
    try:
        named = given.items() if isinstance(given, Mapping) else [("score", given)]
        scores = {str(name): float(value) for name, value in named}
    except TypeError, ValueError, RuntimeError:
        scores = {}
    if not scores or not all(map(math.isfinite, scores.values())):
        raise ValueError(f"the metric must give a finite number or a mapping of them, got {given!r:.200}")
    return scores
