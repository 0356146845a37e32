"""The ways in which one batch can be read as the arguments of a model."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves

_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
_LABEL_NAMES = {"labels", "label", "targets", "target"}


def _each_array(change: Callable[[Any], Any], value: Any) -> Any:
    """``value`` with ``change`` made to every tensor and NumPy array in it."""
    if isinstance(value, Tensor | np.ndarray):
        return change(value)
    if isinstance(value, PackedSequence):
        return value._replace(data=change(value.data))
    if type(value) in (tuple, list):
        return type(value)(_each_array(change, item) for item in value)
    if type(value) is dict:
        return {name: _each_array(change, item) for name, item in value.items()}
    return value


class Call(NamedTuple):
    """The arguments for one forward pass."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self, model: nn.Module) -> Any:
        """Run ``model`` on copies, which are on its device. It may change them, and the user's data stays as it is."""
        parameter = next(model.parameters(), None)

        def own_copy(value: Tensor | np.ndarray) -> Tensor:
            if isinstance(value, np.ndarray):
                value = torch.tensor(value, dtype=torch.get_default_dtype() if value.dtype.kind == "f" else None)
            return value.to(value.device if parameter is None else parameter.device, copy=True)

        return model(*_each_array(own_copy, self.args), **_each_array(own_copy, self.kwargs))

    def samples(self) -> int:
        """The length of the first input."""
        first = [*self.args, *self.kwargs.values()][0]
        if isinstance(first, PackedSequence):
            return int(first.batch_sizes[0])
        if isinstance(first, Mapping | tuple):
            return Call(tuple(first.values() if isinstance(first, Mapping) else first), {}).samples()
        return len(first) if isinstance(first, Sized) and getattr(first, "ndim", 2) > 1 else 1

    def split(self, size: int) -> list["Call"]:
        """Calls of at most ``size`` samples, if every argument has an entry for each. Otherwise just this one."""
        arrays = [leaf for leaf in tree_leaves((self.args, self.kwargs)) if isinstance(leaf, Tensor | np.ndarray)]
        count = self.samples()
        if count <= size or any(array.shape[:1] != (count,) for array in arrays):
            return [self]
        return [self.take(slice(first, first + size)) for first in range(0, count, size)]

    def take(self, samples: Any) -> "Call":
        """The call for some of the samples: a slice, or their indices."""
        return Call(*_each_array(lambda array: array[samples], tuple(self)))


class Reading(NamedTuple):
    """One way to make a call of a batch. ``doubt`` names an argument that it may be filling with labels."""

    make: Callable[[Any], Call]
    doubt: str = ""

    def __call__(self, batch: Any) -> Call:
        return self.make(batch)


class _Signature:
    """What ``forward`` takes. Wrappers that only pass their arguments on are looked through."""

    def __init__(self, model: nn.Module) -> None:
        while isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel) or hasattr(model, "_orig_mod"):
            model = getattr(model, "_orig_mod", None) or model.module  # type: ignore[assignment]
        # Its annotations may name what is imported only for a type checker.
        parameters = list(inspect.signature(model.forward, annotation_format=Format.STRING).parameters.values())
        self.positional = [one for one in parameters if one.kind in _POSITIONAL]
        self.names = {one.name for one in parameters}
        self.required = [one.name for one in self.positional if one.default is one.empty]
        self.any_number = any(one.kind == one.VAR_POSITIONAL for one in parameters)
        self.any_keyword = any(one.kind == one.VAR_KEYWORD for one in parameters)

    def takes(self, count: int) -> bool:
        return count >= max(len(self.required), 1) and (self.any_number or count <= len(self.positional))

    def keywords(self, batch: Mapping[str, Any]) -> Call:
        """Entries that ``forward`` has no name for, such as labels, are left out."""
        return Call((), {name: value for name, value in batch.items() if self.any_keyword or name in self.names})


def _whole(batch: Any) -> Call:
    return Call((batch,), {})


def _first(count: int) -> Callable[[Any], Call]:
    return lambda batch: Call(tuple(batch[:count]), {})


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) and not isinstance(value, PackedSequence)


