"""Accuracy against epoch for each rule of a lesson, into a folder from which the runs resume."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from crossbar_sim.models.datasets import Dataset, load_dataset
from crossbar_sim.runs import journal, runner
from crossbar_sim.studies.lessons import FLOAT, Lesson, Trainer
from crossbar_sim.support import statistics

if TYPE_CHECKING:
    from distributed import Client


class LearningCurves(NamedTuple):
    """Where a lesson's files are; a row for each rule, run and epoch; and a row for each rule at the end."""

    folder: Path
    curves: pd.DataFrame
    summary: pd.DataFrame


def learn(
    lesson: Lesson,
    out: str | os.PathLike[str],
    data: Dataset | None = None,
    *,
    client: "Client | None" = None,
    report: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> LearningCurves:
    """Train in float and under each rule, as ``crossbar-sim learn`` does. ``data`` is by default the packaged digits.

    Run again with the same arguments, it goes on from the last finished epoch; or, on a cluster, from the last
    finished run.
    """
    data = data or load_dataset()
    tasks = [(name, run) for run in range(1, lesson.seeds + 1) for name in (FLOAT, *lesson.named_rules)]
    description = {"experiment": "learn", "lesson": lesson.to_table(), "data": data.name}

    def progress(name: str, run: int, done: int, total: int) -> None:
        report(name, (run - 1) * total + done, lesson.seeds * total)

    with journal.start(out, description, (lesson.rules, lesson.hardware.effects, data)) as running:
        folder = running.folder
        lesson.save(folder.path / "lesson.toml")
        trainer = Trainer(lesson, data) if client else Trainer(lesson, data, folder.path, progress)
        found = {}
        with closing(running.outcomes(trainer, tasks, client)) as outcomes:
            for task, outcome in outcomes:
                found[task] = runner.succeeded(f"run {task[1]} of {task[0]}", outcome)
                curves = pd.DataFrame([row for each in tasks for row in found.get(each, ())])
                folder.save_table("curves.csv", curves)
                if checkpoint := trainer.checkpoint(task):
                    checkpoint.unlink(missing_ok=True)
                if client:
                    report("Runs", len(found), len(tasks))
        summary = _summary(curves)
        folder.save_table("summary.csv", summary)
        folder.save_figure("learning.png", curves_figure(curves, f"{lesson.network} on {data.name}"))
    return LearningCurves(folder.path, curves, summary)


def _summary(curves: pd.DataFrame) -> pd.DataFrame:
    """The means over the runs after the last epoch. ``margin`` is half the accuracy's 95% interval."""
    last = curves[curves["epoch"] == curves["epoch"].max()].drop(columns=["run", "epoch"]).groupby("rule", sort=False)
    table = last.mean()
    table.insert(1, "margin", last["accuracy"].agg(statistics.margin))
    return table.reset_index()


def curves_figure(curves: pd.DataFrame, title: str) -> Figure:
    """The mean accuracy after each epoch, in a band from the worst run to the best."""
    figure = Figure(figsize=(7, 4.3), layout="constrained")
    axes = figure.subplots()
    for number, (name, rows) in enumerate(curves.groupby("rule", sort=False)):
        by_epoch = 100 * rows.groupby("epoch")["accuracy"].agg(["mean", "min", "max"])
        color, line = ("k", "--") if name == FLOAT else (f"C{number - 1}", "o-")
        label = f"{name}: {by_epoch['mean'].iloc[-1]:.1f}%"
        axes.plot(by_epoch.index, by_epoch["mean"], line, ms=3, color=color, label=label)
        axes.fill_between(by_epoch.index, by_epoch["min"], by_epoch["max"], color=color, alpha=0.15, lw=0)
    lowest = 100 * curves.loc[curves["epoch"] > 0, "accuracy"].min()
    axes.set(
        xlabel="Epoch", ylabel="Test accuracy (%)", title=title, ylim=(max(0, 100 - 1.2 * (100 - lowest) - 1), 100)
    )
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure
