"""Gradient descent on the entries of banks."""

import math
from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.cellular.bank import TAPS
from crossbar_sim.cellular.ties import Entries, Ties
from crossbar_sim.support.settings import Count, Part, Positive, settings

FEWEST_STEPS = 200  # however few the pictures, a network needs so many to learn anything
MOMENTUM = 0.9
DECAY = 0.3  # what a weight of 1 loses in a step, in units of the rate
CONTROL_RATE = 2  # B and the biases are larger than A, and move faster by this factor
WARM_UP = 0.05  # the fraction of a stage in which the rate rises
COOL_DOWN = 0.7  # and that in which it falls to zero


@settings
class Descent(Part, kind="Descent"):
    """How long and how fast a network learns by gradient, and how its pictures are varied.

    Parameters
    ----------
    steps, epochs
        Training takes ``steps`` steps. It takes fewer, down to 200, if that would show each picture more than
        ``epochs`` times. Quantisation adds a quarter as many.
    batch
        The pictures that each chip sees in a step.
    rate
        The most that the entries of A move in one step, as a root mean square.
    crop
        Up to this fraction of a picture's height, and of its width, is cut away, so that its subject moves off centre.
    mirror
        Mirror and turn the pictures. Switch it off if up or left means something.
    recolour
        Swap light for dark and colours for their opposites, and sometimes take the colour out.
    """

    _: KW_ONLY
    steps: Count = 2000
    epochs: Count = 100
    batch: Annotated[int, Field(ge=1, le=256)] = 1
    rate: Positive = 1e-3
    crop: Annotated[float, Field(ge=0, le=0.9)] = 0.1
    mirror: bool = True
    recolour: bool = False

    def length(self, pictures: int, chips: int) -> int:
        """The steps before quantisation."""
        return min(self.steps, max(math.ceil(self.epochs * pictures / (chips * self.batch)), FEWEST_STEPS))


def rate_factor(progress: float) -> float:
    """The fraction of the rate that is used when a stage has gone from 0 to ``progress``, at most 1."""
    return min(progress / WARM_UP, 1.0, (1 - progress) / COOL_DOWN)


class Learner:
    """One bank's parameters, which move along their orthogonalised momentum (Muon: Jordan et al. 2024).

    That gives every combination of planes the same pace, where plain momentum would favour the few strongest.

    Attributes
    ----------
    free
        Which parameters still learn.
    weights
        Which parameters belong to A or B, and not to a bias.
    """

    def __init__(self, entries: Entries, ties: Ties, largest_weight: float) -> None:
        self.ties = ties
        self.parameters = ties.nearest(entries)
        self.free = np.ones(len(self.parameters), bool)
        self.weights = np.isin(np.arange(len(self.parameters)), ties.parameter[:, :-1])
        self._limits = np.where(self.weights, largest_weight, np.inf)
        self._momentum = np.zeros(len(self.parameters))

    @property
    def entries(self) -> Entries:
        return self.ties.entries(self.parameters)

    def step(self, gradient: Entries, rate: float) -> None:
        """Move the free parameters against ``gradient``, which is that of the entries."""
        slope = self.ties.nearest(gradient)
        self._momentum += (1 - MOMENTUM) * (slope - self._momentum)
        ahead = self.ties.entries(self.free * (MOMENTUM * self._momentum + (1 - MOMENTUM) * slope))
        feedback, control, bias = np.split(ahead, [len(ahead) * TAPS, -1], axis=1)
        direction = np.hstack([_evened(feedback), CONTROL_RATE * _evened(control), CONTROL_RATE * _evened(bias)])
        moved = self.parameters - rate * (self.ties.nearest(direction) + DECAY * self.weights * self.parameters)
        np.copyto(self.parameters, moved.clip(-self._limits, self._limits), where=self.free)


def _evened(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """``matrix`` with all but its negligible singular values made equal, and entries of about 1 in size."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return (left * (values > 1e-6 * values[0])) @ right * math.sqrt(max(matrix.shape))
