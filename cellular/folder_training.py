"""Training from a folder of pictures to a file of templates."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from crossbar_sim.cellular import folders, scenes
from crossbar_sim.cellular.outcome import Report, silent
from crossbar_sim.cellular.quantisation import Quantiser, Strategy
from crossbar_sim.cellular.recipe import Method, Recipe
from crossbar_sim.cellular.samples import Task
from crossbar_sim.cellular.scoring import Scorer
from crossbar_sim.cellular.training import train
from crossbar_sim.hardware import Hardware


class Score(NamedTuple):
    """A network's mean score on some pictures."""

    name: str
    value: float
    pictures: str
    """Such as "28 test pictures"."""


def choose_recipe(
    task: Task,
    path: Path | None = None,
    *,
    method: Method | None = None,
    size: int | None = None,
    strategy: Strategy | Literal["none"] | None = None,
    **fields: object,
) -> Recipe:
    """The recipe in a file, or the default of ``method``, with each change that is not None.

    A ``size`` of 0 gives every pixel a cell, and the ``strategy`` "none" leaves the templates in floating point.
    """
    recipe = Recipe.load(path) if path else Recipe.default(task, method or "gradient")
    if recipe.task != task:
        raise ValueError(f"{path} is a recipe for {recipe.task}, not for {task}")
    if method and recipe.method != method:
        raise ValueError(f"{path} is a recipe for the method {recipe.method}, but `method` is {method}")
    changes = {name: value for name, value in fields.items() if value is not None}
    if size is not None:
        changes["layout"] = recipe.layout.with_processing(size=size or None)
    if strategy == "none":
        changes["quantiser"] = None
    elif strategy:
        changes["quantiser"] = (recipe.quantiser or Quantiser()).replace(strategy=strategy)
    return recipe.replace(**changes)


def train_to_file(
    recipe: Recipe,
    folder: Path | None,
    out: Path,
    *,
    hardware: Hardware | None = None,
    seed: int = 0,
    report: Report = silent,
) -> list[Score]:
    """Do what ``crossbar-sim train-templates`` does. Returns the scores, on ``hardware`` if that is given.

    It trains on the subfolder ``train``, or else on the whole folder, or without one on generated scenes.
    """
    if out.suffix.lower() != ".json":
        raise ValueError(f"`out` {out} must end in .json")
    if folder is None:
        training, test = scenes.scene_split(recipe.task)
    else:
        training = folders.load_samples(folders.subfolder(folder, "train") or folder, recipe.task)
        held_out = folders.subfolder(folder, "test")
        test = folders.load_samples(held_out, recipe.task) if held_out else []
    out.parent.mkdir(parents=True, exist_ok=True)  # fails now, and not after the training

    network = train(training, recipe, hardware=hardware, seed=seed, report=report).network
    source = "pictures" if folder else "generated scenes"
    replace(network, description=f"{recipe.task}, trained on {len(training)} {source} with seed {seed}").save(out)
    scores = []
    for name, samples in ("training", training), ("test", test):
        if samples:
            score = Scorer(samples, recipe.task)
            mean = score(network, hardware=hardware, seed=seed)[score.headline].mean()
            scores.append(Score(name=score.headline, value=mean, pictures=f"{len(samples)} {name} {source}"))
    return scores
