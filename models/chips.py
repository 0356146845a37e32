"""What can be done with a converted chip. Each function that returns a chip leaves the one it was given as it was."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.devices.write_verify import WriteWarning
from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import observing, pulsed_networks, scopes, structure
from crossbar_sim.models.batches import Feed
from crossbar_sim.models.observing import Calibrated
from crossbar_sim.programming.retuning import Retuner
from crossbar_sim.programming.writing import WriteSummary
from crossbar_sim.support import progress, seeds


def crossbars(chip: nn.Module) -> dict[str, Crossbar]:
    """The programmed arrays by name: a layer's, with a suffix if it has several."""
    return {name: array.crossbar for name, array in structure.arrays(chip).items() if array.crossbar}


def writes(chip: nn.Module) -> WriteSummary:
    """Totals of programming by pulses."""
    return WriteSummary(*map(sum, zip(*(array.writes for array in crossbars(chip).values()), strict=True)))


@contextmanager
def one_write_warning(chip: nn.Module) -> Iterator[None]:
    """Warn once for the whole chip, and not for each array programmed in the block."""
    with warnings.catch_warnings(action="ignore", category=WriteWarning):
        yield
    writes(chip).warn()


def program(chip: nn.Module, ready: Mapping[str, Calibrated]) -> None:
    """Write the arrays of these names, in place. One that has a crossbar stays the same physical array."""
    arrays = structure.arrays(chip, refreshed=False)
    with one_write_warning(chip):
        for name, (weights, calibration) in progress.tracked(ready.items(), "Programming"):
            if old := arrays[name].crossbar:
                arrays[name].program(weights, old.hardware, calibration, old.seed)
            else:
                scopes.watches(chip)[0].program(arrays[name], weights, calibration)


@torch.inference_mode(False)
def _changed(chip: nn.Module, change: Callable[[str, Crossbar], Crossbar]) -> nn.Module:
    """A copy of ``chip`` with ``change(name, crossbar)`` for each crossbar."""
    structure.arrays(chip)  # writes any weights that have changed
    twin = structure.duplicate(chip)
    with one_write_warning(twin):
        for name, array in progress.tracked(structure.arrays(twin, refreshed=False).items(), "Programming"):
            try:
                array.install(array.crossbar and change(name, array.crossbar))
            except ValueError as error:
                raise array.error(error) from None
    return twin


def reprogram(
    chip: nn.Module, hardware: Hardware | Callable[[Hardware], Hardware] | None = None, *, seed: int | None = None
) -> nn.Module:
    """A new chip with the same weights and calibration, and another seed or other devices, effects or age.

    It equals what ``convert`` would give. ``hardware`` may be a function of each array's present hardware.
    """

    def new(old: Hardware) -> Hardware:
        return hardware(old) if callable(hardware) else hardware or old

    def change(name: str, array: Crossbar) -> Crossbar:
        return array.reprogram(new(array.hardware), seed=None if seed is None else seeds.derive(seed, name))

    twin = _changed(chip, change)
    for watch in scopes.watches(twin):
        watch.plan = watch.plan.changed(new, seed)
    return twin


def aged(chip: nn.Module, seconds: float) -> nn.Module:
    """The same chip, ``seconds`` after it was programmed. Layers whose hardware does not age stay as they are."""
    if pulsed_networks.learns(chip):
        return pulsed_networks.aged(chip, seconds)
    planned = [watch.plan.hardware for watch in scopes.watches(chip)]
    everything = [array.hardware for array in crossbars(chip).values()] or planned
    if not any(hardware.effects_at(Stage.AGE) for hardware in everything):
        everything[0].replace(age=seconds)  # says why that cannot be

    def older(hardware: Hardware) -> Hardware:
        return hardware.replace(age=seconds) if hardware.effects_at(Stage.AGE) else hardware

    twin = _changed(chip, lambda _, array: array.aged(seconds) if array.hardware.effects_at(Stage.AGE) else array)
    for watch in scopes.watches(twin):
        watch.plan = watch.plan.changed(older)
    return twin


def retune(chip: nn.Module, data: Any, *, per_column: bool = False) -> nn.Module:
    """The same chip, with a gain and an offset fitted to each array as it is now, or to each of its columns.

    Each array is given the float model's activations for ``data``. The converters' ranges stay.
    """

    def start(array: Crossbar) -> Retuner:
        return Retuner(array.programmed, array.reads, per_column=per_column)

    def change(name: str, array: Crossbar) -> Crossbar:
        return array.corrected(*retuners[name].gains_and_offsets()) if name in retuners else array

    retuners = observing.measure(structure.in_float(chip), Feed(chip, data), start)
    return _changed(chip, change)


def recalibrate(chip: nn.Module, data: Any) -> None:
    """Set the converters' ranges anew for the present weights, in place, so that an optimiser can go on.

    A layer or an expert that earlier data never reached gets its crossbar now, if ``data`` reaches it.
    """
    structure.layers(chip)
    program(chip, observing.calibrate(chip, Feed(chip, data)))


def redraw_in_training(chip: nn.Module, redraw: bool = True) -> nn.Module:
    """Make each step in training mode run on newly drawn faults and variation, or on the chip's own again.

    It changes ``chip`` and returns it. Evaluation mode always uses the chip's own draws.
    """
    for array in structure.arrays(chip).values():
        array.redrawn = redraw
    for watch in scopes.watches(chip):
        watch.redrawn = redraw
    return chip
