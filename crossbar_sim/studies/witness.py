"""Telling whether a model still behaves as it did when its results were saved.

No look at code can find all that a metric depends on. So each result is kept with a few numbers that sum up every
output of the model, and a resumed study runs some of its work again to compare.
"""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

WIDTH = 251  # a prime, so that neither the samples nor the classes of a batch line up with it
DIRECTIONS = 3
TOLERANCE = 1e-5  # above the rounding of float32 sums, which torch orders by the number of threads

Outcome = dict[str, Any]  # "scores" by name, and the "outputs" as a ``_Sketch`` gives them


class _Sketch:
    """A forward hook that keeps the norm of all outputs, and their lengths along a few random directions."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._squares = 0.0
        self._lengths = np.zeros(DIRECTIONS)

    def __call__(self, module: nn.Module, inputs: Any, outputs: Any) -> None:
        for leaf in tree_leaves(outputs):
            if isinstance(leaf, Tensor) and leaf.layout == torch.strided and not (leaf.is_nested or leaf.is_complex()):
                flat = leaf.detach().flatten().float().nan_to_num(0, 0, 0)
                whole = len(flat) - len(flat) % WIDTH
                folded = torch.cat([flat[:whole].view(-1, WIDTH).sum(0), flat[whole:]]).double().numpy(force=True)
                self._squares += float(folded @ folded)
                self._lengths += self._rng.standard_normal((DIRECTIONS, len(folded))) @ folded

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A metric may age or retune its chip, and the outputs of those copies count too."""
        return self

    def numbers(self) -> list[float]:
        return [math.sqrt(self._squares), *self._lengths.tolist()]


def witnessed(model: nn.Module, score: Callable[[nn.Module], dict[str, float]]) -> Outcome:
    """The scores of ``model``, and what it put out for them."""
    sketch = _Sketch()
    with model.register_forward_hook(sketch):
        return {"scores": score(model), "outputs": sketch.numbers()}


def same(one: Outcome, other: Outcome) -> bool:
    """Whether two outcomes differ by no more than rounding."""
    scores, others = one["scores"], other["scores"]
    return (
        scores.keys() == others.keys()
        and all(math.isclose(scores[name], others[name], rel_tol=TOLERANCE) for name in scores)
        and np.allclose(one["outputs"], other["outputs"], rtol=0, atol=TOLERANCE * one["outputs"][0])
    )
