"""Batches for training, and the losses that are taken on them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from crossbar_sim.models.batches import Caller, as_batches, labelled
from crossbar_sim.models.calls import Call
from crossbar_sim.models.scoring import logits
from crossbar_sim.support import seeds

Loss = Callable[[Any, Any], Tensor]
"""From a model's outputs and their targets to one number."""


def is_whole(data: Any, has_labels: bool = True) -> bool:
    """Whether ``data`` is all the samples at once, and not a series of batches."""
    if isinstance(data, tuple | Mapping | Tensor | np.ndarray):
        return True
    return has_labels and isinstance(data, list) and bool(data) and isinstance(data[-1], Tensor)


class Batches:
    """The calls of one epoch, each with its labels, or with None if those are not wanted.

    One whole batch is split and shuffled by ``seed``. A loader's batches come in their own order.
    """

    def __init__(self, model: nn.Module, data: Any, *, size: int, seed: int, has_labels: bool = True) -> None:
        self._caller = Caller(model, may_hold_labels=not has_labels)
        self._shuffle = torch.Generator().manual_seed(seeds.derive(seed, "shuffle"))
        self._size = size
        self._has_labels = has_labels
        self._data: Any = data if is_whole(data, has_labels) else as_batches(data)
        self.whole = next(self._given()) if is_whole(data, has_labels) else None
        if not (self.whole or isinstance(self._data, Sized)):
            raise TypeError(f"training needs a loader with a length, got {type(data).__name__}")

    def _given(self) -> Iterator[tuple[Call, Any]]:
        pairs = labelled(self._data) if self._has_labels else ((batch, None) for batch in as_batches(self._data))
        return ((self._caller(inputs), labels) for inputs, labels in pairs)

    def __len__(self) -> int:
        return math.ceil(self.whole[0].samples() / self._size) if self.whole else len(self._data)

    def __iter__(self) -> Iterator[tuple[Call, Any]]:
        if not self.whole:
            return self._given()
        everything, labels = self.whole
        order: Iterable[Tensor] = torch.randperm(everything.samples(), generator=self._shuffle).split(self._size)
        return ((everything.take(part), None if labels is None else torch.as_tensor(labels)[part]) for part in order)


def cross_entropy(outputs: Any, labels: Any) -> Tensor:
    """The loss of a classifier."""
    scores = logits(outputs)
    return functional.cross_entropy(scores, torch.as_tensor(labels, device=scores.device))


def distance(outputs: Any, wanted: Any) -> Tensor:
    """How far a model's outputs are from its teacher's.

    Outputs that are called logits are compared as probabilities, by their KL divergence. For any others, it is the
    squared error of each float tensor, relative to the teacher's.
    """
    if hasattr(outputs, "logits") or (isinstance(outputs, Mapping) and "logits" in outputs):
        found, right = (logits(one).flatten(0, -2).log_softmax(-1) for one in (outputs, wanted))
        return functional.kl_div(found, right, reduction="batchmean", log_target=True)
    errors = [
        (found - right).square().mean() / right.square().mean().clamp(min=1e-30)
        for found, right in zip(tree_leaves(outputs), tree_leaves(wanted), strict=True)
        if isinstance(found, Tensor) and found.is_floating_point() and found.numel()
    ]
    if not errors:
        raise ValueError(f"distillation needs outputs that hold float tensors, got a {type(outputs).__name__}")
    return torch.stack(errors).mean()
