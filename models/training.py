"""Training the reference networks, and keeping them between runs."""

import hashlib
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from crossbar_sim.models.datasets import Split
from crossbar_sim.models.networks import lenet
from crossbar_sim.models.teaching import Batches, cross_entropy
from crossbar_sim.support import files, seeds, storage
from crossbar_sim.support.progress import counted
from crossbar_sim.support.settings import Count, Part, Positive, settings

CACHE_FORMAT = 2  # raise it whenever the same recipe would give other weights


@settings
class Recipe(Part, kind="Recipe"):
    """SGD or Adam. The learning rate falls to zero along a line, and gradients are clipped to norm 2."""

    learning_rate: Positive = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    epochs: Count = 2
    batch_size: Count = 64
    optimiser: Literal["sgd", "adam"] = "sgd"

    def optimiser_of(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        if self.optimiser == "adam":
            return torch.optim.Adam(parameters, self.learning_rate, betas=(self.momentum, 0.999))
        return torch.optim.SGD(parameters, self.learning_rate, self.momentum)


def descend(
    losses: Iterable[Tensor],
    optimisers: list[torch.optim.Optimizer],
    steps: int,
    progress: Callable[[int, int], None] | None,
    after: Callable[[int], None] = lambda step: None,
) -> None:
    """Take a step down each of ``losses``, which are computed only as they are needed. ``after`` gets its number."""
    schedules = [torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps) for optimiser in optimisers]
    parameters = [one for optimiser in optimisers for group in optimiser.param_groups for one in group["params"]]
    for parameter in parameters:
        parameter.grad = None
    with torch.enable_grad(), counted("Training", steps, progress) as report:
        for step, loss in enumerate(losses, 1):
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 2.0, error_if_nonfinite=True)
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
            after(step)
            report(step, steps)


def train(
    model: nn.Module, data: Any, recipe: Recipe, *, seed: int = 0, progress: Callable[[int, int], None] | None = None
) -> nn.Module:
    """Train a classifier in place, and return it in evaluation mode. ``progress`` gets (steps done, steps).

    ``data`` is as for ``accuracy``. One whole batch is shuffled by ``seed``, and a loader's come in their own order.
    """
    batches = Batches(model, data, size=recipe.batch_size, seed=seed)
    steps = recipe.epochs * len(batches)
    model.train()
    losses = (cross_entropy(call(model), labels) for _ in range(recipe.epochs) for call, labels in batches)
    descend(losses, [recipe.optimiser_of(model.parameters())], steps, progress)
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
