"""Cross-validation: scoring each sample by a method that never saw it, nor any other of its group."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from crossbar_sim.cellular.samples import Sample
from crossbar_sim.support import seeds


class Fold(NamedTuple):
    """Samples to learn from, and others to be scored."""

    training: list[Sample]
    held_out: list[Sample]


def folds(
    samples: Sequence[Sample],
    count: int,
    *,
    group: Callable[[Sample], Hashable] = lambda sample: sample.name,
    seed: int = 0,
) -> Iterator[Fold]:
    """Hold each sample out once. Samples of one ``group``, such as a patient, are held out together."""
    groups = list(dict.fromkeys(map(group, samples)))
    if not 2 <= count <= len(groups):
        raise ValueError(f"`count` must lie from 2 to the number of groups, {len(groups)}, got {count}")
    fold_of = dict(zip(groups, seeds.stream(seed, "folds").permutation(len(groups)) % count, strict=True))
    for fold in range(count):
        yield Fold(
            training=[sample for sample in samples if fold_of[group(sample)] != fold],
            held_out=[sample for sample in samples if fold_of[group(sample)] == fold],
        )
