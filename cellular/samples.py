"""Pictures with their gold masks, and folders of them."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from crossbar_sim.cellular.images import SUFFIXES, read_image, read_mask
from crossbar_sim.cellular.processing import grey, resized
from crossbar_sim.support import seeds

Task = Literal["edges", "segment"]

_GOLD_NAME = re.compile(r"(?P<name>.+)[._ -](?P<kind>edge|mask)s?", re.IGNORECASE)
_FOLDERS = {"images": "image", "masks": "mask", "edges": "edge"}


@dataclass(frozen=True, eq=False)
class Sample:
    """A grey or RGB picture, and the edges or region that should be found in it."""

    picture: NDArray
    gold: NDArray
    """Boolean, or marked where positive."""
    name: str = "sample"

    def __post_init__(self) -> None:
        object.__setattr__(self, "picture", np.asarray(self.picture))
        object.__setattr__(self, "gold", np.asarray(self.gold) > 0)
        if self.gold.ndim != 2 or self.picture.shape[:2] != self.gold.shape:
            raise ValueError(f"{self.name}: the picture has shape {self.picture.shape}, but its mask {self.gold.shape}")


def shaded(sample: Sample, strength: float, rng: np.random.Generator) -> Sample:
    """A copy under smooth random shading, ``strength`` times as strong as the picture's standard deviation."""
    values = grey(sample.picture)
    field = resized(rng.standard_normal((4, 4)), values.shape, Image.Resampling.BICUBIC)
    return Sample(values + strength * values.std() * field, sample.gold, sample.name)


def outline(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The pixels of ``mask`` that touch its outside. Thin lines are their own outline."""
    return mask & ~ndimage.binary_erosion(mask, border_value=1)


def load_samples(folder: str | os.PathLike[str], task: Task) -> list[Sample]:
    """Read every picture in a folder with its gold image.

    ``NAME.jpg`` goes with ``NAME.mask.png`` or ``NAME_mask.png``, and ``images/NAME.jpg`` with ``masks/NAME.png``.
    For the task "edges", ``NAME.edges.png`` or ``edges/NAME.png`` comes first, and a mask stands for its outline.
    """
    found = _index(Path(folder))
    kinds = ("edge", "mask") if task == "edges" else ("mask",)
    pairs = []
    for name, paths in sorted(found.items()):
        if "image" not in paths:
            raise ValueError(f"{next(iter(paths.values()))} has no picture named {name}")
        if (kind := next((kind for kind in kinds if kind in paths), None)) is None:
            expected = f"{paths['image'].stem}.{'edges' if task == 'edges' else 'mask'}.png"
            raise ValueError(f"{paths['image']} has no mask: expected {expected}, or a file of its name in masks/")
        pairs.append((paths["image"], paths[kind], kind))
    samples = []
    for image, mask, kind in pairs:
        picture, gold = read_image(image), read_mask(mask)
        if picture.shape != gold.shape:
            sizes = (f"{width}x{height}" for height, width in (picture.shape, gold.shape))
            raise ValueError(f"{image} is {next(sizes)} pixels, but {mask} is {next(sizes)}")
        samples.append(Sample(picture, outline(gold) if (task, kind) == ("edges", "mask") else gold, image.stem))
    return samples


def pictures(folder: Path) -> list[Path]:
    """The pictures in a folder, without any gold images that lie beside them."""
    found = [paths["image"] for paths in _index(folder).values() if "image" in paths]
    if not found:
        raise ValueError(f"{folder} holds only files that are named as masks or edges")
    return found


def subfolder(folder: str | os.PathLike[str], name: str) -> Path | None:
    """The subfolder of this name, in any case."""
    return next((path for path in sorted(Path(folder).iterdir()) if path.name.lower() == name and path.is_dir()), None)


def load_split(folder: str | os.PathLike[str], task: Task, *, seed: int = 0) -> tuple[list[Sample], list[Sample]]:
    """Training and test samples: the subfolders ``train`` and ``test``, or else random halves of the folder."""
    train, test = subfolder(folder, "train"), subfolder(folder, "test")
    if train and test:
        return load_samples(train, task), load_samples(test, task)
    if train or test:
        raise ValueError(f"{folder} has a {'train' if train else 'test'} folder, but needs both train and test")
    samples = load_samples(folder, task)
    if len(samples) < 2:
        raise ValueError(f"{folder} holds one picture, but training and testing need one each")
    order = seeds.stream(seed, "split").permutation(len(samples))
    return [samples[i] for i in sorted(order[::2])], [samples[i] for i in sorted(order[1::2])]


def _index(folder: Path) -> dict[str, dict[str, Path]]:
    """For each name, its "image", "mask" and "edge" files."""
    found: dict[str, dict[str, Path]] = defaultdict(dict)
    places = [(folder, "image"), *((subfolder(folder, name), kind) for name, kind in _FOLDERS.items())]
    for place, default in places:
        for path in sorted(place.iterdir()) if place else ():
            if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
                gold = _GOLD_NAME.fullmatch(path.stem) if place == folder or default != "image" else None
                name, kind = (gold["name"], gold["kind"].lower()) if gold else (path.stem, default)
                if (other := found[name.lower()].setdefault(kind, path)) != path:
                    raise ValueError(f"{other} and {path} are both the {kind} of {name}: keep one")
    if not found:
        raise ValueError(f"{folder} holds no pictures ({', '.join(SUFFIXES)})")
    return found
