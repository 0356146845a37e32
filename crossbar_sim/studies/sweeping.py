"""Scoring a model on every chip of a study."""

import json
import os
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from crossbar_sim.models.processors import checked_device
from crossbar_sim.models.structure import Selector
from crossbar_sim.runs import journal, runner
from crossbar_sim.studies import resuming, workloads
from crossbar_sim.studies.results import OVERVIEW, Results
from crossbar_sim.studies.scoring import FLOAT, Metric, Scorer, Task, calibration_key
from crossbar_sim.studies.study import Study
from crossbar_sim.support import progress as terminal_progress

if TYPE_CHECKING:
    from distributed import Client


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
        It is also given a copy of the float model.
    calibration, digital, fold_batchnorm
        As for ``convert``. Points whose ``calibration_fields`` agree share one calibration.
    device
        Where each chip is when ``metric`` gets it: "cpu", "cuda" or "cuda:N". It is programmed on the CPU.
    out
        A folder in which each chip's result is saved at once. A sweep goes on there if it was stopped or has grown, and
        still behaves as it did. Any other gets a new subfolder. By default nothing is saved.
    client
        A Dask client. By default the work is done in this process.
    progress
        Is called with the number of chips done, and of all chips.
    """
    if not (isinstance(study, Study) and isinstance(model, nn.Module) and callable(metric)):
        given = ", ".join(type(value).__name__ for value in (study, model, metric))
        raise TypeError(f"sweep takes a Study, a torch.nn.Module and a function of a chip, got {given}")
    device = checked_device(device)
    given_options = {"calibration": calibration, "digital": digital, "fold_batchnorm": fold_batchnorm}
    options = workloads.convert_options(study, given_options)
    scorer = Scorer(study, model, metric, options, device)
    order = sorted(scorer.points, key=lambda key: calibration_key(scorer.points[key]))
    tasks = [(key, chip) for key in order for chip in range(study.chips)]

    def run_one(task: Task) -> Any:
        return dict(runner.run(scorer, [task], client))[task]

    with terminal_progress.counted("Chips", len(tasks), progress) as report:
        if out is None:
            overview, outcomes = study.overview(run_one(FLOAT)), {}
            with closing(runner.run(scorer, tasks, client)) as finished:
                for task, outcome in finished:
                    outcomes[task] = outcome
                    report(len(outcomes), len(tasks))
            results = Results.of(overview, outcomes, folder=None)
        else:
            check = resuming.Check(scorer.points, run_one)
            inputs = dict(model.state_dict()), options["digital"], fold_batchnorm
            with journal.start(out, _description(study, device), inputs, check) as run:
                overview = study.overview(check.outcome(FLOAT))
                run.folder.save_text(OVERVIEW, json.dumps(overview, indent=1))
                results = Results.of(overview, run.gather(scorer, tasks, client, report), run.folder.path)
                results.save(run.folder.path, study.threshold)
    if len(failed := results.failures):
        message = f"{len(failed):,} of {len(tasks):,} chips failed, the first with {failed['error'].iloc[0]}"
        warnings.warn(message, FailureWarning, stacklevel=2)
    return results


def _description(study: Study, device: torch.device) -> dict[str, Any]:
    """All of a study that must stay the same while it grows."""
    fixed = {name: value for name, value in study.to_table().items() if name not in ("grid", "chips", "threshold")}
    return {"study": fixed, "axis names": sorted(study.grid), "device": str(device)}
