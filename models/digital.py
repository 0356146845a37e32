"""Finding the weights of a chip that are not on a crossbar, and why."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from crossbar_sim.models import registry
from crossbar_sim.models.arrays import UNCALIBRATED
from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.models.origins import Slot
from crossbar_sim.models.routing import has_two_axes
from crossbar_sim.models.watch import Watch

UNSEEN = "the model was not seen to use it"

_OPERANDS = "weight", "bias", "in_proj_", "q_proj_weight", "k_proj_weight", "v_proj_weight"


class DigitalWeight(NamedTuple):
    """A parameter, or an array's matrix, that is used in float. The user is warned of one that is not ``expected``."""

    name: str
    size: int
    reason: str
    expected: bool = True


def _owner(slot: Slot, watch: Watch) -> tuple[nn.Module, str]:
    """The module that a tensor belongs to, and its role there. A parametrisation keeps it in a module of its own."""
    assert watch.root is not None
    module, found, role = f".{slot.name}".partition(".parametrizations.")
    owner = watch.root.get_submodule(module[1:]) if found else slot.module
    assert owner is not None
    return owner, role if found else slot.key


def _reason(name: str, tensor: Tensor, watch: Watch) -> str | None:
    """Why a parameter is digital, or None if it is a converted layer's or was read from a crossbar."""
    owners = [_owner(slot, watch) for slot in watch.holders[name]]
    layers = [module for module, role in owners if registry.convertible(module) and role.startswith(_OPERANDS)]
    if any(isinstance(module, nn.Embedding | nn.EmbeddingBag) for module, _ in owners):
        return "an embedding is looked up"
    if name in watch.findings.multiplied or any(isinstance(module, CrossbarLayer) for module in layers):
        return None
    if not layers and (not has_two_axes(tensor) or isinstance(owners[0][0], nn.LayerNorm | nn.RMSNorm)):
        return "not a matrix"
    if layers or watch.is_digital(name):
        return "left digital on request"
    return "it is added or looked up" if name in watch.findings.added else UNSEEN


def _stored_weights(watch: Watch) -> Iterator[DigitalWeight]:
    watch.survey()
    leftovers = watch.findings.leftovers
    for name, holders in watch.holders.items():
        tensor = holders[0].tensor
        assert tensor is not None
        reason = _reason(name, tensor, watch) if holders[0].table == "_parameters" else None
        if leftovers.get(name, UNSEEN) != UNSEEN:
            reason = leftovers[name]
        if reason:
            yield DigitalWeight(name, tensor.numel(), reason, expected=reason not in (UNSEEN, leftovers.get(name)))
    for name in leftovers.keys() - watch.holders.keys():
        yield DigitalWeight(name, 0, leftovers[name], expected=False)


def note_unseen(watch: Watch) -> None:
    """After a first forward pass, report each matrix that it did not show. Compiled code may have used it."""
    if not watch.observer:
        for weight in _stored_weights(watch):
            if weight.reason == UNSEEN:
                watch.leave_digital(weight.name, UNSEEN)


def digital_weights(
    chip: nn.Module, watches: Sequence[Watch], *, unread: Collection[str] = ()
) -> Iterator[DigitalWeight]:
    """Every such weight, but for converted layers' biases. ``unread`` names arrays that some data did not reach."""
    multiplied = set[int]()
    for watch in watches:
        yield from _stored_weights(watch)
        multiplied |= {id(watch.holders[name][0].tensor) for name in watch.findings.multiplied & watch.holders.keys()}
        for array in watch.arrays.values():
            if array.crossbar is None:
                yield DigitalWeight(array.name, array.size, UNCALIBRATED, expected=False)
    for layer in chip.modules():
        # A layer that is never called may still have lent its weight to a product with an array of its own.
        if isinstance(layer, CrossbarLayer) and not any(id(weight) in multiplied for weight in layer.parameters()):
            for key, operands in layer.operands().items():
                array = layer.arrays[key]
                if array.crossbar is None or array.name in unread:
                    reason = UNCALIBRATED if array.crossbar is None else "this data never reached it"
                    yield DigitalWeight(array.name, operands.entries.numel(), reason, expected=False)
