"""Stacking: a logistic regression from every member's logits to the label."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from crossbar_sim.ensembles.rules import Floats, logits

PENALTY = 1.0  # on half the squared weights of standardised logits, against the loss summed over samples
STEPS = 100
MOST_WEIGHTS = 30_000_000  # 30 members of 1,000 classes; L-BFGS keeps about 30 arrays of this size


class Stack(NamedTuple):
    """Scores are ``logits @ weights + bias``, with the members' logits side by side."""

    weights: Floats  # (members * classes, classes)
    bias: Floats

    def labels(self, probabilities: Floats) -> NDArray[np.int64]:
        return (np.hstack(list(logits(probabilities))) @ self.weights + self.bias).argmax(axis=1)


def fit_stack(probabilities: Floats, labels: NDArray[np.int64]) -> Stack:
    """Minimise the cross-entropy on validation data.

    The weights are one share for each member plus a full matrix. The penalty bears mostly on the matrix, so that with
    few samples the result tends to a weighted mean of logits, and not to chance.
    """
    members, samples, classes = probabilities.shape
    if members * classes**2 > MOST_WEIGHTS:
        raise ValueError(f"stacking {members} members of {classes:,} classes needs over {MOST_WEIGHTS:,} weights")
    features = np.hstack(list(logits(probabilities)))
    spread = np.sqrt(np.square(features).reshape(samples, members, classes).mean(axis=(0, 2)))
    scale = np.repeat(np.maximum(spread, 1e-9), classes)
    x, truth = np.ascontiguousarray((features / scale).T), (labels, np.arange(samples))
    identity = np.sqrt(classes) * np.eye(classes)

    def unpack(values: Floats) -> Stack:
        shares, bias, matrix = np.split(values, [members, members + classes])
        return Stack(matrix.reshape(-1, classes) + np.kron(shares[:, None], identity), bias)

    def loss(values: Floats) -> tuple[float, Floats]:
        weights, bias = unpack(values)
        log_p = special.log_softmax(weights.T @ x + bias[:, None], axis=0)  # (classes, samples)
        misfit = np.exp(log_p)
        misfit[truth] -= 1
        slope = x @ misfit.T
        of_shares = slope.reshape(members, -1) @ identity.ravel()
        gradient = np.concatenate([of_shares, misfit.sum(axis=1), slope.ravel()])
        return float(PENALTY * (values @ values) / 2 - log_p[truth].sum()), gradient + PENALTY * values

    start = np.zeros(members + classes + len(x) * classes)
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS, "ftol": 1e-5})
    weights, bias = unpack(found.x)
    return Stack(weights / scale[:, None], bias)
