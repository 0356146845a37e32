"""Folding batch normalisation into the layer before it."""

import weakref
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from crossbar_sim.models import batches

_TRANSPOSED = nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d
_LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, *_TRANSPOSED
_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm


class _Flow(TorchFunctionMode):
    """Follows a forward pass: who uses each layer's outputs, and who feeds each norm. None is anything else."""

    def __init__(self) -> None:
        super().__init__()
        self.makers: dict[int, tuple[weakref.ref[Tensor], str]] = {}
        self.users: dict[str, set[str | None]] = defaultdict(set)
        self.sources: dict[str, set[str | None]] = defaultdict(set)
        self.norm: str | None = None  # the one that is running

    def maker(self, x: Any) -> str | None:
        reference, name = self.makers.get(id(x), (None, None))
        return name if reference and reference() is x else None

    def use(self, values: Any) -> None:
        for name in filter(None, map(self.maker, tree_leaves(values))):
            self.users[name].add(self.norm)

    def made(self, name: str, layer: Any, inputs: Any, y: Tensor) -> None:
        if y.ndim == layer.weight.ndim:  # only then are its channels the norm's
            self.makers[id(y)] = weakref.ref(y), name
        else:
            self.users[name].add(None)

    def enter(self, name: str, norm: nn.Module, inputs: Any) -> None:
        self.norm = name
        self.sources[name].add(self.maker(inputs[0]) if inputs else None)

    def leave(self, *_: Any) -> None:
        self.norm = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is Tensor.__setitem__ or any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            self.use((args, kwargs))
        return result


def find_pairs(model: nn.Module, data: Iterable[Any]) -> dict[str, str]:
    """Each plain layer whose outputs go to one batch norm and nowhere else, and that norm, which has no other input."""
    flow, hooks = _Flow(), []
    for name, module in model.named_modules():
        if type(module) in _LAYERS and "weight" in module._parameters:
            hooks.append(module.register_forward_hook(partial(flow.made, name)))
        elif type(module) in _NORMS and module.running_mean is not None:
            hooks.append(module.register_forward_pre_hook(partial(flow.enter, name)))
            hooks.append(module.register_forward_hook(flow.leave))
    hooks.append(model.register_forward_hook(lambda module, inputs, outputs: flow.use(outputs)))
    with flow:
        batches.run(model, data, limit=1)
    for hook in hooks:
        hook.remove()
    return {
        layer: norm
        for norm, sources in flow.sources.items()
        for layer in sources
        if layer and len(sources) == 1 and flow.users[layer] == {norm}
    }


@torch.no_grad()
def fold(layer: Any, norm: Any) -> None:
    """Give ``layer`` new parameters that include what ``norm`` does in evaluation mode."""
    scale = (norm.running_var + norm.eps).rsqrt() * (1 if norm.weight is None else norm.weight)
    bias = ((0 if layer.bias is None else layer.bias) - norm.running_mean) * scale
    weight = layer.weight
    if isinstance(layer, _TRANSPOSED):  # its weight is (inputs, outputs of a group, ...)
        scales = scale.view(layer.groups, -1).repeat_interleave(len(weight) // layer.groups, 0)
    else:
        scales = scale[:, None]
    layer.weight = nn.Parameter((weight * scales.view(*scales.shape, *[1] * (weight.ndim - 2))).to(weight.dtype))
    layer.bias = nn.Parameter((bias if norm.bias is None else bias + norm.bias).to(weight.dtype))
