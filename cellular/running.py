"""The cellular experiment from start to finish, into a folder from which it resumes."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crossbar_sim.cellular import plots
from crossbar_sim.cellular.experiment import Experiment
from crossbar_sim.cellular.folder_training import choose_recipe
from crossbar_sim.cellular.folders import load_split
from crossbar_sim.cellular.outcome import Report, silent
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample, Task
from crossbar_sim.cellular.scenes import scene_split
from crossbar_sim.runs import journal
from crossbar_sim.runs.folder import Folder

SHOWN = 4  # test pictures in a figure

Tables = dict[str, pd.DataFrame]


class Job(NamedTuple):
    """One task's recipe and pictures."""

    recipe: Recipe
    training: Sequence[Sample]
    test: Sequence[Sample]
    origin: str = "generated"
    """Where the pictures came from."""


def plan_jobs(folders: Mapping[Task, Path | None], recipes: Mapping[Task, Path | None], *, seed: int = 0) -> list[Job]:
    """A job for each task that has a folder or a recipe. With no folder at all, both tasks run on generated scenes."""
    jobs = []
    for task, folder in folders.items():
        if folder or recipes[task] or not any(folders.values()):
            recipe = choose_recipe(task, recipes[task])
            training, test = load_split(folder, task, seed=seed) if folder else scene_split(task)
            jobs.append(Job(recipe, training, test, origin=str(folder or "generated")))
    return jobs


def run_experiments(
    jobs: Sequence[Job],
    out: str | os.PathLike[str],
    *,
    draws: int = 30,
    seed: int = 0,
    report: Report = silent,
) -> tuple[Path, list[Tables]]:
    """Do what ``crossbar-sim cellular`` does. Returns the folder used, and each job's tables by their files' names."""
    recipes = [job.recipe.to_table() for job in jobs]
    description = {"experiment": "cellular", "recipes": recipes, "draws": draws, "seed": seed}
    with journal.start(out, description, [(job.training, job.test) for job in jobs]) as run:
        return run.folder.path, [_run_job(job, run, draws, seed, report) for job in jobs]


def _run_job(job: Job, run: journal.Run, draws: int, seed: int, report: Report) -> Tables:
    """Write each result as soon as it is known."""
    task = job.recipe.task
    folder = run.folder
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
    deepest = f"S = {len(experiment.trainings['QA-mCNN'].network.templates)}"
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
