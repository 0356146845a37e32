"""What ``crossbar-sim sweep`` runs: the arguments of ``sweep`` that a study file does not hold."""

import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from crossbar_sim import models
from crossbar_sim.studies import pretrained, samples
from crossbar_sim.studies.metrics import SampleMetric
from crossbar_sim.studies.study import Network, Study

if TYPE_CHECKING:
    from torch import nn

    from crossbar_sim.ensembles.experiment import Report

REQUIRED, OPTIONAL = {"model", "metric"}, {"calibration", "digital", "fold_batchnorm"}
BYTES_PER_WEIGHT = 50  # of two chips at once, besides the float model

Workload = dict[str, Any]


def convert_options(study: Study, workload: Workload) -> dict[str, Any]:
    """The options of ``convert`` that all points share."""
    calibration, digital = workload.get("calibration"), workload.get("digital", ())
    needs_data = any(
        point.hardware.dac_bits or point.hardware.adc_bits or point.remedy != "none" for point in study.plan().valid
    )
    if calibration is None and needs_data:
        raise ValueError("calibration is needed, for the converters' ranges or for remedies: pass some typical inputs")
    return {
        "calibration": list(calibration) if isinstance(calibration, Iterator) else calibration,
        "digital": [*([digital] if isinstance(digital, str | type) else digital), *study.digital],
        "fold_batchnorm": workload.get("fold_batchnorm", False),
    }


def is_file(model: str) -> bool:
    """Whether a model's name is that of a workload file."""
    return model.lower().endswith(".py")


def of_study(
    study: Study, *, own: Callable[[], Workload] | None = None, data_dir: Path | None = None, report: "Report"
) -> tuple[Workload, str]:
    """What a study names, or else the user's ``own`` workload; and a sentence on what is scored.

    A study file never makes code run: a workload must have been given apart from it.
    """
    if own:
        if study.data or study.samples:
            raise ValueError("a workload has its own data: leave out `data` and `samples`")
        return own(), "Scored by the workload's metric."
    if study.model is None:
        network = study.network or Network()
        return reference(network, data_dir, report), f"LeNet, scored on {network.dataset}."
    if is_file(study.model):
        raise ValueError(f"{study.model} is code, which a study file cannot run: give it as `workload`")
    if study.data is None:
        raise ValueError("the model needs `data`: a folder of images, or a text file")
    return named(study.model, Path(study.data), study.samples)


def named(model: str, data: Path, count: int | None = None) -> tuple[Workload, str]:
    """A pretrained model, scored on up to ``count`` samples of a folder of images or a text file."""
    samples.check(data, count)  # before a long download
    loaded = pretrained.load(model)
    weights = sum(parameter.numel() for parameter in loaded.model.parameters())
    if (needed := weights * BYTES_PER_WEIGHT) > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"Chips of {weights:,} weights take about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} is free."
        )
    found = samples.load(data, loaded, count)
    workload = {"model": loaded.model, "metric": SampleMetric(loaded, found), "calibration": found.calibration}
    return workload, f"Scored on {found.description}."


def _accuracy(data: Any, chip: "nn.Module") -> dict[str, float]:
    return {"accuracy": models.accuracy(chip, data)}


def reference(network: Network, data_dir: Path | None, report: "Report") -> dict[str, Any]:
    """One of the ensemble experiment's networks, with its test accuracy as the metric."""
    from crossbar_sim.ensembles.experiment import CALIBRATION_IMAGES, Configuration

    data = models.load_dataset(network.dataset, data_dir)
    if (network.images or 0) > len(data.test.labels):
        raise ValueError(f"images = {network.images}, but {data.name} has {len(data.test.labels):,} test images")
    # A slice that is not cloned takes all that it was cut from along to each worker.
    test = tuple(part[: network.images].clone() for part in data.test)
    return {
        "model": Configuration(epochs=network.epochs).network(network.number - 1, data, report),
        "metric": partial(_accuracy, test),
        "calibration": data.train.images[:CALIBRATION_IMAGES].clone(),
    }


def imported(path: Path) -> Callable[[], dict[str, Any]]:
    """Run a Python file, and return its function ``workload``, with a check of what that gives."""
    spec = importlib.util.spec_from_file_location("crossbar_sim_workload", path)
    if not (spec and spec.loader):
        raise ValueError(f"the workload must be a .py file, got {path}")
    sys.path.insert(0, str(path.resolve().parent))  # as for a script
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    finally:
        del sys.modules[spec.name]  # so its code travels to workers, which cannot import it
    if not callable(function := getattr(module, "workload", None)):
        raise ValueError(f"{path} must define a function called workload")

    def checked() -> dict[str, Any]:
        given = function()
        if not (isinstance(given, Mapping) and REQUIRED <= given.keys() <= REQUIRED | OPTIONAL):
            found = list(given) if isinstance(given, Mapping) else f"a {type(given).__name__}"
            wanted = f"a dict with {sorted(REQUIRED)} and any of {sorted(OPTIONAL)}"
            raise ValueError(f"{path}: workload must return {wanted}, got {found}")
        return dict(given)

    return checked
