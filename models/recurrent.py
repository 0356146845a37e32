"""Recurrent layers and cells, with each weight matrix on a crossbar. Gates and states stay digital."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from crossbar_sim.kernels.gates import GATES
from crossbar_sim.models.arrays import Claim
from crossbar_sim.models.layers import CrossbarLayer, unwatched
from crossbar_sim.models.products import Operands, is_tracked, to_numpy

State = list[Tensor]  # the hidden state, then an LSTM's cell state


class _Gated(CrossbarLayer):
    hidden_size: int
    nonlinearity: str

    def _operands(self, keys: list[str]) -> dict[str, Operands]:
        return {key: Operands(getattr(self, f"weight_{key}").T, getattr(self, f"bias_{key}", None)) for key in keys}

    @property
    def _gates(self) -> str:
        if isinstance(self, nn.LSTM | nn.LSTMCell):
            return "lstm"
        return "gru" if isinstance(self, nn.GRU | nn.GRUCell) else self.nonlinearity

    def _advance(self, drive: Tensor, feedback: Tensor, state: State) -> State:
        """The next state, given the products of the input and of the hidden state."""
        gates = GATES[self._gates]
        return gates.step(drive.chunk(gates.parts, -1), feedback.chunk(gates.parts, -1), state)

    def _start(self, given: Any, x: Tensor, leading: tuple[int, ...]) -> State:
        """The user's starting state, checked, or zeros."""
        sizes = [getattr(self, "proj_size", 0) or self.hidden_size]
        sizes += [self.hidden_size] * (GATES[self._gates].states - 1)
        if given is None:
            return [x.new_zeros(*leading, size) for size in sizes]
        state = [given] if isinstance(given, Tensor) else list(given)
        shapes, wanted = [tuple(part.shape) for part in state], [(*leading, size) for size in sizes]
        if shapes != wanted:
            raise ValueError(f"the starting state of {type(self).__name__} must have shapes {wanted}, got {shapes}")
        return state


def _returned(state: State) -> Tensor | tuple[Tensor, ...]:
    return state[0] if len(state) == 1 else tuple(state)


class Cell(_Gated):
    """``nn.RNNCell``, ``nn.LSTMCell`` and ``nn.GRUCell``."""

    def operands(self) -> dict[str, Operands]:
        return self._operands(["ih", "hh"])

    @unwatched
    def forward(self, input: Tensor, hx: Any = None) -> Any:
        operands = self.operands()
        state = self._start(hx, input, input.shape[:-1])
        drive = self.multiply(input, operands["ih"], "ih")
        return _returned(self._advance(drive, self.multiply(state[0], operands["hh"], "hh"), state))


class _Sequences(NamedTuple):
    """How packed data is laid out: for each step in turn, the ``sizes[step]`` sequences that have not ended.

    ``order`` numbers each row's read as if the sequences came whole, one after another, in the caller's order. So a
    sequence's noise does not depend on which others share its batch.
    """

    sizes: list[int]
    order: NDArray[np.int64]

    @classmethod
    def of(cls, sizes: list[int], sorted_indices: Tensor | None = None) -> "_Sequences":
        running = np.arange(sizes[0]) < np.array(sizes)[:, None]
        steps, sequences = np.nonzero(running)
        lengths = running.sum(axis=0)
        callers = np.arange(sizes[0]) if sorted_indices is None else np.argsort(sorted_indices.tolist())
        starts = np.empty_like(lengths)
        starts[callers] = np.cumsum(lengths[callers]) - lengths[callers]
        return cls(sizes, (starts[sequences] + steps).astype(np.int64))

    def steps(self, way: int) -> NDArray[np.int64]:
        """The first row and the end of each step, forwards for 1 and backwards for -1."""
        ends = np.cumsum(self.sizes)
        return np.stack([ends - self.sizes, ends], 1)[::way].copy()


