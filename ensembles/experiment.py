"""The ensemble paper's experiment: five networks, many draws of their chips, and every combining rule."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import nn

from crossbar_sim.devices.write_verify import WriteVerify, WriteWarning
from crossbar_sim.effects import Endurance, FiniteStates, Retention, StuckAt
from crossbar_sim.ensembles.committee import Committee
from crossbar_sim.ensembles.rules import RULES, combine
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import chips
from crossbar_sim.models.conversion import convert
from crossbar_sim.models.datasets import SAMPLE, Dataset
from crossbar_sim.models.processors import checked_device
from crossbar_sim.models.scoring import accuracy
from crossbar_sim.models.training import Recipe, trained_lenet
from crossbar_sim.support import seeds
from crossbar_sim.support.settings import Count, Part, settings

Report = Callable[[str, int, int], None]
Row = dict[str, Any]

SCHEDULES = (0.2, 0.5), (0.1, 0.7), (0.1, 0.8), (0.05, 0.9), (0.03, 0.95)  # learning rate and momentum
CALIBRATION_IMAGES = 500
SWEEP_IMAGES = 1000

# The paper states no settings. These were chosen on validation data, to leave single chips near its 91%.
HARDWARE = Hardware.preset(
    "naive",
    effects=[StuckAt(on=0.0125, off=0.0125), FiniteStates(8), Endurance(1e6), Retention(473)],
    age=3e4,
    write=WriteVerify(k_spread=0.1, pulse_noise=0.05),
)

# For each non-ideality: the values of its parameter in the sweep, and the fields of a hardware with it alone.
SWEEPS: dict[str, tuple[tuple[float, ...], Callable[[Any], dict[str, Any]]]] = {
    "stuck fraction at each end": ((0.003, 0.006, 0.0125, 0.025, 0.05), lambda x: {"effects": [StuckAt(x, x)]}),
    "conductance levels": ((2, 3, 4, 8, 16), lambda x: {"effects": [FiniteStates(x)]}),
    "switching cycles": ((1e5, 1e6, 1e7, 5e7, 1e8), lambda x: {"effects": [Endurance(x)]}),
    "seconds at 473 K": ((1e4, 3e4, 6e4, 8e4, 1e5), lambda x: {"effects": [Retention(473)], "age": x}),
}


@settings
class Configuration(Part, kind="Configuration"):
    """Everything that fixes the experiment's results. One trial draws a new chip for each network."""

    _: KW_ONLY
    dataset: str = SAMPLE
    trials: Annotated[int, Field(ge=2, le=100_000)] = 20
    epochs: Count = 3
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    hardware: Hardware = HARDWARE

    def recipes(self) -> list[Recipe]:
        return [Recipe(rate, momentum, self.epochs) for rate, momentum in SCHEDULES]

    def network(self, index: int, data: Dataset, report: Report) -> nn.Module:
        """One of the five, from 0: trained now, or taken from the cache."""
        seed, progress = seeds.derive(self.seed, "network", index), partial(report, f"Training network {index + 1}")
        return trained_lenet(data.train, self.recipes()[index], seed=seed, progress=progress)


class Experiment:
    """The trained networks and their calibrated chips without effects, from which each trial starts.

    These stay on the CPU, so that they can be sent to workers. The chips that are drawn from them go to ``device``.
    """

    def __init__(
        self, configuration: Configuration, data: Dataset, report: Report, *, device: str | torch.device = "cpu"
    ) -> None:
        self.device = checked_device(device)
        self.configuration, self.validation, self.test = configuration, data.validation, data.test
        self.networks = [configuration.network(index, data, report) for index in range(len(SCHEDULES))]
        self.clean = configuration.hardware.replace(effects=[], age=0, write=None)
        self.ideal_chips = []
        for index, network in enumerate(self.networks):
            report("Compiling and calibrating", index, len(self.networks))
            self.ideal_chips.append(convert(network, self.clean, calibration=data.train.images[:CALIBRATION_IMAGES]))
        report("Compiling and calibrating", len(self.networks), len(self.networks))

    def baselines(self) -> list[Row]:
        """Each network's test accuracy in float, and on a chip with converters but no effects."""
        return [
            {"network": index + 1, "float": accuracy(network, self.test), "ideal chip": accuracy(chip, self.test)}
            for index, (network, chip) in enumerate(zip(self.networks, self.ideal_chips, strict=True))
        ]

    def draw(self, hardware: Hardware, *labels: str | int) -> list[nn.Module]:
        """A new chip for each network."""
        seed = seeds.derive(self.configuration.seed, *labels)
        with warnings.catch_warnings(action="ignore", category=WriteWarning):  # each trial's row counts them
            return [
                chips.reprogram(chip, hardware, seed=seeds.derive(seed, index)).to(self.device)
                for index, chip in enumerate(self.ideal_chips)
            ]

    def trial(self, number: int) -> Row:
        """Test accuracies of one draw of chips, alone and under each rule. Weights come from validation data."""
        members = self.draw(self.configuration.hardware, "trial", number)
        committee = Committee(members).fit(*self.validation)
        probabilities, labels = committee.probabilities(self.test.images), self.test.labels.numpy()
        singles = (probabilities.argmax(axis=2) == labels).mean(axis=1)
        devices, pulses, unconverged, _ = np.sum([chips.writes(member) for member in members], axis=0)
        return (
            {"trial": number, "single": singles.mean()}
            | {method: (combine(method, probabilities, committee.accuracies) == labels).mean() for method in RULES}
            | {f"chip {index + 1}": single for index, single in enumerate(singles)}
            | {"pulses per device": pulses / max(devices, 1), "unconverged": unconverged / max(devices, 1)}
        )

    def sweep_points(self) -> list[tuple[str, float]]:
        """Each parameter of ``SWEEPS`` with each of its values, but for those that a measured device refuses."""
        points = []
        for name, (values, fields) in SWEEPS.items():
            with suppress(ValueError):
                self.clean.replace(**fields(values[0]))
                points += [(name, value) for value in values]
        return points

    def sweep_point(self, point: tuple[str, float]) -> list[Row]:
        """Single chips' accuracy at one of ``sweep_points``: with that non-ideality alone, written directly."""
        (name, value), test = point, self.test.take(slice(SWEEP_IMAGES))
        drawn = self.draw(self.clean.replace(**SWEEPS[name][1](value)), "sweep")
        return [
            {"parameter": name, "value": value, "network": number, "accuracy": accuracy(chip, test)}
            for number, chip in enumerate(drawn, 1)
        ]
