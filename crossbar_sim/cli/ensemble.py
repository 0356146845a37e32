"""``crossbar-sim ensemble``."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from crossbar_sim.cli.options import DataDir, Device, Scheduler, Workers

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from crossbar_sim.ensembles.experiment import Configuration
    from crossbar_sim.models.datasets import Dataset


def ensemble(
    out: Annotated[Path, Option(help="Folder for the results. If it holds files, a new subfolder is used.")] = Path(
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
    hardware: Annotated[Path | None, Option(help="A Hardware as TOML, in place of the built-in settings.")] = None,
    config: Annotated[Path | None, Option(help="An earlier run's config.toml to repeat. Options override it.")] = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Train five networks, put them on faulty crossbars, and measure what each ensemble method wins back."""
    from crossbar_sim import files, studies
    from crossbar_sim.ensembles.experiment import Configuration
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.models.datasets import load_dataset
    from crossbar_sim.models.devices import checked_device

    checked_device(device)
    given = {"dataset": dataset, "trials": trials, "epochs": epochs, "seed": seed}
    changes = {name: value for name, value in given.items() if value is not None}
    configuration = (Configuration.load(config) if config else Configuration()).replace(**changes)
    if hardware:
        configuration = configuration.replace(hardware=Hardware.load(hardware))
    data = load_dataset(configuration.dataset, data_dir)
    with studies.connect(scheduler, workers) as client:
        _run(configuration, data, files.results_folder(out), device, client)


def _run(configuration: "Configuration", data: "Dataset", folder: Path, device: str, client: "Client | None") -> None:
    import pandas as pd

    from crossbar_sim import files
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.ensembles import plots, results
    from crossbar_sim.ensembles.experiment import Experiment, Row
    from crossbar_sim.studies import runner
    from crossbar_sim.studies.results import write_csv

    def save(name: str, table: pd.DataFrame) -> pd.DataFrame:
        write_csv(table, folder / name)
        return table

    def gather(name: str, stage: str, work: Callable[[Any], list[Row]], keys: Sequence[Any]) -> pd.DataFrame:
        """The rows of all tasks in the order of ``keys``, saved after each task."""
        found = {}
        with closing(runner.run(work, keys, client)) as finished:
            for key, outcome in finished:
                found[key] = runner.succeeded(f"{stage}: {key}", outcome)
                table = save(name, pd.DataFrame([row for key in keys for row in found.get(key, ())]))
                report(stage, len(found), len(keys))
        return table

    configuration.save(folder / "config.toml")
    with progress_bars() as report:
        experiment = Experiment(configuration, data, report, device=device)
        networks = save("networks.csv", pd.DataFrame(experiment.baselines()))
        trials = gather("trials.csv", "Trials", lambda n: [experiment.trial(n)], range(1, configuration.trials + 1))
        sweep = gather("sweep.csv", "Sweeping each non-ideality", experiment.sweep_point, experiment.sweep_points())
    table = results.table_one(trials)
    save("table1.csv", table.reset_index())
    for name, figure in (
        ("figure3a.png", plots.sweep_figure(sweep)),
        ("figure3b.png", plots.distribution_figure(trials)),
        ("figure3c.png", plots.comparison_figure(networks, trials)),
    ):
        with files.replacing(folder / name) as temporary:
            figure.savefig(temporary, dpi=130)

    _print_table(table, f"Table I: {data.name}, {len(data.test.labels):,} test images, {len(trials)} trials")
    print(f"Float networks score {networks['float'].mean():.2%}, and ideal chips {networks['ideal chip'].mean():.2%}.")
    if configuration.hardware.write:
        print(
            f"Write-verify took {trials['pulses per device'].mean():.2f} pulses a device. "
            f"{trials['unconverged'].mean():.1%} missed their targets, as stuck and worn devices do."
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
