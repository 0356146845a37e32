"""Several chips that answer as one."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.ensembles import fitting
from crossbar_sim.ensembles.rules import Floats, are_probabilities, combine
from crossbar_sim.support import checks


def class_probabilities(member: Callable[[Any], Any], x: Any) -> Floats:
    """A member's (samples, classes) output: as it is if its rows are distributions, else through softmax."""
    torch = sys.modules.get("torch")  # whoever holds a module has imported it
    if torch and isinstance(member, torch.nn.Module):
        from crossbar_sim.models.scoring import predict

        output = predict(member, x).double().numpy(force=True)
    else:
        output = member(x)
    values = checks.finite("a member's output", output)
    if values.ndim != 2:
        raise ValueError(f"a member's output must have shape (samples, classes), got {values.shape}")
    if are_probabilities(values):
        return values
    odds = np.exp(values - values.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Committee:
    """Classifiers combined by one of the methods of ``combine`` or ``fit``.

    Members are converted models, ``Crossbar`` objects, or any function from samples to logits or probabilities.
    Methods that weigh members need ``fit`` first, on validation data and never on the test set.

    Examples
    --------
    >>> committee = Committee([lambda x: x, lambda x: 2 * x, lambda x: -x], "gem").fit(np.eye(3), [0, 1, 2])
    >>> committee.accuracies, committee.predict(np.array([[0.0, 3.0, 0.0]]))
    (array([1., 1., 0.]), array([1]))
    """

    def __init__(self, members: Sequence[Callable[[Any], Any]], method: str = "average") -> None:
        fitting.needs_validation(method)
        self.members, self.method = list(members), method
        if not self.members:
            raise ValueError("a committee needs at least one member")
        self.accuracies: Floats | None = None
        self.combiner: fitting.Combiner | None = None

    def probabilities(self, x: Any) -> Floats:
        """Every member's answer: (members, samples, classes)."""
        answers = [class_probabilities(member, x) for member in self.members]
        if len({answer.shape for answer in answers}) > 1:
            raise ValueError(f"the members' outputs differ in shape: {[answer.shape for answer in answers]}")
        return np.stack(answers)

    def _answers(self, x: Any, labels: ArrayLike | None) -> tuple[Floats, NDArray[np.int64]]:
        if labels is not None:
            probabilities = self.probabilities(x)
            return probabilities, fitting.checked_labels(labels, *probabilities.shape[1:])
        from crossbar_sim.models.batches import labelled

        parts = [self._answers(*batch) for batch in labelled(x)]
        if not parts:
            raise ValueError("the data holds no batches")
        return np.hstack([answers for answers, _ in parts]), np.hstack([truth for _, truth in parts])

    def fit(self, x: Any, labels: ArrayLike | None = None) -> Self:
        """Measure each member's accuracy, and fit the method, on validation data: samples and labels, or a loader."""
        probabilities, truth = self._answers(x, labels)
        self.accuracies = fitting.accuracies(probabilities, truth)
        self.combiner = fitting.fit(self.method, probabilities, truth)
        return self

    def predict(self, x: Any) -> NDArray[np.int64]:
        """A label for each sample."""
        return self._combine(self.probabilities(x))

    def score(self, x: Any, labels: ArrayLike | None = None) -> float:
        """The fraction of samples labelled correctly. It takes data as ``fit`` does."""
        probabilities, truth = self._answers(x, labels)
        return float((self._combine(probabilities) == truth).mean())

    def _combine(self, probabilities: Floats) -> NDArray[np.int64]:
        if self.combiner:
            return self.combiner(probabilities)
        if fitting.needs_validation(self.method):
            raise ValueError(f"method {self.method!r} weighs its members: call fit on validation data first")
        return combine(self.method, probabilities)
