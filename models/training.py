"""Training the reference networks, and keeping them between runs."""

import hashlib
import math
import warnings
from collections.abc import Callable, Sized
from typing import Annotated, Any

import safetensors
import safetensors.torch
import torch
from pydantic import Field
from torch import nn

from crossbar_sim.models.batches import as_batches, labelled
from crossbar_sim.models.datasets import Split
from crossbar_sim.models.networks import lenet
from crossbar_sim.support import files, seeds
from crossbar_sim.support.settings import Count, Part, Positive, settings

CACHE_FORMAT = 1  # raise it whenever the same recipe would give other weights


@settings
class Recipe(Part, kind="Recipe"):
    """SGD on cross-entropy. The learning rate falls to zero along a line, and gradients are clipped to norm 2."""

    learning_rate: Positive = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    epochs: Count = 2
    batch_size: Count = 64


def train(
    model: nn.Module, data: Any, recipe: Recipe, *, seed: int = 0, progress: Callable[[int, int], None] | None = None
) -> nn.Module:
    """Train a classifier in place, and return it in evaluation mode. ``progress`` gets (steps done, steps).

    ``data`` is (inputs, labels), which are shuffled by ``seed``; or a loader, whose batches are taken as they come.
    """
    shuffle = torch.Generator().manual_seed(seeds.derive(seed, "shuffle"))
    whole = Split(*data) if isinstance(data, tuple) else None
    given = as_batches(data)
    if not isinstance(given, Sized):
        raise TypeError(f"training needs a loader with a length, got {type(data).__name__}")
    steps = recipe.epochs * (math.ceil(len(whole.labels) / recipe.batch_size) if whole else len(given))
    parameters = list(model.parameters())
    optimiser = torch.optim.SGD(parameters, recipe.learning_rate, recipe.momentum)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    model.train()
    for _ in range(recipe.epochs):
        if whole:
            given = map(whole.take, torch.randperm(len(whole.labels), generator=shuffle).split(recipe.batch_size))
        for batch in labelled(given):
            optimiser.zero_grad()
            with torch.enable_grad():
                images, labels = (part.to(parameters[0].device) for part in batch)
                nn.functional.cross_entropy(model(images), labels).backward()
            nn.utils.clip_grad_norm_(parameters, 2.0, error_if_nonfinite=True)
            optimiser.step()
            schedule.step()
            if progress:
                progress(schedule.last_epoch, steps)
    optimiser.zero_grad()
    return model.eval()


def trained_lenet(
    data: Split,
    recipe: Recipe,
    *,
    seed: int = 0,
    widths: tuple[int, int, int] = (20, 50, 500),
    progress: Callable[[int, int], None] | None = None,
) -> nn.Module:
    """A LeNet trained on ``data``: from the cache, if it was trained before with the same data, recipe and seed."""
    key = hashlib.sha256(repr((CACHE_FORMAT, data.digest(), recipe, seed, widths)).encode()).hexdigest()[:24]
    path = files.cache_folder() / "networks" / f"lenet-{key}.safetensors"
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seeds.derive(seed, "weights"))
        model = lenet(widths)
    try:
        model.load_state_dict(safetensors.torch.load_file(path))
        return model.eval()
    except (OSError, safetensors.SafetensorError):
        pass  # not cached, or damaged
    model.to(memory_format=torch.channels_last)  # half again as fast
    train(model, data, recipe, seed=seed, progress=progress).to(memory_format=torch.contiguous_format)
    try:
        with files.replacing(path) as temporary:
            safetensors.torch.save_file(
                {name: value.contiguous() for name, value in model.state_dict().items()}, temporary
            )
    except (OSError, safetensors.SafetensorError) as error:
        warnings.warn(f"the trained network could not be cached, so it will be trained again: {error}", stacklevel=2)
    return model
