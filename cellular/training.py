"""Learning a network's templates, layer by layer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular import costs
from crossbar_sim.cellular.network import Network
from crossbar_sim.cellular.pso import Optimum
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample, shaded
from crossbar_sim.cellular.simulation import Options, simulate
from crossbar_sim.cellular.starts import starts
from crossbar_sim.cellular.template import ENTRIES, Template, basis, nearest_parameters, quarter_turns
from crossbar_sim.support import seeds

Entries = NDArray[np.float64]
Report = Callable[[str, int, int], None]

SHADED_COPIES = 3
CALL_CELLS = 1 << 20  # cells simulated in one call, so that a swarm's states never fill memory
MOST_CELLS = 1 << 25  # in all pictures and draws together


class Search(NamedTuple):
    """One flight of the swarm during training."""

    layer: int
    """From 1."""
    stage: str
    """"swarm", "round N" of quantisation, "start" if a known template did better than those, or "biases"."""
    history: NDArray[np.float64]
    """The lowest cost so far, at each iteration."""


class Training(NamedTuple):
    """What ``train`` found."""

    networks: list[Network]
    """The network as it stood after each template was learned."""
    searches: list[Search]

    @property
    def network(self) -> Network:
        """The finished network."""
        return self.networks[-1]

    def to_table(self) -> dict[str, Any]:
        """All of it, in a form that suits JSON."""
        searches = [search._asdict() | {"history": search.history.tolist()} for search in self.searches]
        return {"networks": [network.to_table() for network in self.networks], "searches": searches}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> "Training":
        """The inverse of ``to_table``."""
        searches = [Search(**search | {"history": np.array(search["history"])}) for search in table["searches"]]
        return cls([Network.from_table(network) for network in table["networks"]], searches)


class Objective:
    """The mean cost of candidate layers that follow the kept ones, over all samples and chips."""

    def __init__(self, samples: Sequence[Sample], recipe: Recipe, cost: costs.Cost, seed: int) -> None:
        self.layout, self.cost, self.options = recipe.layout, cost, Options(**recipe.layout.options)
        draws = recipe.draws if recipe.variation else 1
        cells = draws * sum(np.prod(self.layout.processing.shape(sample.gold.shape)) for sample in samples)
        if cells > MOST_CELLS:
            raise ValueError(f"training takes at most {MOST_CELLS:,} cells, got {cells:,}: use a smaller size")
        self.batches, self.runs = costs.batches(samples, self.layout.processing), draws * len(samples)
        self.turns, depth = recipe.turns, recipe.layers * recipe.turns
        self.factors = []  # for each batch, (layers, draws, samples, 19)
        for number, batch in enumerate(self.batches):
            shape = (draws + 1) // 2, len(batch.samples), ENTRIES
            errors = np.array([seeds.stream(seed, "chips", number, i).normal(size=shape) for i in range(depth)])
            alike = np.indices(shape[:2]).sum(axis=0) % 2 == 1
            errors[:, alike] = errors[0, alike]
            # Opposite errors in pairs leave the swarm no lucky mean to fit.
            self.factors.append(1 + recipe.variation * np.concatenate([errors, -errors], axis=1)[:, :draws])
        self.keep(np.empty((0, ENTRIES)))

    def keep(self, layers: Entries) -> None:
        """Fix the first layers, (any, 19), and remember their outputs."""
        self.kept = len(layers) * self.turns
        self.outputs = [self._propagate(layers[None], number, 0, None) for number in range(len(self.batches))]

    def __call__(self, candidates: Entries) -> NDArray[np.float64]:
        """Costs for (candidates, layers, 19)."""
        total = np.zeros(len(candidates))
        for number, batch in enumerate(self.batches):
            count = max(1, CALL_CELLS // (self.factors[number].shape[1] * batch.inputs.size))
            for first in range(0, len(candidates), count):
                outputs = self._propagate(candidates[first : first + count], number, self.kept, self.outputs[number])
                total[first : first + count] += self.cost(outputs, batch).sum(axis=(1, 2))  # type: ignore[arg-type]
        return total / self.runs

    def _propagate(self, candidates: Entries, number: int, first: int, output: NDArray | None) -> NDArray | None:
        """One batch's outputs, (candidates, draws, samples, rows, columns), from layer ``first`` on."""
        u = self.batches[number].inputs
        layers = quarter_turns(candidates, self.turns).swapaxes(0, 1)
        for layer, factors in zip(layers, self.factors[number][first:], strict=False):
            entries = layer[:, None, None] * factors
            shape = (*entries.shape[:-1], *u.shape[1:])
            images, initial = self.layout.connect(u, output)
            if images is not u:
                images = np.broadcast_to(images, shape).reshape(-1, *u.shape[1:])
            if initial is output:
                initial = np.broadcast_to(initial, shape).reshape(-1, *u.shape)
            state = simulate(entries.reshape(-1, len(images), ENTRIES), images, initial, self.options).state
            output = state.clip(-1, 1, out=state).reshape(shape)
        return output


