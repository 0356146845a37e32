"""Running a model on data in the forms that users have it."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def as_batches(data: Any) -> Iterable[Any]:
    """Batches that can be gone through again. A tensor, a tuple or a mapping is one batch."""
    if isinstance(data, Tensor | np.ndarray | tuple | Mapping):
        return [data]
    if isinstance(data, torch.utils.data.Dataset) and not isinstance(data, torch.utils.data.IterableDataset):
        return torch.utils.data.DataLoader(data, batch_size=64)
    if not isinstance(data, Iterable):
        raise TypeError(f"expected a tensor, a mapping of keyword inputs or a loader, got {type(data).__name__}")
    return list(data) if isinstance(data, Iterator) else data


def labelled(data: Any) -> Iterator[tuple[Any, Any]]:
    """Each batch's inputs and labels."""
    for batch in data if isinstance(data, Iterator) else as_batches(data):
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise ValueError(f"each batch must be a pair of inputs and labels, got a {type(batch).__name__}")
        yield batch[0], batch[1]


def call(model: nn.Module, batch: Any) -> Any:
    """Run one batch. Entries that ``forward`` has no required place or no name for, such as labels, are left out."""
    prepared = partial(_for_model, model)
    parameters = inspect.signature(model.forward).parameters.values()
    if isinstance(batch, Mapping):
        names, open_ended = {p.name for p in parameters}, any(p.kind == p.VAR_KEYWORD for p in parameters)
        return model(**{key: prepared(value) for key, value in batch.items() if open_ended or key in names})
    if isinstance(batch, tuple | list) and not isinstance(batch, nn.utils.rnn.PackedSequence):
        required = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
        if required <= 1 and isinstance(batch[0], Mapping):
            return call(model, batch[0])
        return model(*map(prepared, batch[: max(required, 1)]))
    return model(prepared(batch))


def _for_model(model: nn.Module, value: Any) -> Any:
    """An array or a tensor as a tensor on the model's device. Anything else stays as it is."""
    if isinstance(value, np.ndarray):
        value = torch.tensor(value, dtype=torch.get_default_dtype() if value.dtype.kind == "f" else None)
    parameter = next(model.parameters(), None)
    return value.to(parameter.device) if isinstance(value, Tensor) and parameter is not None else value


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


def run(model: nn.Module, batches: Iterable[Any], *, limit: int | None = None) -> None:
    """Run every batch, or the first ``limit``, for the sake of the model's observers."""
    number = 0
    with inference(model):
        for number, batch in enumerate(islice(batches, limit), 1):
            try:
                call(model, batch)
            except (RuntimeError, TypeError, IndexError) as error:
                raise ValueError(f"the model failed on batch {number} of the data: {error}") from error
    if number == 0:
        raise ValueError("the data holds no batches")


def count(model: nn.Module, batches: Iterable[Any]) -> int:
    """The samples in all batches: the length of the first tensor in each."""

    def length(batch: Any) -> int:
        if isinstance(batch, nn.utils.rnn.PackedSequence):
            return int(batch.batch_sizes[0])
        if isinstance(batch, Mapping | tuple | list):
            return length(next(iter(batch.values() if isinstance(batch, Mapping) else batch)))
        return len(batch) if batch.ndim > 1 else 1

    with inference(model):
        return sum(map(length, batches))


def predict(model: nn.Module, x: Any, batch_size: int = 200) -> Tensor:
    """The model's outputs for a large tensor, a batch at a time."""
    with inference(model):
        return torch.cat([getattr(y, "logits", y) for y in map(model, _for_model(model, x).split(batch_size))])


def accuracy(model: nn.Module, data: Any) -> float:
    """The fraction of samples whose largest output is at their label. ``data`` is (inputs, labels), or a loader."""
    right = total = 0
    with inference(model):
        for x, truth in labelled(data):
            found, labels = predict(model, x).argmax(-1).cpu(), torch.as_tensor(truth).cpu()
            if found.shape != labels.shape:
                raise ValueError(
                    f"the model gives {tuple(found.shape)} answers, but the labels are {tuple(labels.shape)}"
                )
            right, total = right + int((found == labels).sum()), total + labels.numel()
    if total == 0:
        raise ValueError("the data holds no samples")
    return right / total
