"""Recurrent layers and cells, with each weight matrix on a crossbar. Gates and states stay digital."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.models.products import Operands

State = list[Tensor]  # the hidden state, then an LSTM's cell state


class _Gated(CrossbarLayer):
    hidden_size: int
    nonlinearity: str

    def _operands(self, keys: list[str]) -> dict[str, Operands]:
        return {key: Operands(getattr(self, f"weight_{key}").T, getattr(self, f"bias_{key}", None)) for key in keys}

    def _step(self, drive: Tensor, state: State, operands: dict[str, Operands], suffix: str) -> State:
        """The next state, given the input's product ``drive``."""
        feedback = self.multiply(state[0], operands[f"hh{suffix}"], f"hh{suffix}")
        if isinstance(self, nn.GRU | nn.GRUCell):
            gates = 2 * self.hidden_size
            reset, update = (drive[..., :gates] + feedback[..., :gates]).sigmoid().chunk(2, -1)
            return [torch.addcmul(drive[..., gates:], reset, feedback[..., gates:]).tanh().lerp(state[0], update)]
        total = drive + feedback
        if len(state) == 1:
            return [total.relu() if self.nonlinearity == "relu" else total.tanh()]
        admit, keep, _, show = total.sigmoid().chunk(4, -1)
        cell = torch.addcmul(keep * state[1], admit, total.chunk(4, -1)[2].tanh())
        hidden, projection = show * cell.tanh(), f"hr{suffix}"
        return [self.multiply(hidden, operands[projection], projection) if projection in operands else hidden, cell]

    def _start(self, given: Any, x: Tensor, leading: tuple[int, ...]) -> State:
        """The user's starting state, checked, or zeros."""
        sizes = [getattr(self, "proj_size", 0) or self.hidden_size]
        sizes += [self.hidden_size] * isinstance(self, nn.LSTM | nn.LSTMCell)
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
                state, outputs = [part[len(finals)] for part in start], []
                for drive in self.multiply(data, operands[f"ih{suffix}"], f"ih{suffix}").split(sizes)[::way]:
                    if len(drive) == sizes[0]:
                        state = new = self._step(drive, state, operands, suffix)
                    else:
                        new = self._step(drive, [part[: len(drive)] for part in state], operands, suffix)
                        state = [torch.cat([a, b[len(drive) :]]) for a, b in zip(new, state, strict=True)]
                    outputs.append(new[0])
                directions.append(torch.cat(outputs[::way]))
                finals.append(state)
            data = torch.cat(directions, -1)
        return data, [torch.stack(parts) for parts in zip(*finals, strict=True)]
