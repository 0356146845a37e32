"""Learning templates by particle swarm, layer by layer, as the paper does."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular import costs
from crossbar_sim.cellular.bank import Layer, layer_of, turned
from crossbar_sim.cellular.network import Network
from crossbar_sim.cellular.options import Options
from crossbar_sim.cellular.outcome import Report, Search, Training
from crossbar_sim.cellular.pso import Optimum, Swarm
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample, evenly, shaded
from crossbar_sim.cellular.simulation import simulate
from crossbar_sim.cellular.starts import starts
from crossbar_sim.cellular.template import ENTRIES, Template, basis, nearest_parameters
from crossbar_sim.cellular.ties import Entries
from crossbar_sim.hardware import Hardware
from crossbar_sim.support import seeds

SHADED_COPIES = 3
CALL_CELLS = 1 << 20  # cells simulated in one call, so that a swarm's states never fill memory
MOST_CELLS = 1 << 25  # in all pictures and draws together
BIAS_SHIFTS = np.linspace(-4, 4, 17)[:, None]  # from the best of which the swarm sets out
BIAS_PICTURES = 24  # are plenty to set one number by


def quarter_turns(entries: Entries, turns: int) -> Entries:
    """Each of the layers (..., layers, 19) followed by its quarter turns, to make ``turns`` times as many."""
    copies = np.stack([turned(entries, turn) for turn in range(turns)], axis=-2)
    return copies.reshape(*entries.shape[:-2], entries.shape[-2] * turns, ENTRIES)


class Objective:
    """The mean cost of candidate layers that follow the kept ones, over all samples and chips."""

    def __init__(
        self, samples: Sequence[Sample], recipe: Recipe, cost: costs.Cost, seed: int, hardware: Hardware | None = None
    ) -> None:
        self.layout = recipe.layout
        self.turns = recipe.turns
        self.cost = cost
        self.seed = seed
        self.options = Options(**recipe.layout.options, hardware=hardware)
        self.draws = recipe.draws if recipe.variation or hardware else 1
        self.runs = self.draws * len(samples)
        cells = self.draws * sum(math.prod(self.layout.processing.shape(sample.gold.shape)) for sample in samples)
        if cells > MOST_CELLS:
            raise ValueError(f"a swarm takes at most {MOST_CELLS:,} cells, got {cells:,}: use a smaller `size`")
        self.batches = costs.batches(samples, self.layout.processing)
        self.factors = [self._factors(number, recipe) for number in range(len(self.batches))]
        self.keep(np.empty((0, ENTRIES)))

    def _factors(self, number: int, recipe: Recipe) -> Entries:
        """What the chips multiply each entry by, for one batch: (layers, draws, samples, 19)."""
        shape = (self.draws + 1) // 2, len(self.batches[number].samples), ENTRIES
        layers = range(recipe.layers * recipe.turns)
        errors = np.array([seeds.stream(self.seed, "chips", number, layer).normal(size=shape) for layer in layers])
        same_in_all_layers = np.indices(shape[:2]).sum(axis=0) % 2 == 1
        errors[:, same_in_all_layers] = errors[0, same_in_all_layers]
        # Opposite errors in pairs leave the swarm no lucky mean to fit.
        return 1 + recipe.variation * np.concatenate([errors, -errors], axis=1)[:, : self.draws]

    def keep(self, layers: Entries) -> None:
        """Fix the first layers, (any, 19), and remember their outputs."""
        self.kept = len(layers) * self.turns
        self.outputs = [self._propagate(layers[None], number, 0, None) for number in range(len(self.batches))]

    def __call__(self, candidates: Entries) -> NDArray[np.float64]:
        """Costs for (candidates, layers, 19)."""
        total = np.zeros(len(candidates))
        for number, batch in enumerate(self.batches):
            count = max(1, CALL_CELLS // (self.draws * batch.inputs.size))
            for first in range(0, len(candidates), count):
                outputs = self._propagate(candidates[first : first + count], number, self.kept, self.outputs[number])
                total[first : first + count] += self.cost(outputs, batch).sum(axis=(1, 2))  # type: ignore[arg-type]
        return total / self.runs

    def _propagate(self, candidates: Entries, number: int, first: int, output: NDArray | None) -> NDArray | None:
        """One batch's outputs, (candidates, draws, samples, rows, columns), from layer ``first`` on."""
        u = self.batches[number].inputs
        layers = quarter_turns(candidates, self.turns).swapaxes(0, 1)
        start = self.layout.start(u.shape[1:])
        for depth, layer in enumerate(layers, first):
            entries = layer[:, None, None] * self.factors[number][depth]
            shape = (*entries.shape[:-1], *u.shape[1:])
            images, initial = self.layout.connect(u, start, output)
            if images is not u:
                images = np.broadcast_to(images, shape).reshape(-1, *u.shape[1:])
            if initial is output:
                initial = np.broadcast_to(initial, shape).reshape(-1, *u.shape)
            # In hardware every candidate meets the same chips: one for each draw and picture.
            runs = range(self.draws * len(u) if self.options.hardware else 0)
            chips = [seeds.derive(self.seed, "pairs", number, depth, run) for run in runs]
            state = simulate(entries.reshape(-1, len(images), ENTRIES), images, initial, self.options, chips).state
            output = state.clip(-1, 1, out=state).reshape(shape)
        return output


