"""Checks on the arrays that users pass."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def real(name: str, values: ArrayLike) -> NDArray:
    """``values`` as an array of real numbers of any type."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}")
    return array


def finite(name: str, values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray:
    """``values`` as an array of ``dtype``, refusing NaN and infinity."""
    given = real(name, values)
    with np.errstate(over="ignore"):
        array = given.astype(dtype, copy=False)
    good = np.isfinite(array)
    if not good.all():
        where = tuple(np.argwhere(~good)[0].tolist())
        raise ValueError(f"{name} must be finite in {array.dtype}, got {given[where]} at index {where}")
    return array
