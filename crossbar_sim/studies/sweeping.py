"""Scoring a model on every chip of a study."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from crossbar_sim import models
from crossbar_sim.devices.write_verify import WriteWarning
from crossbar_sim.hardware import Hardware
from crossbar_sim.models.processors import checked_device
from crossbar_sim.models.structure import Selector
from crossbar_sim.runs import journal, runner
from crossbar_sim.studies import grid
from crossbar_sim.studies.results import COSTS, Results
from crossbar_sim.studies.study import Study

if TYPE_CHECKING:
    from distributed import Client

Metric = Callable[[nn.Module], Any]


class FailureWarning(UserWarning):
    """Some chips of a sweep have an error and no score."""


def sweep(
    study: Study,
    model: nn.Module,
    metric: Metric,
    *,
    calibration: Any = None,
    digital: Selector | Iterable[Selector] = (),
    fold_batchnorm: bool = False,
    device: str | torch.device = "cpu",
    out: str | os.PathLike[str] | None = None,
    client: "Client | None" = None,
    progress: Callable[[int, int], None] | None = None,
) -> Results:
    """Put ``model`` on each chip at each point of ``study``, and score it.

    Parameters
    ----------
    metric
        From a chip to a number, or to a mapping of names to numbers. What it raises is recorded, and the rest go on.
    calibration, digital, fold_batchnorm
        As for ``convert``. Points whose ``calibration_fields`` agree share one calibration.
    device
        Where each chip is when ``metric`` gets it: "cpu", "cuda" or "cuda:N". It is programmed on the CPU.
    out
        A folder in which each chip's result is saved at once. The same sweep goes on there from where it stopped, and
        any other gets a new subfolder. By default nothing is saved.
    client
        A Dask client. By default the work is done in this process.
    progress
        Is called with the number of chips done, and of all chips.
    """
    if not (isinstance(study, Study) and isinstance(model, nn.Module) and callable(metric)):
        given = ", ".join(type(value).__name__ for value in (study, model, metric))
        raise TypeError(f"sweep takes a Study, a torch.nn.Module and a function of a chip, got {given}")
    device = checked_device(device)
    points = study.points()
    if calibration is None and (study.costs or any(point.dac_bits or point.adc_bits for point in points)):
        raise ValueError("calibration is needed, for the converters' ranges or for costs: pass some typical inputs")
    options = {
        "calibration": list(calibration) if isinstance(calibration, Iterator) else calibration,
        "digital": [digital] if isinstance(digital, str | type) else list(digital),
        "fold_batchnorm": fold_batchnorm,
    }
    essence = study.replace(threshold=None)
    job = _Job(essence, points, model, metric, options, device)
    order = sorted(range(len(points)), key=lambda point: _calibration_key(points[point]))
    keys = [(point, chip) for point in order for chip in range(study.chips)]
    axes = {name: [grid.label(value) for value in values] for name, values in study.grid.items()}
    unit_costs = study.unit_costs.describe() if study.costs else ""

    if out is None:
        outcomes = {}
        with closing(runner.run(job, keys, client)) as finished:
            for key, outcome in finished:
                outcomes[key] = outcome
                if progress:
                    progress(len(outcomes), len(keys))
        results = Results.of(axes, outcomes, None, unit_costs)
    else:
        manifest = {"study": essence.to_table(), "axes": axes, "device": str(device), "unit costs": unit_costs}
        with journal.start(out, manifest, job) as run:
            results = Results.of(axes, run.gather(job, keys, client, progress), run.folder.path, unit_costs)
            results.save(run.folder.path, study.threshold)
    if len(failed := results.failures):
        message = f"{len(failed):,} of {len(keys):,} chips failed, the first with {failed['error'].iloc[0]}"
        warnings.warn(message, FailureWarning, stacklevel=2)
    return results


def _calibration_key(hardware: Hardware) -> str:
    return repr(hardware.calibration_fields())


class _Job:
    """All that a worker needs. It keeps its latest calibrated chip, as tasks come in order of calibration."""

    def __init__(
        self,
        study: Study,
        points: list[Hardware],
        model: nn.Module,
        metric: Metric,
        options: dict[str, Any],
        device: torch.device,
    ) -> None:
        self.study = study
        self.points = points
        self.model = model
        self.metric = metric
        self.options = options
        self.device = device
        self.latest: tuple[str, nn.Module] | None = None

    def calibrated(self, hardware: Hardware) -> nn.Module:
        key = _calibration_key(hardware)
        if self.latest is None or self.latest[0] != key:
            self.latest = None  # frees the old chip before the new one is made
            self.latest = (
                key,
                models.convert(self.model, hardware.replace(effects=[], age=0, write=None), **self.options),
            )
        return self.latest[1]

    def __call__(self, key: tuple[int, int]) -> dict[str, float]:
        point, number = key
        hardware = self.points[point]
        seed = self.study.chip_seed(number)
        with warnings.catch_warnings(action="ignore", category=WriteWarning):  # the row counts them
            chip = models.reprogram(self.calibrated(hardware), hardware, seed=seed)
        extras: dict[str, float] = {}
        if hardware.write:
            devices, pulses, unconverged, _ = models.writes(chip)
            extras |= {"pulses per device": pulses / devices, "unconverged": unconverged / devices}
        if self.study.costs:
            costs = models.costs(chip, self.options["calibration"], self.study.unit_costs)
            extras |= {name: float(costs[name].sum()) for name in COSTS}
        scores = _scores(self.metric(chip.to(self.device)))
        if taken := scores.keys() & {"chip", "error", *self.study.grid, *extras}:
            raise ValueError(f"the metric gives {sorted(taken)}, but the table has such a column already")
        return scores | extras


def _scores(given: Any) -> dict[str, float]:
    try:
        named = given.items() if isinstance(given, Mapping) else [("score", given)]
        scores = {str(name): float(value) for name, value in named}
    except (TypeError, ValueError, RuntimeError):
        scores = {}
    if not scores or not all(map(math.isfinite, scores.values())):
        raise ValueError(f"the metric must give a finite number or a mapping of them, got {given!r:.200}")
    return scores
