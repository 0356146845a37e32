"""``crossbar-sim evaluate``."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _seconds(text: str) -> list[float]:
    try:
        return sorted(set(map(float, _items(text))))
    except ValueError:
        raise ValueError(f"`ages` must be seconds, separated by commas, got {text!r}") from None


def evaluate(
    model: Annotated[
        str, Argument(help="A torchvision, timm or Hugging Face name, a folder of such a model, or a workload file.")
    ],
    hardware: Annotated[str, Option(help="A preset, such as pcm or standard, or a TOML file.")] = "pcm",
    data: Annotated[Path | None, Option(help="A folder of images, or a text file. A workload has its own.")] = None,
    chips: Annotated[int, Option(help="How many chips to draw.")] = 3,
    ages: Annotated[
        str | None, Option(help="Seconds since programming, separated by commas.", show_default="fresh, a day, a year")
    ] = None,
    remedies: Annotated[
        str | None, Option(help='Which to try, separated by commas, or "none".', show_default="all that apply")
    ] = None,
    samples: Annotated[
        int | None, Option(help="How many to use, for calibration too.", show_default="200 images or 24 x 128 tokens")
    ] = None,
    digital: Annotated[str, Option(help="Modules to leave in float: names or patterns, separated by commas.")] = "",
    seed: Annotated[int, Option(help="Fixes every chip.")] = 0,
    out: Annotated[Path, Option(help="Folder for the report. If it holds files, a new subfolder is used.")] = Path(
        "results/evaluate"
    ),
) -> None:
    """Score a model on chips as they age, find its worst layers and its costs, try remedies, and write a report."""
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.runs.folder import claim
    from crossbar_sim.studies import Study, evaluation, pages, workloads
    from crossbar_sim.studies.study import anchored

    own = workloads.imported(Path(model)) if workloads.is_file(model) else None  # it may define the hardware's effects
    chosen = Hardware.named(hardware)
    study = Study(
        hardware=chosen,
        grid={"age": evaluation.usual_ages(chosen) if ages is None else _seconds(ages)},
        chips=chips,
        seed=seed,
        model=anchored(model, Path()),
        data=None if data is None else str(data.expanduser().absolute()),
        samples=samples,
        digital=tuple(_items(digital)),
    )
    tried = None if remedies is None else [name for name in _items(remedies.lower()) if name != "none"]
    with claim(out) as folder:
        with progress_bars() as report:
            workload, scored = workloads.of_study(study, own=own, report=report)
            found = evaluation.evaluate(study, workload, try_remedies=tried, progress=report)
        title = f"{model} on {hardware}"
        command = shlex.join(["crossbar-sim", *sys.argv[1:]])
        folder.save_text("report.html", pages.html(found, title=title, data=scored, command=command))
        study.save(folder.path / "study.toml")
        found.results.save(folder.path)

    print(f"{title}\n{scored}")
    for section in pages.sections(found):
        print(f"\n{section.title}. {section.note}\n{section.table.to_string()}")
    print(f"\nThe report is {folder.path / 'report.html'}")
