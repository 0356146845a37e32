"""Putting a model on arrays that learn by pulses, and what can then be done with it."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.hardware import Hardware
from crossbar_sim.learning.array import PulsedArray
from crossbar_sim.learning.learner import OWN, Learner, part
from crossbar_sim.learning.named import as_rule, named_device
from crossbar_sim.learning.rule import Rule
from crossbar_sim.models import pulsed_layers, registry, structure
from crossbar_sim.models.arrays import DigitalWarning
from crossbar_sim.models.products import to_numpy
from crossbar_sim.models.pulsed_layers import PulsedLayer
from crossbar_sim.models.pulsed_matrix import PulsedMatrix
from crossbar_sim.models.structure import Selector
from crossbar_sim.reading.clipping import ClippingWarning
from crossbar_sim.support import seeds

if TYPE_CHECKING:
    import pandas as pd

BEYOND_RANGE = 0.01  # the share of a layer's weights that may lie outside the nominal range without a warning


@torch.inference_mode(False)
def on_chip(
    model: nn.Module,
    device: PulsedDevice | str | os.PathLike[str],
    *,
    rule: Rule | str = "sgd",
    hardware: Hardware | None = None,
    seed: int = 0,
    digital: Selector | Iterable[Selector] = (),
    weight_scale: float = 1.0,
) -> nn.Module:
    """A copy of ``model`` in training mode, whose linear and convolutional weights learn by pulses under ``PulsedSGD``.

    Parameters
    ----------
    device
        A ``PulsedDevice``, a preset's name, or a file. Each starts at its weight, or as near as its bounds allow.
    rule
        "sgd", "tiki-taka", "ttv2", "agad", "mixed-precision", or a ``learning.Rule``.
    hardware
        The converters, tiles, read noise and ageing. By default ``Hardware()``.
    seed
        Fixes the devices, the pulse trains and the noise. Each layer has streams of its own.
    digital
        Modules to leave in float, chosen by name, by a pattern such as ``"layer4.*"`` or by type.
    weight_scale
        The network's weight for a device's weight of 1.

    Examples
    --------
    >>> on_chip(nn.Sequential(nn.Linear(3, 2)), PulsedDevice.preset("ecram"), rule="tiki-taka")
    Sequential(
      (0): PulsedLinear(in_features=3, out_features=2, bias=True, rule=TikiTaka)
    )
    """
    device = named_device(device) if isinstance(device, str | os.PathLike) else device
    rule = as_rule(rule)
    if not 0 < weight_scale < math.inf:
        raise ValueError(f"weight_scale must be above 0, got {weight_scale}")
    net = structure.float_copy(model).cpu()
    kept = structure.selected(net, [digital] if isinstance(digital, str | type) else digital)
    for name, module in _chosen(net, kept).items():
        layer = _mix_in(module)
        operands = layer.operands(layer.weight)
        matrix = to_numpy(operands.entries.reshape(operands.shape)) / np.float32(weight_scale)
        learners = []
        for group, weights in enumerate(np.split(matrix, operands.convolution.groups, axis=1)):
            array = PulsedArray(
                weights,
                device,
                hardware,
                seed=seeds.derive(seed, name, group),
                convolution=operands.convolution.replace(groups=1),
            )
            learners.append(Learner(array, rule))
        _warn_if_beyond_range(name, matrix, device, weight_scale)
        layer.load(PulsedMatrix(name, learners, float(weight_scale)))
    return net.train()


def _mix_in(module: Any) -> PulsedLayer:
    registry.recast(module, pulsed_layers.pulsed_class)
    return module


def _chosen(net: nn.Module, kept: set[nn.Module]) -> dict[str, nn.Module]:
    """The layers that are to learn by pulses. Any other that a chip could hold is reported."""
    modules = {name: module for name, module in net.named_modules() if module not in kept}
    # Attention multiplies by the weight of its output projection without calling that layer.
    inner = {module.out_proj for module in modules.values() if isinstance(module, nn.MultiheadAttention)}
    candidates = {name: one for name, one in modules.items() if registry.convertible(one) and one not in inner}
    chosen = {name: one for name, one in candidates.items() if pulsed_layers.can_learn(one)}
    if not chosen:
        raise ValueError(f"this {type(net).__name__} has no linear or convolutional layer to put on a chip")
    owners = Counter(id(module._parameters.get("weight")) for module in chosen.values())
    for name, module in chosen.items():
        weight = module._parameters.get("weight")
        if weight is None or owners[id(weight)] > 1:
            problem = "is computed from other parameters" if weight is None else "is shared with another layer"
            raise ValueError(f"the weight of {name!r} {problem}, so pulses cannot teach it. Name it in digital")
    for module in modules.values():  # these have fused paths that take their children's weights and skip their reads
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False
    if left := [name for name in candidates if name not in chosen]:
        listed = ", ".join(left[:8]) + ", ..." * (len(left) > 8)
        message = f"left digital: {listed}. Only linear layers and convolutions learn by pulses"
        warnings.warn(message, DigitalWarning, stacklevel=4)
    return chosen


def _warn_if_beyond_range(name: str, matrix: np.ndarray, device: PulsedDevice, scale: float) -> None:
    beyond = np.mean((matrix < device.w_min) | (matrix > device.w_max))
    if beyond > BEYOND_RANGE:
        enough = scale * max(matrix.max() / device.w_max, matrix.min() / device.w_min)
        message = f"{beyond:.0%} of the weights of {name!r} lie beyond the device's range"
        warnings.warn(f"{message}. weight_scale={enough:.3g} holds them", ClippingWarning, stacklevel=4)


def learns(net: nn.Module) -> bool:
    """Whether ``net`` has layers that learn by pulses."""
    return isinstance(net, nn.Module) and any(isinstance(module, PulsedLayer) for module in net.modules())


def layers(net: nn.Module) -> dict[str, PulsedLayer]:
    """The layers that learn by pulses, by name."""
    if not isinstance(net, nn.Module):
        raise TypeError(f"expected the network that on_chip returned, got a {type(net).__name__}")
    if not learns(net):
        raise ValueError(f"this {type(net).__name__} has no layer that learns by pulses: pass what on_chip returned")
    return {name: module for name, module in net.named_modules() if isinstance(module, PulsedLayer)}


def pulsed_arrays(net: nn.Module) -> dict[str, PulsedArray]:
    """The arrays by name: a layer's, then its group if it has several, and then the rule's name for any of its own."""
    found = {}
    for name, layer in layers(net).items():
        learners = layer.pulsed.learners
        for group, learner in enumerate(learners):
            for role, array in learner.arrays.items():
                parts = name, str(group) * (len(learners) > 1), role * (role != OWN)
                found[".".join(filter(None, parts))] = array
    return found


def pulse_counts(net: nn.Module) -> "pd.DataFrame":
    """For each array: its pulses, the most that one device took, their joules, and its share of clipped samples."""
    import pandas as pd

    rows = {}
    for name, array in pulsed_arrays(net).items():
        pulses = array.pulses
        rows[name] = {
            "devices": pulses.size,
            "pulses": int(pulses.sum()),
            "most pulses": int(pulses.max()),
            "energy": float(array.energy.sum()),
            "clipped": array.clipped,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("array")


def off_chip(net: nn.Module) -> nn.Module:
    """A float model in evaluation mode, with the weights that ``net`` has learnt."""
    layers(net)
    return structure.float_copy(net)


@torch.inference_mode(False)
def aged(net: nn.Module, seconds: float) -> nn.Module:
    """The same chip, ``seconds`` after its last pulse."""
    older = {name: layer.pulsed.aged(seconds) for name, layer in layers(net).items()}
    twin = structure.duplicate(net, lazily=False)
    for name, layer in layers(twin).items():
        layer.load(older[name])
    return twin


def restored(model: nn.Module, names: Iterable[str], state: Mapping[str, Tensor]) -> nn.Module:
    """``model``, changed in place into the network that has this ``state_dict`` and these pulsed layers."""
    for name in names:
        module = model.get_submodule(name)
        if not pulsed_layers.can_learn(module):
            raise RuntimeError(f"its {name} is a {type(module).__name__}")
        stored = part(state, f"{name}.pulsed".removeprefix("."))
        _mix_in(module).load(PulsedMatrix.from_state(name, {key: value.numpy() for key, value in stored.items()}))
    model.load_state_dict(state)
    return model.train()
