"""Learning all layers together by gradient, and then rounding them a part at a time."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular.bank import TAPS, Layer, layer_of, split, turned
from crossbar_sim.cellular.descent import Learner, rate_factor
from crossbar_sim.cellular.integrators import LONGEST_STEP
from crossbar_sim.cellular.lessons import ZOOM, Lessons
from crossbar_sim.cellular.network import Layout, Network
from crossbar_sim.cellular.outcome import Report, Search, Training
from crossbar_sim.cellular.pairs import Chip
from crossbar_sim.cellular.quantisation import Quantiser
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample
from crossbar_sim.cellular.ties import Entries, Ties
from crossbar_sim.cellular.unrolled import Scheme, cost_and_gradient, time_steps, workers
from crossbar_sim.hardware import Hardware
from crossbar_sim.support import seeds

ROUGH = 0.6  # the fraction of descent that takes half as many time steps, on exact chips
CIRCUIT = 0.4  # of later steps follow the continuous equation, or the network would lean on the simulation's errors
RETRAINING = 0.25  # the steps of all rounds of quantisation, as a fraction of those before them
RETRAINING_RATE = 0.5  # and their rate
MOST_STATES = 1 << 28  # in all planes, time steps and pictures of one chip: each takes up to 25 bytes


def learn(
    samples: Sequence[Sample],
    recipe: Recipe,
    *,
    known: Sequence[Layer],
    hardware: Hardware | None,
    seed: int,
    report: Report,
) -> Training:
    """Train by gradient. The arguments are those of ``train``."""
    recipe = recipe.replace(layout=_layout_for(samples, recipe))
    steps = recipe.descent.length(len(samples), recipe.draws)
    with workers(recipe.draws) as pool:
        course = _Course(samples, recipe, known, hardware, seed, pool)
        history = course.descend("descent", steps, recipe.descent.rate, rough_steps=int(ROUGH * steps), report=report)
        training = Training(networks=[course.network], searches=[Search(0, "descent", history)])
        if recipe.quantiser:
            training.searches.extend(course.quantise(recipe.quantiser, math.ceil(RETRAINING * steps), report))
            training.networks.append(course.network)
    return training


def _layout_for(samples: Sequence[Sample], recipe: Recipe) -> Layout:
    """The recipe's layout with its step stated, and without colour if no picture could teach what colour means."""
    layout = recipe.layout.replace(step=recipe.layout.step or LONGEST_STEP)
    return layout if any(sample.has_colour for sample in samples) else layout.with_processing(colour=False)


