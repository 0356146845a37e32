"""Training one reference network by pulses, or in float, an epoch at a time."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import BeforeValidator, Field, InstanceOf
from torch import nn

from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.hardware import Hardware
from crossbar_sim.learning import chip
from crossbar_sim.learning.named import RULES, as_rule, named_device
from crossbar_sim.learning.rule import Rule
from crossbar_sim.models import networks, teaching
from crossbar_sim.models.datasets import Dataset
from crossbar_sim.models.pulsed_networks import on_chip, pulse_counts
from crossbar_sim.models.pulsed_sgd import PulsedSGD
from crossbar_sim.models.scoring import accuracy
from crossbar_sim.support import seeds, storage
from crossbar_sim.support.settings import Count, Part, Positive, settings

Row = dict[str, Any]

FLOAT = "float"
NETWORKS: dict[str, Callable[[], nn.Module]] = {"perceptron": networks.perceptron, "lenet": networks.lenet}
LEARNING_RATES = {"perceptron": 0.4, "lenet": 0.03}
HALVINGS = 3  # of the learning rate, at equal intervals
STATE = "state."


def _named_device(device: Any) -> Any:
    return named_device(device) if isinstance(device, str | os.PathLike) else device


def _named_rules(rules: Any) -> Any:
    return tuple(map(as_rule, [rules] if isinstance(rules, str | Rule) else rules))


@settings
class Lesson(Part, kind="Lesson"):
    """A network that learns by pulses under some rules, beside the same network in float.

    Parameters
    ----------
    device
        A ``PulsedDevice``, a preset's name, or a file.
    rules
        ``learning.Rule`` objects, or their names.
    network
        "perceptron" is 784-256-128-10 with sigmoids.
    lr
        The learning rate at the start, for the mean loss of a batch. It is halved after each quarter of the run. By
        default it is 0.4 for the perceptron and 0.03 for LeNet.
    seeds, seed
        The number of runs of each rule, and what fixes them. All rules get the same starting weights and batches.
    hardware, weight_scale
        As for ``models.on_chip``.
    """

    device: Annotated[InstanceOf[PulsedDevice], BeforeValidator(_named_device)]
    _: KW_ONLY
    rules: Annotated[tuple[InstanceOf[Rule], ...], BeforeValidator(_named_rules), Field(min_length=1)] = tuple(
        RULES.values()
    )
    network: Literal["perceptron", "lenet"] = "perceptron"
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 12
    batch_size: Count = 10
    lr: Positive | None = None
    seeds: Annotated[int, Field(ge=1, le=10_000)] = 1
    seed: Annotated[int, Field(ge=0)] = 0
    hardware: InstanceOf[Hardware] = field(default_factory=Hardware)
    weight_scale: Positive = 1.0

    def __post_init__(self) -> None:
        chip.around(self.device, self.hardware)

    @property
    def named_rules(self) -> dict[str, Rule]:
        """Each different rule under the name that results give it. Several of one kind are numbered."""
        names = {type(rule): name for name, rule in RULES.items()}
        named: dict[str, Rule] = {}
        for rule in dict.fromkeys(self.rules):
            name = names.get(type(rule), type(rule).__name__)
            earlier = sum(type(other) is type(rule) for other in named.values()) + (name == FLOAT)
            named[f"{name} {earlier + 1}" if earlier else name] = rule
        return named


@dataclass(frozen=True)
class Trainer:
    """Runs the tasks of a lesson: each is the name of a rule, or ``FLOAT``, and the number of a run.

    With ``checkpoints``, a folder, a task is saved after each epoch and goes on from there. ``progress`` gets the
    rule, the run, and the batches done and to do.
    """

    lesson: Lesson
    data: Dataset
    checkpoints: Path | None = None
    progress: Callable[[str, int, int, int], None] | None = None

    def __call__(self, task: tuple[str, int]) -> list[Row]:
        """A row for the start, and for each epoch."""
        name, run = task
        lesson, train = self.lesson, self.data.train
        seed = seeds.derive(lesson.seed, "run", run)
        net = self._network(name, seed)
        optimiser = torch.optim.SGD(net.parameters(), 0.0) if name == FLOAT else PulsedSGD(net, 0.0)
        path = self.checkpoint(task)
        rows = _resume(net, path) or [self._scores(net, task, epoch=0)]

        per_epoch = -(-len(train.labels) // lesson.batch_size)
        steps = lesson.epochs * per_epoch
        start = lesson.lr or LEARNING_RATES[lesson.network]
        for epoch in range(len(rows), lesson.epochs + 1):
            batches = teaching.Batches(net, train, size=lesson.batch_size, seed=seeds.derive(seed, epoch))
            for step, (call, labels) in enumerate(batches, (epoch - 1) * per_epoch):
                optimiser.param_groups[0]["lr"] = start / 2 ** ((HALVINGS + 1) * step // steps)
                optimiser.zero_grad()
                with torch.enable_grad():
                    teaching.cross_entropy(call(net), labels).backward()
                optimiser.step()
                if self.progress and (step % 50 == 0 or step + 1 == steps):
                    self.progress(name, run, step + 1, steps)
            if not all(parameter.isfinite().all() for parameter in net.parameters()):
                raise ValueError(f"the weights grew beyond all bounds in epoch {epoch}: give a smaller `lr`")
            rows.append(self._scores(net, task, epoch))
            if path:
                state = {STATE + key: value.numpy() for key, value in net.state_dict().items()}
                storage.write(path, state | {"description": storage.describe("lesson", {"rows": rows})})
        return rows

    def checkpoint(self, task: tuple[str, int]) -> Path | None:
        """The file in which a task is kept until its result is."""
        name, run = task
        number = [FLOAT, *self.lesson.named_rules].index(name)
        return self.checkpoints and self.checkpoints / f"checkpoint-{number}-{run}.safetensors"

    def _network(self, name: str, seed: int) -> nn.Module:
        lesson = self.lesson
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seeds.derive(seed, "weights"))
            model = NETWORKS[lesson.network]()
        if name == FLOAT:
            return model
        rule = lesson.named_rules[name]
        return on_chip(
            model, lesson.device, rule=rule, hardware=lesson.hardware, seed=seed, weight_scale=lesson.weight_scale
        )

    def _scores(self, net: nn.Module, task: tuple[str, int], epoch: int) -> Row:
        name, run = task
        row = {
            "rule": name,
            "run": run,
            "epoch": epoch,
            "accuracy": accuracy(net, self.data.test),
            "validation": accuracy(net, self.data.validation),
        }
        if name == FLOAT:
            return row
        counts = pulse_counts(net)
        return row | {
            "pulses": int(counts["pulses"].sum()),
            "most pulses": int(counts["most pulses"].max()),
            "energy": float(counts["energy"].sum()),
            "clipped": float(counts["clipped"].max()),
        }


def _resume(net: nn.Module, path: Path | None) -> list[Row]:
    """Load a checkpoint into ``net``, and return its rows. Without a whole one there are none."""
    if path is not None:
        with (
            suppress(OSError, ValueError),
            storage.reading(path) as arrays,
            storage.description("lesson", arrays) as fields,
        ):
            state = {name.removeprefix(STATE): torch.tensor(arrays[name]) for name in arrays if name.startswith(STATE)}
            net.load_state_dict(state)
            return fields["rows"]
    return []
