"""Particle swarm optimisation."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.support import checks, seeds
from crossbar_sim.support.settings import Count, NonNegative, Part, Positive, settings

Objective = Callable[[NDArray[np.float64]], ArrayLike]
"""From positions, (particles, parameters), to one cost for each."""


class Optimum(NamedTuple):
    """The best position found."""

    position: NDArray[np.float64]
    cost: float
    history: NDArray[np.float64]
    """The lowest cost so far, after each evaluation of the swarm."""


@settings
class Swarm(Part, kind="Swarm"):
    """Global-best PSO with falling inertia.

    Parameters
    ----------
    particles, iterations
        The size of the swarm, and how often it is evaluated in one flight.
    flights
        Each flight after the first scatters the swarm again, keeping only its best position.
    bound, speed
        Limits on the size of every coordinate of a position, and of a velocity.
    inertia
        At the start and at the end of a flight.
    cognitive, social
        The pull towards a particle's own best position, and towards the swarm's.
    """

    _: KW_ONLY
    particles: Count = 20
    iterations: Count = 50
    flights: Count = 1
    bound: Positive = 8.0
    speed: Positive = 1.0
    inertia: tuple[NonNegative, NonNegative] = (0.9, 0.4)
    cognitive: NonNegative = 1.4
    social: NonNegative = 1.2

    def minimise(self, objective: Objective, size: int, *, starts: ArrayLike = (), seed: int = 0) -> Optimum:
        """Search ``size`` parameters.

        Without ``starts`` the swarm is spread over the whole box. With them, (any, size), the best of them are
        particles and the rest begin near those, so the result is never worse than a start.

        Examples
        --------
        >>> Swarm().minimise(lambda z: ((z - 3) ** 2).sum(axis=1), 2).position.round(2)
        array([3., 3.])
        """
        rng, shape = seeds.stream(seed, "swarm"), (self.particles, size)
        known = checks.finite("starts", starts)
        if known.size and known.shape[1:] != (size,):
            raise ValueError(f"starts must have shape (any, {size}), got {known.shape}")
        known = known.reshape(-1, size).clip(-self.bound, self.bound)
        if len(known) > 1:
            batches = np.array_split(known, -(-len(known) // self.particles))
            ranks = np.argsort(np.concatenate([_costs(objective, batch) for batch in batches]), kind="stable")
            known = known[ranks[: max(1, self.particles // 4)]]
        near, history = len(known) > 0, []

        for _ in range(self.flights):
            position = rng.uniform(-self.bound, self.bound, shape)
            if near:
                position = np.resize(known, shape) + position * (self.speed / self.bound)
            position[: len(known)] = known
            velocity = rng.uniform(-self.speed, self.speed, shape)
            own, own_cost = position.copy(), np.full(self.particles, np.inf)
            for inertia in np.linspace(*self.inertia, self.iterations):
                position = position.clip(-self.bound, self.bound)
                cost = _costs(objective, position)
                better = cost < own_cost
                own[better], own_cost[better] = position[better], cost[better]
                leader = own[own_cost.argmin()]
                history.append(own_cost.min())
                pulls = rng.random((2, *shape))
                velocity *= inertia
                velocity += self.cognitive * pulls[0] * (own - position) + self.social * pulls[1] * (leader - position)
                velocity = velocity.clip(-self.speed, self.speed)
                position = position + velocity
            known = leader[None]
        return Optimum(known[0].copy(), float(history[-1]), np.array(history))


def _costs(objective: Objective, positions: NDArray[np.float64]) -> NDArray[np.float64]:
    costs = checks.finite("the cost", objective(positions))
    if costs.shape != (len(positions),):
        raise ValueError(f"the cost must be one number for each of {len(positions)} particles, got shape {costs.shape}")
    return costs