class _Course:
    """The state of one training: its pictures, its banks, and how many steps it has taken."""

    def __init__(
        self,
        samples: Sequence[Sample],
        recipe: Recipe,
        known: Sequence[Layer],
        hardware: Hardware | None,
        seed: int,
        pool: Executor,
    ) -> None:
        self._recipe = recipe
        self._hardware = hardware
        self._seed = seed
        self._pool = pool
        cells = max(math.prod(recipe.layout.processing.shape(sample.gold.shape)) for sample in samples)
        states = cells * recipe.descent.batch * recipe.planes * recipe.layers * recipe.turns * time_steps(recipe.layout)
        if states > MOST_STATES:
            raise ValueError(
                f"a step of training keeps at most {MOST_STATES:,} states, got {states:,}: use a smaller `size`"
            )
        self._lessons = Lessons(samples, recipe)
        self._order = self._lessons.order(seeds.stream(seed, "order"))
        self._taken = 0
        self._learners = [
            _learner(recipe, number, start, seeds.stream(seed, "start", number))
            for number, start in zip_longest(range(recipe.layers), known[: recipe.layers])
        ]

    @property
    def network(self) -> Network:
        return Network([layer_of(entries) for entries in self._layers()], self._recipe.layout)

    def _layers(self) -> list[Entries]:
        return [turned(learner.entries, turn) for learner in self._learners for turn in range(self._recipe.turns)]

    def descend(self, name: str, steps: int, rate: float, *, rough_steps: int = 0, report: Report) -> NDArray:
        """Take ``steps`` steps, and return the cost of each."""
        history = []
        for step in range(steps):
            report(name.capitalize(), step, steps)
            history.append(self._step(rate * rate_factor((step + 0.5) / steps), rough=step < rough_steps))
        report(name.capitalize(), steps, steps)
        return np.array(history)

    def quantise(self, quantiser: Quantiser, steps: int, report: Report) -> list[Search]:
        """Round a part of each bank's weights and retrain what is left, until only the biases are."""
        rng = seeds.stream(self._seed, "partition")
        plans = [quantiser.batches(int(learner.weights.sum())) for learner in self._learners]
        rounds = list(zip_longest(*plans, fillvalue=0))
        searches = []
        for number, counts in enumerate(rounds, 1):
            for learner, count in zip(self._learners, counts, strict=True):
                left = np.flatnonzero(learner.free & learner.weights)
                chosen = left[quantiser.order(learner.parameters[left], learner.ties.shares[left], rng)[:count]]
                learner.parameters[chosen] = quantiser.round(learner.parameters[chosen])
                learner.free[chosen] = False
            name = f"round {number}"
            rate = RETRAINING_RATE * self._recipe.descent.rate
            searches.append(Search(0, name, self.descend(name, math.ceil(steps / len(rounds)), rate, report=report)))
        return searches

    def _step(self, rate: float, *, rough: bool) -> float:
        recipe = self._recipe
        self._taken += 1
        rng = seeds.stream(self._seed, "step", self._taken)
        layers = self._layers()
        zoom = rng.uniform(*ZOOM)
        later: Scheme = "circuit" if rng.random() < CIRCUIT else "simulated"
        scheme: Scheme = "rough" if rough else later
        errors = [[rng.standard_normal(layer.shape) for layer in layers] for _ in range(math.ceil(recipe.draws / 2))]

        def try_chip(draw: int, picture: int) -> tuple[float, list[Entries]]:
            seed = seeds.derive(self._seed, "step", self._taken, draw)
            # Chips come in pairs with opposite errors, which cancel most of the noise that they add to the gradient.
            sigma = 0 if rough else recipe.variation * (-1) ** draw
            factors = [1 + sigma * error for error in errors[draw // 2]]
            chips = []
            if self._hardware and not rough:
                chips = [Chip(self._hardware, seeds.derive(seed, "layer", number)) for number in range(len(layers))]
            lesson = self._lessons.make(picture, zoom, seeds.stream(seed, "lesson"))
            varied = list(map(np.multiply, layers, factors, strict=True))
            cost, gradients = cost_and_gradient(varied, recipe.layout, lesson, recipe.cost, scheme, chips)
            return cost, _clipped(list(map(np.multiply, gradients, factors, strict=True)))

        pictures = [next(self._order) for _ in range(recipe.draws)]
        costs, by_chip = zip(*self._pool.map(try_chip, range(recipe.draws), pictures), strict=True)
        for number, learner in enumerate(self._learners):
            first = number * recipe.turns
            parts = [turned(gradients[first + turn], -turn) for gradients in by_chip for turn in range(recipe.turns)]
            learner.step(np.sum(parts, axis=0), rate)
        return float(np.mean(costs))


def _clipped(gradients: list[Entries]) -> list[Entries]:
    """One chip's gradients with a length of at most 1, so that no odd picture outweighs many others."""
    length = math.hypot(*map(np.linalg.norm, gradients))
    if not math.isfinite(length):
        raise ValueError("the gradient overflowed: use a shorter duration, or fewer layers")
    return [gradient / max(length, 1) for gradient in gradients]


def _learner(recipe: Recipe, number: int, known: Layer | None, rng: np.random.Generator) -> Learner:
    """A bank that starts with weak feedback, and with control that responds to contrast at scattered thresholds."""
    planes = recipe.planes
    fed_by_planes = number > 0 and recipe.layout.link == "input"
    inputs = planes if fed_by_planes else recipe.layout.processing.inputs
    ties = Ties(recipe.symmetry, planes, inputs, turning_inputs=fed_by_planes)
    entries = ties.entries(rng.standard_normal(len(ties.shares)))
    a, b, bias = split(entries)
    a *= 0.75 / math.sqrt(TAPS * planes)
    b -= b.mean(axis=(2, 3), keepdims=True)
    b *= 0.9 / math.sqrt(inputs)
    bias *= 0.7
    bias[0] = -0.3
    if known:
        known_a, known_b, known_bias = split(np.atleast_2d(known.entries))
        if known.planes > planes or known.inputs > inputs:
            raise ValueError(f"`known` holds {known}, which does not fit in {planes} planes with {inputs} inputs")
        entries[: known.planes] = 0
        a[: known.planes, : known.planes] = known_a
        b[: known.planes, : known.inputs] = known_b
        bias[: known.planes] = known_bias
    return Learner(entries, ties, recipe.quantiser.levels[-1] if recipe.quantiser else math.inf)
