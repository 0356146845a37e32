"""Turning a float model into a chip."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

from crossbar_sim.hardware import Hardware
from crossbar_sim.models import batches, chips, folding, observing, registry, structure
from crossbar_sim.models.arrays import Weights
from crossbar_sim.models.digital import DigitalWarning, digital_weights
from crossbar_sim.models.structure import Selector
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.support import seeds


@torch.inference_mode(False)
def convert(
    model: nn.Module,
    hardware: Hardware | None = None,
    *,
    calibration: Any = None,
    seed: int = 0,
    overrides: Mapping[Selector, Hardware] | None = None,
    digital: Selector | Iterable[Selector] = (),
    fold_batchnorm: bool = False,
) -> nn.Module:
    """A programmed copy of ``model`` in evaluation mode, whose layers multiply on crossbars. ``model`` is untouched.

    Linear, convolutional, attention and recurrent layers are converted. Any other matrix of weights stays digital,
    with a ``DigitalWarning`` unless it is an embedding or a norm's.

    Parameters
    ----------
    hardware
        By default ``Hardware()``.
    calibration
        Typical inputs: a tensor, a tuple of arguments, a mapping of keyword arguments, or a list or loader of those.
        Labels are ignored. Or a ``Calibration`` for each array, by name. Not needed if all converters are ideal.
    seed
        Fixes every random draw. Each layer has streams of its own.
    overrides
        Other hardware for some modules, chosen by name, by a pattern such as ``"layer4.*"`` or by type. Where several
        match, the last counts.
    digital
        Modules to leave in float, chosen in the same way.
    fold_batchnorm
        Whether to fold each batch norm into the layer that feeds it. A calibration batch shows which that is.

    Examples
    --------
    >>> x = torch.ones(4, 3)
    >>> convert(nn.Sequential(nn.Linear(3, 2)), Hardware(), calibration=x)
    Sequential(
      (0): CrossbarLinear(in_features=3, out_features=2, bias=True, tiles=1)
    )
    """
    hardware, overrides = Hardware() if hardware is None else hardware, overrides or {}
    for given in hardware, *overrides.values():
        if not isinstance(given, Hardware):
            raise TypeError(f"hardware must be a Hardware, got {type(given).__name__}")
    seeds.derive(seed)
    chip = structure.float_copy(model)
    kept = structure.selected(chip, [digital] if isinstance(digital, str | type) else digital)
    chosen = {module: own for selector, own in overrides.items() for module in structure.selected(chip, [selector])}
    if not any(registry.convertible(module) for module in set(chip.modules()) - kept):
        raise ValueError(
            f"this {type(model).__name__} has no linear, convolutional, attention or recurrent layer to convert"
        )

    by_name = isinstance(calibration, Mapping) and all(isinstance(one, Calibration) for one in calibration.values())
    data = None if calibration is None or by_name else batches.as_batches(calibration)
    if fold_batchnorm and data is None:
        raise ValueError("fold_batchnorm needs calibration inputs, to find which layer feeds each norm")
    pairs = folding.find_pairs(chip, data) if fold_batchnorm and data is not None else {}
    structure.add_arrays(
        chip, kept, {name: norm for name, norm in pairs.items() if chip.get_submodule(name) not in kept}
    )

    layers = structure.layers(chip).values()
    plan = {array: chosen.get(layer, hardware) for layer in layers for array in layer.arrays.values()}
    if data is not None:
        ready = observing.calibrate(chip, data, plan)
        if not ready:
            raise ValueError("the calibration data reached none of the model's layers")
    else:
        if not by_name and any(own.dac_bits or own.adc_bits for own in plan.values()):
            raise ValueError("calibration is needed to set the converters' ranges: pass some typical inputs")
        named = calibration if by_name else {array.name: Calibration() for array in plan}
        operands = {layer.arrays[key]: value for layer in layers for key, value in layer.operands().items()}
        if not named or (unknown := named.keys() - {array.name for array in plan}):
            raise ValueError(
                f"calibration must name arrays of this model, but has {sorted(unknown) if named else 'none'}"
            )
        ready = {array: (Weights(operands[array]), named[array.name]) for array in plan if array.name in named}

    with chips.one_write_warning(chip):
        for array, (weights, ranges) in ready.items():
            try:
                array.program(weights, plan[array], ranges, seeds.derive(seed, array.name))
            except ValueError as error:
                raise array.error(error) from None
    unexpected = [f"{row.name} ({row.reason})" for row in digital_weights(chip, skip=kept) if not row.expected]
    if unexpected:
        more = f" and {len(unexpected) - 8} more, which report lists" if len(unexpected) > 8 else ""
        warnings.warn(f"left digital: {', '.join(unexpected[:8])}{more}", DigitalWarning, stacklevel=3)
    return chip
