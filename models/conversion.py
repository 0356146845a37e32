"""Turning a float model into a chip."""

import re
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn

from crossbar_sim.hardware import Hardware
from crossbar_sim.models import chips, folding, inspection, observing, registry, structure
from crossbar_sim.models.arrays import DigitalWarning, Weights
from crossbar_sim.models.batches import Feed
from crossbar_sim.models.digital import UNSEEN, digital_weights
from crossbar_sim.models.observing import Calibrated
from crossbar_sim.models.origins import is_matrix, slots
from crossbar_sim.models.plan import Plan
from crossbar_sim.models.structure import Selector
from crossbar_sim.models.watch import Watch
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
    """A programmed copy of ``model`` in evaluation mode, which multiplies on crossbars. ``model`` is untouched.

    Linear, convolutional, attention and recurrent layers are converted, and so is any product by a stored matrix that
    the model's own code performs. A matrix that multiplies in some other way gives a ``DigitalWarning``.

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
    hardware = Hardware() if hardware is None else hardware
    overrides = overrides or {}
    for given in hardware, *overrides.values():
        if not isinstance(given, Hardware):
            raise TypeError(f"hardware must be a Hardware, got {type(given).__name__}")
    seeds.derive(seed)
    chip = structure.float_copy(model)
    names = {module: name for name, module in chip.named_modules()}
    kept = structure.selected(chip, [digital] if isinstance(digital, str | type) else digital)
    nothing = f"this {type(model).__name__} has no linear, convolutional, attention or recurrent layer to convert"
    if not _may_multiply(chip, kept):
        raise ValueError(f"{nothing}, nor any other matrix")

    by_name = isinstance(calibration, Mapping) and all(isinstance(one, Calibration) for one in calibration.values())
    plan = Plan(
        hardware=hardware,
        seed=seed,
        overrides={names[one]: own for chosen, own in overrides.items() for one in structure.selected(chip, [chosen])},
        digital=frozenset(names[module] for module in kept),
        calibrations=dict(calibration) if by_name else {},
    )
    if by_name and not calibration:
        raise ValueError("calibration must name arrays of this model, but has none")
    feed = None if calibration is None or by_name else Feed(model, calibration)
    folds = {}
    if fold_batchnorm:
        if feed is None:
            raise ValueError("fold_batchnorm needs calibration inputs, to find which layer feeds each norm")
        folds = folding.find_pairs(structure.duplicate(chip), partial(feed.run, limit=1))
    watch = structure.add_arrays(
        chip, kept, {name: norm for name, norm in folds.items() if name not in plan.digital}, plan
    )

    ready = _without_data(chip, watch) if feed is None else observing.calibrate(chip, feed)
    if feed and not ready:
        raise ValueError(
            "the calibration data reached none of the model's layers" if structure.layers(chip) else nothing
        )
    chips.program(chip, ready)
    _warn_of_digital_weights(chip, watch, has_run=feed is not None)
    return chip


def _may_multiply(model: nn.Module, kept: set[nn.Module]) -> bool:
    if any(registry.convertible(module) for module in set(model.modules()) - kept):
        return True
    matrices = (slot for slot in slots(model) if is_matrix(slot.tensor))
    return any(slot.module not in kept for slot in matrices) and any(map(inspection.has_own_code, model.modules()))


def _without_data(chip: nn.Module, watch: Watch) -> dict[str, Calibrated]:
    """The layers' arrays, with the calibrations that the user gave by name, or with none for ideal converters."""
    plan = watch.plan
    operands = {
        layer.arrays[key].name: one
        for layer in structure.layers(chip).values()
        for key, one in layer.operands().items()
    }
    matrices = {slot.name for slot in slots(chip) if is_matrix(slot.tensor)}
    unknown = [
        name for name in plan.calibrations.keys() - operands.keys() if re.split(r"\[| \(", name)[0] not in matrices
    ]
    if unknown:
        raise ValueError(f"calibration must name arrays of this model, but has {sorted(unknown)}")
    calibrations = {name: plan.calibration_for(name) for name in operands or matrices}
    if not plan.calibrations and None in calibrations.values():
        raise ValueError("calibration is needed to set the converters' ranges: pass some typical inputs")
    return {name: Calibrated(Weights(one), given) for name, one in operands.items() if (given := calibrations[name])}


def _warn_of_digital_weights(chip: nn.Module, watch: Watch, *, has_run: bool) -> None:
    """Without data, how the model uses its other matrices shows only in its first forward pass."""
    rows = [row for row in digital_weights(chip, [watch]) if not row.expected and (has_run or row.reason != UNSEEN)]
    watch.findings.leftovers |= {row.name: UNSEEN for row in rows if row.reason == UNSEEN}
    for array in structure.arrays(chip, refreshed=False).values():
        array.reported = any(row.name == array.name for row in rows)
    if rows:
        listed = ", ".join(f"{row.name} ({row.reason})" for row in rows[:8])
        more = f" and {len(rows) - 8} more, which report lists" if len(rows) > 8 else ""
        warnings.warn(f"left digital: {listed}{more}", DigitalWarning, stacklevel=4)
