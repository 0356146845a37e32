"""Reading the idx files of MNIST and its look-alikes."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

LARGEST = 2**31  # bytes: forty times MNIST's training images


def find(folders: list[Path], name: str) -> Path:
    """The file ``name``, raw or gzipped, in any letter case, and with a dot for a dash as some mirrors have it."""
    for folder in folders:
        for path in sorted(folder.glob("*")):
            if path.is_file() and path.name.lower().removesuffix(".gz").replace(".", "-") == name:
                return path
    raise FileNotFoundError(f"{folders[0]} holds no {name} or {name}.gz")


def read(path: Path, dimensions: int) -> NDArray[np.uint8]:
    """An array of unsigned bytes with so many dimensions."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            header = file.read(4 + 4 * dimensions)
            if len(header) < 4 + 4 * dimensions or header[:4] != bytes([0, 0, 8, dimensions]):
                raise ValueError(
                    f"{path} is not an idx file of {dimensions}-dimensional bytes: it starts {header[:4]!r}"
                )
            shape = np.frombuffer(header, ">u4", offset=4).tolist()
            size = math.prod(shape)
            if size > LARGEST:
                raise ValueError(f"{path} declares shape {shape}, over the limit of {LARGEST:,} bytes")
            body = file.read(size + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error
    if len(body) != size:
        fault = f"truncated: it holds {len(body):,}" if len(body) < size else "damaged: it holds more than all"
        raise ValueError(f"{path} is {fault} of the {size:,} bytes that its header declares")
    return np.frombuffer(body, np.uint8).reshape(shape)
