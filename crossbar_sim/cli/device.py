"""``crossbar-sim device``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from crossbar_sim.hardware import Hardware

Out = Annotated[Path, Option(help="Folder for the results. If it holds files, a new subfolder is used.")]


def device(
    name: Annotated[str, Argument(help="A preset, such as pt-hf-ti or pcm, or a Hardware as TOML.")] = "pt-hf-ti",
    out: Out = Path("results/device"),
    seed: Annotated[int, Option(help="Fixes the devices that are drawn.")] = 0,
) -> None:
    """Plot a device's hysteresis loop, pulse response, write error and ageing, and its wires' voltage drop."""
    from crossbar_sim.analysis import device_plots
    from crossbar_sim.devices import SwitchingDevice
    from crossbar_sim.hardware import Hardware

    hardware = Hardware.named(name)
    shown = hardware.device
    figure = device_plots.device_figure(hardware, seed)
    print(f"{type(shown).__name__}, {shown.r_on:.4g} to {shown.r_off:.4g} ohms")
    if not isinstance(shown, SwitchingDevice):
        print("It has no model of switching, so its writes are shown in place of a loop and pulses.")
    if not device_plots.ages(hardware):
        print("It has no model of ageing. To see one, add Retention or Drift to the effects in hardware.toml.")
    save_results(out, hardware, {"device.png": figure}, {})


def save_results(
    out: Path, hardware: "Hardware", figures: dict[str, "Figure"], tables: dict[str, "pd.DataFrame"]
) -> None:
    """Write ``hardware.toml``, pictures and tables into a folder that holds nothing else."""
    from crossbar_sim.runs.folder import claim

    with claim(out) as folder:
        hardware.save(folder.path / "hardware.toml")
        for name, table in tables.items():
            folder.save_table(name, table)
        for name, figure in figures.items():
            folder.save_figure(name, figure, dpi=110)
    print(f"Wrote {folder.path / 'hardware.toml'}, and beside it {', '.join([*figures, *tables])}")
