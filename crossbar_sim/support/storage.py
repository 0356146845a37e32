"""Versioned, checksummed safetensors files. Reading one never runs code."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from crossbar_sim.support import files, immutable
from crossbar_sim.support.settings import explain

FORMAT = 2

Arrays = dict[str, NDArray]


def describe(kind: str, fields: dict[str, Any]) -> NDArray[np.uint8]:
    """``fields`` as bytes of JSON, so that they can travel wherever arrays can."""
    try:
        return np.frombuffer(bytearray(json.dumps({"kind": kind, "format": FORMAT} | fields).encode()), np.uint8)
    except TypeError as error:
        raise ValueError(f"settings can be stored only if they hold numbers, text and tuples: {error}") from error


def check_format(version: object) -> None:
    """Refuse what a later version stored."""
    if version not in range(1, FORMAT + 1):
        raise ValueError(f"it has format {version!r}, but this version reads up to {FORMAT}: upgrade crossbar-sim")


@contextmanager
def description(kind: str, arrays: Mapping[str, NDArray]) -> Iterator[dict[str, Any]]:
    """Yield the fields in ``arrays["description"]``. Anything that the block finds missing is a ``ValueError``."""
    try:
        fields = json.loads(arrays["description"].tobytes())
        check_format(fields["format"])
        if fields["kind"] != kind:
            raise ValueError(f"it holds a {fields['kind']}, not a {kind}")
        yield fields
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is not a whole stored {kind} ({type(error).__name__}: {error})") from error


def _digest(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def write(path: str | os.PathLike[str], arrays: Arrays) -> None:
    """Write ``arrays``. If that fails, whatever was at ``path`` is still there."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        with files.replacing(path) as temporary:
            safetensors.numpy.save_file(arrays, temporary, {"sha256": _digest(arrays)})
    except safetensors.SafetensorError as error:
        raise OSError(f"could not write {path}: {error}") from error


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Arrays]:
    """Yield what ``write`` wrote. An error in the block names the file."""
    Path(path).open("rb").close()  # Python's errors name the file, and safetensors' do not all
    try:
        with safetensors.safe_open(path, "numpy") as file:
            expected = (file.metadata() or {}).get("sha256")
            if expected is None:
                raise ValueError("it was not written by crossbar-sim")
            arrays = {name: immutable.sealed(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        if _digest(arrays) != expected:
            raise ValueError("it is damaged: its contents do not match its checksum")
        yield arrays
    except safetensors.SafetensorError as error:
        raise ValueError(f"cannot load {path}: it is damaged, or not a safetensors file ({error})") from error
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {explain(error)}") from error
