"""``crossbar-sim cellular``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from crossbar_sim.cli.cellular_training import load_recipe

if TYPE_CHECKING:
    import pandas as pd

    from crossbar_sim.cellular.experiment import Experiment
    from crossbar_sim.cellular.samples import Task

SHOWN = 4  # test pictures in a figure


def cellular(
    out: Annotated[Path, Option(help="Folder for the results. If it holds files, a new subfolder is used.")] = Path(
        "results/cellular"
    ),
    edges: Annotated[Path | None, Option(help="Folder of pictures and their edges, for Tables C1 and D1.")] = None,
    segment: Annotated[Path | None, Option(help="Folder of pictures and their masks, for Tables C2 and D2.")] = None,
    edges_recipe: Annotated[Path | None, Option(help="A Recipe as TOML, such as an earlier run wrote.")] = None,
    segment_recipe: Annotated[Path | None, Option(help="The same for segmentation.")] = None,
    draws: Annotated[int, Option(min=1, help="Draws of each kind of template variation.")] = 30,
    seed: Annotated[int, Option(min=0, help="Fixes the swarms and the draws.")] = 0,
) -> None:
    """Train QA-mCNN and compare it with classical methods, on your folders or else on generated scenes."""
    from crossbar_sim import files
    from crossbar_sim.cellular.experiment import Experiment
    from crossbar_sim.cellular.samples import load_split
    from crossbar_sim.cellular.scenes import scene_split
    from crossbar_sim.cli.progress import progress_bars

    given: dict[Task, tuple[Path | None, Path | None]] = {
        "edges": (edges, edges_recipe),
        "segment": (segment, segment_recipe),
    }
    jobs = [
        (load_recipe(task, recipe), *(load_split(source, task, seed=seed) if source else scene_split(task)), source)
        for task, (source, recipe) in given.items()
        if source or recipe or not (edges or segment)
    ]
    folder = files.results_folder(out)
    for recipe, training, test, source in jobs:
        recipe.save(folder / f"{recipe.task}-recipe.toml")
        with progress_bars() as report:
            tables = _run(Experiment(training, test, recipe, seed=seed, report=report), draws, folder)
        print(f"\n{recipe.task}: {len(training)} training and {len(test)} test pictures, {source or 'generated'}")
        for name, table in tables.items():
            shown = table.to_string(index=False, na_rep="", float_format="{:.3f}".format)
            print(f"\n{name}.csv\n{shown}")
    print(f"\nMargins are 95% intervals, over pictures in C and over draws in D. Results are in {folder}")


def _run(experiment: "Experiment", draws: int, folder: Path) -> dict[str, "pd.DataFrame"]:
    """Write each result as soon as it is known, and return the tables to print."""
    from crossbar_sim import files
    from crossbar_sim.cellular import plots

    def save(name: str, table: "pd.DataFrame") -> dict[str, "pd.DataFrame"]:
        with files.replacing(folder / f"{name}.csv") as temporary:
            table.to_csv(temporary, index=False)
        return {name: table}

    task, layers, shown = experiment.recipe.task, len(experiment.network.templates), experiment.score.samples[:SHOWN]
    number, history = 1 if task == "edges" else 2, experiment.convergence()
    experiment.network.save(folder / f"{task}-templates.json")
    save(f"{task}-convergence", history)
    tables = save(f"table-c{number}", experiment.comparison())
    methods = {
        name: method
        for name, method in experiment.methods.items()
        if "S =" not in name or "QA" in name or name.endswith(f"S = {layers}")
    }
    for name, figure in (
        ("comparison", plots.comparison_figure(shown, methods)),
        ("variation", plots.variation_figure(shown, experiment.network, experiment.seed)),
        ("convergence", plots.convergence_figure(history)),
    ):
        with files.replacing(folder / f"{task}-{name}.png") as temporary:
            figure.savefig(temporary, dpi=110, bbox_inches="tight")
    tables |= save(f"table-d{number}", experiment.variation(draws))
    return tables | save(f"{task}-hardware", experiment.hardware())
