"""Layers that multiply on crossbars.

A converted layer is the user's own, with one of these classes mixed in. So it keeps its attributes, hooks and
parametrisations, its type and the names of its parameters.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from crossbar_sim import pickles
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.models.arrays import LayerArray, take_state
from crossbar_sim.models.products import Operands


def unwatched[Method: Callable[..., Any]](method: Method) -> Method:
    """Keep the operations of one of our own methods from the modes that follow a model's."""

    @functools.wraps(method)
    def hidden(*args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return method(*args, **kwargs)

    return cast(Method, hidden)


class CrossbarLayer(nn.Module):
    """A layer with a ``LayerArray`` for each of its weight matrices. A layer with one matrix calls it ""."""

    own_forward: ClassVar[bool] = False
    """Whether the user's class has its own ``forward``, which may multiply by other weights than ``operands`` gives."""

    arrays: dict[str, LayerArray]
    weight: Tensor
    bias: Tensor | None

    def operands(self) -> dict[str, Operands]:
        """Each matrix with its bias. As views of the parameters, they are quick to check for changes."""
        raise NotImplementedError

    @unwatched
    def multiply(self, x: Tensor, operands: Operands, key: str = "") -> Tensor:
        """``x @ matrix + bias``, on the array ``key``."""
        return self.arrays[key](x, operands, self.training)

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
            state = take_state(state_dict, start)
            if not state:
                missing.append(start + "*")
                continue
            array = self.arrays[key]
            try:
                array.load(state, None if self.own_forward else self.operands()[key])
            except ValueError as error:
                errors.append(str(array.error(error)))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.own_forward and "crossbar_scope" not in state:  # it comes from a pickle of release 0.1.0
            pickles.restore("old subclass", self)


class Linear(CrossbarLayer):
    """``nn.Linear``."""

    def operands(self) -> dict[str, Operands]:
        return {"": Operands(self.weight.T, self.bias)}

    @unwatched
    def forward(self, input: Tensor) -> Tensor:
        return self.arrays[""](input, Operands(self.weight.T, self.bias), self.training)


class TransposedLinear(CrossbarLayer):
    """Hugging Face's ``Conv1D``: a linear layer whose weight is (inputs, outputs)."""

    def operands(self) -> dict[str, Operands]:
        return {"": Operands(self.weight, self.bias)}

    @unwatched
    def forward(self, x: Tensor) -> Tensor:
        return self.arrays[""](x, Operands(self.weight, self.bias), self.training)
