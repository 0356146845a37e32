"""``crossbar-sim pulses``."""

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from crossbar_sim.cli import device_reports as reports
from crossbar_sim.cli.device import Out
from crossbar_sim.cli.device_import import Column, Decimal, Encoding, Sheet, SkipBad, _form

if TYPE_CHECKING:
    from crossbar_sim.measured import PulseImport


def pulses(
    files: Annotated[
        list[Path], Argument(help="Files or folders of potentiation and depression curves, or two jump tables.")
    ],
    out: Out = Path("results/pulses"),
    v_read: Annotated[float | None, Option(help="The volts at which currents were read.")] = None,
    volts: Annotated[
        list[float] | None, Option(help="The pulses' size, for their energy. Give it twice for up and down.")
    ] = None,
    seconds: Annotated[list[float] | None, Option(help="Likewise, their width.")] = None,
    unit: Annotated[str | None, _form("ohm, kohm, Mohm, Gohm, S, mS, uS, nS, A, mA, uA, nA, pA or normalised.")] = None,
    column: Column = None,
    skip_bad: SkipBad = False,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Make a device that can learn from its measured response to pulses."""
    from crossbar_sim import measured
    from crossbar_sim.devices.pulsed_switching import each_way

    given = {"volts": volts, "seconds": seconds}
    changes = {name: tuple(abs(each_way(name, values))) for name, values in given.items() if values}
    with reports.showing_the_way(files):
        tables = measured.read_tables(files, sheet=sheet, decimal=decimal, encoding=encoding)
        curves = measured.read_pulses(tables, column=column, unit=unit, v_read=v_read, skip_bad=skip_bad)
    result = measured.import_pulses(curves, **changes)
    _print_figures(result)
    reports.print_notes([note.replace("`volts`", "--volts").replace("`seconds`", "--seconds") for note in result.notes])

    from crossbar_sim.measured.pulse_plots import pulses_figure
    from crossbar_sim.runs.folder import claim

    figure = pulses_figure(result)
    with claim(out) as folder:
        path = folder.path / "device.toml"
        result.device.save(path)
        folder.save_table("summary.csv", result.summary())
        folder.save_figure("pulses.png", figure, dpi=110)
    print(f"Wrote {path}, and beside it pulses.png and summary.csv. To train a network on this device, run:")
    print(f"  crossbar-sim learn --device {shlex.quote(str(path))}")


def _print_figures(result: "PulseImport") -> None:
    device, branches, known = result.device, result.curves.branches, not result.curves.normalised
    if branches:
        up = sum(branch.up for branch in branches)
        devices = f"{len(result.windows):,} device{'s' * (len(result.windows) > 1)}"
        print(f"{up:,} curve{'s' * (up > 1)} up and {len(branches) - up:,} down, of {devices}.\n")
    else:
        print("Jump tables, up and down.\n")
    low, high = 1e6 / device.r_off, 1e6 / device.r_on
    point, where = "none within the window", "its middle"
    if device.has_symmetry_point:
        where = "the symmetry point"
        point = f"{(device.symmetry_point + 1) / 2:.1%} of the window"
        point += f", {1e6 * device.conductance(device.symmetry_point):.4g} uS" * known
    lines = {
        "States": f"{device.states:,.1f}: the window over the step at {where}",
        "On/off ratio": f"{high / low:.4g}, from {low:.4g} to {high:.4g} uS" if known else "unknown, without a unit",
    }
    for name, direction in ("up", result.up), ("down", result.down):
        scale = (
            f" (A = {direction.pulses / direction.nonlinearity:.4g} pulses)"
            if abs(direction.nonlinearity) > 0.005
            else ""
        )
        lines[f"Nonlinearity {name}"] = (
            f"{round(direction.nonlinearity, 2) + 0.0:.2f} over {direction.pulses:,} pulses{scale}"
        )
    lines |= {"Symmetry point": point, "Pulse noise": f"{result.pulse_noise:.1%} of a step"}
    if branches:
        lines["Write noise"] = f"{device.write_noise * device.step / 2:.2%} of the window, with the noise of reading"
    if len(result.windows) > 1:
        lines["Device spread"] = f"{device.step_spread:.1%} of a step"
    if not math.isnan(result.error):
        lines["Model"] = f"{type(device.shape).__name__}, with an RMS error of {result.error:.1%} of the window"
    print("\n".join(f"{name:20}{text}" for name, text in lines.items()) + "\n")
