"""Copying a model, and giving its layers arrays that are not yet programmed."""

import copy
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

from torch import Tensor, nn

from crossbar_sim.models import folding, registry
from crossbar_sim.models.arrays import LayerArray
from crossbar_sim.models.channels_last import release_outputs
from crossbar_sim.models.layers import CrossbarLayer

Selector = str | type[nn.Module]
"""A module's name, with ``*`` and ``?`` as wildcards, or a type. It selects all that lies inside that module too."""


def duplicate(model: nn.Module, memo: dict[int, Any] | None = None) -> nn.Module:
    """``copy.deepcopy``, also for layers that hold weights computed by a hook, as pruned ones do."""
    memo = dict(memo or {})
    for module in model.modules():
        for value in vars(module).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
    return copy.deepcopy(model, memo)


def float_copy(model: nn.Module) -> nn.Module:
    """A copy of ``model`` in evaluation mode, uncompiled, and with the user's own layer types rewritten."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if any(isinstance(module, CrossbarLayer) for module in model.modules()):
        raise ValueError("the model is already a chip: pass the float model, or use reprogram")
    for name, parameter in model.named_parameters():
        if isinstance(parameter, nn.parameter.UninitializedParameter) or parameter.is_meta:
            raise ValueError(f"{name} has no values yet: load the weights, or run a lazy model once")
    uncompiled = _replace(duplicate(model), lambda module: getattr(module, "_orig_mod", module), {})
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


def add_arrays(model: nn.Module, digital: Collection[nn.Module], folds: dict[str, str]) -> None:
    """Fold each layer's norm into it, and convert in place every known layer that is not ``digital``."""
    for name, norm in folds.items():
        folding.fold(model.get_submodule(name), model.get_submodule(norm))
    folded = {model.get_submodule(norm) for norm in folds.values()}
    _replace(model, lambda module: nn.Identity().eval() if module in folded else module, {})
    vars(model)["folded_norms"] = folds

    for name, module in model.named_modules():
        if registry.convertible(module) and module not in digital:
            layer = registry.mix_in(module)
            if not layer.own_forward:
                layer.arrange()
            layer.arrays = {key: LayerArray(".".join(filter(None, (name, key)))) for key in layer.operands()}
        # These two have fused paths that take their children's weights and skip their ``forward``.
        elif isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False
    model.register_forward_hook(release_outputs)


def layers(chip: nn.Module) -> dict[str, CrossbarLayer]:
    """The converted layers of ``chip``, by name."""
    found = {name: module for name, module in chip.named_modules() if isinstance(module, CrossbarLayer)}
    if not found:
        raise ValueError(f"this {type(chip).__name__} has no layer on a crossbar: pass the chip that convert returned")
    return found


def arrays(chip: nn.Module) -> dict[str, LayerArray]:
    """The arrays of ``chip`` by name, each holding its layer's present weights."""
    for layer in (found := layers(chip).values()):
        layer.crossbars()
    return {array.name: array for layer in found for array in layer.arrays.values()}
