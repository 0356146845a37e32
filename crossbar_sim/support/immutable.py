"""Arrays that nobody can change, so that any number of owners can share one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Sealed:
    """Lends memory to NumPy as read-only, which NumPy then refuses to undo. ``owner`` keeps that memory alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        address, _ = interface["data"]
        self.__array_interface__ = interface | {"data": (address, True)}
        self.owner = owner


def sealed_memory(interface: dict[str, Any], owner: object) -> NDArray:
    """The memory that an ``__array_interface__`` describes, as an immutable array. ``owner`` must never change it."""
    return np.asarray(_Sealed(interface, owner))


def sealed(array: NDArray) -> NDArray:
    """``array`` made immutable without a copy. The caller must be its only owner, and must drop it."""
    return sealed_memory(array.__array_interface__, array)


def snapshot(array: NDArray) -> NDArray:
    """``array`` itself if it is immutable, and otherwise an immutable copy.

    Being read-only is not enough. A view of a DataFrame or of a file is, and yet changes with its source.
    """
    source: Any = array
    while isinstance(source, np.ndarray):
        source = source.base
    return array if isinstance(source, _Sealed) else sealed(array.copy("K"))
