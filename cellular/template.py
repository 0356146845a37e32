"""Cloning templates, and the symmetries that tie their entries together."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.support import checks

ENTRIES = 19
CENTRE = 4
LARGEST = 1e6  # far above any real weight, input or state, and far enough below overflow in float32

Symmetry = Literal["full", "paper", "point", "convergent", "isotropic", "gradient"]

# The parameter, counted from 1, that each tap takes. A negative number takes its opposite, and 0 takes none.
_FREE = 1, 2, 3, 4, 5, 6, 7, 8, 9
_PAPER = 2, 3, 4, 5, 1, 3, 4, 5, 2
_POINT = 2, 3, 4, 5, 1, 5, 4, 3, 2
_ISOTROPIC = 3, 2, 3, 2, 1, 2, 3, 2, 3
_SYMMETRIES = {
    "full": (_FREE, _FREE),
    "paper": (_PAPER, _PAPER),
    "point": (_POINT, _POINT),
    "convergent": (_POINT, _FREE),
    "isotropic": (_ISOTROPIC, _ISOTROPIC),
    "gradient": ((4, 2, 4, 3, 1, 3, 4, 2, 4), (2, 1, 2, 0, 0, 0, -2, -1, -2)),
}


def basis(symmetry: Symmetry) -> NDArray[np.float64]:
    """(parameters, 19), such that entries are ``parameters @ basis``. A's come first, and the bias is the last."""
    if symmetry not in _SYMMETRIES:
        raise ValueError(f"symmetry must be one of {list(_SYMMETRIES)}, got {symmetry!r}")
    a, b = (np.array(taps) for taps in _SYMMETRIES[symmetry])
    ties = np.concatenate([a, b + np.sign(b) * a.max(), [a.max() + b.max() + 1]])
    return np.where(np.abs(ties) == np.arange(1, ties[-1] + 1)[:, None], np.sign(ties), 0.0)


def nearest_parameters(entries: NDArray[np.float64], symmetry: Symmetry) -> NDArray[np.float64]:
    """The parameters of the symmetric template nearest to ``entries``, (..., 19): the mean of each tied group."""
    ties = basis(symmetry)
    return entries @ ties.T / np.count_nonzero(ties, axis=1)


def bounded(name: str, values: ArrayLike, dtype: type = np.float64) -> NDArray:
    """``values`` as an array of finite numbers that cannot overflow a run."""
    array = checks.finite(name, values, dtype)
    if array.size and (peak := max(array.max(), -array.min())) > LARGEST:
        raise ValueError(f"{name} must not exceed {LARGEST:g} in size, got {peak:g}")
    return array


@dataclass(frozen=True, init=False)
class Template:
    """The weights of ``A*y + B*u + bias``, where ``*`` is 3x3 correlation: ``a[0, 1]`` weighs the cell above.

    Parameters
    ----------
    a, b
        Feedback from the outputs, and control by the inputs. Each is 3x3, a triple (centre, edge neighbours, corners),
        or the centre alone.
    bias
        The paper's I.

    Examples
    --------
    >>> Template(1, (8, -1, -1), -1).b[1]
    array([-1.,  8., -1.])
    """

    entries: tuple[float, ...]
    """A and B row by row, then the bias."""
    planes: ClassVar[int] = 1
    inputs: ClassVar[int] = 1

    def __init__(self, a: ArrayLike, b: ArrayLike, bias: float = 0.0) -> None:
        offset = bounded("bias", bias)
        if offset.ndim:
            raise ValueError(f"bias must be one number, got shape {offset.shape}")
        object.__setattr__(self, "entries", (*_taps("a", a), *_taps("b", b), float(offset)))

    @classmethod
    def from_parameters(cls, parameters: ArrayLike, symmetry: Symmetry = "full") -> Self:
        """Build from 19 parameters ("full"), 15 ("convergent"), 11 ("paper", "point") or 7 ("isotropic", "gradient").

        "paper" takes them in the order of its equation B2, and "isotropic" takes two triples and the bias.
        """
        values = bounded("parameters", parameters)
        ties = basis(symmetry)
        if values.shape != (len(ties),):
            raise ValueError(f"symmetry {symmetry!r} has {len(ties)} parameters, got shape {values.shape}")
        entries = values @ ties + 0.0  # adding zero turns -0.0 into 0.0
        return cls(entries[:9].reshape(3, 3), entries[9:18].reshape(3, 3), entries[18])

    def parameters(self, symmetry: Symmetry = "full") -> NDArray[np.float64]:
        """The inverse of ``from_parameters``. A template that lacks the symmetry is refused."""
        ties = basis(symmetry)
        values = np.array(self.entries)[ties.argmax(axis=1)]
        if not np.array_equal(values @ ties, self.entries):
            raise ValueError(f"{self} does not have the symmetry {symmetry!r}")
        return values

    @property
    def a(self) -> NDArray[np.float64]:
        return np.reshape(self.entries[:9], (3, 3))

    @property
    def b(self) -> NDArray[np.float64]:
        return np.reshape(self.entries[9:18], (3, 3))

    @property
    def bias(self) -> float:
        return self.entries[18]

    def __repr__(self) -> str:
        return f"Template({self.a.tolist()}, {self.b.tolist()}, {self.bias})"


def _taps(name: str, given: ArrayLike) -> list[float]:
    values = bounded(name, given)
    if values.shape == ():
        values = np.array([values, 0, 0])
    if values.shape not in ((3,), (3, 3)):
        raise ValueError(f"{name} must be 3x3, (centre, edges, corners) or one number, got shape {values.shape}")
    return (values[np.subtract(_ISOTROPIC, 1)] if values.ndim == 1 else values.ravel()).tolist()
