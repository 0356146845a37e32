"""The networks of the comparison with peers: 128-row tiles, 8-bit converters and programming variation."""

from typing import NamedTuple

import torch
from torch import nn

import crossbar_sim as xs

HARDWARE = xs.Hardware(effects=[xs.Variation(0.02)])
NOISY = xs.Hardware(effects=[xs.Variation(0.02), xs.ReadNoise(0.02)])


class Workload(NamedTuple):
    model: nn.Module
    x: torch.Tensor
    calibration: torch.Tensor
    hardware: xs.Hardware = HARDWARE
    chunk: int = 1024  # samples in one call
    compiled: bool = True  # whether the peer runs under torch.compile

    def chip(self):
        return xs.convert(self.model, self.hardware, calibration=self.calibration)

    @torch.no_grad()
    def run(self, model):
        return [model(part) for part in self.x.split(self.chunk)]


def linear(batch=1024, hardware=HARDWARE):
    torch.manual_seed(0)
    x = torch.randn(1024, 1024)
    return Workload(nn.Sequential(nn.Linear(1024, 1024, bias=False)), x[:batch], x, hardware)


def lenet():
    torch.manual_seed(0)
    x = xs.models.load_dataset().test.images[:1000]
    return Workload(xs.models.lenet().eval(), x, x[:200], chunk=100)


def resnet18():
    import torchvision

    torch.manual_seed(0)
    x = torch.randn(8, 3, 224, 224)
    # As a traced graph it holds only torch's own modules, so the peer needs no torchvision to open it.
    return Workload(torch.fx.symbolic_trace(torchvision.models.resnet18().eval()), x, x, compiled=False)


WORKLOADS = {
    "linear": linear,
    "linear-noise": lambda: linear(hardware=NOISY),
    "linear-batch-1": lambda: linear(batch=1),
    "lenet": lenet,
    "resnet18": resnet18,
}
