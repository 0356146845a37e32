"""``crossbar-sim ensemble``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from crossbar_sim.cli.options import DataDir, Device, Scheduler, Workers

if TYPE_CHECKING:
    import pandas as pd


def ensemble(
    out: Annotated[Path, Option(help="Folder for the results. Other settings get a new subfolder.")] = Path(
        "results/ensemble"
    ),
    dataset: Annotated[
        Literal["mnist-sample", "mnist", "fashion-mnist"] | None,
        Option(help="A full data set, or by default the 12,000 digits that come with the package."),
    ] = None,
    data_dir: DataDir = None,
    trials: Annotated[int | None, Option(help="Draws of the five chips.", show_default="20")] = None,
    epochs: Annotated[int | None, Option(help="Training epochs.", show_default="3")] = None,
    seed: Annotated[int | None, Option(help="Fixes the networks and the chips.", show_default="0")] = None,
    hardware: Annotated[str | None, Option(help="A preset or a TOML file, in place of the built-in settings.")] = None,
    config: Annotated[Path | None, Option(help="An earlier run's config.toml to repeat. Options override it.")] = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Put five networks on faulty crossbars, and measure what each ensemble wins back. Run it again to resume."""
    from crossbar_sim import studies
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.ensembles.experiment import Configuration
    from crossbar_sim.ensembles.running import run_ensemble
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.models.datasets import load_dataset
    from crossbar_sim.models.processors import checked_device

    checked_device(device)
    given = {"dataset": dataset, "trials": trials, "epochs": epochs, "seed": seed}
    changes = {name: value for name, value in given.items() if value is not None}
    configuration = (Configuration.load(config) if config else Configuration()).replace(**changes)
    if hardware:
        configuration = configuration.replace(hardware=Hardware.named(hardware))
    data = load_dataset(configuration.dataset, data_dir)
    with studies.connect(scheduler, workers) as client, progress_bars() as report:
        folder, tables = run_ensemble(configuration, data, out, device=device, client=client, report=report)

    networks, rows = tables["networks"], tables["trials"]
    _print_table(tables["table1"], f"Table I: {data.name}, {len(data.test.labels):,} test images, {len(rows)} trials")
    print(f"Float networks score {networks['float'].mean():.2%}, and ideal chips {networks['ideal chip'].mean():.2%}.")
    if configuration.hardware.write:
        print(
            f"Write-verify took {rows['pulses per device'].mean():.2f} pulses a device. "
            f"{rows['unconverged'].mean():.1%} missed their targets, as stuck and worn devices do."
        )
    print(f"Results are in {folder}")


def _print_table(table: "pd.DataFrame", title: str) -> None:
    import pandas as pd
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    def cell(text: str, *values: float) -> str:
        return "" if pd.isna(values[0]) else text.format(*values)

    headers = (Column(name, justify="right") for name in ("Accuracy", "Gain", "Paper", "Over average", "p"))
    caption = "Percentage points with 95% intervals. p: paired t-test against averaging, Holm-corrected."
    shown = Table("Method", *headers, title=title, caption=caption, box=box.SIMPLE_HEAD, collapse_padding=True)
    for method, row in table.iterrows():
        accuracy, gain, over = (
            cell(text + " ± {:.2f}", row[name], row[f"{name} margin"])
            for name, text in (("accuracy", "{:.2f}"), ("gain", "{:+.2f}"), ("over average", "{:+.2f}"))
        )
        shown.add_row(str(method), accuracy, gain, cell("{:+.1f}", row["paper gain"]), over, cell("{:.2g}", row["p"]))
    Console().print(shown)
