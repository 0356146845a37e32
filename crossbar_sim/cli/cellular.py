"""``crossbar-sim edges`` and ``crossbar-sim segment``."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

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
        from crossbar_sim import files
        from crossbar_sim.cellular import images, samples
        from crossbar_sim.cellular.network import Network
        from crossbar_sim.hardware import Hardware

        if image.is_dir():
            sources = samples.pictures(image)
        else:
            images.check_mask_path(out)
            protect(out, image, templates, hardware)
        network = Network.load(templates) if templates else Network.shipped(task)
        if size is not None:
            network = network.with_processing(size=size or None)
        chip = Hardware.load(hardware) if hardware else None
        targets = {image: out}
        if image.is_dir():
            folder = files.results_folder(out)
            targets = {source: folder / f"{source.stem}.png" for source in sources}
        unread = []
        for source, target in targets.items():
            try:
                picture = images.read_image(source)
            except (ValueError, OSError) as error:
                unread.append(str(error))
                continue
            mask = network(1 - picture if invert else picture, hardware=chip, seed=seed)
            images.write_mask(target, mask)
            print(f"Wrote {target}: {mask.shape[1]}x{mask.shape[0]} pixels, {mask.mean():.1%} marked")
        if unread:
            raise ValueError("\n".join(unread))

    command.__name__, command.__doc__ = task, summary
    return command


def protect(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that is a folder or one of the inputs."""
    if out.is_dir():
        raise ValueError(f"--out {out} is a folder: give a file name")
    for path in inputs:
        if path and path.exists() and out.exists() and out.samefile(path):
            raise ValueError(f"--out {out} would overwrite the input {path}")


edges = _command("edges", "Find the edges in a picture with a memristive cellular network.")
segment = _command("segment", "Mask the largest bright object in a picture with a memristive cellular network.")
