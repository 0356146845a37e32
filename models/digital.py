"""Finding the weights of a chip that are not on a crossbar."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from torch import nn

from crossbar_sim.models import registry
from crossbar_sim.models.layers import CrossbarLayer


class DigitalWarning(UserWarning):
    """Weights that might have been expected on a crossbar were left digital."""


class DigitalWeight(NamedTuple):
    """A parameter, or a layer's matrix, that is used in float."""

    name: str
    size: int
    reason: str
    expected: bool = True


def digital_weights(
    chip: nn.Module, *, unused: Collection[str] = (), skip: Collection[nn.Module] = ()
) -> Iterator[DigitalWeight]:
    """Every such weight, but for the biases of converted layers. ``unused`` names arrays that were never read."""
    inside = set(skip)
    for name, module in chip.named_modules():
        if module in inside:
            continue
        own = dict(module.named_parameters(recurse=False))
        if parametrisations := getattr(module, "parametrizations", None):
            inside.update(parametrisations.modules())
            own |= dict(parametrisations.named_parameters(prefix="parametrizations"))
        if isinstance(module, CrossbarLayer):
            for key, operands in module.operands().items():
                array = module.arrays[key]
                if array.crossbar is None or array.name in unused:
                    yield DigitalWeight(array.name, operands.matrix.numel(), "the data never called it", False)
        for key, parameter in own.items():
            entry, role = (
                (".".join(filter(None, (name, key))), parameter.numel()),
                key.removeprefix("parametrizations."),
            )
            if registry.convertible(module) and role.startswith(_OPERANDS):
                if not isinstance(module, CrossbarLayer):
                    yield DigitalWeight(*entry, "left digital on request")
            elif isinstance(module, nn.Embedding | nn.EmbeddingBag):
                yield DigitalWeight(*entry, "an embedding is looked up")
            elif isinstance(module, nn.LayerNorm | nn.RMSNorm) or sum(size > 1 for size in parameter.shape) < 2:
                yield DigitalWeight(*entry, "not a matrix")
            else:
                yield DigitalWeight(*entry, f"used directly by {type(module).__name__}", False)


_OPERANDS = "weight", "bias", "in_proj_", "q_proj_weight", "k_proj_weight", "v_proj_weight"
