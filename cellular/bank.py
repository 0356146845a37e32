"""Banks of templates, which couple several planes of cells as in Chua and Yang's multilayer network."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.cellular.template import Template, bounded

TAPS = 9
MOST_PLANES = 256


@dataclass(frozen=True, init=False)
class Bank:
    """A template from every plane of cells, and from every plane of input, to every plane of cells.

    Plane p is driven by the sum of ``a[p, q] * y[q]`` over planes, of ``b[p, c] * u[c]`` over inputs, and ``bias[p]``.

    Parameters
    ----------
    a
        Feedback from the outputs, (planes, planes, 3, 3).
    b
        Control by the inputs, (planes, inputs, 3, 3).
    bias
        One number for each plane, or one for all.

    Examples
    --------
    >>> Bank(np.zeros((8, 8, 3, 3)), np.zeros((8, 3, 3, 3)))
    Bank(planes=8, inputs=3)
    """

    entries: tuple[tuple[float, ...], ...]
    """A row for each plane: its templates of A, its templates of B, and its bias."""

    def __init__(self, a: ArrayLike, b: ArrayLike, bias: ArrayLike = 0.0) -> None:
        feedback = bounded("a", a)
        control = bounded("b", b)
        biases = bounded("bias", bias)
        planes = len(feedback) if feedback.ndim else 0
        if feedback.shape != (planes, planes, 3, 3) or not planes:
            raise ValueError(f"a must have shape (planes, planes, 3, 3), got {feedback.shape}")
        if control.shape[:1] + control.shape[2:] != (planes, 3, 3) or not control.size:
            raise ValueError(f"b must have shape ({planes}, inputs, 3, 3), got {control.shape}")
        if biases.shape not in ((), (planes,)):
            raise ValueError(f"bias must be one number or {planes}, got shape {biases.shape}")
        if max(control.shape[:2]) > MOST_PLANES:
            raise ValueError(f"a bank has at most {MOST_PLANES} planes and inputs, got {control.shape[:2]}")
        rows = np.column_stack([feedback.reshape(planes, -1), control.reshape(planes, -1), np.resize(biases, planes)])
        object.__setattr__(self, "entries", tuple(map(tuple, rows.tolist())))

    @classmethod
    def from_entries(cls, entries: ArrayLike) -> Self:
        """Build from rows like those of ``entries``. The 19 entries of a ``Template`` give a bank of one plane."""
        return cls(*split(np.atleast_2d(entries)))

    @property
    def planes(self) -> int:
        return len(self.entries)

    @property
    def inputs(self) -> int:
        return len(self.entries[0]) // TAPS - self.planes

    @property
    def a(self) -> NDArray[np.float64]:
        return split(np.array(self.entries))[0]

    @property
    def b(self) -> NDArray[np.float64]:
        return split(np.array(self.entries))[1]

    @property
    def bias(self) -> NDArray[np.float64]:
        return split(np.array(self.entries))[2]

    def __repr__(self) -> str:
        return f"Bank(planes={self.planes}, inputs={self.inputs})"


Layer = Template | Bank


def split(entries: Any) -> tuple[Any, Any, Any]:
    """A, B and the biases, as views of a bank's rows of entries. Those are an array or a tensor."""
    planes = len(entries)
    templates = entries[:, :-1].reshape(planes, -1, 3, 3)
    return templates[:, :planes], templates[:, planes:], entries[:, -1]


def turned(entries: NDArray[np.float64], turns: int) -> NDArray[np.float64]:
    """Entries of any layers, along the last axis, with each template given so many quarter turns."""
    places = np.arange(entries.shape[-1])
    places[:-1] = np.rot90(places[:-1].reshape(-1, 3, 3), turns, axes=(1, 2)).ravel()
    return entries[..., places]


def layer_of(entries: ArrayLike) -> Layer:
    """The layer with these entries. It is a ``Template`` if it has one plane and one input."""
    bank = Bank.from_entries(entries)
    return Template.from_parameters(bank.entries[0]) if bank.planes == bank.inputs == 1 else bank
