"""The ensemble and recovery experiments from start to finish, into a folder from which they resume."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from crossbar_sim.ensembles import plots, recovery, results
from crossbar_sim.ensembles.experiment import Configuration, Experiment, Report, Row
from crossbar_sim.models.datasets import Dataset
from crossbar_sim.runs import journal, runner

if TYPE_CHECKING:
    from distributed import Client


class Findings(NamedTuple):
    """Where an experiment's files are, and its tables by the names of their files."""

    folder: Path
    tables: dict[str, pd.DataFrame]


class _Running(NamedTuple):
    run: journal.Run
    client: "Client | None"
    report: Report

    def rows(self, file: str, stage: str, work: Callable[[Any], list[Row]], keys: Sequence[Any]) -> pd.DataFrame:
        """The rows of all tasks, in the order of ``keys``. ``file`` holds those of the tasks finished so far."""
        found = {}
        with closing(self.run.outcomes(work, keys, self.client)) as outcomes:
            for key, outcome in outcomes:
                found[key] = runner.succeeded(f"{stage}: {key}", outcome)
                table = pd.DataFrame([row for key in keys for row in found.get(key, ())])
                self.run.folder.save_table(file, table)
                self.report(stage, len(found), len(keys))
        return table


@contextmanager
def _started(
    name: str, experiment: Experiment, out: str | os.PathLike[str], client: "Client | None", report: Report
) -> Iterator[_Running]:
    configuration = experiment.configuration
    description = {"experiment": name, "configuration": configuration.to_table(), "device": str(experiment.device)}
    weights = [dict(network.state_dict()) for network in experiment.networks]
    with journal.start(out, description, (weights, experiment.validation, experiment.test)) as run:
        configuration.save(run.folder.path / "config.toml")
        yield _Running(run, client, report)


def _trial(experiment: Experiment, number: int) -> list[Row]:
    return [experiment.trial(number)]


def run_ensemble(
    configuration: Configuration,
    data: Dataset,
    out: str | os.PathLike[str],
    *,
    device: str = "cpu",
    client: "Client | None" = None,
    report: Report = lambda stage, done, total: None,
) -> Findings:
    """Make the paper's Table I and Figure 3, as ``crossbar-sim ensemble`` does."""
    Path(out).mkdir(parents=True, exist_ok=True)  # fails now, and not after the training
    experiment = Experiment(configuration, data, report, device=device)
    with _started("ensemble", experiment, out, client, report) as running:
        folder = running.run.folder
        networks = pd.DataFrame(running.run.result("networks", experiment.baselines))
        folder.save_table("networks.csv", networks)
        trials = running.rows("trials.csv", "Trials", partial(_trial, experiment), range(1, configuration.trials + 1))
        sweep = running.rows(
            "sweep.csv", "Sweeping each non-ideality", experiment.sweep_point, experiment.sweep_points()
        )
        table = results.table_one(trials)
        folder.save_table("table1.csv", table.reset_index())
        folder.save_figure("figure3a.png", plots.sweep_figure(sweep))
        folder.save_figure("figure3b.png", plots.distribution_figure(trials))
        folder.save_figure("figure3c.png", plots.comparison_figure(networks, trials))
    return Findings(folder.path, {"networks": networks, "trials": trials, "sweep": sweep, "table1": table})


def run_recovery(
    configuration: Configuration,
    data: Dataset,
    out: str | os.PathLike[str],
    *,
    device: str = "cpu",
    client: "Client | None" = None,
    report: Report = lambda stage, done, total: None,
) -> Findings:
    """Compare every method with and without the fault map, as ``crossbar-sim recovery`` does."""
    configuration.hardware.replace(fault_aware=True)  # refuses hardware without pairs before any training
    Path(out).mkdir(parents=True, exist_ok=True)
    experiment = Experiment(configuration, data, report, device=device)
    with _started("recovery", experiment, out, client, report) as running:
        folder = running.run.folder
        numbers = range(1, configuration.trials + 1)
        trials = running.rows("trials.csv", "Trials", partial(recovery.trial, experiment), numbers)
        summary = recovery.summary(trials)
        folder.save_table("summary.csv", summary)
        folder.save_figure("recovery.png", plots.recovery_figure(summary, configuration.trials))
    return Findings(folder.path, {"trials": trials, "summary": summary})
