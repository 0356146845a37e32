"""One model on one hardware: its scores as chips age, its worst layers, its costs, and what remedies win back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import nn

from crossbar_sim import models
from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import folding
from crossbar_sim.models.batches import Feed
from crossbar_sim.models.reports import CLIPPING
from crossbar_sim.runs import runner
from crossbar_sim.studies import points, remedies
from crossbar_sim.studies.results import Results, lower_is_better
from crossbar_sim.studies.scoring import FLOAT, Scorer
from crossbar_sim.studies.study import Study
from crossbar_sim.studies.workloads import Workload, convert_options

DAY = 86_400.0
AGES = 0.0, DAY, 365 * DAY
INSPECTED_BATCHES = 1  # of the calibration data, on which layers and costs are measured

Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Evaluation:
    """What ``evaluate`` found. ``layers``, ``costs`` and ``remedies`` are of the first chip, at the last age.

    ``remedies`` has each one's first score, the share of the loss that it ``wins back``, and what it ``needs``.
    ``costs`` is None with an ideal converter.
    """

    study: Study
    results: Results
    layers: models.Report
    costs: pd.DataFrame | None
    remedies: pd.DataFrame


def usual_ages(hardware: Hardware) -> list[float]:
    """The hardware's own age if it has one. Otherwise fresh, a day and a year, as far as its devices can be aged."""
    if hardware.age or not hardware.effects_at(Stage.AGE):
        return [hardware.age]
    if measured := hardware.device.measured_ages():
        return sorted({measured[0], *measured[-2:]})
    return sorted({min(age, hardware.device.longest_age()) for age in AGES})


def _remedies(hardware: Hardware, model: nn.Module, folded: bool, layers: models.Report) -> list[str]:
    """Those that could change anything here. Those that share the hardware's calibration come first."""
    wanted = {
        "retune": True,
        "norms": not folded and any(folding.is_norm(module) for module in model.modules()),
        "fault-aware": hardware.effects_at(Stage.FAULTS)
        and hardware.mapping == "differential"
        and not hardware.fault_aware,
        "balanced": hardware.scaling != "balanced",
        "per-vector": layers.layers["dac_clipped"].max() > CLIPPING,
        "feedback": hardware.all_effects and not hardware.error_feedback,
    }
    return [name for name, applies in wanted.items() if applies]


def evaluate(
    study: Study, workload: Workload, *, try_remedies: Sequence[str] | None = None, progress: Progress = lambda *_: None
) -> Evaluation:
    """Score ``study``'s chips, as ``sweep`` would, and look into the first chip of its last point.

    ``try_remedies`` are by default all that apply. ``progress`` gets a stage's name, its steps done and all of them.
    """
    for name in try_remedies or ():
        remedies.named(name)
    options = convert_options(study, workload)
    scorer = Scorer(study, workload["model"], workload["metric"], options, torch.device("cpu"))
    tasks = [(key, chip) for key in scorer.points for chip in range(study.chips)]
    progress("Chips", 0, len(tasks))
    outcomes = dict(runner.run(scorer, [FLOAT]))  # which fails if the metric needs a chip
    for done, task in enumerate(tasks, 1):
        outcomes[task] = scorer(task)
        progress("Chips", done, len(tasks))
    results = Results.of(study.overview(outcomes.pop(FLOAT)), outcomes, folder=None)

    progress("Layers and costs", 0, 1)
    key, point = list(scorer.points.items())[-1]
    chip, hardware = scorer.chip(point, 0), point.hardware
    some = Feed(chip, options["calibration"]).first(INSPECTED_BATCHES)
    layers = models.report(chip, some)
    costs = models.costs(chip, some, study.unit_costs) if hardware.dac_bits and hardware.adc_bits else None
    del chip
    progress("Layers and costs", 1, 1)

    names = (
        _remedies(hardware, workload["model"], options["fold_batchnorm"], layers)
        if try_remedies is None
        else try_remedies
    )
    scores = {}
    for done, name in enumerate(names):
        progress("Remedies", done, len(names))
        (treated,) = points.of(hardware, {"remedy": (name,)}, costs=False).valid
        scores[name] = scorer.score(scorer.chip(treated, 0))["scores"]
        progress("Remedies", done + 1, len(names))
    scores = {"none": {name: outcomes[key, 0]["scores"][name] for name in results.scores}} | scores
    metric = results.metric()
    table = _remedy_table(scores, metric, results.float_scores.get(metric, math.nan))
    return Evaluation(study, results, layers, costs, table)


def _remedy_table(scores: dict[str, dict[str, Any]], metric: str, in_float: float) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(scores, orient="index").rename_axis("remedy")
    lost = in_float - scores["none"][metric]
    is_loss = lost < 0 if lower_is_better(metric) else lost > 0
    table["wins back"] = (table[metric] - scores["none"][metric]) / lost + 0.0 if is_loss else math.nan
    table["needs"] = [remedies.named(name).needs for name in table.index]
    return table
