"""What ``crossbar-sim sweep`` runs: the arguments of ``sweep`` that a study file does not hold."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossbar_sim import models
from crossbar_sim.studies.study import Network

if TYPE_CHECKING:
    from torch import nn

    from crossbar_sim.ensembles.experiment import Report

REQUIRED, OPTIONAL = {"model", "metric"}, {"calibration", "digital", "fold_batchnorm"}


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