def train(
    samples: Sequence[Sample],
    recipe: Recipe,
    *,
    cost: costs.UserCost | None = None,
    known: Sequence[Template] | None = None,
    seed: int = 0,
    report: Report = lambda stage, done, total: None,
) -> Training:
    """Learn a network. Each layer is found by the swarm, quantised, and joined to the others by retuning all biases.

    Parameters
    ----------
    cost
        ``cost(output, gold)`` for one image, in place of the recipe's. ``output`` runs from -1 to 1, and ``gold`` is
        the marked fraction of each cell.
    known
        Templates to start from, in place of those for the recipe's task. With none, the first swarm starts at random.
    report
        Called with a stage's name, the steps done and their total.
    """
    if not any(sample.gold.any() for sample in samples):
        raise ValueError(f"there is nothing to learn: none of the {len(samples)} masks has a marked pixel")
    if recipe.shading:
        rng = seeds.stream(seed, "shading")
        samples = [*samples, *(shaded(sample, recipe.shading, rng) for sample in samples for _ in range(SHADED_COPIES))]
    objective = Objective(samples, recipe, costs.COSTS[recipe.cost] if cost is None else costs.user_cost(cost), seed)
    given = [np.array(template.entries) for template in (starts(recipe.task) if known is None else known)]
    # With this start, a new layer keeps the sign of every output.
    top = recipe.quantiser.levels[-1] if recipe.quantiser else 2
    unchanged = np.array((Template(top, 0) if recipe.layout.link == "state" else Template(0, top)).entries)
    layers, result = np.empty((0, ENTRIES)), Training([], [])
    for layer in range(1, recipe.layers + 1):
        report("Templates learned", layer - 1, recipe.layers)
        candidates = [*given, layers[-1], unchanged] if len(layers) else given
        stages = _learn_layer(objective, recipe, candidates, seeds.derive(seed, "layer", layer))
        layers = np.vstack([layers, list(stages.values())[-1].position @ basis(recipe.symmetry)])
        stages["biases"] = _retune_biases(objective, recipe, layers, seeds.derive(seed, "biases", layer))
        layers[:, -1] = stages["biases"].position
        objective.keep(layers)
        result.searches.extend(Search(layer, stage, best.history) for stage, best in stages.items())
        templates = [Template.from_parameters(row) for row in quarter_turns(layers, recipe.turns)]
        result.networks.append(Network(templates, recipe.layout))
    report("Templates learned", recipe.layers, recipe.layers)
    return result


def _learn_layer(objective: Objective, recipe: Recipe, known: list[Entries], seed: int) -> dict[str, Optimum]:
    ties = basis(recipe.symmetry)

    def cost(parameters: Entries) -> NDArray[np.float64]:
        return objective(parameters[:, None] @ ties)

    positions = np.unique(nearest_parameters(np.reshape(known, (-1, ENTRIES)), recipe.symmetry), axis=0)
    stages = {"swarm": recipe.swarm.minimise(cost, len(ties), starts=positions, seed=seed)}
    if recipe.quantiser:
        swarm = recipe.swarm.replace(iterations=recipe.retraining, flights=1)
        rounds = recipe.quantiser.quantise(cost, stages["swarm"].position, recipe.symmetry, swarm, seed=seed)
        stages |= {f"round {number}": best for number, best in enumerate(rounds, 1)}
        # Coarse levels can lose all that the swarm found, and then a start that lies on them is better.
        exact = positions[np.isin(positions[:, :-1], recipe.quantiser.levels).all(axis=1)]
        if (theirs := cost(exact)).min(initial=np.inf) < rounds[-1].cost:
            stages["start"] = Optimum(exact[theirs.argmin()], theirs.min(), theirs.min(keepdims=True))
    return stages


def _retune_biases(objective: Objective, recipe: Recipe, layers: Entries, seed: int) -> Optimum:
    """Earlier layers were tuned to do all the work alone. Their biases are continuous, so they can now share it."""

    def cost(biases: Entries) -> NDArray[np.float64]:
        candidates = np.repeat(layers[None], len(biases), axis=0)
        candidates[..., -1] = biases
        return objective(candidates)

    objective.keep(layers[:0])
    swarm = recipe.swarm.replace(iterations=recipe.retraining, flights=1)
    return swarm.minimise(cost, len(layers), starts=[layers[:, -1]], seed=seed)
