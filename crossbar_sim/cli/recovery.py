"""``crossbar-sim recovery``."""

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
        str | None, Option(help="A preset or a TOML file, in place of 16 levels and 3% of devices stuck at each end.")
    ] = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Compare the paper's ensembles with stacking, selection and fault-aware programming. Run it again to resume."""
    from crossbar_sim import studies
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.ensembles import recovery
    from crossbar_sim.ensembles.experiment import Configuration
    from crossbar_sim.ensembles.running import run_recovery
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.models.datasets import load_dataset
    from crossbar_sim.models.processors import checked_device

    checked_device(device)
    chosen = Hardware.named(hardware) if hardware else recovery.HARDWARE
    configuration = Configuration(dataset=dataset, trials=trials, epochs=epochs, seed=seed, hardware=chosen)
    data = load_dataset(dataset, data_dir)
    with studies.connect(scheduler, workers) as client, progress_bars() as report:
        folder, tables = run_recovery(configuration, data, out, device=device, client=client, report=report)
    print(f"Test error in percent on {dataset}, and its ratio to the paper's best: {trials} trials, 95% margins")
    print(tables["summary"].to_string(index=False, float_format="{:.3f}".format))
    print(f"Results are in {folder}")
