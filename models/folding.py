"""Folding batch normalisation into the layer before it."""

import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from crossbar_sim.models.arrays import DigitalWarning

_TRANSPOSED = nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d
_LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, *_TRANSPOSED
_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


def is_norm(module: nn.Module) -> bool:
    """Frozen batch norms are no subclass of torch's, but keep the same statistics."""
    has_statistics = all(isinstance(getattr(module, name, None), Tensor) for name in ("running_mean", "running_var"))
    return has_statistics and not isinstance(module, nn.modules.instancenorm._InstanceNorm)


def _scale_and_shift(norm: Any) -> tuple[Tensor, Tensor]:
    weight, bias = getattr(norm, "weight", None), getattr(norm, "bias", None)
    scale = (norm.running_var + getattr(norm, "eps", 1e-5)).rsqrt() * (1 if weight is None else weight)
    return scale, (0 if bias is None else bias) - norm.running_mean * scale


class _Flow(TorchFunctionMode):
    """Follows a forward pass: who uses each layer's outputs, and who feeds each norm. None is anything else."""

    def __init__(self) -> None:
        super().__init__()
        self.makers: dict[int, tuple[weakref.ref[Tensor], str]] = {}
        self.users: dict[str, set[str | None]] = defaultdict(set)
        self.sources: dict[str, set[str | None]] = defaultdict(set)
        self.owners: dict[int, set[str]] = defaultdict(set)  # of each weight and statistic
        self.obstacles: dict[str, str] = {}  # why a module must stay as it is
        self.running: str | None = None  # the layer or norm
        self._expected: Tensor | None = None  # of the running norm

    def maker(self, x: Any) -> str | None:
        reference, name = self.makers.get(id(x), (None, None))
        return name if reference and reference() is x else None

    def use(self, values: Any) -> None:
        for leaf in tree_leaves(values):
            if name := self.maker(leaf):
                self.users[name].add(self.running)
            if self.running is None:
                self.obstacles |= {
                    name: f"other code uses the weights of {name}" for name in self.owners.get(id(leaf), ())
                }

    def enter(self, name: str, module: nn.Module, inputs: Any) -> None:
        self.running = name
        if is_norm(module):
            x = inputs[0] if inputs else None
            self.sources[name].add(self.maker(x))
            if x is not None and self.maker(x):
                scale, shift = (part.view(-1, *[1] * (x.ndim - 2)) for part in _scale_and_shift(module))
                self._expected = x * scale + shift if x.shape[1] == len(scale) else None

    def leave(self, name: str, module: Any, inputs: Any, y: Any) -> None:
        if is_norm(module):
            expected, self._expected = self._expected, None
            fits = expected is not None and isinstance(y, Tensor) and y.shape == expected.shape
            if not (fits and (y - expected).norm() <= max(1e-3, 4 * torch.finfo(y.dtype).eps) * y.norm()):
                self.obstacles[name] = "it does more than normalise"
        elif y.ndim == module.weight.ndim:  # only then are its channels the norm's
            self.makers[id(y)] = weakref.ref(y), name
        else:
            self.users[name].add(None)
        self.running = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is Tensor.__setitem__ or any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            self.use((args, kwargs))
        return result


def find_pairs(twin: nn.Module, run: Callable[[nn.Module], None]) -> dict[str, str]:
    """Each layer whose outputs go to one batch norm and nowhere else, and that norm, which has no other input.

    ``twin`` is a private copy of the model, which ``run`` gives one batch. A pair that cannot be folded without
    changing what the model does is left out, with a warning.
    """
    flow = _Flow()
    for name, module in twin.named_modules():
        if not (isinstance(module, _LAYERS) or is_norm(module)):
            continue
        if isinstance(module, _LAYERS) and (type(module) not in _LAYERS or "weight" not in module._parameters):
            flow.obstacles[name] = f"{name} computes its own weights or outputs"
        elif "forward" in vars(module) or any(getattr(module, hooks) for hooks in _HOOKS):
            flow.obstacles[name] = f"{name} has hooks"
        for tensor in chain(module.parameters(), module.buffers()):
            flow.owners[id(tensor)].add(name)
        module.register_forward_pre_hook(partial(flow.enter, name))
        module.register_forward_hook(partial(flow.leave, name))
    twin.register_forward_hook(lambda module, inputs, outputs: flow.use(outputs))
    with flow:
        run(twin)

    pairs, left = {}, []
    for norm, (layer, *others) in flow.sources.items():
        if layer and not others and flow.users[layer] == {norm}:
            if obstacle := flow.obstacles.get(layer) or flow.obstacles.get(norm):
                left.append(f"{norm} ({obstacle})")
            else:
                pairs[layer] = norm
    if left:
        more = f" and {len(left) - 8} more" if len(left) > 8 else ""
        warnings.warn(f"not folded: {', '.join(left[:8])}{more}", DigitalWarning, stacklevel=4)
    return pairs


@torch.no_grad()
def fold(layer: Any, norm: nn.Module) -> None:
    """Give ``layer`` new parameters that include what ``norm`` does in evaluation mode. What was frozen stays so."""
    scale, shift = _scale_and_shift(norm)
    weight = layer.weight
    if isinstance(layer, _TRANSPOSED):  # its weight is (inputs, outputs of a group, ...)
        scales = scale.view(layer.groups, -1).repeat_interleave(len(weight) // layer.groups, 0)
    else:
        scales = scale[:, None]
    scales = scales.view(*scales.shape, *[1] * (weight.ndim - 2))
    bias = shift if layer.bias is None else layer.bias * scale + shift
    bias_learns = any(one is not None and one.requires_grad for one in (layer.bias, getattr(norm, "bias", None)))
    layer.weight = nn.Parameter((weight * scales).to(weight.dtype), weight.requires_grad)
    layer.bias = nn.Parameter(bias.to(weight.dtype), bias_learns)
