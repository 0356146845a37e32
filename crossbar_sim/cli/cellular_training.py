"""``crossbar-sim train-templates``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from crossbar_sim.cli.cellular import Size, protect

if TYPE_CHECKING:
    from crossbar_sim.cellular.recipe import Recipe
    from crossbar_sim.cellular.samples import Task


def load_recipe(task: "Task", path: Path | None) -> "Recipe":
    """The recipe in a file, or the default."""
    from crossbar_sim.cellular.recipe import Recipe

    recipe = Recipe.load(path) if path else Recipe.default(task)
    if recipe.task != task:
        raise ValueError(f"{path} is a recipe for {recipe.task}, not for {task}")
    return recipe


def train_templates(
    task: Annotated[Literal["edges", "segment"], Argument(help="What to learn.", show_default=False)],
    out: Annotated[Path, Option(help="The JSON file to write.", show_default=False)],
    folder: Annotated[
        Path | None,
        Argument(help="Pictures and masks, or a folder with train and test in it.", show_default="generated scenes"),
    ] = None,
    layers: Annotated[int | None, Option(help="Templates to learn, one after another.")] = None,
    turns: Annotated[int | None, Option(help="4 uses each template in all four orientations, and 1 once.")] = None,
    size: Size = None,
    cost: Annotated[Literal["fom", "dice", "b6"] | None, Option(help="What to optimise.")] = None,
    symmetry: Annotated[
        Literal["full", "paper", "point", "convergent", "isotropic", "gradient"] | None,
        Option(help="Which entries are tied."),
    ] = None,
    strategy: Annotated[
        Literal["ran", "pi", "wpi", "nn", "wnn", "none"] | None,
        Option(help="The order of quantisation, or none to stay in floating point."),
    ] = None,
    recipe: Annotated[
        Path | None, Option(help="A Recipe as TOML, for all other settings. Options override it.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Fixes the swarm.")] = 0,
) -> None:
    """Learn the templates of a cellular network from pictures and their masks."""
    from crossbar_sim.cellular import samples, scenes
    from crossbar_sim.cellular.quantisation import Quantiser
    from crossbar_sim.cellular.scoring import Scorer
    from crossbar_sim.cellular.training import train
    from crossbar_sim.cli.progress import progress_bars

    if out.suffix.lower() != ".json":
        raise ValueError(f"--out {out} must end in .json")
    protect(out, recipe)
    given = {"layers": layers, "turns": turns, "cost": cost, "symmetry": symmetry}
    chosen = load_recipe(task, recipe).replace(**{name: value for name, value in given.items() if value is not None})
    if size is not None:
        chosen = chosen.replace(layout=chosen.layout.with_processing(size=size or None))
    if strategy:
        quantiser = None if strategy == "none" else (chosen.quantiser or Quantiser()).replace(strategy=strategy)
        chosen = chosen.replace(quantiser=quantiser)
    if folder is None:
        training, test = scenes.scene_split(task)
    else:
        parts = samples.subfolder(folder, "train"), samples.subfolder(folder, "test")
        training = samples.load_samples(parts[0] or folder, task)
        test = samples.load_samples(parts[1], task) if parts[1] else []
    out.parent.mkdir(parents=True, exist_ok=True)  # fails now, and not after the training

    with progress_bars() as report:
        network = train(training, chosen, seed=seed, report=report).network
    source = "pictures" if folder else "generated scenes"
    replace(network, description=f"{task}, trained on {len(training)} {source} with seed {seed}").save(out)
    for name, part in ("training", training), ("test", test):
        if part:
            score = Scorer(part, task)
            print(f"{score.headline} {score(network)[score.headline].mean():.3f} on {len(part)} {name} {source}")
    print(f"Wrote {out}")
