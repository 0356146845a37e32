"""From a picture's file, or a folder of them, to files of masks."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular import folders, images
from crossbar_sim.cellular.contrast import Ground
from crossbar_sim.cellular.network import Network
from crossbar_sim.hardware import Hardware
from crossbar_sim.runs.folder import claim


def choose_network(
    task: str, path: Path | None = None, *, size: int | None = None, ground: Ground | None = None, every: bool = False
) -> Network:
    """The network in a file, or the one that ships for ``task``, with changes to its ``Processing``.

    A ``size`` of 0 gives every pixel a cell. ``every`` keeps all regions, and not only the largest.
    """
    network = Network.load(path) if path else Network.shipped(task)
    if ground and not network.processing.ground:
        raise ValueError(f"{path} was trained without a ground, so `ground` cannot choose one")
    if ground:
        network = network.with_processing(ground=ground)
    if size is not None:
        network = network.with_processing(size=size or None)
    return network.with_processing(largest=False) if every else network


def protect(out: Path, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, an output file that is a folder or one of the inputs."""
    if out.is_dir():
        raise ValueError(f"`out` {out} is a folder: give a file name")
    for path in inputs:
        if path and Path(path).exists() and out.exists() and out.samefile(path):
            raise ValueError(f"`out` {out} would overwrite the input {path}")


def write_masks(
    network: Network,
    source: Path,
    out: Path,
    *,
    invert: bool = False,
    frame: int | None = None,
    hardware: Hardware | None = None,
    seed: int = 0,
    written: Callable[[Path, NDArray[np.bool_]], None] = lambda path, mask: None,
    skipped: Callable[[Path, str], None] = lambda path, reason: None,
) -> None:
    """Write the mask of the picture ``source`` to ``out``. If ``source`` is a folder, so is ``out``.

    A picture that cannot be read does not stop the others. All such are named in one error at the end. ``written`` is
    given each mask and its file, and ``skipped`` all else in the folder, with the reason.
    """

    def write(targets: dict[Path, Path]) -> None:
        unread = []
        for path, target in targets.items():
            try:
                picture = images.read_image(path, colour=network.processing.colour, frame=frame)
            except (ValueError, OSError) as error:
                unread.append(str(error))
                continue
            mask = network(1 - picture if invert else picture, hardware=hardware, seed=seed)
            images.write_mask(target, mask)
            written(target, mask)
        if unread:
            raise ValueError("\n".join(unread))

    if source.is_dir():
        listing = folders.list_pictures(source)
        for path, reason in listing.skipped.items():
            skipped(path, reason)
        with claim(out) as folder:
            write({path: folder.path / name for path, name in _mask_names(listing.pictures).items()})
    else:
        protect(out, source)
        images.check_mask_path(out)
        write({source: out})


def _mask_names(pictures: list[Path]) -> dict[Path, str]:
    """NAME.png for each picture. Where several share a name, their masks keep the suffix, as NAME.jpg.png does."""
    uses = Counter(path.stem.lower() for path in pictures)
    names = {path: f"{path.stem if uses[path.stem.lower()] == 1 else path.name}.png" for path in pictures}
    owners: dict[str, Path] = {}
    for path, name in names.items():
        if (other := owners.setdefault(name.lower(), path)) != path:
            raise ValueError(f"the masks of {other} and {path} would both be called {name}: rename one")
    return names
