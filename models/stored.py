"""Chips in files."""

import os
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from crossbar_sim.models import pulsed_networks, structure
from crossbar_sim.models.snapshots import lazy_copy
from crossbar_sim.support import storage

PREFIX = "state."


def save(chip: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write the whole chip to a safetensors file: weights, conductances, faults, ranges, age and random position."""
    if pulsed_networks.learns(chip):
        fields: dict[str, Any] = {"layers": [], "folded": {}, "pulsed": list(pulsed_networks.layers(chip))}
    else:
        fields = {"layers": list(structure.layers(chip)), "folded": getattr(chip, "folded_norms", {})}
    arrays = {"description": storage.describe("chip", fields)}
    for name, value in chip.state_dict().items():
        if not isinstance(value, torch.Tensor):
            raise ValueError(f"only tensors can be stored, but the model's {name} is a {type(value).__name__}")
        arrays[PREFIX + name] = _as_array(value)
    storage.write(path, arrays)


def _as_array(value: torch.Tensor) -> NDArray:
    """NumPy has no bfloat16. And a parameter that has lent it memory must from then on be compared at every read."""
    return lazy_copy(value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


@torch.inference_mode(False)
def load(model: nn.Module, path: str | os.PathLike[str]) -> nn.Module:
    """The chip that ``save`` wrote. ``model`` is a float model of its architecture, with any weights."""
    chip = structure.float_copy(model)
    with storage.reading(path) as arrays, storage.description("chip", arrays) as fields:
        state = {name[len(PREFIX) :]: torch.tensor(arrays[name]) for name in arrays if name.startswith(PREFIX)}
        try:
            if "pulsed" in fields:
                return pulsed_networks.restored(chip, fields["pulsed"], state)
            converted = {chip.get_submodule(name) for name in fields["layers"]}
            structure.add_arrays(chip, set(chip.modules()) - converted, fields["folded"], plan=None)
            chip.load_state_dict(state)
        except (AttributeError, RuntimeError) as error:
            raise ValueError(f"it is of another model than this {type(model).__name__}: {error}") from error
    structure.arrays(chip)  # lets the arrays share the parameters' memory
    return chip
