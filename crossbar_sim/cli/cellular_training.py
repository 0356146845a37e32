"""``crossbar-sim train-templates``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from crossbar_sim.cli.cellular import Size


def train_templates(
    task: Annotated[Literal["edges", "segment"], Argument(help="What to learn.", show_default=False)],
    out: Annotated[Path, Option(help="The JSON file to write.", show_default=False)],
    folder: Annotated[
        Path | None,
        Argument(help="Pictures and masks, or a folder with train and test in it.", show_default="generated scenes"),
    ] = None,
    method: Annotated[
        Literal["gradient", "swarm"] | None,
        Option(help="Coupled planes by gradient, or the paper's one plane by swarm.", show_default="gradient"),
    ] = None,
    planes: Annotated[int | None, Option(help="Coupled planes of cells.")] = None,
    layers: Annotated[int | None, Option(help="Banks of templates, which are applied in turn.")] = None,
    turns: Annotated[int | None, Option(help="4 uses each bank in all four orientations, and 1 once.")] = None,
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
    hardware: Annotated[
        str | None, Option(help="A preset or a TOML file: train and score on its memristor pairs.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Fixes every random choice.")] = 0,
) -> None:
    """Learn the templates of a cellular network from pictures and their masks."""
    from crossbar_sim.cellular.folder_training import choose_recipe, train_to_file
    from crossbar_sim.cellular.masking import protect
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.hardware import Hardware

    protect(out, recipe, hardware)
    chosen = choose_recipe(
        task,
        recipe,
        method=method,
        size=size,
        strategy=strategy,
        planes=planes,
        layers=layers,
        turns=turns,
        cost=cost,
        symmetry=symmetry,
    )
    chip = Hardware.named(hardware) if hardware else None
    with progress_bars() as report:
        scores = train_to_file(chosen, folder, out, hardware=chip, seed=seed, report=report)
    for score in scores:
        print(f"{score.name} {score.value:.3f} on {score.pictures}")
    print(f"Wrote {out}")
