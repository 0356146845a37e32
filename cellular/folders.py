"""Finding the pictures in a folder, and the gold images that go with them."""

import mimetypes
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from crossbar_sim.cellular.decoding import FORMATS, is_dicom
from crossbar_sim.cellular.images import read_image, read_mask
from crossbar_sim.cellular.samples import Sample, Task, outline
from crossbar_sim.support import seeds

MOST_GREYNESS = 0.02  # a mask's mean distance from black or white, which allows for JPEG and soft borders

_GOLD_NAME = re.compile(r"(?P<name>.+)[._ -](?P<kind>edge|mask)s?", re.IGNORECASE)
_GOLD_FOLDERS = {"masks": "mask", "edges": "edge"}
# Pictures that Python's table of file types may not know. They cannot be read, and must not be passed over in silence.
_OTHER_PICTURES = ".heic", ".heif", ".jxl", ".psd", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raw", ".czi", ".nd2"


class Listing(NamedTuple):
    """What a folder holds, apart from hidden files."""

    pictures: list[Path]
    skipped: dict[Path, str]
    """All else, each with the reason."""


def list_pictures(folder: Path) -> Listing:
    """The pictures in a folder and in its subfolder ``images``.

    A file counts as a gold image only if it is named after a picture beside it, and is black and white.
    """
    entries = _entries(folder)
    candidates = _pictures_among(entries)
    names = {path.stem.lower() for path in candidates}
    skipped = {path: "a folder" if path.is_dir() else "not a picture" for path in entries}
    pictures = []
    for path in candidates:
        gold = _GOLD_NAME.fullmatch(path.stem)
        if gold and gold["name"].lower() in names and _is_black_and_white(path):
            skipped[path] = f"the gold image of {gold['name']}"
        else:
            pictures.append(path)
            del skipped[path]
    if not pictures:
        raise ValueError(f"{folder} holds no pictures ({', '.join(FORMATS)} or DICOM)")
    return Listing(pictures, skipped)


def load_samples(folder: str | os.PathLike[str], task: Task) -> list[Sample]:
    """Read every picture in a folder, in colour if it has any, with its gold image.

    ``NAME.jpg`` goes with ``NAME.mask.png`` or ``NAME_mask.png``, and ``images/NAME.jpg`` with ``masks/NAME.png``.
    For the task "edges", ``NAME.edges.png`` or ``edges/NAME.png`` comes first, and a mask stands for its outline.
    """
    kinds = ("edge", "mask") if task == "edges" else ("mask",)
    pairs = []
    for name, paths in sorted(_index(Path(folder)).items()):
        if "image" not in paths:
            raise ValueError(f"{next(iter(paths.values()))} has no picture named {name}")
        if (kind := next((kind for kind in kinds if kind in paths), None)) is None:
            expected = f"{paths['image'].stem}.{'edges' if task == 'edges' else 'mask'}.png"
            raise ValueError(f"{paths['image']} has no mask: expected {expected}, or a file of its name in masks/")
        pairs.append((paths["image"], paths[kind], kind))
    return [_sample(image, mask, outlined=(task, kind) == ("edges", "mask")) for image, mask, kind in pairs]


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


def subfolder(folder: str | os.PathLike[str], name: str) -> Path | None:
    """The subfolder of this name, in any case."""
    return next((path for path in _visible(Path(folder)) if path.name.lower() == name and path.is_dir()), None)


def _sample(image: Path, mask: Path, *, outlined: bool) -> Sample:
    picture = read_image(image, colour=True)
    gold = read_mask(mask)
    if picture.shape[:2] != gold.shape:
        sizes = (f"{width}x{height}" for height, width in (picture.shape[:2], gold.shape))
        raise ValueError(f"{image} is {next(sizes)} pixels, but {mask} is {next(sizes)}")
    return Sample(picture, outline(gold) if outlined else gold, image.stem)


def _index(folder: Path) -> dict[str, dict[str, Path]]:
    """For each name, its "image", "mask" and "edge" files."""
    beside = _pictures_among(_entries(folder))
    names = {path.stem.lower() for path in beside}
    golds = {}
    for place, kind in _GOLD_FOLDERS.items():
        for path in _pictures_among(_visible(found)) if (found := subfolder(folder, place)) else ():
            named = path.stem.lower() not in names and _GOLD_NAME.fullmatch(path.stem)
            golds[path] = (named["name"], named["kind"].lower()) if named else (path.stem, kind)
    golds |= {
        path: (named["name"], named["kind"].lower())
        for path in beside
        if path.parent == folder and (named := _GOLD_NAME.fullmatch(path.stem))
    }
    # A file that has a gold image of its own is a picture, even one called cliff-edge.png.
    with_gold = {name.lower() for name, _ in golds.values()}
    roles = golds | {
        path: (path.stem, "image") for path in beside if path not in golds or path.stem.lower() in with_gold
    }
    index: dict[str, dict[str, Path]] = defaultdict(dict)
    for path, (name, kind) in roles.items():
        if (other := index[name.lower()].setdefault(kind, path)) != path:
            raise ValueError(f"{other} and {path} are both the {kind} of {name}: keep one")
    if not index:
        raise ValueError(f"{folder} holds no pictures ({', '.join(FORMATS)} or DICOM)")
    return index


def _entries(folder: Path) -> list[Path]:
    """What is in a folder, with the contents of its subfolder ``images`` in place of that."""
    images = subfolder(folder, "images")
    return [path for path in _visible(folder) if path != images] + (_visible(images) if images else [])


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _pictures_among(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not path.is_dir() and _is_picture(path)]


def _is_picture(path: Path) -> bool:
    """Whether a file is named as a picture or is one, even of a kind that cannot be read."""
    suffix = path.suffix.lower()
    kind = mimetypes.guess_type(path.name)[0] or ""
    if kind.startswith("image/") or suffix in _OTHER_PICTURES or Image.registered_extensions().get(suffix) in FORMATS:
        return True
    if not path.is_file() or path.name == "DICOMDIR":
        return False
    try:
        Image.open(path, formats=FORMATS).close()
    except Image.UnidentifiedImageError:
        return is_dicom(path)
    except OSError:  # it cannot be opened, and reading it will say why
        return True
    return True


def _is_black_and_white(path: Path) -> bool:
    """Whether a file is a mask, and not merely a picture in two tones."""
    try:
        read_mask(path)
        values = read_image(path, colour=True)
    except ValueError, OSError:
        return False
    return bool(np.minimum(values, 1 - values).mean() < MOST_GREYNESS)
