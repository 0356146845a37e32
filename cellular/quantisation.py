"""Incremental quantisation of templates to powers of two (Liu, Zhuo and Xu, 2018)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from crossbar_sim.cellular.pso import Objective, Optimum, Swarm
from crossbar_sim.cellular.template import Symmetry, basis
from crossbar_sim.support import checks, seeds
from crossbar_sim.support.settings import Part, settings

Exponent = Annotated[int, Field(ge=-16, le=16)]
Strategy = Literal["ran", "pi", "wpi", "nn", "wnn"]


@settings
class Quantiser(Part, kind="Quantiser"):
    """Rounds A and B a few parameters at a time, and retrains the rest. The bias stays continuous.

    Parameters
    ----------
    low, high
        The paper's a and b: the levels are 0 and +-2^p for ``low <= p <= high``.
    strategy
        Which parameters go first. With r the entries that share a parameter z, and d its distance to a level: at
        random ("ran"), largest |z| ("pi"), largest r |z| ("wpi"), smallest d ("nn") or smallest d / r ("wnn").
    pace
        A "fifth" of the parameters in each round, or "half" of those that are left.
    """

    low: Exponent = 0
    high: Exponent = 3
    _: KW_ONLY
    strategy: Strategy = "wpi"
    pace: Literal["fifth", "half"] = "fifth"

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError(f"low = {self.low} must not exceed high = {self.high}")

    @property
    def levels(self) -> NDArray[np.float64]:
        """In rising order."""
        powers = 2.0 ** np.arange(self.low, self.high + 1)
        return np.concatenate([-powers[::-1], [0], powers])

    def round(self, values: ArrayLike) -> NDArray[np.float64]:
        """The nearest levels. A tie goes towards zero."""
        array, sizes = checks.finite("values", values), self.levels[self.high - self.low + 1 :]
        return np.sign(array) * sizes[np.searchsorted((sizes[1:] + sizes[:-1]) / 2, np.abs(array))] + 0.0

    def order(self, values: NDArray[np.float64], shares: NDArray, rng: np.random.Generator) -> NDArray[np.int64]:
        """The indices of ``values`` in the order of the strategy. ``shares`` is r."""
        size, distance = np.abs(values), np.abs(values - self.round(values))
        keys = {"ran": rng.random(len(size)), "pi": -size, "wpi": -shares * size, "nn": distance}
        return np.argsort((keys | {"wnn": distance / shares})[self.strategy], kind="stable")

    def batches(self, parameters: int) -> list[int]:
        """How many of so many parameters each round fixes."""
        sizes: list[int] = []
        while left := parameters - sum(sizes):
            sizes.append(min(left, math.ceil(parameters / 5 if self.pace == "fifth" else left / 2)))
        return sizes

    def quantise(
        self, objective: Objective, parameters: ArrayLike, symmetry: Symmetry, swarm: Swarm, *, seed: int = 0
    ) -> list[Optimum]:
        """Quantise trained ``parameters``. Returns each round's result; the last is wholly quantised."""
        shares = np.count_nonzero(basis(symmetry), axis=1)
        position = np.array(checks.finite("parameters", parameters))
        if position.shape != shares.shape:
            raise ValueError(f"symmetry {symmetry!r} has {len(shares)} parameters, got shape {position.shape}")
        free, rounds, rng = np.arange(len(position)), [], seeds.stream(seed, "partition")

        def filled(values: NDArray[np.float64]) -> NDArray[np.float64]:
            positions = np.tile(position, (len(values), 1))
            positions[:, free] = values
            return positions

        for number, count in enumerate(self.batches(len(position) - 1)):
            weights = free[:-1]
            chosen = weights[self.order(position[weights], shares[weights], rng)[:count]]
            position[chosen], free = self.round(position[chosen]), np.setdiff1d(free, chosen)
            best = swarm.minimise(
                lambda values: objective(filled(values)),
                len(free),
                starts=[position[free]],
                seed=seeds.derive(seed, "round", number),
            )
            position[free] = best.position
            rounds.append(best._replace(position=position.copy()))
        return rounds
