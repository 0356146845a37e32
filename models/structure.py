"""Copying a model, and giving its layers arrays that are not yet programmed."""

import copy
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from crossbar_sim.models import closures, folding, registry, scopes
from crossbar_sim.models.arrays import LayerArray
from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.models.plan import Plan
from crossbar_sim.models.snapshots import lazy_copy
from crossbar_sim.models.watch import Watch

Selector = str | type[nn.Module]
"""A module's name, with ``*`` and ``?`` as wildcards, or a type. It selects all that lies inside that module too."""


@torch.inference_mode(False)
def duplicate(model: nn.Module, *, lazily: bool = True) -> nn.Module:
    """A deep copy of ``model``. Copied ``lazily``, a parameter takes no memory until it changes."""
    memo: dict[int, Any] = {}
    for module in model.modules():
        for value in vars(module).values():
            if isinstance(value, Tensor) and not value.is_leaf:  # as pruning leaves them. Torch would refuse to copy it
                memo[id(value)] = value.detach().clone()
    for parameter in model.parameters() if lazily else ():
        if type(parameter) is nn.Parameter and parameter.layout == torch.strided and not parameter.is_inference():
            memo[id(parameter)] = nn.Parameter(lazy_copy(parameter), parameter.requires_grad)
    twin = copy.deepcopy(model, memo)

    for original in model.modules():
        module = memo.get(id(original), original)
        if module is not original:
            for name, value in vars(original).items():
                if name in vars(module) and closures.refers_to(value, model):
                    vars(module)[name] = closures.copied(value, model, memo)
            if parametrize.is_parametrized(module):
                registry.recast(module, lambda kind: kind)
    return twin


def float_copy(model: nn.Module) -> nn.Module:
    """A copy of ``model`` in evaluation mode, uncompiled, and with the user's own layer types rewritten."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if any(isinstance(module, CrossbarLayer) for module in model.modules()):
        raise ValueError("the model is already a chip: pass the float model, or use reprogram")
    for name, parameter in model.named_parameters():
        if isinstance(parameter, nn.parameter.UninitializedParameter) or parameter.is_meta:
            raise ValueError(f"{name} has no values yet: load the weights, or run a lazy model once")
    uncompiled = _replace(duplicate(model, lazily=False), lambda module: getattr(module, "_orig_mod", module), {})
    return _replace(uncompiled, registry.rewritten, {}).eval()


def _replace(module: nn.Module, change: Callable[[nn.Module], nn.Module], done: dict[Any, nn.Module]) -> nn.Module:
    """Apply ``change`` to each module once, however many names it has."""
    if module not in done:
        done[module] = result = change(module)
        done.setdefault(result, result)
        for name, child in list(result._modules.items()):
            if child is not None and child is not module:
                result._modules[name] = _replace(child, change, done)
    return done[module]


def selected(model: nn.Module, selectors: Iterable[Selector]) -> set[nn.Module]:
    """The modules that ``selectors`` pick. One that picks none is an error."""
    named, found = list(model.named_modules(remove_duplicate=False)), set[nn.Module]()
    for selector in selectors:
        if isinstance(selector, str):
            matches = [module for name, module in named if fnmatchcase(name, selector)]
        else:
            matches = [module for _, module in named if isinstance(module, selector)]
        if not matches:
            known = [name for name, module in named if registry.convertible(module)]
            raise ValueError(
                f"{selector!r} matches no module. The layers are {', '.join(known[:12])}{', ...' * (len(known) > 12)}"
            )
        found.update(inner for module in matches for inner in module.modules())
    return found


def add_arrays(model: nn.Module, digital: Collection[nn.Module], folds: dict[str, str], plan: Plan | None) -> Watch:
    """Make ``model`` a chip in place: fold norms into layers, and convert each layer that is not ``digital``."""
    for name, norm in folds.items():
        folding.fold(model.get_submodule(name), model.get_submodule(norm))
    folded = {model.get_submodule(norm) for norm in folds.values()}
    _replace(model, lambda module: nn.Identity().eval() if module in folded else module, {})
    vars(model)["folded_norms"] = folds

    for name, module in model.named_modules():
        if registry.convertible(module) and module not in digital:
            layer = registry.mix_in(module)
            layer.arrays = {key: LayerArray(".".join(filter(None, (name, key)))) for key in layer.operands()}
        # These two have fused paths that take their children's weights and skip their ``forward``.
        elif isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False
    return scopes.attach(model, plan)


def layers(chip: nn.Module) -> dict[str, CrossbarLayer]:
    """The converted layers of ``chip``, by name."""
    found = {name: module for name, module in chip.named_modules() if isinstance(module, CrossbarLayer)}
    if not (found or scopes.watches(chip)):
        raise ValueError(f"this {type(chip).__name__} has no layer on a crossbar: pass the chip that convert returned")
    return found


def arrays(chip: nn.Module, *, refreshed: bool = True) -> dict[str, LayerArray]:
    """The arrays of ``chip`` by name. Those of layers are ``refreshed`` to hold their present weights."""
    found = layers(chip).values()
    for layer in found if refreshed else ():
        layer.crossbars()
    of_layers = [array for layer in found for array in layer.arrays.values()]
    direct = [array for watch in scopes.watches(chip) for array in watch.arrays.values()]
    return {array.name: array for array in of_layers + direct}


def in_float(model: nn.Module, *, but: str | None = None) -> nn.Module:
    """A private copy of a chip that computes in float, ``but`` for the array of that name. Or of a float model."""
    twin = duplicate(model)
    watches = scopes.watches(twin)
    for watch in watches:
        watch.bypassed = True
    if watches or any(isinstance(module, CrossbarLayer) for module in twin.modules()):
        for name, array in arrays(twin, refreshed=False).items():
            array.bypassed = array.bypassed or name != but
    return twin
