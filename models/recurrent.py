"""Recurrent layers and cells, with each weight matrix on a crossbar. Gates and states stay digital."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from crossbar_sim.kernels.gates import GATES
from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.models.products import Operands, to_numpy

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

    def _step(self, drive: Tensor, state: State, operands: dict[str, Operands], suffix: str) -> State:
        """The next state, given the input's product ``drive``."""
        gates, feedback = GATES[self._gates], self.multiply(state[0], operands[f"hh{suffix}"], f"hh{suffix}")
        new = gates.step(drive.chunk(gates.parts, -1), feedback.chunk(gates.parts, -1), state)
        projection = f"hr{suffix}"
        return [self.multiply(new[0], operands[projection], projection), new[1]] if projection in operands else new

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

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        operands, state = self.operands(), self._start(hx, input, input.shape[:-1])
        return _returned(self._step(self.multiply(input, operands["ih"], "ih"), state, operands, ""))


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

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> Any:
        stack = self.num_layers * (1 + self.bidirectional)
        if isinstance(input, PackedSequence):
            sizes, order, restore = input.batch_sizes.tolist(), input.sorted_indices, input.unsorted_indices
            state = self._start(hx, input.data, (stack, sizes[0]))
            data, state = self._run(input.data, sizes, [part if order is None else part[:, order] for part in state])
            return input._replace(data=data), _returned([p if restore is None else p[:, restore] for p in state])

        swap = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swap else input
        if x.ndim not in (2, 3) or len(x) == 0:
            raise ValueError(f"{type(self).__name__} takes a sequence or a batch of them, got {tuple(input.shape)}")
        batch, state = x.shape[1:-1], self._start(hx, x, (stack, *x.shape[1:-1]))
        flat = [part.reshape(stack, batch.numel(), part.shape[-1]) for part in state]
        data, flat = self._run(x.flatten(0, -2), [batch.numel()] * len(x), flat)
        y = data.view(len(x), *batch, data.shape[-1])
        final = [new.view_as(old) for new, old in zip(flat, state, strict=True)]
        return y.transpose(0, 1) if swap else y, _returned(final)

    def _run(self, data: Tensor, sizes: list[int], start: State) -> tuple[Tensor, State]:
        """Run packed ``data``: for each step in turn, the ``sizes[step]`` sequences that have not ended."""
        operands, finals = self.operands(), list[State]()
        for layer in range(self.num_layers):
            if layer:
                data = functional.dropout(data, self.dropout, self.training)
            directions = []
            for suffix, way in [(f"_l{layer}", 1), (f"_l{layer}_reverse", -1)][: 1 + self.bidirectional]:
                drives = self.multiply(data, operands[f"ih{suffix}"], f"ih{suffix}")
                sequence = drives, sizes, way, [part[len(finals)] for part in start], operands, suffix
                outputs, state = self._in_one_kernel(*sequence) or self._step_by_step(*sequence)
                directions.append(outputs)
                finals.append(state)
            data = torch.cat(directions, -1) if self.bidirectional else directions[0]
        return data, [torch.stack(parts) for parts in zip(*finals, strict=True)]

    def _step_by_step(
        self, drives: Tensor, sizes: list[int], way: int, state: State, operands: dict[str, Operands], suffix: str
    ) -> tuple[Tensor, State]:
        """One direction of one layer: its outputs and its last state."""
        outputs = []
        for drive in drives.split(sizes)[::way]:
            if len(drive) == sizes[0]:
                state = new = self._step(drive, state, operands, suffix)
            else:
                new = self._step(drive, [part[: len(drive)] for part in state], operands, suffix)
                state = [torch.cat([a, b[len(drive) :]]) for a, b in zip(new, state, strict=True)]
            outputs.append(new[0])
        return torch.cat(outputs[::way]), state

    def _in_one_kernel(
        self, drives: Tensor, sizes: list[int], way: int, state: State, operands: dict[str, Operands], suffix: str
    ) -> tuple[Tensor, State] | None:
        """The same without a return to Python between steps, or None where that cannot be."""
        if f"hr{suffix}" in operands or not (drives.is_cpu and drives.dtype == torch.float32 and len(drives)):
            return None
        array = self.arrays[f"hh{suffix}"]
        try:
            crossbar = array.crossbar_if_unobserved(operands[f"hh{suffix}"], self.training, drives, *state)
            if crossbar is None:
                return None
            reader, seed, first = crossbar.claim_reads((len(drives), self.hidden_size))
            ends, held = np.cumsum(sizes), np.array([to_numpy(part) for part in state], order="C")
            steps = np.stack([ends - sizes, ends], 1)[::way].copy()
            outputs = reader.recur(self._gates, to_numpy(drives), steps, held, seed, first)
        except ValueError as error:
            raise array.error(error) from None
        return torch.from_numpy(outputs), list(torch.from_numpy(held))
