"""Hardware-aware training of a classifier, in one call."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from torch import nn

from crossbar_sim.models import chips, scopes, structure, watch
from crossbar_sim.models.batches import Caller, labelled
from crossbar_sim.models.training import Recipe, is_whole, train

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


def retrain(
    chip: nn.Module,
    data: Any,
    recipe: Recipe | None = None,
    *,
    redraw: bool = True,
    clip: float | None = 2.5,
    seed: int = 0,
) -> nn.Module:
    """A copy of ``chip``, trained through its own simulated forward pass.

    Parameters
    ----------
    data
        Inputs and labels, in any form that ``accuracy`` takes.
    recipe
        By default one epoch of SGD from a learning rate of 0.02.
    redraw
        Whether each step runs on another chip, so that the result suits any chip; or on this one alone.
    clip
        For ``clip_weights`` after each step, or None.
    seed
        Fixes the order of the data, if it is one whole batch.
    """
    trained = chips.redraw_in_training(chips.reprogram(chip), redraw)
    data = list(data) if isinstance(data, Iterator) else data
    caller = Caller(trained, may_hold_labels=False)
    with torch.random.fork_rng(devices=[]):
        first = [caller(inputs) for inputs, _ in islice(labelled(data), CALIBRATION_BATCHES)]
    if is_whole(data):
        first = [first[0].take(slice(None, None, max(1, first[0].samples() // CALIBRATION_SAMPLES)))]
    samples = [call.kwargs or call.args for call in first]

    def after(step: int, steps: int) -> None:
        if clip is not None:
            clip_weights(trained, clip)
        if step % RECALIBRATION_STEPS == 0 or step == steps:
            chips.recalibrate(trained, samples)

    train(trained, data, recipe or Recipe(0.02, 0.9, 1), seed=seed, progress=after)
    return chips.redraw_in_training(trained, False)
