"""Hardware-aware training of any model, in one call."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.models import chips, observing, scopes, structure, teaching, watch
from crossbar_sim.models.arrays import LayerArray
from crossbar_sim.models.batches import Feed, inference
from crossbar_sim.models.differentiable import Limits, TrainedReads
from crossbar_sim.models.products import Operands
from crossbar_sim.models.training import Recipe, descend
from crossbar_sim.support import seeds

LIMITS_RATE = 0.01  # Adam's, for the logarithms of ranges and scales
RECALIBRATION_STEPS = 50
CALIBRATION_SAMPLES, CALIBRATION_BATCHES = 256, 8  # of tensors, and of a loader


@torch.no_grad()
def clip_weights(chip: nn.Module, sigmas: float = 2.5) -> None:
    """Limit each array's weights to ``sigmas`` times their root mean square, in place. Call it after each step.

    The largest weight sets the scale of every fault and level, so a few large ones make all the others fragile.
    Weights that a layer computes, as under a parametrisation, are left alone.
    """
    if not sigmas > 1:
        raise ValueError(f"sigmas must be above 1, got {sigmas}")
    layers = structure.layers(chip).values()
    matrices = [operands.entries for layer in layers for operands in layer.operands().values()]
    of_layers = {id(parameter) for layer in layers for parameter in layer.parameters(recurse=False)}
    matrices += [one for found in scopes.watches(chip) for one in watch.sources(found) if id(one) not in of_layers]
    for matrix in matrices:
        limit = sigmas * matrix.square().mean().sqrt()
        matrix.clamp_(-limit, limit)


def _samples(batches: teaching.Batches) -> list[Any]:
    """Some of the inputs, to calibrate on."""
    if batches.whole:
        everything, _ = batches.whole
        calls = [everything.take(slice(None, None, max(1, everything.samples() // CALIBRATION_SAMPLES)))]
    else:
        calls = [call for call, _ in islice(batches, CALIBRATION_BATCHES)]
    return [call.kwargs or call.args for call in calls]


def _ranges_are_learned(array: LayerArray) -> bool:
    """A fixed ADC follows the input range alone. Any other range must be calibrated again as the weights change."""
    return bool(array.crossbar and array.crossbar.hardware.adc_bound)


def _settle(student: nn.Module, limits: dict[str, Limits], feed: Feed) -> None:
    """Clip the weights to their learned scales, in place, and calibrate for them."""

    def clip(array: LayerArray, operands: Operands, x: Tensor) -> None:
        if array.name in limits and (clipped := limits[array.name].clipped(operands)) is not operands:
            operands.entries.copy_(clipped.entries)

    observing.intercept(student, clip)
    feed.run(student)
    observing.intercept(student, None)
    arrays = structure.arrays(student, refreshed=False)
    calibrated = {name: one for name, one in observing.calibrate(student, feed).items() if name in limits}
    for name, one in calibrated.items():
        if (crossbar := arrays[name].crossbar) and _ranges_are_learned(arrays[name]):
            calibrated[name] = one._replace(calibration=crossbar.calibration)
    chips.program(student, calibrated)


@torch.inference_mode(False)
def retrain(
    chip: nn.Module,
    data: Any,
    recipe: Recipe | None = None,
    *,
    loss: teaching.Loss | None = None,
    distil: bool = False,
    redraw: bool = True,
    clip: float | None = 2.5,
    ramp: float = 0.2,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> nn.Module:
    """A copy of ``chip``, trained through its own simulated forward pass, with its input ranges and column scales.

    Parameters
    ----------
    data
        Inputs and labels, in any form that ``accuracy`` takes. To distil, no labels are needed.
    recipe
        By default one epoch: of SGD from a learning rate of 0.02 for a classifier, and otherwise of Adam from 0.0002.
    loss
        A function of the model's outputs and their targets. By default cross-entropy or, to distil, their distance.
    distil
        Whether the targets are the outputs of the chip's float model, and not the labels.
    redraw
        Whether each step runs on another chip, so that the result suits any chip; or on this one alone.
    clip
        Where each column's scale starts, in root mean squares of its weights; or None, for its largest weight.
    ramp
        The share of the steps over which the chip's errors grow from nothing to their full size.
    seed
        Fixes the chips that are drawn, dropout, and the order of the data.
    progress
        Is called with the number of steps done, and of all steps.
    """
    if not (clip is None or clip > 1):
        raise ValueError(f"clip must be above 1, or None, got {clip}")
    if not 0 <= ramp <= 1:
        raise ValueError(f"ramp is a share of the steps, from 0 to 1, got {ramp}")
    recipe = recipe or (Recipe(2e-4, epochs=1, optimiser="adam") if distil or loss else Recipe(0.02, epochs=1))
    measure = loss or (teaching.distance if distil else teaching.cross_entropy)
    student, teacher = chips.reprogram(chip), structure.in_float(chip)
    parameters = [parameter for parameter in student.parameters() if parameter.requires_grad]
    if not parameters:
        raise ValueError("the chip has no parameter that requires gradients, so there is nothing to train")
    limits = {name: Limits(array, clip, parameters[0].device) for name, array in chips.crossbars(student).items()}
    reads = TrainedReads(limits, redraw, seed)
    batches = teaching.Batches(student, data, size=recipe.batch_size, seed=seed, has_labels=not distil)
    steps = recipe.epochs * len(batches)
    if not steps:
        raise ValueError("the data holds no batches")

    def losses() -> Iterator[Tensor]:
        for _ in range(recipe.epochs):
            for call, targets in batches:
                if distil:
                    with inference(teacher):
                        targets = call(teacher)
                reads.strength = min(1, (reads.step + 1) / (ramp * steps or 1))
                observing.intercept(student, reads)
                yield measure(call(student), targets)

    def after(step: int) -> None:
        reads.step = step
        if step % RECALIBRATION_STEPS == 0 or step == steps:
            _settle(student, limits, feed)

    optimisers = [
        recipe.optimiser_of(parameters),
        torch.optim.Adam([one for each in limits.values() for one in each.parameters()], LIMITS_RATE),
    ]
    with torch.random.fork_rng():
        torch.manual_seed(seeds.derive(seed, "retraining"))
        feed = Feed(student, _samples(batches))
        _settle(student, limits, feed)
        # A student with dropout could not agree with its teacher.
        student.train(not distil)
        descend(losses(), optimisers, steps, progress, after)

    for name, array in structure.arrays(student.eval()).items():
        if old := array.crossbar:
            calibration = limits[name].widened(old.calibration)
            array.install(Crossbar.program(old.programmed.product, old.hardware, calibration, old.seed))
    return student
