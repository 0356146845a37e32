"""Training the reference networks, and keeping them between runs."""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

from crossbar_sim.models.batches import Caller, as_batches, labelled
from crossbar_sim.models.calls import Call
from crossbar_sim.models.datasets import Split
from crossbar_sim.models.networks import lenet
from crossbar_sim.models.scoring import logits
from crossbar_sim.support import files, seeds, storage
from crossbar_sim.support.settings import Count, Part, Positive, settings

CACHE_FORMAT = 2  # raise it whenever the same recipe would give other weights


@settings
class Recipe(Part, kind="Recipe"):
    """SGD on cross-entropy. The learning rate falls to zero along a line, and gradients are clipped to norm 2."""

    learning_rate: Positive = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    epochs: Count = 2
    batch_size: Count = 64


def is_whole(data: Any) -> bool:
    """Whether ``data`` is all the samples at once, and not a series of batches."""
    return isinstance(data, tuple | Mapping) or (isinstance(data, list) and isinstance(data[-1], torch.Tensor))


def train(
    model: nn.Module, data: Any, recipe: Recipe, *, seed: int = 0, progress: Callable[[int, int], None] | None = None
) -> nn.Module:
    """Train a classifier in place, and return it in evaluation mode. ``progress`` gets (steps done, steps).

    ``data`` is as for ``accuracy``. One whole batch is shuffled by ``seed``, and a loader's come in their own order.
    """
    shuffle = torch.Generator().manual_seed(seeds.derive(seed, "shuffle"))
    caller = Caller(model, may_hold_labels=False)
    if is_whole(data):
        ((inputs, truth),) = labelled(data)
        everything, labels = caller(inputs), torch.as_tensor(truth)
        batches = math.ceil(len(labels) / recipe.batch_size)
    else:
        data = as_batches(data)
        if not isinstance(data, Sized):
            raise TypeError(f"training needs a loader with a length, got {type(data).__name__}")
        batches = len(data)

    def epoch() -> Iterator[tuple[Call, Any]]:
        if not is_whole(data):
            return ((caller(inputs), truth) for inputs, truth in labelled(data))
        order: Iterable[torch.Tensor] = torch.randperm(len(labels), generator=shuffle).split(recipe.batch_size)
        return ((everything.take(chosen), labels[chosen]) for chosen in order)

    steps = recipe.epochs * batches
    parameters = list(model.parameters())
    optimiser = torch.optim.SGD(parameters, recipe.learning_rate, recipe.momentum)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    model.train()
    for _ in range(recipe.epochs):
        for call, truth in epoch():
            optimiser.zero_grad()
            with torch.enable_grad():
                scores = logits(call(model))
                nn.functional.cross_entropy(scores, torch.as_tensor(truth, device=scores.device)).backward()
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
    with suppress(OSError, ValueError), storage.reading(path) as arrays:  # it may not be cached, or be damaged
        model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return model.eval()
    model.to(memory_format=torch.channels_last)  # half again as fast
    train(model, data, recipe, seed=seed, progress=progress).to(memory_format=torch.contiguous_format)
    try:
        storage.write(path, {name: value.clone().numpy() for name, value in model.state_dict().items()})
    except OSError as error:
        warnings.warn(f"the trained network could not be cached, so it will be trained again: {error}", stacklevel=2)
    return model
