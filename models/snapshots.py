"""Keeping a tensor's values without copying them, and telling at once whether it still has them.

A snapshot shares the tensor's memory under torch's copy-on-write. Whatever then asks to write the tensor, be it an
optimiser's fused step, ``.data`` or ``.numpy()``, makes torch move the tensor to new memory first. So a tensor that
still lies where its snapshot does has not changed. Torch's version counter misses such writes.
"""

import contextlib
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from crossbar_sim.support import immutable


def float32(x: Tensor) -> Tensor:
    """``x`` in the type that crossbars compute in."""
    if x.dtype == torch.float32:
        return x
    if x.is_complex():
        raise ValueError("a crossbar holds and reads real numbers, but got complex ones")
    return x.float()


def place(x: Tensor) -> tuple[Any, ...]:
    """Which memory ``x`` shows, and how. Unlike ``data_ptr``, asking does not count as a write."""
    return torch._C._data_address(x), x.storage_offset(), x.shape, x.stride(), x.dtype  # type: ignore[attr-defined]


def lazy_copy(x: Tensor) -> Tensor:
    """A copy of ``x`` that takes no memory until one of the two is written, where that is safe."""
    # Torch marks memory that NumPy or another process can write behind its back as not resizable.
    if x.layout == torch.strided and x.untyped_storage().resizable():
        with contextlib.suppress(RuntimeError):  # raised for memory that torch did not allocate
            return torch._lazy_clone(x.detach())
    return x.detach().clone()


class Snapshot:
    """A tensor's values as they are now.

    Attributes
    ----------
    tensor
        Those values. Nothing may write to it, nor call its ``numpy``.
    """

    def __init__(self, source: Tensor) -> None:
        self.tensor = lazy_copy(source)
        self._place = place(self.tensor)

    def is_shared_by(self, x: Tensor) -> bool:
        """Whether ``x`` certainly has these values. If not, it may still have them, and must be compared."""
        return place(x) == self._place


def immutable_array(x: Tensor) -> NDArray:
    """A snapshot's tensor, or one computed from it, as float32 in NumPy. It shares that memory if it can."""
    x = float32(x).cpu()
    size = x.element_size()
    interface = {
        "version": 3,
        "typestr": "f4",
        "shape": tuple(x.shape),
        "strides": tuple(size * stride for stride in x.stride()),
        "data": (torch._C._data_address(x) + size * x.storage_offset(), True),  # type: ignore[attr-defined]
    }
    return immutable.sealed_memory(interface, owner=x)
