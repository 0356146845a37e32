"""Fitting a way to combine members on validation data, or choosing the way and the members too."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.ensembles.rules import ALL_RULES, Floats, checked_probabilities, combine
from crossbar_sim.ensembles.stacking import fit_stack
from crossbar_sim.support import checks

Labels = NDArray[np.int64]
Decide = Callable[[Floats], Labels]

FOLDS = 3


@dataclass(frozen=True)
class Combiner:
    """A fitted method. Call it on (members, samples, classes) probabilities to get labels.

    Attributes
    ----------
    method
        The one in use, which for "select" is the one chosen.
    members
        The indices of the members in use.
    shape
        The numbers of members and classes that it was fitted on.
    """

    method: str
    members: tuple[int, ...]
    shape: tuple[int, int]
    decide: Decide = field(repr=False)

    def __call__(self, probabilities: ArrayLike) -> Labels:
        values = checked_probabilities(probabilities)
        if values.shape[::2] != self.shape:
            raise ValueError(f"fitted on (members, classes) = {self.shape}, but given {values.shape[::2]}")
        return self.decide(values[list(self.members)])


def optimal_weights(probabilities: Floats, labels: Labels) -> Floats:
    """Perrone and Cooper's weights: those that sum to 1 and leave the least squared error against one-hot labels.

    They are the normalised row sums of the inverse of the matrix of the members' mean products of errors.
    """
    misfits = probabilities.copy()
    misfits[:, np.arange(len(labels)), labels] -= 1
    products = np.tensordot(misfits, misfits, axes=([1, 2], [1, 2])) / len(labels)
    # The ridge lets equal members share a weight, and a faultless one take it all.
    weights = np.linalg.solve(products + 1e-10 * np.eye(len(products)), np.ones(len(products)))
    return weights / weights.sum()


def _weighted(weights: Floats, probabilities: Floats) -> Labels:
    return np.tensordot(weights, probabilities, axes=1).argmax(axis=1)


def _fit_gem(probabilities: Floats, labels: Labels) -> Decide:
    return partial(_weighted, optimal_weights(probabilities, labels))


def _fit_rule(method: str, probabilities: Floats, labels: Labels) -> Decide:
    return partial(combine, method, accuracies=accuracies(probabilities, labels))


_FITS: dict[str, Callable[[Floats, Labels], Decide]] = {method: partial(_fit_rule, method) for method in ALL_RULES}
_FITS |= {"gem-optimal": _fit_gem, "stacking": lambda probabilities, labels: fit_stack(probabilities, labels).labels}

ALL_METHODS = (*_FITS, "select")


def needs_validation(method: str) -> bool:
    """Whether ``method`` must be fitted."""
    if method not in ALL_METHODS:
        raise ValueError(f"unknown method {method!r}: expected one of {list(ALL_METHODS)}")
    return method not in ALL_RULES or ALL_RULES[method].weigh is not None


def accuracies(probabilities: Floats, labels: Labels) -> Floats:
    """Each member's."""
    return (probabilities.argmax(axis=2) == labels).mean(axis=1)


def fit(method: str, probabilities: ArrayLike, labels: ArrayLike) -> Combiner:
    """Fit ``method`` to the members' answers on validation data, and never on the test set.

    Parameters
    ----------
    method
        One of ``combine``'s, or:

        - "gem-optimal": the mean of the probabilities under ``optimal_weights``, which may be negative.
        - "stacking": a logistic regression on all members' logits.
        - "select": whichever other method, on the k most accurate members, scores best in 3-fold cross-validation.
          Ties go to more members, and then to the earlier method.
    probabilities
        (members, samples, classes).
    labels
        (samples,).

    Examples
    --------
    Stacking learns that this member swaps its classes:

    >>> swapped = [[[0.1, 0.9], [0.8, 0.2]]]
    >>> fit("stacking", swapped, [0, 1])(swapped)
    array([0, 1])
    """
    needs_validation(method)
    values = checked_probabilities(probabilities)
    count, samples, classes = values.shape
    truth, members = checked_labels(labels, samples, classes), list(range(count))
    if method == "select":
        method, members = _select(values, truth)
    return Combiner(method, tuple(members), (count, classes), _FITS[method](values[members], truth))


def _select(probabilities: Floats, labels: Labels) -> tuple[str, list[int]]:
    if len(labels) < FOLDS:
        raise ValueError(f"selecting needs at least {FOLDS} validation samples, got {len(labels)}")
    ranked = np.argsort(-accuracies(probabilities, labels), kind="stable").tolist()
    folds = np.empty(len(labels), int)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % FOLDS  # each class is spread over all folds

    def right(candidate: tuple[str, list[int]]) -> int:
        method, members = candidate
        total, values = 0, probabilities[members]
        for held in (folds == fold for fold in range(FOLDS)):
            decide = _FITS[method](values.compress(~held, axis=1), labels[~held])
            total += int((decide(values.compress(held, axis=1)) == labels[held]).sum())
        return total

    return max(((method, sorted(ranked[:k])) for k in range(len(ranked), 0, -1) for method in _FITS), key=right)


def checked_labels(labels: ArrayLike, samples: int, classes: int) -> Labels:
    """``labels`` as one class index for each sample."""
    values = checks.real("labels", labels)
    if values.shape != (samples,) or samples == 0:
        raise ValueError(f"labels must have one entry for each of {samples} samples, got shape {values.shape}")
    if not np.isin(values, np.arange(classes)).all():
        raise ValueError(f"labels must be whole numbers from 0 to {classes - 1}, got {values.min()} to {values.max()}")
    return values.astype(np.int64)