class Recurrent(_Gated):
    """``nn.RNN``, ``nn.LSTM`` and ``nn.GRU``."""

    num_layers: int
    bidirectional: bool
    batch_first: bool
    dropout: float
    _flat_weights_names: list[str]

    def operands(self) -> dict[str, Operands]:
        names = self._flat_weights_names
        return self._operands([name.removeprefix("weight_") for name in names if name.startswith("weight_")])

    @unwatched
    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> Any:
        stack = self.num_layers * (1 + self.bidirectional)
        if isinstance(input, PackedSequence):
            sizes = input.batch_sizes.tolist()
            order, restore = input.sorted_indices, input.unsorted_indices
            state = self._start(hx, input.data, (stack, sizes[0]))
            state = [part if order is None else part[:, order] for part in state]
            data, state = self._run(input.data, _Sequences.of(sizes, order), state)
            return input._replace(data=data), _returned([p if restore is None else p[:, restore] for p in state])

        swap = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swap else input
        if x.ndim not in (2, 3) or len(x) == 0:
            raise ValueError(f"{type(self).__name__} takes a sequence or a batch of them, got {tuple(input.shape)}")
        batch = x.shape[1:-1]
        state = self._start(hx, x, (stack, *batch))
        flat = [part.reshape(stack, batch.numel(), part.shape[-1]) for part in state]
        data, flat = self._run(x.flatten(0, -2), _Sequences.of([batch.numel()] * len(x)), flat)
        y = data.view(len(x), *batch, data.shape[-1])
        final = [new.view_as(old) for new, old in zip(flat, state, strict=True)]
        return y.transpose(0, 1) if swap else y, _returned(final)

    def _run(self, data: Tensor, sequences: _Sequences, start: State) -> tuple[Tensor, State]:
        """Run packed ``data`` through every layer."""
        operands = self.operands()
        finals: list[State] = []
        for layer in range(self.num_layers):
            if layer:
                data = functional.dropout(data, self.dropout, self.training)
            directions = []
            for suffix, way in [(f"_l{layer}", 1), (f"_l{layer}_reverse", -1)][: 1 + self.bidirectional]:
                arrays = {
                    role: _Claimed(self, key, operands[key], data, sequences.order)
                    for role in ("ih", "hh", "hr")
                    if (key := role + suffix) in operands
                }
                state = [part[len(finals)] for part in start]
                direction = arrays["ih"](data), sequences.steps(way), state, arrays
                outputs, state = self._in_one_kernel(*direction) or self._step_by_step(*direction)
                directions.append(outputs)
                finals.append(state)
            data = torch.cat(directions, -1) if self.bidirectional else directions[0]
        return data, [torch.stack(parts) for parts in zip(*finals, strict=True)]

    def _step_by_step(
        self, drives: Tensor, steps: NDArray[np.int64], state: State, arrays: dict[str, "_Claimed"]
    ) -> tuple[Tensor, State]:
        """One direction of one layer: its outputs and its last state."""
        in_time = sorted(steps.tolist())
        parts = dict(zip(map(tuple, in_time), drives.split([end - first for first, end in in_time]), strict=True))
        outputs = []
        for first, end in steps.tolist():
            rows = slice(first, end)
            whole = end - first == len(state[0])
            running = state if whole else [part[: end - first] for part in state]
            new = self._advance(parts[first, end], arrays["hh"](running[0], rows), running)
            if "hr" in arrays:
                new[0] = arrays["hr"](new[0], rows)
            state = new if whole else [torch.cat([a, b[end - first :]]) for a, b in zip(new, state, strict=True)]
            outputs.append(new[0])
        return torch.cat(outputs[::-1] if steps[0, 0] else outputs), state

    def _in_one_kernel(
        self, drives: Tensor, steps: NDArray[np.int64], state: State, arrays: dict[str, "_Claimed"]
    ) -> tuple[Tensor, State] | None:
        """The same without a return to Python between steps, or None where that cannot be."""
        feedback = arrays["hh"]
        if (
            "hr" in arrays
            or feedback.claim is None
            or feedback.array.observer
            or feedback.claim.crossbar.reader.scales_vectors
        ):
            return None
        if not (drives.is_cpu and drives.dtype == torch.float32 and len(drives)):
            return None
        if is_tracked(feedback.operands.entries, feedback.operands.bias, drives, *state):
            return None
        held = np.array([to_numpy(part) for part in state], order="C")
        crossbar, reads, _ = feedback.claim.in_order(feedback.order)
        try:
            outputs = crossbar.reader.recur(self._gates, to_numpy(drives), steps, held, reads)
        except ValueError as error:
            raise feedback.array.error(error) from None
        return torch.from_numpy(outputs), list(torch.from_numpy(held))


class _Claimed:
    """One array of a recurrent layer, with a read counted for each row of ``data``."""

    def __init__(self, layer: Recurrent, key: str, operands: Operands, data: Tensor, order: NDArray[np.int64]) -> None:
        self.array = layer.arrays[key]
        self.operands = operands
        self.order = order
        self.training = layer.training
        self.claim: Claim | None = self.array.claim(data, operands, layer.training, count=len(data))

    def __call__(self, x: Tensor, rows: slice = slice(None)) -> Tensor:
        return self.array(x, self.operands, self.training, self.claim and self.claim.in_order(self.order[rows]))
