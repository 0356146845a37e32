"""A small classifier. Its metric kills its own process at the seed held in the file that KILL_SWITCH names."""

import os
import signal
from pathlib import Path

import torch
from torch import nn

import crossbar_sim as xs


def die_once(chip):
    switch = Path(os.environ.get("KILL_SWITCH", "none"))
    if switch.is_file() and switch.read_text() == str(chip[0].crossbar.seed):
        switch.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def workload():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(2, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(216, 5))
        x = torch.randn(200, 2, 8, 8)
        labels = model(x).argmax(1)

    def metric(chip):
        die_once(chip)
        return {"accuracy": xs.models.accuracy(chip, (x, labels)), "output": chip(x)[0, 0].item()}

    return {"model": model, "metric": metric, "calibration": x}
