"""The optimiser of a network that learns by pulses."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from crossbar_sim.models import pulsed_networks


class PulsedSGD(torch.optim.Optimizer):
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
        defaults = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        for name, value in defaults.items():
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, got {value}")
        super().__init__(net.parameters(), defaults)
        for layer in self.layers:
            layer.has_optimiser = True

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"layers": self.layers}

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, and drop the backward passes that the layers have kept."""
        for layer in self.layers:
            layer.pulsed.pending.clear()
            layer.weight.grad = None
        if not set_to_none:
            super().zero_grad(set_to_none)
            return
        for group in self.param_groups:  # torch's own version spends most of its time on the profiler
            for parameter in group["params"]:
                parameter.grad = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Learn from all backward passes since the last step, as one mini-batch."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        layers = {id(layer.weight): layer for layer in self.layers}
        for group in self.param_groups:
            digital = []
            for parameter in group["params"]:
                if id(parameter) in layers:
                    layers[id(parameter)].learn(float(group["lr"]))
                elif parameter.grad is not None:
                    digital.append(parameter)
            self._step_digitally(digital, group)
        return loss

    def _step_digitally(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        gradients: list[Any] = [parameter.grad for parameter in parameters]
        momenta = [self.state.get(parameter, {}).get("momentum_buffer") for parameter in parameters]
        with torch.no_grad():
            sgd(
                parameters,
                gradients,
                momenta,
                foreach=False,
                weight_decay=group["weight_decay"],
                momentum=group["momentum"],
                lr=group["lr"],
                dampening=0.0,
                nesterov=False,
                maximize=False,
            )
        for parameter, momentum in zip(parameters, momenta, strict=True):
            if momentum is not None:
                self.state[parameter]["momentum_buffer"] = momentum
