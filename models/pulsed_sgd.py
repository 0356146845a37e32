"""The optimiser of a network that learns by pulses."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from crossbar_sim.models import pulsed_networks


class PulsedSGD(torch.optim.SGD):
    """Sends the pulses of each layer's rule, and takes a step of ordinary SGD on all other parameters.

    Schedulers work as with any optimiser.

    Parameters
    ----------
    net
        What ``on_chip`` returned, or a part of it.
    momentum, weight_decay
        For the digital parameters only. Arrays have no memory but their rule's.
    """

    def __init__(self, net: nn.Module, lr: float, *, momentum: float = 0.0, weight_decay: float = 0.0) -> None:
        self.layers = list(pulsed_networks.layers(net).values())
        super().__init__(net.parameters(), lr, momentum=momentum, weight_decay=weight_decay, foreach=False)
        for layer in self.layers:
            layer.has_optimiser = True

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"layers": self.layers}

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, and drop the backward passes that the layers have kept."""
        for layer in self.layers:
            layer.pulsed.pending.clear()
            layer.weight.grad = None
        super().zero_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Learn from all backward passes since the last step, as one mini-batch."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        rates = {id(parameter): group["lr"] for group in self.param_groups for parameter in group["params"]}
        for layer in self.layers:
            layer.learn(float(rates[id(layer.weight)]))
        super().step()
        return loss
