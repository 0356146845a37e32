"""Finding the tensors among a function's arguments."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor


def tensors_in(values: Iterable[Any], keywords: Mapping[str, Any] | None = None) -> list[Tensor]:
    """The tensors in ``values`` and ``keywords``, and in any lists and tuples among them.

    This runs for each operation of a watched model, and is several times as fast as torch's ``tree_leaves``.
    """
    found = []
    for value in (*values, *keywords.values()) if keywords else values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found