def _length(value: Any) -> int | None:
    while _is_sequence(value) and value and isinstance(value, tuple):
        value = value[0]
    if isinstance(value, Mapping):
        value = next(iter(value.values()), None)
    return len(value) if isinstance(value, list) or getattr(value, "ndim", 0) > 0 else None


def _could_be_labels(value: Any, batch: Any) -> bool:
    """Labels have an entry for each sample. Names and other notes that a loader adds are left out with them."""
    first = batch[0]
    lengths = {_length(first), _length(first[0]) if _is_sequence(first) and first else None}
    return not isinstance(value, Tensor | np.ndarray) or value.ndim == 0 or len(value) in lengths


def _is_mask(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) and value.ndim > 1 and bool(((value == 0) | (value == 1)).all())


def _cannot_fill(parameter: inspect.Parameter, value: Any) -> bool:
    """Whether ``value`` is surely not meant for an optional argument: a flag, or a mask."""
    if not isinstance(value, Tensor | np.ndarray) or value.ndim == 0:
        return False
    if isinstance(parameter.default, bool | int | float | str):
        return True
    whole_numbers = not torch.as_tensor(value[:0]).is_floating_point()
    return "mask" in parameter.name and whole_numbers and not bool(((value == 0) | (value == 1)).all())


def readings(model: nn.Module, batch: Any, may_hold_labels: bool) -> list[Reading]:
    """The readings of ``batch`` that fit the signature of ``model``, the plainest first."""
    signature = _Signature(model)
    if isinstance(batch, Mapping):
        named = signature.any_keyword or signature.names & batch.keys()
        return [Reading(signature.keywords if named and set(signature.required) <= batch.keys() else _whole)]
    if not _is_sequence(batch) or not batch:
        return [Reading(_whole)]

    found = []
    if may_hold_labels and isinstance(batch[0], Mapping) and len(signature.required) <= 1:
        (inner,) = readings(model, batch[0], may_hold_labels)
        if inner.make is not _whole:
            return [Reading(lambda batch: inner(batch[0]))]
    fields = getattr(batch, "_fields", ())
    for count in range(len(batch), 0, -1) if may_hold_labels else [len(batch)]:
        optional = signature.positional[max(len(signature.required), 1) : count]
        misfits = [_cannot_fill(one, batch[signature.positional.index(one)]) for one in optional]
        named_labels = count > len(signature.required) and fields[count - 1 : count] == ("labels",)
        if signature.takes(count) and not (may_hold_labels and (any(misfits) or named_labels)):
            # A tuple is the user's own choice of arguments. A loader makes lists, whose last entry is usually labels.
            last = batch[count - 1]
            doubtful = may_hold_labels and optional and isinstance(batch, list) and count == len(batch)
            plain = optional and (optional[-1].name in _LABEL_NAMES or ("mask" in optional[-1].name and _is_mask(last)))
            doubt = optional[-1].name if doubtful and not plain and _could_be_labels(last, batch) else ""
            found.append(Reading(_first(count), doubt))
            if not _could_be_labels(last, batch):
                break  # so an argument that the model refuses is never dropped in silence
    if may_hold_labels and _is_sequence(batch[0]) and signature.takes(len(batch[0])):
        found.append(Reading(lambda batch: Call(tuple(batch[0]), {})))
    one_tensor_and_labels = len(found) == 1 and len(batch) == 2 and getattr(batch[1], "ndim", None) == 1
    if len(signature.required) <= 1 and not one_tensor_and_labels:
        found.append(Reading(_whole))
    return found or [Reading(_first(len(batch)))]


def same(a: Any, b: Any) -> bool:
    """Whether two outputs of a model hold the same numbers. An error counts as the same as anything."""
    if isinstance(a, Exception) or isinstance(b, Exception):
        return True
    ours, theirs = ([leaf for leaf in tree_leaves(one) if isinstance(leaf, Tensor)] for one in (a, b))
    return len(ours) == len(theirs) and all(map(torch.equal, ours, theirs, strict=True))
