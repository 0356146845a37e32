"""Turning a float model into a chip."""

import copy
from typing import Any

from torch import nn

from crossbar_sim import seeds
from crossbar_sim.calibration import Calibration, Calibrator
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import batches
from crossbar_sim.models.channels_last import release_outputs
from crossbar_sim.models.layers import CrossbarConv, CrossbarLayer, CrossbarLinear


def layers(chip: nn.Module) -> dict[str, CrossbarLayer]:
    return {name: module for name, module in chip.named_modules() if isinstance(module, CrossbarLayer)}


def _replace(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.Linear):
        return CrossbarLinear(module.weight, module.bias)
    if isinstance(module, nn.Conv2d):
        return CrossbarConv(module)
    for name, child in module.named_children():
        setattr(module, name, _replace(child))
    return module


def convert(model: nn.Module, hardware: Hardware, *, calibration: Any = None, seed: int = 0) -> nn.Module:
    chip = _replace(copy.deepcopy(model)).eval()
    found = layers(chip)
    calibrators = {name: Calibrator(layer.weights(), hardware, layer.convolution) for name, layer in found.items()}
    passes = {name: calibrator.passes() for name, calibrator in calibrators.items()}
    while True:
        for name, layer in found.items():
            layer.observer = next(passes[name], None)
        if not any(layer.observer for layer in found.values()):
            break
        batches.run(chip, batches.as_batches(calibration))
    for name, layer in found.items():
        layer.program(hardware, calibrators[name].result, seeds.derive(seed, name))
    chip.register_forward_hook(release_outputs)
    return chip
