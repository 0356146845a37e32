"""From a picture's file, or a folder of them, to files of masks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular import images, samples
from crossbar_sim.cellular.network import Network
from crossbar_sim.hardware import Hardware
from crossbar_sim.runs.folder import claim


def write_masks(
    network: Network,
    source: Path,
    out: Path,
    *,
    invert: bool = False,
    hardware: Hardware | None = None,
    seed: int = 0,
    written: Callable[[Path, NDArray[np.bool_]], None] = lambda path, mask: None,
) -> None:
    """Write the mask of the picture ``source`` to ``out``. If ``source`` is a folder, so is ``out``.

    A picture that cannot be read does not stop the others. All such are named in one error at the end. ``written`` is
    given each mask and its file.
    """

    def write(targets: dict[Path, Path]) -> None:
        unread = []
        for path, target in targets.items():
            try:
                picture = images.read_image(path)
            except (ValueError, OSError) as error:
                unread.append(str(error))
                continue
            mask = network(1 - picture if invert else picture, hardware=hardware, seed=seed)
            images.write_mask(target, mask)
            written(target, mask)
        if unread:
            raise ValueError("\n".join(unread))

    if source.is_dir():
        pictures = samples.pictures(source)
        with claim(out) as folder:
            write({path: folder.path / f"{path.stem}.png" for path in pictures})
    else:
        images.check_mask_path(out)
        write({source: out})
