"""``crossbar-sim edges`` and ``crossbar-sim segment``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

Picture = Annotated[
    Path, Argument(help="A picture, such as a PNG or DICOM file, or a folder of them.", show_default=False)
]
Out = Annotated[
    Path, Option(help="The mask to write, such as a PNG: white on black. For a folder, a folder.", show_default=False)
]
Templates = Annotated[Path | None, Option(help="A JSON file from train-templates, in place of the shipped one.")]
Size = Annotated[int | None, Option(min=0, help="Shrink the longer side to this many cells. 0 keeps every pixel.")]
Invert = Annotated[bool, Option("--invert", help="Swap light and dark in the picture first.")]
Chip = Annotated[str | None, Option(help="A preset or a TOML file: run the templates on its memristor pairs.")]
Seed = Annotated[int, Option(min=0, help="Fixes the pairs and their noise.")]
Frame = Annotated[int | None, Option(min=0, help="Which picture of a stack to take, counted from 0.")]
Ground = Annotated[
    Literal["border", "dark", "light"] | None,
    Option(
        help="The background: what lies along the picture's border, or its dark or light part.", show_default="border"
    ),
]
Every = Annotated[bool, Option("--all", help="Mask every object, and not only the largest.")]


def edges(
    image: Picture,
    out: Out,
    templates: Templates = None,
    size: Size = None,
    invert: Invert = False,
    frame: Frame = None,
    hardware: Chip = None,
    seed: Seed = 0,
) -> None:
    """Find the edges in a picture with a memristive cellular network."""
    from crossbar_sim.cellular.masking import choose_network

    network = choose_network("edges", templates, size=size)
    _write(network, image, out, templates=templates, hardware=hardware, invert=invert, frame=frame, seed=seed)


def segment(
    image: Picture,
    out: Out,
    templates: Templates = None,
    size: Size = None,
    ground: Ground = None,
    every: Every = False,
    invert: Invert = False,
    frame: Frame = None,
    hardware: Chip = None,
    seed: Seed = 0,
) -> None:
    """Mask the largest object in a picture with a memristive cellular network."""
    from crossbar_sim.cellular.masking import choose_network

    network = choose_network("segment", templates, size=size, ground=ground, every=every)
    _write(network, image, out, templates=templates, hardware=hardware, invert=invert, frame=frame, seed=seed)


def _write(
    network: Any, image: Path, out: Path, *, templates: Path | None, hardware: str | None, **options: Any
) -> None:
    from crossbar_sim.cellular.masking import protect, write_masks
    from crossbar_sim.hardware import Hardware

    if not image.is_dir():
        protect(out, templates, hardware)
    chip = Hardware.named(hardware) if hardware else None
    write_masks(network, image, out, hardware=chip, written=_show_written, skipped=_show_skipped, **options)


def _show_written(path: Path, mask: Any) -> None:
    print(f"Wrote {path}: {mask.shape[1]}x{mask.shape[0]} pixels, {mask.mean():.1%} marked")


def _show_skipped(path: Path, reason: str) -> None:
    print(f"Skipped {path}: {reason}")
