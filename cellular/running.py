"""The cellular experiment from start to finish, into a folder from which it resumes."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crossbar_sim.cellular import plots
from crossbar_sim.cellular.experiment import Experiment
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample
from crossbar_sim.cellular.training import Report
from crossbar_sim.runs import journal
from crossbar_sim.runs.folder import Folder

SHOWN = 4  # test pictures in a figure

Tables = dict[str, pd.DataFrame]


class Job(NamedTuple):
    """One task's recipe and pictures."""

    recipe: Recipe
    training: Sequence[Sample]
    test: Sequence[Sample]


def run_experiments(
    jobs: Sequence[Job],
    out: str | os.PathLike[str],
    *,
    draws: int = 30,
    seed: int = 0,
    report: Report = lambda stage, done, total: None,
) -> tuple[Path, list[Tables]]:
    """Do what ``crossbar-sim cellular`` does. Returns the folder used, and each job's tables by their files' names."""
    recipes = [job.recipe.to_table() for job in jobs]
    description = {"experiment": "cellular", "recipes": recipes, "draws": draws, "seed": seed}
    with journal.start(out, description, [(job.training, job.test) for job in jobs]) as run:
        return run.folder.path, [_run_job(job, run, draws, seed, report) for job in jobs]


def _run_job(job: Job, run: journal.Run, draws: int, seed: int, report: Report) -> Tables:
    """Write each result as soon as it is known."""
    task, folder = job.recipe.task, run.folder
    job.recipe.save(folder.path / f"{task}-recipe.toml")
    experiment = Experiment(job.training, job.test, job.recipe, seed=seed, report=report, run=run)
    experiment.network.save(folder.path / f"{task}-templates.json")
    folder.save_table(f"{task}-convergence.csv", experiment.convergence())
    tables = {}

    def tabulate(name: str, make: Callable[[], pd.DataFrame]) -> None:
        tables[name] = pd.DataFrame(run.result(name, lambda: make().to_dict("list")))
        folder.save_table(f"{name}.csv", tables[name])

    number = 1 if task == "edges" else 2
    tabulate(f"table-c{number}", experiment.comparison)
    _draw(experiment, folder)
    tabulate(f"table-d{number}", lambda: experiment.variation(draws))
    tabulate(f"{task}-hardware", experiment.hardware)
    return tables


def _draw(experiment: Experiment, folder: Folder) -> None:
    shown = experiment.score.samples[:SHOWN]
    deepest = f"S = {len(experiment.network.templates)}"
    methods = {
        name: method
        for name, method in experiment.methods.items()
        if "S =" not in name or "QA" in name or name.endswith(deepest)
    }
    for name, figure in (
        ("comparison", plots.comparison_figure(shown, methods)),
        ("variation", plots.variation_figure(shown, experiment.network, experiment.seed)),
        ("convergence", plots.convergence_figure(experiment.convergence())),
    ):
        folder.save_figure(f"{experiment.recipe.task}-{name}.png", figure, dpi=110, bbox_inches="tight")
