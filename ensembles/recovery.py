"""Remedies for stuck devices, compared on the same networks and the same fault maps."""

from collections.abc import Iterable, Sequence

import pandas as pd
from torch import nn

from crossbar_sim.effects import FiniteStates, StuckAt
from crossbar_sim.ensembles import fitting
from crossbar_sim.ensembles.committee import Committee
from crossbar_sim.ensembles.experiment import Experiment
from crossbar_sim.ensembles.rules import RULES
from crossbar_sim.hardware import Hardware
from crossbar_sim.models.datasets import Split
from crossbar_sim.support import statistics

HARDWARE = Hardware.preset("naive", effects=[StuckAt(on=0.03, off=0.03), FiniteStates(16)])
PROGRAMMING = {"plain": False, "fault-aware": True}


def errors(members: Sequence[nn.Module], validation: Split, test: Split, methods: Iterable[str]) -> dict[str, float]:
    """The test error in percent of the mean single member, and of each method as fitted on ``validation``."""
    committee, labels = Committee(members), test.labels.numpy()
    known, unknown = committee.probabilities(validation.images), committee.probabilities(test.images)
    right = {"single": fitting.accuracies(unknown, labels)}
    right |= {method: fitting.fit(method, known, validation.labels)(unknown) == labels for method in methods}
    return {name: 100 * (1 - float(values.mean())) for name, values in right.items()}


def trial(experiment: Experiment, number: int) -> list[dict[str, object]]:
    """Every method's error on one draw of fault maps, programmed with and without knowing them."""
    rows: list[dict[str, object]] = []
    for programming, aware in PROGRAMMING.items():
        members = experiment.draw(experiment.configuration.hardware.replace(fault_aware=aware), "trial", number)
        found = errors(members, experiment.validation, experiment.test, fitting.ALL_METHODS)
        rows += [{"trial": number, "programming": programming, "method": m, "error": e} for m, e in found.items()]
    return rows


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """Each remedy's mean error, and its ratio to that of the paper's best method here, with 95% margins.

    The paper's best is picked on these very trials, which favours it.
    """
    wide = trials.pivot_table("error", "trial", ["programming", "method"], sort=False)
    reference = wide["plain", str(wide["plain"][list(RULES)].mean().idxmin())]
    ratio = wide.mean() / reference.mean()
    # To first order, a ratio of paired means varies as the mean of these residuals.
    residuals = (wide - reference.to_numpy()[:, None] * ratio.to_numpy()) / reference.mean()
    columns = {"error": wide.mean(), "error margin": wide.apply(statistics.margin)}
    return pd.DataFrame(columns | {"ratio": ratio, "ratio margin": residuals.apply(statistics.margin)}).reset_index()
