"""``crossbar-sim fit`` and ``crossbar-sim levels``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from crossbar_sim.cli import device_reports as reports
from crossbar_sim.cli.device import Out, save_results


def _form(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Only where the files leave it unclear")


Sheet = Annotated[str | None, _form("The sheet of a workbook.")]
Decimal = Annotated[Literal[".", ","] | None, _form("The decimal mark.")]
Encoding = Annotated[str | None, _form("The encoding of a text file, if it is not UTF-8, UTF-16 or cp1252.")]
Column = Annotated[str | None, _form("Its column: a name, or a number from 1.")]
TimeUnit = Annotated[str | None, _form("s, ms, us, ns, min, h or days.")]
SkipBad = Annotated[bool, _form("Leave out bad readings, and count them.", "--skip-bad")]
Accuracy = Annotated[bool, Option(help="End with the accuracy of a reference network on this device.")]


def fit(
    files: Annotated[
        list[Path], Argument(help="Files or folders of I-V sweeps, which are joined as halves or cycles.")
    ],
    out: Out = Path("results/fit"),
    v_read: Annotated[
        float | None, Option(help="The volts at which to take the resistances.", show_default="0.1, if clear and safe")
    ] = None,
    series_resistance: Annotated[
        float, Option(help="The ohms of a resistor in series with the device, within the measured voltage.")
    ] = 0.0,
    model: Annotated[
        Literal["best", "vteam", "memdiode", "none"], Option(help="The model of switching to fit.")
    ] = "best",
    window: Annotated[
        Literal["none", "biolek", "joglekar", "prodromakis", "kvatinsky"],
        Option(help="Fit VTEAM with this window function."),
    ] = "none",
    log: Annotated[
        bool | None,
        Option("--log/--linear", help="Compare only logarithms of the current, or only currents.", show_default="both"),
    ] = None,
    accuracy: Accuracy = True,
    compliance: Annotated[float | None, _form("The current limit in amperes, if its plateau is not found.")] = None,
    across: Annotated[
        Literal["resistor", "device"], _form("Where an oscilloscope measured the smaller of its two voltages.")
    ] = "resistor",
    time: Column = None,
    voltage: Column = None,
    current: Column = None,
    time_unit: TimeUnit = None,
    voltage_unit: Annotated[str | None, _form("V or mV.")] = None,
    current_unit: Annotated[str | None, _form("A, mA, uA, nA or pA. For an oscilloscope's channel, V or mV.")] = None,
    step: Annotated[float | None, _form("Seconds between samples, in place of a time column.")] = None,
    skip_bad: SkipBad = False,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Measure the switching voltages and resistances of I-V sweeps, fit a model, and make hardware of them."""
    from crossbar_sim import measured

    with reports.showing_the_way(files):
        sweep = measured.read_sweep(
            measured.read_tables(files, sheet=sheet, decimal=decimal, encoding=encoding),
            time=time,
            voltage=voltage,
            current=current,
            time_unit=time_unit,
            voltage_unit=voltage_unit,
            current_unit=current_unit,
            step=step,
            series_resistance=series_resistance,
            across=across,
            skip_bad=skip_bad,
        )
    from crossbar_sim.devices.windows import Window
    from crossbar_sim.measured import plots

    shape = None if window == "none" else Window.from_table({"kind": window.capitalize()})
    result = measured.import_sweep(sweep, v_read=v_read, compliance=compliance, model=model, window=shape, log=log)
    reports.print_cycles(result.cycles)
    reports.print_fits(result)
    reports.print_notes(result.notes)

    figures = {"cycles.png": plots.cycles_figure(result.cycles)}
    if result.fits:
        figures["fit.png"] = plots.fit_figure(result.chosen or min(result.fits, key=lambda each: each.error))
    tables = {"cycles.csv": result.cycles.table, "summary.csv": result.cycles.summary()}
    save_results(out, result.hardware, figures, tables)
    if accuracy:
        reports.print_accuracy(result.hardware, result.unmeasured)


def levels(
    files: Annotated[
        list[Path],
        Argument(help="Files or folders of resistances, conductances or read currents: of many cells, or over time."),
    ],
    aged: Annotated[
        list[Path] | None, Option(help="A file or folder of the readings after ageing, laid out in the same way.")
    ] = None,
    age: Annotated[float | None, Option(help="Seconds of ageing between the two.")] = None,
    out: Out = Path("results/levels"),
    layout: Annotated[
        Literal["cycle", "blocks", "diagonal", "columns"] | None,
        Option(
            help="Without a level column: the level steps with each line (cycle), after equal runs (blocks), or with "
            "each line and once more after each row of the array (diagonal). Or each column is a level (columns)."
        ),
    ] = None,
    levels: Annotated[int | None, Option(help="The number of levels, for cycle, blocks and diagonal.")] = None,
    row_length: Annotated[int | None, Option(help="Cells in a row of the array, for diagonal.")] = None,
    v_read: Annotated[float | None, Option(help="The volts at which the cells were read.")] = None,
    accuracy: Accuracy = True,
    unit: Annotated[str | None, _form("ohm, kohm, Mohm, Gohm, S, mS, uS, nS, A, mA, uA, nA or pA.")] = None,
    column: Annotated[str | None, _form("The readings' column: a name, or a number from 1.")] = None,
    level_column: Column = None,
    time: Annotated[str | None, _form("The column of ages, in a file that follows cells over time.")] = None,
    time_unit: TimeUnit = None,
    aged_column: Annotated[str | None, _form("The aged readings' column. Without --aged, in FILES.")] = None,
    skip_bad: SkipBad = False,
    sheet: Sheet = None,
    aged_sheet: Annotated[str | None, _form("The aged readings' sheet. Without --aged, in FILES.")] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Make a device from measured cells: its uneven levels, their spread, its dead cells and its ageing."""
    from crossbar_sim import measured

    def read(paths: list[Path], sheet: str | None, column: str | None) -> measured.Readings:
        with reports.showing_the_way(paths):
            return measured.read_levels(
                measured.read_tables(paths, sheet=sheet, decimal=decimal, encoding=encoding),
                column=column,
                unit=unit,
                level_column=level_column,
                layout=layout,
                levels=levels,
                row_length=row_length,
                time=time,
                time_unit=time_unit,
                v_read=v_read,
                skip_bad=skip_bad,
            )

    if bool(aged or aged_column or aged_sheet) != (age is not None):
        raise ValueError("--age, in seconds, and --aged, --aged-column or --aged-sheet go together")
    before = read(files, sheet, column)
    after = None if age is None else read(aged or files, aged_sheet or sheet, aged_column or column)
    result = measured.import_levels(before, after, age)

    from crossbar_sim.measured.plots import levels_figure

    summary = result.summary()
    print(summary.to_string(index=False, max_rows=64, float_format="{:.4g}".format))
    reports.print_notes(result.notes)
    save_results(out, result.hardware, {"levels.png": levels_figure(result.device)}, {"levels.csv": summary})
    if accuracy:
        reports.print_accuracy(result.hardware, result.unmeasured)
