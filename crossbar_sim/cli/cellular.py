"""``crossbar-sim edges`` and ``crossbar-sim segment``."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Picture = Annotated[Path, Argument(help="A PNG, JPEG, TIFF or DICOM picture, or a folder of them.", show_default=False)]
Out = Annotated[
    Path, Option(help="The mask to write, such as a PNG: white on black. For a folder, a folder.", show_default=False)
]
Templates = Annotated[Path | None, Option(help="A JSON file from train-templates, in place of the shipped one.")]
Size = Annotated[int | None, Option(min=0, help="Shrink the longer side to this many cells. 0 keeps every pixel.")]
Invert = Annotated[bool, Option("--invert", help="Swap light and dark in the picture first.")]
Chip = Annotated[Path | None, Option(help="A Hardware as TOML: run the templates on its memristor pairs.")]
Seed = Annotated[int, Option(min=0, help="Fixes the pairs and their noise.")]


def _command(task: str, summary: str) -> Callable[..., None]:
    def command(
        image: Picture,
        out: Out,
        templates: Templates = None,
        size: Size = None,
        invert: Invert = False,
        hardware: Chip = None,
        seed: Seed = 0,
    ) -> None:
        from crossbar_sim.cellular.masking import write_masks
        from crossbar_sim.cellular.network import Network
        from crossbar_sim.hardware import Hardware

        if not image.is_dir():
            protect(out, image, templates, hardware)
        network = Network.load(templates) if templates else Network.shipped(task)
        if size is not None:
            network = network.with_processing(size=size or None)
        chip = Hardware.load(hardware) if hardware else None
        write_masks(network, image, out, invert=invert, hardware=chip, seed=seed, written=_announce)

    command.__name__, command.__doc__ = task, summary
    return command


def _announce(path: Path, mask: Any) -> None:
    print(f"Wrote {path}: {mask.shape[1]}x{mask.shape[0]} pixels, {mask.mean():.1%} marked")


def protect(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that is a folder or one of the inputs."""
    if out.is_dir():
        raise ValueError(f"--out {out} is a folder: give a file name")
    for path in inputs:
        if path and path.exists() and out.exists() and out.samefile(path):
            raise ValueError(f"--out {out} would overwrite the input {path}")


edges = _command("edges", "Find the edges in a picture with a memristive cellular network.")
segment = _command("segment", "Mask the largest bright object in a picture with a memristive cellular network.")
