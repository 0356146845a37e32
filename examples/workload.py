"""Your own model and metrics for any study file.

crossbar-sim sweep examples/faults.toml --workload examples/workload.py
"""

import torch
from torch import nn

from crossbar_sim import models


def workload():
    data = models.load_dataset()
    torch.manual_seed(0)  # other weights would be another study, which does not resume this one
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 10))
    models.train(network, data.train, models.Recipe(epochs=5))
    samples, test = data.train.images[:500].clone(), data.test

    def metric(chip):
        retuned = models.retune(chip, samples, per_column=True)
        return {"accuracy": models.accuracy(chip, test), "retuned": models.accuracy(retuned, test)}

    return {"model": network, "metric": metric, "calibration": samples}
