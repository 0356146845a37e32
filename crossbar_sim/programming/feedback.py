"""Writing with error feedback: rows are written and read back, and the rows still to come make up for their errors.

Where inputs are correlated, a later row can give the output much of what an earlier one got wrong. The best such
change follows from the inputs' covariance, as in GPTQ (Frantar et al. 2023), which does it for rounding.

Rows go in rounds, the loudest first. Each round runs the usual write on the whole array, so feedback works with any
device and any effect. Large arrays get 16 rounds, which leave about 7% more error than going row by row.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import mapping, writing
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.profile import Profile
from crossbar_sim.programming.scales import Scales, by_tile_row
from crossbar_sim.reading import routes
from crossbar_sim.support import progress, seeds

Floats = NDArray[np.float32]

BLOCK = 1024  # rows that pass errors to one another, at most. It bounds the covariance at 4 kB a row
FEWEST_ROUNDS, MOST_ROUNDS = 16, 64
ROUND_WEIGHTS = 1 << 24  # between those limits, an array gets as many rounds as write this many weights in all
VERIFY_READS = 8  # of each device, whose mean is what the programmer learns
DAMPING = 0.05  # of the mean variance, added to each. It keeps corrections small where the data says little
PATCH_VALUES = 1 << 22


def blocks(product: Product) -> list[NDArray[np.intp]]:
    """The rows of each block. A block has all the taps of its channels, as neighbouring pixels are much alike."""
    inputs, taps = product.shape[0], math.prod(product.convolution.kernel)
    by_channel = np.arange(inputs).reshape(taps, -1).T.ravel()
    return np.array_split(by_channel, -(-inputs // BLOCK))


class Covariance:
    """The covariance of the rows of each block, about their known ``mean``, over all the inputs given to ``add``."""

    def __init__(self, product: Product, mean: NDArray) -> None:
        self._convolution = product.convolution
        self._blocks = blocks(product)
        self._mean = mean.astype(np.float32)
        size = len(self._blocks[0])
        self._sums = np.zeros((len(mean), len(self._blocks), size, size), np.float32)
        self._count = 0

    def add(self, x: Floats) -> None:
        for patches in self._convolution.patches(x, max(256, PATCH_VALUES // self._mean.size)):
            self._count += len(patches)
            for number, rows in enumerate(self._blocks):
                centred = (patches.take(rows, axis=2) - self._mean[:, rows]).transpose(1, 0, 2)
                self._sums[:, number, : len(rows), : len(rows)] += centred.transpose(0, 2, 1) @ centred

    def result(self) -> Floats:
        """The covariances, with their correlations shrunk by the share of those that chance would explain."""
        covariance = self._sums / np.float32(self._count)
        for block in covariance.reshape(-1, *covariance.shape[-2:]):
            variances = block.diagonal().copy()
            live = np.count_nonzero(variances)
            inverse = np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)
            found = np.square(block * inverse * inverse[:, None]).sum(dtype=np.float64) - live
            by_chance = live * (live - 1) / max(self._count - 1, 1)
            block *= 1 - min(1, by_chance / max(found, 1e-30))
            np.fill_diagonal(block, variances)
        return covariance


class _Chip:
    """The chip as the programmer meets it: written at some fractions, and read back."""

    def __init__(self, hardware: Hardware, seed: int, groups: int) -> None:
        self._hardware = hardware.replace(age=0)
        self._seed = seed
        self._groups = groups
        self._rng = seeds.stream(seed, "verify")

    def read_back(self, fractions: Floats, rows: NDArray[np.intp]) -> Floats:
        """What ``rows`` are seen to hold, once the whole array has these targets. Each read selects one device."""
        hardware = self._hardware
        written = writing.write(mapping.targets(fractions, hardware), hardware, self._seed, self._groups)
        wired = writing.through_wires(written.conductances, hardware, self._seed, self._groups)
        wired, variance = writing.as_read(wired, written.noise, hardware, self._seed)
        seen = wired[:, rows]
        if variance.any():
            deviation = np.sqrt((variance[:, rows] if variance.ndim else variance) / VERIFY_READS)
            seen = seen * (1 + deviation * self._rng.standard_normal(seen.shape, np.float32))
        return routes.fractions(seen, hardware)

    def through_wires(self, fractions: Floats) -> Floats:
        """What faultless devices at these targets would give, by the designer's own model of the wires."""
        hardware = self._hardware
        wired = writing.through_wires(mapping.targets(fractions, hardware), hardware, self._seed, self._groups)
        return routes.fractions(wired, hardware)


def _per_row(values: Floats, inputs: int, tile_rows: int) -> Floats:
    return np.repeat(values, tile_rows, axis=0)[:inputs]


