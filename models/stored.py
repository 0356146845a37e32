"""Chips in files."""

import os

import torch
from torch import nn

from crossbar_sim import storage
from crossbar_sim.models import structure

PREFIX = "state."


def save(chip: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write the whole chip to a safetensors file: weights, conductances, faults, ranges, age and random position."""
    fields = {"layers": list(structure.layers(chip)), "folded": getattr(chip, "folded_norms", {})}
    arrays = {"description": storage.describe("chip", fields)}
    for name, value in chip.state_dict().items():
        if not isinstance(value, torch.Tensor):
            raise ValueError(f"only tensors can be stored, but the model's {name} is a {type(value).__name__}")
        arrays[PREFIX + name] = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    storage.write(path, arrays)


@torch.inference_mode(False)
def load(model: nn.Module, path: str | os.PathLike[str]) -> nn.Module:
    """The chip that ``save`` wrote. ``model`` is a float model of its architecture, with any weights."""
    chip = structure.float_copy(model)
    with storage.reading(path) as arrays, storage.description("chip", arrays) as fields:
        state = {name[len(PREFIX) :]: torch.from_numpy(arrays[name]) for name in arrays if name.startswith(PREFIX)}
        try:
            converted = {chip.get_submodule(name) for name in fields["layers"]}
            structure.add_arrays(chip, set(chip.modules()) - converted, fields["folded"])
            chip.load_state_dict(state)
        except (AttributeError, RuntimeError) as error:
            raise ValueError(f"it is of another model than this {type(model).__name__}: {error}") from error
    structure.arrays(chip)  # lets the arrays share the parameters' memory
    return chip
