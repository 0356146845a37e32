"""``crossbar-sim sweep``."""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from crossbar_sim.cli.options import DataDir, Device, Scheduler, Workers

if TYPE_CHECKING:
    from crossbar_sim.studies import Results, Study

SHOWN_POINTS = 60


def sweep(
    study_file: Annotated[Path, Argument(metavar="STUDY.toml", help="The hardware, the grid and the chips.")],
    out: Annotated[
        Path | None,
        Option(help="Folder for the results. A study that has only grown goes on there.", show_default="results/STUDY"),
    ] = None,
    workload: Annotated[
        Path | None, Option(help="A Python file to run, whose function workload() gives your model and metric.")
    ] = None,
    data_dir: DataDir = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Score a network on many chips at each point of a grid of hardware. Run it again to resume."""
    from crossbar_sim import studies
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.models.processors import checked_device
    from crossbar_sim.studies import workloads

    checked_device(device)
    own = workloads.imported(workload) if workload else None  # first, as it may define effects that the study names
    study = studies.Study.load(study_file)
    if own and (study.network or study.model or data_dir):
        raise ValueError("--workload gives the model and the data: leave out model, [network] and --data-dir")
    if not (own or study.model) and not 0 <= (study.threshold or 0) <= 1:
        raise ValueError(f"{study_file}: threshold = {study.threshold:g}, but accuracy is a fraction from 0 to 1")
    with studies.connect(scheduler, workers) as client, progress_bars() as report, warnings.catch_warnings():
        from crossbar_sim.studies.sweeping import FailureWarning

        warnings.simplefilter("ignore", FailureWarning)
        arguments, scored = workloads.of_study(study, own=own, data_dir=data_dir, report=report)
        out = out or Path("results", study_file.stem)
        progress = partial(report, "Chips")
        results = studies.sweep(study, **arguments, device=device, out=out, client=client, progress=progress)
    assert results.folder
    study.save(results.folder / "study.toml")
    for where, reason in results.skipped.items():
        print(f"Skipped {where}: {reason}")
    if results.metrics:
        print(scored)
        _print(results, study)
        for note in results.save_figures(results.folder, study.threshold):
            print(note, file=sys.stderr)
    print(f"Results are in {results.folder}")
    if len(results.failures):
        commonest = results.failures["error"].value_counts().head(3)
        raise ValueError(
            f"{len(results.failures):,} of {len(results.table):,} chips failed. Running again tries them again, and "
            "journal.jsonl has their tracebacks." + "".join(f"\n  {n:,} x {error}" for error, n in commonest.items())
        )


def _print(results: "Results", study: "Study") -> None:
    summary = results.summary(threshold=study.threshold).drop(
        columns=["std", "yield low", "yield high", "unit costs"], errors="ignore"
    )
    print(f"{results.metric()} over {study.chips:,} chips, with the 95% margin of its mean")
    shown = summary.drop(columns=[] if len(results.failures) else ["chips", "failed"])
    print(shown.to_string(index=False, max_rows=SHOWN_POINTS, float_format="{:.4g}".format, na_rep=""))
    if results.unit_costs:
        print(f"Unit costs: {results.unit_costs}")