def _ahead_of_wires(chip: _Chip, fractions: Floats, tile_rows: int) -> tuple[Floats, Floats]:
    """Targets that the wires turn into ``fractions``, times a factor for each tile column that keeps them in range."""
    aims = fractions.copy()
    factors = np.ones((-(-len(aims) // tile_rows), aims.shape[1]), np.float32)
    for _ in range(4):
        arrived = chip.through_wires(aims)
        for tile, (rows, _) in enumerate(by_tile_row(len(aims), tile_rows, factors)):
            wanted, aim = fractions[rows], aims[rows]
            passed = np.sum(arrived[rows] * aim, axis=0) / np.maximum(np.sum(aim * aim, axis=0), 1e-30)
            passed = passed.clip(0.01, 1)
            aim += (factors[tile] * wanted - arrived[rows]) / passed
            growth = np.abs(aim).max(axis=0) / np.maximum(np.abs(wanted).max(axis=0), 1e-30)
            growth = np.where(wanted.any(axis=0), growth, 1).clip(1e-3)
            aim /= growth
            factors[tile] /= growth
    return aims, factors


class _Block:
    """The order in which one block's rows are written, and how each round's errors pass to the later ones."""

    def __init__(self, rows: NDArray[np.intp], covariance: NDArray[np.float64], columns: slice, rounds: int) -> None:
        order = np.argsort(-covariance.diagonal(), kind="stable")
        self.rows, self.columns = rows[order], columns
        damped = covariance[np.ix_(order, order)] / (covariance.diagonal().mean() or 1) + DAMPING * np.eye(len(rows))
        # With damped = V V^T for upper triangular V, a round's rows aim at their weights plus V's share of past errors.
        self._factor = linalg.cholesky(damped[::-1, ::-1], lower=True, check_finite=False)[::-1, ::-1].astype(
            np.float32
        )
        ends = np.rint(len(rows) * (1 - np.linspace(1, 0, rounds + 1) ** 1.5)).astype(int)
        ends = ends if len(rows) > rounds else np.arange(rounds + 1).clip(max=len(rows))
        self.rounds = [slice(*pair) for pair in itertools.pairwise(ends)]

    def correction(self, number: int, errors: Floats) -> Floats:
        """What to add to the rows of a round, given what the block's earlier rows lack in ``errors``."""
        now = self.rounds[number]
        carried = self._factor[: now.start, now].T @ errors[self.rows[: now.start], self.columns]
        return linalg.solve_triangular(self._factor[now, now], carried, trans="T", check_finite=False)


def aims(
    fractions: Floats, scales: Scales, product: Product, hardware: Hardware, profile: Profile, seed: int
) -> tuple[Floats, Floats, Scales]:
    """The targets that feedback arrives at; and the fractions and scales that the written array then stands for."""
    inputs, outputs = product.shape
    groups, tile_rows = product.convolution.groups, hardware.tile[0]
    chip = _Chip(hardware, seed, groups)
    targets = fractions.clip(-1, 1)
    if hardware.effects_at(Stage.WIRES):
        targets, factors = _ahead_of_wires(chip, fractions, tile_rows)
        fractions = fractions * _per_row(factors, inputs, tile_rows)
        scales = scales.with_weights(scales.weights / factors)
    wanted = targets.copy() if hardware.effects_at(Stage.WIRES) else fractions
    assert scales.tiles is not None
    assert scales.dac.gains is not None
    assert profile.covariance is not None
    row_scales = _per_row(scales.tiles, inputs, tile_rows)
    gains = product.convolution.by_row(scales.dac.gains).astype(np.float64)

    width = outputs // groups
    rounds = int(np.clip(ROUND_WEIGHTS // fractions.size, FEWEST_ROUNDS, MOST_ROUNDS))
    parts = [
        _Block(
            rows,
            profile.covariance[group, number, : len(rows), : len(rows)]
            * np.outer(gains[group, rows], gains[group, rows]),
            slice(group * width, (group + 1) * width),
            rounds,
        )
        for group in range(groups)
        for number, rows in enumerate(blocks(product))
    ]
    errors = np.zeros_like(fractions)  # what each written row lacks, in units of its column's largest scale
    for number in progress.tracked(range(min(rounds, len(parts[0].rows))), "Writing with feedback"):
        current = [(part, part.rows[part.rounds[number]]) for part in parts]
        for part, rows in current:
            if part.rounds[number].start and len(rows):
                scale = row_scales[rows, part.columns]
                change = np.divide(part.correction(number, errors), scale, out=np.zeros_like(scale), where=scale > 0)
                targets[rows, part.columns] = np.clip(wanted[rows, part.columns] + change, -1, 1)
        read = np.unique(np.concatenate([rows for _, rows in current]))
        lacking = (fractions[read] - chip.read_back(targets, read)) * row_scales[read] if len(read) else errors[:0]
        for part, rows in current:
            errors[rows, part.columns] = lacking[np.searchsorted(read, rows), part.columns]
    return targets, fractions, scales