def learn(
    samples: Sequence[Sample],
    recipe: Recipe,
    *,
    cost: costs.UserCost | None,
    known: Sequence[Layer] | None,
    hardware: Hardware | None,
    seed: int,
    report: Report,
) -> Training:
    """Find each layer by the swarm, quantise it, and join it to the others by retuning all biases.

    The arguments are those of ``train``.
    """
    if not all(isinstance(template, Template) for template in known or ()):
        raise ValueError("a swarm starts from templates of one plane, so `known` cannot hold a Bank")
    if recipe.shading:
        rng = seeds.stream(seed, "shading")
        originals = [sample for sample in samples for _ in range(SHADED_COPIES)]
        samples = [*samples, *(replace(one, picture=shaded(one.picture, recipe.shading, rng)) for one in originals)]
    chosen_cost = costs.COSTS[recipe.cost] if cost is None else costs.user_cost(cost)
    objective = Objective(samples, recipe, chosen_cost, seed, hardware)
    given = [np.array(template.entries) for template in (starts(recipe.task) if known is None else known)]
    # With this start, a new layer keeps the sign of every output.
    top = recipe.quantiser.levels[-1] if recipe.quantiser else 2
    unchanged = np.array((Template(top, 0) if recipe.layout.link == "state" else Template(0, top)).entries)
    layers = np.empty((0, ENTRIES))
    training = Training(networks=[], searches=[])
    for layer in range(1, recipe.layers + 1):
        report("Templates learned", layer - 1, recipe.layers)
        candidates = [*given, layers[-1], unchanged] if len(layers) else given
        stages = _learn_layer(objective, recipe, candidates, seeds.derive(seed, "layer", layer))
        layers = np.vstack([layers, list(stages.values())[-1].position @ basis(recipe.symmetry)])
        stages["biases"] = _retune_biases(objective, recipe, layers, seeds.derive(seed, "biases", layer))
        layers[:, -1] = stages["biases"].position
        objective.keep(layers)
        training.searches.extend(Search(layer, stage, best.history) for stage, best in stages.items())
        training.networks.append(Network(list(map(layer_of, quarter_turns(layers, recipe.turns))), recipe.layout))
    report("Templates learned", recipe.layers, recipe.layers)
    return training


def _learn_layer(objective: Objective, recipe: Recipe, known: list[Entries], seed: int) -> dict[str, Optimum]:
    ties = basis(recipe.symmetry)

    def cost(parameters: Entries) -> NDArray[np.float64]:
        return objective(parameters[:, None] @ ties)

    positions = np.unique(nearest_parameters(np.reshape(known, (-1, ENTRIES)), recipe.symmetry), axis=0)
    stages = {"swarm": recipe.swarm.minimise(cost, len(ties), starts=positions, seed=seed)}
    if recipe.quantiser:
        best = stages["swarm"].position
        rounds = recipe.quantiser.quantise(cost, best, recipe.symmetry, _short_swarm(recipe), seed=seed)
        stages |= {f"round {number}": found for number, found in enumerate(rounds, 1)}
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
    return _short_swarm(recipe).minimise(cost, len(layers), starts=[layers[:, -1]], seed=seed)


def _short_swarm(recipe: Recipe) -> Swarm:
    return recipe.swarm.replace(iterations=recipe.retraining, flights=1)


def tune_output_bias(
    network: Network,
    samples: Sequence[Sample],
    recipe: Recipe,
    *,
    cost: costs.UserCost,
    hardware: Hardware | None,
    seed: int,
) -> tuple[Network, Optimum]:
    """``network`` with the bias of its output plane set by a cost that has no gradient, and the swarm's result."""
    batches = costs.batches(evenly(samples, BIAS_PICTURES), network.processing)
    last = np.atleast_2d(network.templates[-1].entries)

    def with_bias(bias: float) -> Network:
        entries = last.copy()
        entries[0, -1] = bias
        return replace(network, templates=[*network.templates[:-1], layer_of(entries)])

    def mean_cost(candidate: Network) -> float:
        outputs = ([candidate.output(u, hardware=hardware, seed=seed) for u in batch.inputs] for batch in batches)
        return np.concatenate(list(map(costs.user_cost(cost), map(np.stack, outputs), batches, strict=True))).mean()

    best = _short_swarm(recipe).minimise(
        lambda biases: [mean_cost(with_bias(bias)) for (bias,) in biases],
        1,
        starts=last[0, -1] + BIAS_SHIFTS,
        seed=seed,
    )
    return with_bias(best.position[0]), best
