"""Layers that multiply on crossbars.

A converted layer is the user's own, with one of these classes mixed in. So it keeps its attributes, hooks and
parametrisations, its type and the names of its parameters.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.models.arrays import LayerArray
from crossbar_sim.models.channels_last import plain
from crossbar_sim.models.products import Operands


class CrossbarLayer(nn.Module):
    """A layer with a ``LayerArray`` for each of its weight matrices. A layer with one matrix calls it ""."""

    routed: ClassVar[tuple[Callable[..., Tensor], ...]] = ()
    """Functions that a subclass's own ``forward`` may multiply with. Calls to them go to ``functional``."""

    own_forward: ClassVar[bool] = False
    """Whether the user's class has its own ``forward``, which may multiply by other weights than ``operands`` gives."""

    arrays: dict[str, LayerArray]
    weight: Tensor
    bias: Tensor | None

    def operands(self) -> dict[str, Operands]:
        """Each matrix with its bias. Views of the parameters save copies and comparisons."""
        raise NotImplementedError

    def functional(self, *args: Any, **kwargs: Any) -> Tensor:
        """Takes the place of the ``routed`` functions."""
        raise NotImplementedError

    def arrange(self) -> None:
        """Lay the parameters out in memory so that ``operands`` are views of them."""

    def multiply(self, x: Tensor, operands: Operands, key: str = "") -> Tensor:
        """``x @ matrix + bias``, on the array ``key``."""
        if torch.jit.is_tracing() or torch.compiler.is_compiling():
            raise RuntimeError("a chip cannot be compiled, traced or exported: its reads are not torch operations")
        return self.arrays[key](plain(x), operands, self.training)

    def crossbars(self) -> dict[str, Crossbar | None]:
        """Each array's crossbar, holding the present weights; or None where it is digital."""
        # A tensor that is a plain attribute is set by a hook, as in pruning, and is out of date between calls.
        if self.own_forward or any(isinstance(value, Tensor) for value in vars(self).values()):
            return {key: array.crossbar for key, array in self.arrays.items()}
        return {key: self.arrays[key].current(operands) for key, operands in self.operands().items()}

    @property
    def crossbar(self) -> Crossbar | None:
        """The crossbar of a layer that has just one."""
        (only,) = self.crossbars().values()
        return only

    def extra_repr(self) -> str:
        tiles = sum(array.crossbar.tiles for array in self.arrays.values() if array.crossbar)
        return ", ".join(filter(None, [super().extra_repr(), f"tiles={tiles}" if tiles else "digital"]))

    def _state_prefixes(self, prefix: str) -> dict[str, str]:
        return {key: f"{prefix}crossbar{'_' * bool(key)}{key}." for key in self.arrays}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        self.crossbars()
        for key, start in self._state_prefixes(prefix).items():
            destination.update({start + name: value for name, value in self.arrays[key].state().items()})

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        _, _, missing, _, errors = rest
        for key, start in self._state_prefixes(prefix).items():
            # torch hands each module a copy of the dictionary, and would report what is left in it as unexpected.
            state = {name[len(start) :]: state_dict.pop(name) for name in list(state_dict) if name.startswith(start)}
            if not state:
                missing.append(start + "*")
                continue
            array, wanted = self.arrays[key], self.operands()[key]
            try:
                array.load(state, None if self.own_forward else wanted)
            except ValueError as error:
                errors.append(str(array.error(error)))
        super()._load_from_state_dict(state_dict, prefix, *rest)


class Linear(CrossbarLayer):
    """``nn.Linear``."""

    routed = (functional.linear,)

    def operands(self) -> dict[str, Operands]:
        return {"": Operands(self.weight.T, self.bias)}

    def functional(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.multiply(input, Operands(weight.T, bias))

    def forward(self, input: Tensor) -> Tensor:
        return self.functional(input, self.weight, self.bias)


class TransposedLinear(CrossbarLayer):
    """Hugging Face's ``Conv1D``: a linear layer whose weight is (inputs, outputs)."""

    def operands(self) -> dict[str, Operands]:
        return {"": Operands(self.weight, self.bias)}

    def forward(self, x: Tensor) -> Tensor:
        return self.multiply(x, Operands(self.weight, self.bias))
