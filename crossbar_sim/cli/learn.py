"""``crossbar-sim learn``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from crossbar_sim.cli.options import DataDir, Scheduler, Workers

if TYPE_CHECKING:
    import pandas as pd


def learn(
    device: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_FILE",
            help="A preset such as reram-sb, ecram or pt-hf-ti; or what `pulses` or `fit` wrote.",
            show_default="ecram",
        ),
    ] = None,
    rule: Annotated[
        list[str] | None,
        Option(
            "--rule",
            "--rules",
            help="sgd, tiki-taka, ttv2, agad or mixed-precision. Repeat it, or use commas.",
            show_default="all",
        ),
    ] = None,
    out: Annotated[Path, Option(help="Folder for the results. Other settings get a new subfolder.")] = Path(
        "results/learn"
    ),
    network: Annotated[
        Literal["perceptron", "lenet"] | None, Option(help="784-256-128-10, or LeNet.", show_default="perceptron")
    ] = None,
    dataset: Annotated[
        Literal["mnist-sample", "mnist", "fashion-mnist"], Option(help="The packaged digits, or a full data set.")
    ] = "mnist-sample",
    data_dir: DataDir = None,
    epochs: Annotated[int | None, Option(help="Passes through the data.", show_default="12")] = None,
    batch_size: Annotated[int | None, Option(help="Samples in a step.", show_default="10")] = None,
    lr: Annotated[float | None, Option(help="The first learning rate.", show_default="0.4, or 0.03 for LeNet")] = None,
    seeds: Annotated[int | None, Option(help="Runs of each rule.", show_default="1")] = None,
    seed: Annotated[int | None, Option(help="Fixes all runs.", show_default="0")] = None,
    weight_scale: Annotated[
        float | None, Option(help="The weight for a device's state of 1.", show_default="1")
    ] = None,
    hardware: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="A Hardware, for its converters, tiles and noise.")
    ] = None,
    volts: Annotated[
        list[float] | None, Option(help="For a model of switching: the pulses' size. Give it twice for up and down.")
    ] = None,
    seconds: Annotated[list[float] | None, Option(help="Likewise, their width.")] = None,
    config: Annotated[
        Path | None, Option(help="An earlier run's lesson.toml, to repeat on --dataset. Options override it.")
    ] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Train a network on the chip, by pulses, and plot accuracy against epoch beside float. Run it again to resume."""
    from crossbar_sim import studies
    from crossbar_sim.cli.progress import progress_bars
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.learning import named_device
    from crossbar_sim.models.datasets import load_dataset

    given: dict[str, Any] = {
        "rules": rule and [name.strip() for names in rule for name in names.split(",")],
        "network": network,
        "epochs": epochs,
        "batch_size": batch_size,
        "lr": lr,
        "seeds": seeds,
        "seed": seed,
        "weight_scale": weight_scale,
        "hardware": hardware and Hardware.named(hardware),
    }
    if config and not device and (volts or seconds):
        raise ValueError("`volts` and `seconds` need `device`, since the steps in a lesson.toml are fixed")
    if device or not config:
        pulse: list[Any] = [volts or None, seconds or None]
        given["device"] = named_device(device or "ecram", *pulse)
    changes = {name: value for name, value in given.items() if value is not None}
    lesson = studies.Lesson.load(config).replace(**changes) if config else studies.Lesson(**changes)
    data = load_dataset(dataset, data_dir)
    with studies.connect(scheduler, workers) as client, progress_bars() as report:
        folder, _, summary = studies.learn(lesson, out, data, client=client, report=report)
    print(
        f"The {lesson.network} after {lesson.epochs} epoch{'s' * (lesson.epochs > 1)} of {len(data.train.labels):,} "
        f"images, on a device with {lesson.device.states:,.0f} states. Accuracy is on {len(data.test.labels):,} others."
    )
    _print_summary(summary, lesson.seeds)
    print(f"The figure is {folder / 'learning.png'}, and the tables are beside it")


def _print_summary(summary: "pd.DataFrame", runs: int) -> None:
    from crossbar_sim.studies.lessons import FLOAT

    print(f"\n{'':18}{'accuracy, %':>14}{'pulses':>11}{'most on a device':>18}{'energy, J':>11}{'clipped':>9}")
    for row in summary.to_dict("records"):
        accuracy = f"{100 * row['accuracy']:.2f}" + f" +- {100 * row['margin']:.2f}" * (runs > 1)
        line = f"{row['rule']:18}{accuracy:>14}"
        if row["rule"] != FLOAT:
            line += f"{row['pulses']:11.3g}{row['most pulses']:18,.0f}{row['energy']:11.3g}{row['clipped']:9.1%}"
        print(line)
    if runs > 1:
        print(f"These are means of {runs} runs, with 95% intervals.")
    print()
