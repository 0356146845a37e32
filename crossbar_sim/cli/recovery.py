"""``crossbar-sim recovery``."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from crossbar_sim.cli.options import DataDir, Device, Scheduler, Workers


def recovery(
    out: Annotated[Path, Option(help="Folder for the results. Other settings get a new subfolder.")] = Path(
        "results/recovery"
    ),
    dataset: Annotated[
        Literal["mnist-sample", "mnist", "fashion-mnist"], Option(help="The packaged digits, or a full data set.")
    ] = "mnist-sample",
    data_dir: DataDir = None,
    trials: Annotated[int, Option(help="Draws of the five chips.")] = 45,
    epochs: Annotated[int, Option(help="Training epochs.")] = 3,
    seed: Annotated[int, Option(help="Fixes the networks and the chips.")] = 0,
    hardware: Annotated[
        Path | None, Option(help="A Hardware as TOML, in place of 16 levels and 3% of devices stuck at each end.")
    ] = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Compare the paper's ensembles with stacking, selection and fault-aware programming. Run it again to resume."""
    import pandas as pd

    from crossbar_sim import files, studies
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.ensembles import plots, recovery
    from crossbar_sim.ensembles.experiment import Configuration, Experiment
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.models.datasets import load_dataset
    from crossbar_sim.models.devices import checked_device
    from crossbar_sim.studies.results import write_csv
    from crossbar_sim.studies.runner import succeeded

    checked_device(device)
    chosen = Hardware.load(hardware) if hardware else recovery.HARDWARE
    configuration = Configuration(dataset=dataset, trials=trials, epochs=epochs, seed=seed, hardware=chosen)
    chosen.replace(fault_aware=True)  # refuses hardware without pairs before any training
    data = load_dataset(dataset, data_dir)
    with studies.connect(scheduler, workers) as client, progress_bars() as report:
        work = partial(recovery.trial, Experiment(configuration, data, report, device=device))
        description = configuration.to_table()
        folder, outcomes = studies.collect(
            work, range(1, trials + 1), out, description, client=client, progress=partial(report, "Trials")
        )
    table = pd.DataFrame([row for key, outcome in outcomes.items() for row in succeeded(f"trial {key}", outcome)])
    summary = recovery.summary(table)
    write_csv(table, folder / "trials.csv")
    write_csv(summary, folder / "summary.csv")
    with files.replacing(folder / "recovery.png") as temporary:
        plots.recovery_figure(summary, trials).savefig(temporary, dpi=130)
    print(f"Test error in percent on {dataset}, and its ratio to the paper's best: {trials} trials, 95% margins")
    print(summary.to_string(index=False, float_format="{:.3f}".format))
    print(f"Results are in {folder}")
