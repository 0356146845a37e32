"""Which entries of a bank share a parameter."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular.bank import TAPS
from crossbar_sim.cellular.template import Symmetry, basis

Entries = NDArray[np.float64]


class Ties:
    """The entries of a bank, (planes, 9 x (planes + inputs) + 1), as parameters.

    Most symmetries apply to each template alone. "isotropic" applies to the bank as a whole: a quarter turn of the
    picture turns the first plane's output with it. Other planes come in fours, each a quarter turn of the one before.

    Parameters
    ----------
    turning_inputs
        Whether the inputs are such planes too, as the outputs of an earlier layer are.

    Attributes
    ----------
    parameter, sign
        For each entry, the number of its parameter, and the 1, -1 or 0 by which it multiplies that.
    shares
        For each parameter, how many entries take it.
    """

    def __init__(self, symmetry: Symmetry, planes: int, inputs: int, *, turning_inputs: bool = False) -> None:
        places = np.arange(planes * ((planes + inputs) * TAPS + 1)).reshape(planes, -1)
        if symmetry == "isotropic":
            input_order = _next_planes(inputs) if turning_inputs else np.arange(inputs)
            leaders = _leaders_under_turns(places, np.concatenate([_next_planes(planes), planes + input_order]))
            self.sign = np.ones(places.shape)
        else:
            leaders, self.sign = _leaders_in_templates(places, symmetry)
        self.parameter = np.unique(leaders, return_inverse=True)[1].reshape(places.shape)
        self.shares = np.bincount(self.parameter.ravel())

    def entries(self, parameters: NDArray) -> Entries:
        """The bank that has these parameters."""
        return parameters[self.parameter] * self.sign + 0.0  # adding zero turns -0.0 into 0.0

    def nearest(self, entries: Entries) -> NDArray[np.float64]:
        """The parameters of the symmetric bank nearest to ``entries``: the mean of each tied group."""
        return np.bincount(self.parameter.ravel(), (entries * self.sign).ravel()) / self.shares


def _next_planes(planes: int) -> NDArray[np.int64]:
    """For each plane, the one that a quarter turn makes of it. The first few, at least one, stay themselves."""
    order = np.arange(planes)
    fours = order[planes - (planes - 1) // 4 * 4 :].reshape(-1, 4)
    fours[:] = np.roll(fours, -1, axis=1)
    return order


def _leaders_under_turns(places: NDArray[np.int64], next_sources: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each entry, the first of those that quarter turns carry it to."""
    planes = len(places)
    leaders = turned = places
    for _ in range(3):
        turned = turned[next_sources[:planes]]
        templates = np.rot90(turned[:, :-1].reshape(planes, -1, 3, 3)[:, next_sources], axes=(2, 3))
        turned = np.column_stack([templates.reshape(planes, -1), turned[:, -1]])
        leaders = np.minimum(leaders, turned)
    return leaders


def _leaders_in_templates(places: NDArray[np.int64], symmetry: Symmetry) -> tuple[NDArray[np.int64], Entries]:
    """For each entry, the first in its own template that shares its parameter, and its sign."""
    planes, width = places.shape
    ties = basis(symmetry)
    sign = ties.sum(axis=0)
    first_sharer = np.where(sign == 0, np.arange(len(sign)), np.abs(ties.T @ ties).argmax(axis=1))
    columns = np.arange(width)
    like = columns % TAPS + TAPS * (columns >= planes * TAPS)  # the entry of a single template that each is like
    like[-1] = 2 * TAPS
    return places + first_sharer[like] - like, np.tile(sign[like], (planes, 1))
