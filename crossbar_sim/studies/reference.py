"""The accuracy of the reference network on some hardware, which is the usual first question about a device."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scipy import special

from crossbar_sim import models
from crossbar_sim.hardware import Hardware
from crossbar_sim.studies import workloads
from crossbar_sim.studies.study import Network, Study
from crossbar_sim.studies.sweeping import sweep
from crossbar_sim.support import statistics


class Accuracy(NamedTuple):
    """A share of the test images, and half the width of its 95% interval."""

    mean: float
    margin: float


class ReferenceAccuracy(NamedTuple):
    """The accuracy of the float network, and of chips at each age in seconds."""

    exact: Accuracy
    by_age: dict[float, Accuracy]
    chips: int
    images: int


def reference_accuracy(
    hardware: Hardware, *, chips: int = 10, report: Callable[[str, int, int], None] = lambda *_: None
) -> ReferenceAccuracy:
    """Score a LeNet on the bundled MNIST digits: on fresh chips, and at the last age that was measured, if any was.

    An interval covers both the draw of the chips and that of the test images. So it is not 0 even where all chips are
    the same. ``report`` gets a stage's name, the steps done and all of its steps.
    """
    if chips < 2:
        raise ValueError(f"`chips` must be at least 2 to give an interval, got {chips}")
    device = hardware.device
    ages = device.measured_ages() or [age for age in (0.0, device.longest_age()) if age < math.inf]
    workload = workloads.reference(Network(), None, report)
    images = len(models.load_dataset().test.labels)

    def accuracy(mean: float, chip_margin: float = 0.0) -> Accuracy:
        image_margin = special.ndtri(0.975) * math.sqrt(mean * (1 - mean) / images)
        return Accuracy(mean, math.hypot(chip_margin, image_margin))

    study = Study(hardware=hardware, grid={"age": list(ages)}, chips=chips)
    results = sweep(study, **workload, progress=partial(report, "Chips"))
    if len(results.failures):
        raise ValueError(f"the reference network cannot be scored: {results.failures['error'].iloc[0]}")
    scores = results.table["accuracy"].to_numpy().reshape(len(ages), chips)
    return ReferenceAccuracy(
        exact=accuracy(results.float_scores["accuracy"]),
        by_age={
            age: accuracy(float(row.mean()), statistics.margin(row)) for age, row in zip(ages, scores, strict=True)
        },
        chips=chips,
        images=images,
    )
