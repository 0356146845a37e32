"""Ways to win accuracy back that need only unlabelled inputs, by name."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from torch import nn

from crossbar_sim import models


class Remedy(NamedTuple):
    """Changes to the hardware, what is done to each chip with the calibration data, and what that asks of a chip."""

    needs: str
    hardware: Mapping[str, Any] = {}
    treat: Callable[[nn.Module, Any], nn.Module] | None = None


REMEDIES = {
    "none": Remedy("Nothing"),
    "balanced": Remedy("Digital scales for inputs and columns", {"scaling": "balanced"}),
    "feedback": Remedy("Reading each device back while writing", {"scaling": "balanced", "error_feedback": True}),
    "fault-aware": Remedy("A map of the stuck devices", {"fault_aware": True}),
    "per-vector": Remedy("Finding each input's largest value", {"input_scaling": "per-vector"}),
    "retune": Remedy("Sample inputs, read on each chip", treat=partial(models.retune, per_column=True)),
    "norms": Remedy("Sample inputs, read on each chip", treat=models.refit_norms),
}


def named(name: Any) -> Remedy:
    """The remedy called ``name``, in any letter case."""
    if (key := str(name).lower()) not in REMEDIES:
        raise ValueError(f"unknown remedy {name!r}: expected one of {list(REMEDIES)}")
    return REMEDIES[key]
