"""Independent random streams from one seed."""

import hashlib
import numbers

import numpy as np


def derive(seed: int, *labels: str | int) -> int:
    """The 63-bit seed of the stream that ``labels`` name, such as ``derive(seed, "chip", 3)``."""
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise ValueError(f"seed must be a whole number of at least 0, got {seed!r}")
    name = "/".join(map(str, (int(seed), *labels)))
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little") >> 1


def stream(seed: int, *labels: str | int) -> np.random.Generator:
    """A generator for the stream that ``labels`` name. NumPy's global state is left alone."""
    return np.random.Generator(np.random.SFC64(derive(seed, *labels)))
