"""The ``crossbar-sim`` command. Each command imports what it needs when it runs, so that ``--help`` is quick."""

import re
import sys

import typer

from crossbar_sim.cli.cellular import edges, segment
from crossbar_sim.cli.cellular_experiment import cellular
from crossbar_sim.cli.cellular_training import train_templates
from crossbar_sim.cli.device import device
from crossbar_sim.cli.device_import import fit, levels
from crossbar_sim.cli.ensemble import ensemble
from crossbar_sim.cli.evaluate import evaluate
from crossbar_sim.cli.learn import learn
from crossbar_sim.cli.pulses import pulses
from crossbar_sim.cli.recovery import recovery
from crossbar_sim.cli.sweep import sweep

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def commands() -> None:
    """Simulate memristor crossbars."""


app.command()(evaluate)
app.command()(ensemble)
app.command()(device)
app.command()(fit)
app.command()(levels)
app.command()(pulses)
app.command()(learn)
app.command()(edges)
app.command()(segment)
app.command()(train_templates)
app.command()(cellular)
app.command()(recovery)
app.command()(sweep)


def main() -> None:
    """Run the command line. Bad input ends in one message and exit status 1."""
    try:
        app()
    except (ValueError, OSError) as error:
        from crossbar_sim.support.settings import explain

        sys.exit(f"Error: {_with_flags(explain(error))}")
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or re.search("allocate memory|out of memory", str(error))):  # from torch
            raise
        sys.exit(f"Error: there is not enough memory. Use a smaller model, or fewer samples. {error}".strip())


def _with_flags(message: str) -> str:
    """The library's errors name a parameter as `time_unit`. Here that is the option --time-unit."""
    commands = getattr(typer.main.get_command(app), "commands", {}).values()
    options = {option for command in commands for parameter in command.params for option in parameter.opts}

    def flag(match: re.Match[str]) -> str:
        option = "--data-dir" if match[1] == "folder" else "--" + match[1].replace("_", "-")
        return option if option in options else match[0]

    return re.sub(r"`(\w+)`", flag, message)
