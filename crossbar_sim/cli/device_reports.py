"""What ``crossbar-sim fit`` and ``crossbar-sim levels`` print."""

import dataclasses
import math
import re
import shlex
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossbar_sim.hardware import Hardware
    from crossbar_sim.measured import Cycles, SweepImport

WIDTH = 118
COMMANDS = {"sweep": "fit", "levels": "levels", "pulses": "pulses"}  # that import each kind of curve
LABELS = {
    "v_set": "Set voltage (V)",
    "v_reset": "Reset voltage (V)",
    "r_on": "R on (ohm)",
    "r_off": "R off (ohm)",
    "ratio": "R off / R on",
}


@contextmanager
def showing_the_way(files: list[Path]) -> Iterator[None]:
    """Add the command to run to an error that asks for options, or that finds another kind of curve."""
    from crossbar_sim.measured.questions import Unclear, WrongCurve

    try:
        yield
    except Unclear as error:
        words = sys.argv[1:]
        for name, value in error.suggested.items():
            words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
        choose = any(re.fullmatch("[A-Z]{4,}", str(value)) for value in error.suggested.values())
        how = "Run it again like this" + ", with your own values for the words in capitals" * choose
        raise ValueError(f"{error}\n{how}:\n  crossbar-sim {shlex.join(words)}") from None
    except WrongCurve as error:
        if error.curve not in COMMANDS:
            raise
        command = shlex.join([COMMANDS[error.curve], *map(str, files)])
        raise ValueError(f"{error}. To import it, run:\n  crossbar-sim {command}") from None


def say(text: str) -> None:
    """Print a paragraph."""
    print(textwrap.fill(text, WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False))


def print_notes(notes: list[str]) -> None:
    for note in notes:
        say("Note: " + re.sub(r"`(step|time)`", r"--\1", note))


def print_cycles(cycles: "Cycles") -> None:
    """The figures that need no model."""
    sweep = cycles.sweep
    count = len(cycles.table)
    duration = "" if sweep.time is None else f" over {sweep.time[-1] - sweep.time[0]:.4g} s"
    print(
        f"{count:,} cycle{'s' * (count > 1)} in {len(sweep.voltage):,} samples{duration}, {sweep.voltage.min():.3g} to "
        f"{sweep.voltage.max():.3g} V, up to {abs(sweep.current).max():.3g} A. "
        f"Resistances are at {cycles.v_read:g} V.\n"
    )

    def shown(value: float, form: str = ".4g") -> str:
        return f"{'-' if math.isnan(value) else format(value, form):>11}"

    print(f"{'':18}{'median':>11}{'lowest':>11}{'highest':>11}{'spread':>11}")
    for row in cycles.summary().to_dict("records"):
        numbers = "".join(shown(row[name]) for name in ("median", "lowest", "highest")) + shown(row["spread"], ".1%")
        print(f"{LABELS[row['figure']]:18}{numbers}" + f"  open: {row['open because']}" * bool(row["open because"]))
    print()


def print_fits(result: "SweepImport") -> None:
    """Each model's error, and the parameters of the chosen one."""
    for fit in result.fits:
        scored = "on the one cycle that it was fitted to" if fit.held_out is None else "on cycles left out of the fit"
        print(
            f"{type(fit.device).__name__ + ':':10}RMS error {fit.error:.1%} {scored}; "
            f"a typical sample is off by a factor of {fit.typical_factor:.3g}"
        )
    if result.chosen:
        fit = result.chosen
        values = {each.name: getattr(fit.device, each.name) for each in dataclasses.fields(fit.device)}
        listed = ", ".join(f"{name}={value:.3g}" for name, value in values.items() if isinstance(value, float))
        say(f"Chose {type(fit.device).__name__}, where a fixed resistor is off by {fit.resistor_error:.0%}: {listed}")


def print_accuracy(hardware: "Hardware", unmeasured: list[str]) -> None:
    """The reference network's accuracy, and what it leaves out."""
    from crossbar_sim import studies
    from crossbar_sim.cli.progress import progress_bars

    with progress_bars() as report:
        found = studies.reference_accuracy(hardware, report=report)
    print(f"\nAccuracy of a LeNet on {found.images:,} MNIST digits, over {found.chips} chips, with 95% intervals:")
    rows = {"in float": found.exact}
    for age, accuracy in found.by_age.items():
        rows[f"after {age:.6g} s" if age else "on this device, all else ideal"] = accuracy
    for name, accuracy in rows.items():
        print(f"  {name:32}{accuracy.mean:6.1%} +- {100 * accuracy.margin:.1f}")
    say(
        f"Not measured, and so taken as ideal: {', '.join(unmeasured)}, and the array's wires. "
        "A real chip may do far worse."
    )
