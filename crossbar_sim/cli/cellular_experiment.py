"""``crossbar-sim cellular``."""

from pathlib import Path
from typing import Annotated

from typer import Option


def cellular(
    out: Annotated[Path, Option(help="Folder for the results. Other settings get a new subfolder.")] = Path(
        "results/cellular"
    ),
    edges: Annotated[Path | None, Option(help="Folder of pictures and their edges, for Tables C1 and D1.")] = None,
    segment: Annotated[Path | None, Option(help="Folder of pictures and their masks, for Tables C2 and D2.")] = None,
    edges_recipe: Annotated[Path | None, Option(help="A Recipe as TOML, such as an earlier run wrote.")] = None,
    segment_recipe: Annotated[Path | None, Option(help="The same for segmentation.")] = None,
    draws: Annotated[int, Option(min=1, help="Draws of each kind of template variation.")] = 30,
    seed: Annotated[int, Option(min=0, help="Fixes the trainings and the draws.")] = 0,
) -> None:
    """Train QA-mCNN and compare it with classical methods, on your folders or else on generated scenes.

    Run it again to resume.
    """
    from crossbar_sim.cellular.running import plan_jobs, run_experiments
    from crossbar_sim.cli.progress import progress_bars

    jobs = plan_jobs(
        {"edges": edges, "segment": segment}, {"edges": edges_recipe, "segment": segment_recipe}, seed=seed
    )
    with progress_bars() as report:
        folder, results = run_experiments(jobs, out, draws=draws, seed=seed, report=report)
    for job, tables in zip(jobs, results, strict=True):
        print(f"\n{job.recipe.task}: {len(job.training)} training and {len(job.test)} test pictures, {job.origin}")
        for name, table in tables.items():
            shown = table.to_string(index=False, na_rep="", float_format="{:.3f}".format)
            print(f"\n{name}.csv\n{shown}")
    print(f"\nMargins are 95% intervals, over pictures in C and over draws in D. Results are in {folder}")
