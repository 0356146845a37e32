"""Giving a read the same noise when activation checkpointing repeats it during the backward pass."""

import zlib
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

KEPT = 4096  # reads of one array that can wait for their backward pass
SAMPLED = 4096  # values of an input that identify it

_torch: Any = torch._C


@dataclass
class _Record:
    key: tuple[Any, ...]
    position: int  # in the order in which autograd numbers its nodes
    value: Any
    replayed_in: int = -1  # the last backward pass that used it


def _key(x: Tensor) -> tuple[Any, ...]:
    flat = x.detach().reshape(-1)
    sample = flat[:: (len(flat) // SAMPLED) | 1].to("cpu", torch.float32, copy=True)
    return x.shape, zlib.crc32(sample.numpy().tobytes())


def _in_custom_function() -> bool:
    """Reentrant checkpointing runs its first pass there, without gradients. Torch then also stops forward mode."""
    return not _torch._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def may_be_checkpointed() -> bool:
    """Whether the code that is running may be run again in a backward pass, or is being so."""
    if not torch.is_grad_enabled():
        return _in_custom_function()
    hooks = getattr(_torch._autograd, "_top_saved_tensors_default_hooks", None)  # an older torch cannot tell
    return hooks is None or hooks(False) is not None or _torch._current_graph_task_id() != -1


class Replays:
    """Remembers a value for each input that a backward pass may show again."""

    def __init__(self) -> None:
        self._records: deque[_Record] = deque(maxlen=KEPT)

    def remember(self, x: Tensor, value: Any) -> None:
        if may_be_checkpointed():
            position = _torch._autograd._get_sequence_nr() - _in_custom_function()
            self._records.append(_Record(_key(x), position, value))

    def recall(self, x: Tensor) -> Any:
        """The value that was remembered for ``x``, if a backward pass is now repeating that read; or None."""
        backward = _torch._current_graph_task_id()
        if backward == -1 or (node := _torch._current_autograd_node()) is None:
            return None
        key = _key(x)
        # The same input may have come in earlier steps too. Ours is the last before the node that asks for it.
        matches = [one for one in self._records if one.key == key and one.replayed_in != backward]
        if not matches:
            return None
        record = max(matches, key=lambda one: one.position if one.position <= node._sequence_nr() else -one.position)
        record.replayed_in = backward
        return record.value
