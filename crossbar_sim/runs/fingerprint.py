"""A digest of weights, data and settings that is the same in every process. A pickle would hold memory addresses."""

import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np


def fingerprint(value: Any) -> str:
    """Covers arrays and tensors, within any mappings, sequences and dataclasses. All else counts by its ``repr``."""
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece.encode() if isinstance(piece, str) else piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[str | memoryview]:
    yield f"<{type(value).__name__}>"
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    if torch and isinstance(value, torch.Tensor):
        yield f"{value.dtype}{tuple(value.shape)}"
        yield value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8).numpy().data
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}"
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        if not type(value).__module__.startswith("crossbar_sim."):
            with suppress(OSError, TypeError):  # a class that was typed at a prompt has no source
                yield inspect.getsource(type(value))
        yield from _pieces([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, Mapping | list | tuple):
        yield str(len(value))
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _pieces(item)
    else:
        yield repr(value)
