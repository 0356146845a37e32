"""``crossbar-sim fit`` and ``crossbar-sim levels``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from crossbar_sim.cli.device import Out, save_results


def _form(text: str) -> Any:
    return Option(help=text, rich_help_panel="Only where the file leaves it unclear")


Sheet = Annotated[str | None, _form("The sheet of an xlsx file.")]
Decimal = Annotated[Literal[".", ","] | None, _form("The decimal mark.")]
Encoding = Annotated[str, _form("The encoding of a text file.")]
Column = Annotated[str | None, _form("Its column: a name, or a number from 1.")]


def fit(
    file: Annotated[Path, Argument(help="An I-V sweep through both polarities: CSV, TSV or xlsx.")],
    out: Out = Path("results/fit"),
    window: Annotated[
        Literal["none", "biolek", "joglekar", "prodromakis", "kvatinsky"],
        Option(help="The window function to fit with."),
    ] = "none",
    log: Annotated[
        bool | None,
        Option(
            "--log/--linear",
            help="Compare logarithms of the current, or currents.",
            show_default="log, unless it fits poorly",
        ),
    ] = None,
    compliance: Annotated[
        float | None, Option(help="The current limit in amperes. Samples at it are left out.")
    ] = None,
    time: Column = None,
    voltage: Column = None,
    current: Column = None,
    time_unit: Annotated[str | None, _form("s, ms, us, ns or min.")] = None,
    voltage_unit: Annotated[str | None, _form("V or mV.")] = None,
    current_unit: Annotated[str | None, _form("A, mA, uA, nA or pA.")] = None,
    step: Annotated[float | None, _form("Seconds between samples, in place of a time column.")] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit a VTEAM device to a measured I-V sweep, plot it against the data, and state the error."""
    from crossbar_sim import measured
    from crossbar_sim.hardware import Hardware

    sweep = measured.read_sweep(
        measured.read_table(file, sheet=sheet, decimal=decimal, encoding=encoding),
        time=time,
        voltage=voltage,
        current=current,
        time_unit=time_unit,
        voltage_unit=voltage_unit,
        current_unit=current_unit,
        step=step,
    )
    from crossbar_sim.devices.windows import Window
    from crossbar_sim.measured.plots import fit_figure

    shape = None if window == "none" else Window.from_table({"kind": window.capitalize()})
    result = measured.fit_vteam(sweep, window=shape, log=log, compliance=compliance)
    found = result.device
    print(
        f"{len(sweep.time):,} samples over {sweep.time[-1] - sweep.time[0]:.4g} s, {sweep.voltage.min():.3g} to "
        f"{sweep.voltage.max():.3g} V, up to {abs(sweep.current).max():.3g} A\n"
        f"R {found.r_on:.4g} to {found.r_off:.4g} ohms, {found.resistance} in the state\n"
        f"On:  v = {found.v_on:.3g} V, k = {found.k_on:.3g} m/s, alpha = {found.alpha_on:.3g}\n"
        f"Off: v = {found.v_off:.3g} V, k = {found.k_off:.3g} m/s, alpha = {found.alpha_off:.3g}\n"
        f"RMS error {result.error:.1%} of the RMS current; a fixed resistor gives {result.resistor_error:.1%}\n"
        f"A typical sample is off by a factor of {result.typical_factor:.3g}"
    )
    for note in result.notes:
        print(f"Note: {note}")
    save_results(out, Hardware.for_device(found), "fit.png", fit_figure(result))


def levels(
    file: Annotated[Path, Argument(help="Resistances or conductances just after programming: CSV, TSV or xlsx.")],
    aged: Annotated[Path | None, Option(help="The readings after ageing, laid out in the same way.")] = None,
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
    unit: Annotated[str | None, _form("ohm, kohm, Mohm, Gohm, S, mS, uS or nS.")] = None,
    column: Annotated[str | None, _form("The readings' column: a name, or a number from 1.")] = None,
    level_column: Column = None,
    aged_column: Annotated[str | None, _form("The aged readings' column. Without --aged, in FILE.")] = None,
    sheet: Sheet = None,
    aged_sheet: Annotated[str | None, _form("The aged readings' sheet. Without --aged, in FILE.")] = None,
    decimal: Decimal = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Make a device with uneven levels and their real spread from measured cells, before and after ageing."""
    import numpy as np

    from crossbar_sim import measured
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.measured.cells import paired

    def read(path: Path, sheet: str | None, column: str | None) -> measured.Readings:
        table = measured.read_table(path, sheet=sheet, decimal=decimal, encoding=encoding)
        return measured.read_levels(
            table,
            column=column,
            unit=unit,
            level_column=level_column,
            layout=layout,
            levels=levels,
            row_length=row_length,
        )

    if bool(aged or aged_column or aged_sheet) != (age is not None):
        raise ValueError("--age, in seconds, and --aged, --aged-column or --aged-sheet go together")
    before = read(file, sheet, column)
    after = None if age is None else read(aged or file, aged_sheet or sheet, aged_column or column)
    found = measured.device_from(before, after, age)

    from crossbar_sim.measured.plots import levels_figure

    series = [found.fresh, *([found.aged] if found.aged else [])]
    print("Level" + "".join(f"{name + ' cells':>13}  mean (uS)  std (uS)" for name in ("fresh", "aged")[: len(series)]))
    for level, each in enumerate(zip(*series, strict=True)):
        print(f"{level:5}" + "".join(f"{len(g):13,}{1e6 * np.mean(g):11.4g}{1e6 * np.std(g):10.3g}" for g in each))
    if after:
        print(
            "Each aged reading is taken as that of the fresh cell in the same place."
            if paired(before, after)
            else "The numbers of cells differ, so each cell keeps its rank within its level as it ages."
        )
    save_results(out, Hardware.for_device(found), "levels.png", levels_figure(found))
