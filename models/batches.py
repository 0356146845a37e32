"""The one path from data, in the forms that users have it, to calls of a model."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from crossbar_sim.models import calls, structure
from crossbar_sim.models.calls import Call
from crossbar_sim.support import progress

LABEL_KEYS = "labels", "label", "targets", "target", "y"
FAILURES = RuntimeError, TypeError, IndexError, ValueError, AttributeError, AssertionError, KeyError

_HOW = (
    "Give one batch as a tuple of the model's arguments, such as (x,) or (x, mask), or as a mapping of its keywords; "
    "and several as a list of those"
)


@contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, no gradients and a fixed shuffle. Modes and torch's random state are then put back."""
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model.eval()
            yield
    finally:
        for module, training in modes.items():
            module.training = training


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray)


def as_batches(data: Any) -> Iterable[Any]:
    """Batches that can be gone through again. A tensor, a tuple, a mapping or a loader's ``[x, y]`` is one batch."""
    if _is_array(data) or isinstance(data, tuple | Mapping):
        return [data]
    if isinstance(data, torch.utils.data.Dataset) and not isinstance(data, torch.utils.data.IterableDataset):
        return torch.utils.data.DataLoader(data, batch_size=64)
    if not isinstance(data, Iterable) or isinstance(data, str):
        raise TypeError(f"expected a tensor, a mapping of keyword inputs or a loader, got {type(data).__name__}")
    if isinstance(data, list) and len({_sort(entry) for entry in data}) > 1 and any(map(_is_array, data)):
        return [data]  # batches are all of one sort
    return list(data) if isinstance(data, Iterator) else data


def _sort(entry: Any) -> Any:
    return (
        (entry.ndim, torch.as_tensor(entry[:0] if entry.ndim else 0).is_floating_point()) if _is_array(entry) else None
    )


def labelled(data: Any) -> Iterator[tuple[Any, Any]]:
    """Each batch's inputs and labels. The labels come last, or in a mapping have one of ``LABEL_KEYS``."""
    one_batch = isinstance(data, list) and data and _is_array(data[-1])
    for batch in [data] if one_batch else data if isinstance(data, Iterator) else as_batches(data):
        if isinstance(batch, Mapping) and (key := next((key for key in LABEL_KEYS if key in batch), None)):
            yield {name: value for name, value in batch.items() if name != key}, batch[key]
        elif isinstance(batch, tuple | list) and len(batch) >= 2:
            yield batch[0] if len(batch) == 2 else tuple(batch[:-1]), batch[-1]
        else:
            found = f"the keys {list(batch)}" if isinstance(batch, Mapping) else f"a {type(batch).__name__}"
            raise ValueError(f'each batch must be a pair of inputs and labels, or a mapping with "labels", got {found}')


class Caller:
    """Turns batches into calls of one model. The first batch settles how, and the others must have its form.

    Where the signature of ``forward`` leaves that open, a private copy of the model is tried on each reading.
    """

    def __init__(self, model: nn.Module, *, may_hold_labels: bool) -> None:
        self._model = model
        self._may_hold_labels = may_hold_labels
        self._readings: dict[Any, calls.Reading] = {}

    def __call__(self, batch: Any) -> Call:
        sequence = isinstance(batch, tuple | list) and not isinstance(batch, PackedSequence)
        form = (type(batch[0]), min(len(batch), 8)) if sequence and batch else type(batch)
        if form not in self._readings:
            self._readings[form] = self._choose(batch, calls.readings(self._model, batch, self._may_hold_labels))
        return self._readings[form](batch)

    def attempt(self, call: Call) -> Any:
        """The outputs of a private copy, or the error that it raised."""
        twin = structure.in_float(self._model)
        try:
            with inference(twin):
                return call(twin)
        except FAILURES as error:
            return error

    def _choose(self, batch: Any, readings: list[calls.Reading]) -> calls.Reading:
        for number, reading in enumerate(readings[:-1]):
            outputs = self.attempt(reading(batch))
            if isinstance(outputs, Exception):
                continue
            if reading.doubt and not calls.same(outputs, self.attempt(readings[number + 1](batch))):
                raise ValueError(f"each batch's last entry may be labels, or the argument {reading.doubt!r}. {_HOW}")
            return reading
        if len(readings) > 1 and isinstance(self.attempt(readings[-1](batch)), Exception):
            return readings[0]  # none works, and the plainest gives the most useful error
        return readings[-1]


class Feed:
    """Data without need of labels, which can be run through a model, or its copies, any number of times."""

    def __init__(self, model: nn.Module, data: Any) -> None:
        self._caller = Caller(model, may_hold_labels=True)
        self._batches = as_batches(data)
        if self._batches is data and isinstance(data, list) and data and all(map(_is_array, data)):
            self._batches = [data] if self._is_one_batch(data) else data

    def _is_one_batch(self, entries: list[Any]) -> bool:
        """A list of like tensors may be batches, or a loader's ``[x, y]``, or a detector's images."""
        if any(isinstance(self._caller.attempt(Call((entry,), {})), Exception) for entry in self._ends(entries)):
            return not isinstance(self._caller.attempt(self._caller(entries)), Exception)
        if len(entries) in (2, 3) and len({len(entry) for entry in entries}) == 1:
            # Labels that are much like the inputs do calibration no harm.
            sizes = [float(np.sqrt(np.mean(np.square(np.asarray(_detached(entry), float))))) for entry in entries]
            if max(sizes) > 2 * min(sizes):
                raise ValueError(f"this list of {len(entries)} tensors may be batches, or inputs and labels. {_HOW}")
        return False

    @staticmethod
    def _ends(entries: list[Any]) -> list[Any]:
        return entries if len(entries) <= 3 and entries[0].shape != entries[-1].shape else entries[:1]

    def run(
        self,
        model: nn.Module,
        *,
        limit: int | None = None,
        gradients: bool = False,
        after: Callable[[Any], None] = lambda outputs: None,
    ) -> None:
        """Run every batch, or the first ``limit``, for the sake of the model's observers."""
        number = 0
        total = limit or operator.length_hint(self._batches) or None
        with inference(model), torch.set_grad_enabled(gradients), progress.shown("Running the data", total) as reached:
            for number, batch in enumerate(islice(self._batches, limit), 1):
                try:
                    outputs = self._caller(batch)(model)
                except (RuntimeError, TypeError, IndexError, AttributeError) as error:
                    raise ValueError(f"the model failed on batch {number} of the data: {error}") from error
                after(outputs)
                reached(number)
        if number == 0:
            raise ValueError("the data holds no batches")

    def first(self, count: int) -> list[Any]:
        """The first batches, in a form that is never ambiguous."""
        with torch.random.fork_rng(devices=[]):
            return [call.kwargs or call.args for call in map(self._caller, islice(self._batches, count))]

    def samples(self) -> int:
        """The number of samples in all batches."""
        with torch.random.fork_rng(devices=[]):
            return sum(self._caller(batch).samples() for batch in self._batches)


def _detached(entry: Any) -> Any:
    return entry.detach().cpu().double() if isinstance(entry, Tensor) else entry
