"""Reading pictures and masks, and writing masks."""

import os
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crossbar_sim.cellular.contrast import Floats
from crossbar_sim.cellular.decoding import decode
from crossbar_sim.cellular.processing import grey
from crossbar_sim.support import files

LOSSLESS = ".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm"
MOST_LABELS = 16  # a mask with more values than this is blurred or compressed, and not a map of labels
SAMPLED = 10_000  # opaque pixels by which a backdrop is chosen

_GREYS = np.array([0, 1, 0.5], np.float32)
_COLOURS = np.array([*np.outer(_GREYS, [1, 1, 1]), *product([0, 1], repeat=3)], np.float32)


def read_image(path: str | os.PathLike[str], *, colour: bool = False, frame: int | None = None) -> Floats:
    """A picture as values from 0 to 1, the way up that a viewer shows it.

    What is transparent becomes a plain backdrop against which the rest stands out.

    Parameters
    ----------
    colour
        Give a coloured picture as (rows, columns, 3). Otherwise, and for an opaque grey one, it is (rows, columns).
    frame
        Which picture of a stack or an animation to read, counted from 0.
    """
    values, opacity = decode(Path(path), frame)
    if opacity is None:
        return values if colour else grey(values)
    planes = np.atleast_3d(values if colour else grey(values))
    backdrop = _backdrop(planes[opacity >= opacity.max() / 2], _COLOURS if colour else _GREYS[:, None])
    shown = backdrop + opacity[..., None] * (planes - backdrop)
    return shown if colour else shown[..., 0]


def _backdrop(pixels: Floats, choices: Floats) -> Floats:
    """The choice that is furthest from all but a few of ``pixels``."""
    distances = np.linalg.norm(pixels[:: 1 + len(pixels) // SAMPLED, None] - choices, axis=-1)
    return choices[np.quantile(distances, 0.05, axis=0).argmax()]


def read_mask(path: str | os.PathLike[str]) -> NDArray[np.bool_]:
    """A two-valued picture, such as 0/1 or 0/255, as true where it is lighter, or where alone it is opaque."""
    colours, opacity = decode(Path(path), None)
    values = grey(colours)
    if opacity is not None:
        opaque = opacity > 0.5
        values = values * opaque if (values * opaque).any() else opaque.astype(np.float32)
    levels = np.unique(values)
    if len(levels) == 1:
        return values > 0
    scaled = (values - levels[0]) / (levels[-1] - levels[0])
    if 2 < len(levels) <= MOST_LABELS:
        raise ValueError(f"{path}: a mask must have two values, but this has {len(levels)}. Save one label alone")
    if np.count_nonzero(np.abs(scaled - 0.5) < 0.25) > np.count_nonzero(scaled > 0.25) / 3:
        raise ValueError(f"{path}: a mask must be black and white, but much of this is grey")
    return scaled > 0.5


def check_mask_path(path: Path) -> None:
    """Refuse a file type that would not keep a mask exactly."""
    if path.suffix.lower() not in LOSSLESS:
        raise ValueError(f"{path}: a mask is written without loss, so its name must end in {', '.join(LOSSLESS)}")


def write_mask(path: str | os.PathLike[str], mask: NDArray[np.bool_]) -> None:
    """Write an 8-bit picture, white where ``mask`` is positive."""
    check_mask_path(Path(path))
    with files.replacing(path) as temporary:
        Image.fromarray((mask > 0) * np.uint8(255)).save(temporary)
