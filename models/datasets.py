"""MNIST and Fashion-MNIST, in disjoint training, validation and test splits."""

import hashlib
import http.client
import io
import os
import socket
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crossbar_sim.models import idx
from crossbar_sim.support import files

SAMPLE = "mnist-sample"
VALIDATION_SHARE = 12  # one training image in this many is held out: 5,000 of 60,000

# Each full set's class in torchvision, and its first training labels: the two sets' files have the same names.
_FULL = {"mnist": ("MNIST", [5, 0, 4, 1, 9, 2, 1, 3]), "fashion-mnist": ("FashionMNIST", [9, 0, 0, 3, 0, 2, 7, 2])}


class Split(NamedTuple):
    """Images, (n, 1, 28, 28) from 0 to 1, and their labels."""

    images: Tensor
    labels: Tensor

    @classmethod
    def of(cls, pixels: NDArray[np.uint8], labels: NDArray[np.uint8]) -> "Split":
        return cls(
            torch.tensor(pixels, dtype=torch.float32).div_(255).unsqueeze(1), torch.tensor(labels, dtype=torch.int64)
        )

    def take(self, index: slice | Tensor) -> "Split":
        return Split(self.images[index], self.labels[index])

    def digest(self) -> str:
        """Identifies the contents."""
        digest = hashlib.sha256(self.images.contiguous().numpy().data)
        digest.update(self.labels.contiguous().numpy().data)
        return digest.hexdigest()


class Dataset(NamedTuple):
    """Three disjoint splits."""

    name: str
    train: Split
    validation: Split
    test: Split


def load_dataset(name: str = SAMPLE, folder: str | os.PathLike[str] | None = None) -> Dataset:
    """Load "mnist-sample", the 12,000 digits in this package, or all of "mnist" or "fashion-mnist".

    A full set is read from the four idx files in ``folder``, or else downloaded to the cache.
    """
    if name == SAMPLE:
        if folder is not None:
            raise ValueError(f"say which data set {folder} holds: {' or '.join(_FULL)}")
        with np.load(io.BytesIO((resources.files(__package__) / "data" / "mnist-sample.npz").read_bytes())) as sample:
            splits = (Split.of(sample[f"{part}_images"], sample[f"{part}_labels"]) for part in Dataset._fields[1:])
            return Dataset(name, *splits)
    if name not in _FULL:
        raise ValueError(f"unknown data set {name!r}: expected one of {[SAMPLE, *_FULL]}")
    root = _download(name) if folder is None else Path(folder).expanduser()
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is not a folder")
    train, test = (_read([root, root / _FULL[name][0] / "raw", root / "raw"], part) for part in ("train", "t10k"))
    for other, (_, labels) in _FULL.items():
        if other != name and train.labels[: len(labels)].tolist() == labels:
            raise ValueError(f"{root} holds {other}, not {name}")
    order = torch.randperm(len(train.labels), generator=torch.Generator().manual_seed(0))
    held = len(order) // VALIDATION_SHARE
    return Dataset(name, train.take(order[held:]), train.take(order[:held]), test)


def _read(folders: list[Path], part: str) -> Split:
    image_file, label_file = (idx.find(folders, f"{part}-{kind}-ubyte") for kind in ("images-idx3", "labels-idx1"))
    images, labels = idx.read(image_file, 3), idx.read(label_file, 1)
    if images.shape[1:] != (28, 28) or len(images) < VALIDATION_SHARE:
        raise ValueError(
            f"{image_file} must hold {VALIDATION_SHARE} or more 28x28 images, but has shape {images.shape}"
        )
    if len(images) != len(labels):
        raise ValueError(f"{image_file} holds {len(images):,} images, but {label_file} holds {len(labels):,} labels")
    if labels.max() > 9:
        raise ValueError(f"{label_file} must hold labels from 0 to 9, but has {labels.max()}")
    return Split.of(images, labels)


def _download(name: str) -> Path:
    import torchvision  # a second to import, and needed only here

    root, timeout = files.cache_folder() / "datasets", socket.getdefaulttimeout()
    socket.setdefaulttimeout(timeout or 30)  # torchvision sets none, and would wait for ever behind a silent firewall
    try:
        getattr(torchvision.datasets, _FULL[name][0])(root, download=True)
    except (RuntimeError, OSError, EOFError, http.client.HTTPException) as error:
        raise OSError(
            f"could not get {name} ({' '.join(str(error).split())}). Put its four idx files, raw or gzipped, in a "
            f"folder and give that as `folder`; or check the network, delete {root / _FULL[name][0]} and try again"
        ) from error
    finally:
        socket.setdefaulttimeout(timeout)
    return root
