"""The networks of the comparison with peers: 128-row tiles, 8-bit converters and programming variation."""

from typing import NamedTuple

import torch
from torch import nn

import crossbar_sim as xs

HARDWARE = xs.Hardware(effects=[xs.Variation(0.02)])
NOISY = HARDWARE.replace(effects=[xs.Variation(0.02), xs.ReadNoise(0.02)])


class Workload(NamedTuple):
    model: nn.Module
    x: torch.Tensor
    calibration: torch.Tensor
    hardware: xs.Hardware = HARDWARE
    chunk: int = 1024  # samples in one call
    compiled: bool = True  # whether the peer runs under torch.compile

    def on_gpu(self):
        return self._replace(model=self.model.cuda(), x=self.x.cuda(), chunk=len(self.x))

    def chip(self):
        return xs.convert(self.model, self.hardware, calibration=self.calibration)

    @torch.no_grad()
    def run(self, model):
        parts = [model(part) for part in self.x.split(self.chunk)]
        if self.x.is_cuda:
            torch.cuda.synchronize()
        return parts


def linear(batch=1024, hardware=HARDWARE, size=1024):
    torch.manual_seed(0)
    x = torch.randn(max(batch, 1024), size)
    return Workload(nn.Sequential(nn.Linear(size, size, bias=False)), x[:batch], x[:1024], hardware)


def lenet():
    torch.manual_seed(0)
    x = xs.models.load_dataset().test.images[:1000]
    return Workload(xs.models.lenet().eval(), x, x[:200], chunk=100)


def resnet(name="resnet18", batch=8):
    import torchvision

    torch.manual_seed(0)
    x = torch.randn(batch, 3, 224, 224)
    # As a traced graph it holds only torch's own modules, so the peer needs no torchvision to open it.
    return Workload(torch.fx.symbolic_trace(torchvision.models.get_model(name).eval()), x, x[:8], compiled=False)


WORKLOADS = {
    "linear": linear,
    "linear-noise": lambda: linear(hardware=NOISY),
    "linear-batch-1": lambda: linear(batch=1),
    "lenet": lenet,
    "resnet18": resnet,
}
GPU_WORKLOADS = {
    "gpu-linear": lambda: linear(8192, size=4096).on_gpu(),
    "gpu-linear-batch-1": lambda: linear(1, size=4096).on_gpu(),
    "gpu-resnet50": lambda: resnet("resnet50", 64).on_gpu(),
    "gpu-resnet50-batch-1": lambda: resnet("resnet50", 1).on_gpu(),
}
