"""Rules for combining classifiers, after Kaleem, Cai, Amirsoleimani and Genov (2023)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.support import checks

Floats = NDArray[np.float64]

TIE = 1e-9  # scores this close are equal
SUREST = 1e-6  # log-odds treat an accuracy as at least this far from 0 and from 1


def _ranks(accuracies: Floats, classes: int) -> Floats:
    others = accuracies[:, None]
    return (others < accuracies).sum(axis=0) + ((others == accuracies).sum(axis=0) + 1) / 2


def _log_odds(accuracies: Floats, classes: int) -> Floats:
    clipped = np.clip(accuracies, SUREST, 1 - SUREST)
    return np.log((classes - 1) * clipped / (1 - clipped))


def _double(accuracies: Floats, classes: int) -> Floats:
    return np.where(accuracies >= accuracies.mean() + 0.5 * accuracies.std() - TIE, 2.0, 1.0)


def logits(probabilities: Floats) -> Floats:
    """The logits that gave ``probabilities``, less their mean over classes."""
    logs = np.log(np.maximum(probabilities, np.finfo(float).tiny))
    return logs - logs.mean(axis=-1, keepdims=True)


class Rule(NamedTuple):
    """Whether members cast votes or give scores, their weights from their accuracies, and their scores."""

    votes: bool
    weigh: Callable[[Floats, int], Floats] | None = None
    score: Callable[[Floats], Floats] = np.asarray


RULES = {  # the paper's
    "average": Rule(False),
    "gem": Rule(False, _ranks),
    "vote": Rule(True),
    "log-odds": Rule(True, _log_odds),
    "log-odds-binary": Rule(True, lambda accuracies, classes: _log_odds(accuracies, 2)),
    "double-vote": Rule(True, _double),
}
ALL_RULES = RULES | {"average-logits": Rule(False, score=logits)}


def rule(method: str) -> Rule:
    if method not in ALL_RULES:
        raise ValueError(f"unknown method {method!r}: expected one of {list(ALL_RULES)}. Others need ensembles.fit")
    return ALL_RULES[method]


def member_weights(method: str, accuracies: ArrayLike, classes: int) -> Floats:
    """The weight that ``method`` gives each member."""
    values, weigh = checks.finite("accuracies", accuracies), rule(method).weigh
    if values.ndim != 1 or values.size == 0 or values.min() < 0 or values.max() > 1:
        raise ValueError(f"accuracies must be one fraction from 0 to 1 for each member, got {values.tolist()}")
    return np.ones(len(values)) if weigh is None else weigh(values, classes)


def checked_probabilities(probabilities: ArrayLike) -> Floats:
    """``probabilities`` as (members, samples, classes), each row a distribution."""
    values = checks.finite("probabilities", probabilities)
    if values.ndim != 3 or values.shape[0] < 1 or values.shape[2] < 2:
        raise ValueError(f"probabilities must have shape (members, samples, classes >= 2), got {values.shape}")
    if not are_probabilities(values):
        raise ValueError("probabilities must be at least 0 and sum to 1 over classes: apply softmax to logits first")
    return values


def are_probabilities(values: NDArray) -> bool:
    return bool((values >= 0).all() and (np.abs(values.sum(axis=-1) - 1) < 0.02).all())


def combine(method: str, probabilities: ArrayLike, accuracies: ArrayLike | None = None) -> NDArray[np.int64]:
    """The ensemble's label for each sample.

    Tied classes go to the one with the higher mean probability, and then to the lower index.

    Parameters
    ----------
    method
        - "average": the mean of the probabilities.
        - "gem": their mean weighted by rank of accuracy, from 1 to N. Equal members share the mean of their ranks.
        - "vote": one vote each.
        - "log-odds": votes weighted by ``log((K - 1) a / (1 - a))`` for K classes and accuracy a.
        - "log-odds-binary": by ``log(a / (1 - a))``, the paper's Algorithm 1 as printed.
        - "double-vote": Algorithm 2. Members half a (population) standard deviation or more above the mean vote twice.
        - "average-logits": the mean of the logits, which is not in the paper.
    probabilities
        (members, samples, classes).
    accuracies
        (members,), as fractions, from validation data. "vote" and the two averages need none.

    Examples
    --------
    >>> combine("gem", [[[0.6, 0.4]], [[0.45, 0.55]], [[0.45, 0.55]]], [0.7, 0.8, 0.9])
    array([1])
    """
    chosen, values = rule(method), checked_probabilities(probabilities)
    members, samples, classes = values.shape
    if accuracies is None and chosen.weigh is not None:
        raise ValueError(f"method {method!r} needs each member's accuracy on validation data")
    weights = member_weights(method, np.ones(members) if accuracies is None else accuracies, classes)
    if len(weights) != members:
        raise ValueError(f"there are {len(weights)} accuracies for {members} members")
    scores = np.zeros((samples, classes))
    for weight, member in zip(weights, values, strict=True):
        if chosen.votes:
            scores[np.arange(samples), member.argmax(axis=1)] += weight
        else:
            scores += weight * chosen.score(member)
    leaders = scores >= scores.max(axis=1, keepdims=True) - TIE
    support = np.where(leaders, values.mean(axis=0), -1)
    return (support >= support.max(axis=1, keepdims=True) - TIE).argmax(axis=1)
