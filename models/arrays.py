"""One weight matrix of a torch layer, and the crossbar that follows it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crossbar_sim import pickles
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import products
from crossbar_sim.models.products import Operands, to_numpy
from crossbar_sim.models.snapshots import Snapshot, immutable_array
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.support import seeds, storage
from crossbar_sim.support.settings import explain

Observer = Callable[[Operands, NDArray], None]


class Weights:
    """A layer's operands as they are now, and the product that they stand for."""

    def __init__(self, operands: Operands) -> None:
        self._matrix = Snapshot(operands.matrix)
        self._bias = None if operands.bias is None else Snapshot(operands.bias)
        bias = None if self._bias is None else immutable_array(self._bias.tensor)
        self.product = Product.of(immutable_array(self._matrix.tensor), bias, operands.convolution)

    def are_shared_by(self, operands: Operands) -> bool:
        """Whether ``operands`` are certainly still these."""
        matrix, bias, convolution = operands
        same_bias = self._bias is None if bias is None else self._bias is not None and self._bias.is_shared_by(bias)
        return same_bias and self._matrix.is_shared_by(matrix) and convolution == self.product.convolution


class LayerArray:
    """Multiplies on a crossbar, which is written again whenever the layer's weights have changed.

    Attributes
    ----------
    observer
        Is shown every input.
    bypassed
        Whether to compute in float for now, as it does without a crossbar.
    redrawn
        Whether each training step runs on another chip.
    steps
        Training steps so far.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.steps = 0
        self.redrawn = False
        self.bypassed = False
        self.observer: Observer | None = None
        self.install(None)

    def install(self, crossbar: Crossbar | None) -> None:
        """Use ``crossbar`` for as long as the layer's weights equal those that it holds."""
        self.crossbar = crossbar
        self._weights: Weights | None = None  # that the crossbar was last found to hold
        self._drawn: tuple[int, Weights, Crossbar] | None = None  # a training step, its weights and its chip

    def program(self, weights: Weights, hardware: Hardware, calibration: Calibration, seed: int) -> None:
        self.install(_program(weights.product, hardware, calibration, seed))
        self._weights = weights

    def current(self, operands: Operands) -> Crossbar | None:
        """The crossbar, holding ``operands``."""
        if self.crossbar and not (self._weights and self._weights.are_shared_by(operands)):
            weights = Weights(operands)
            self.crossbar = self.crossbar.holding(weights.product)
            self._weights = weights
        return self.crossbar

    def _draw(self, operands: Operands, home: Crossbar) -> Crossbar:
        """This training step's chip."""
        step, weights, chip = self._drawn or (None, None, home)
        if not (step == self.steps and weights and weights.are_shared_by(operands)):
            weights = Weights(operands)
            if step == self.steps:
                chip = chip.holding(weights.product)
            else:
                seed = seeds.derive(home.seed, "step", self.steps)
                chip = _program(weights.product, home.hardware, home.calibration, seed)
            self._drawn = self.steps, weights, chip
        return chip

    def _stepped(self, steps: int) -> None:
        self.steps = max(self.steps, steps)

    def _in_use(self, operands: Operands, training: bool) -> Crossbar | None:
        if self.crossbar is None or self.bypassed:
            return None
        return self._draw(operands, self.crossbar) if training and self.redrawn else self.current(operands)

    def crossbar_if_unobserved(self, operands: Operands, training: bool, *inputs: Tensor) -> Crossbar | None:
        """The crossbar in use, if neither an observer nor autograd needs to see its reads."""
        return None if self.observer or _tracked(*operands[:2], *inputs) else self._in_use(operands, training)

    def __call__(self, x: Tensor, operands: Operands, training: bool) -> Tensor:
        try:
            if self.observer is not None:
                self.observer(operands, to_numpy(x))
            array = self._in_use(operands, training)
            matrix, bias, _ = operands
            if array is None:
                return products.exact(x, operands)
            if _tracked(x, matrix, bias):
                return products.StraightThrough.apply(x, matrix, bias, array, partial(self._stepped, self.steps + 1))
            return products.read(array, x)
        except ValueError as error:
            raise self.error(error) from None

    def error(self, cause: Exception) -> ValueError:
        """``cause``, with this array's name."""
        return ValueError(f"layer {self.name!r}: {explain(cause)}" if self.name else explain(cause))

    def state(self) -> dict[str, Tensor]:
        """The crossbar and the place in training, as tensors. An array without a crossbar has only the latter."""
        arrays = self.crossbar.state() if self.crossbar else {}
        state = {name: torch.from_numpy(np.array(array, order="C")) for name, array in arrays.items()}
        return state | {"training": torch.tensor([self.steps, self.redrawn])}

    def load(self, state: Mapping[str, Tensor], operands: Operands | None) -> None:
        """The inverse of ``state``. It must fit ``operands``, if they are given."""
        arrays = {name: tensor.numpy(force=True) for name, tensor in state.items()}
        steps, redrawn = arrays.pop("training", np.zeros(2)).tolist()
        loaded = Crossbar.from_state(arrays) if arrays else None
        if loaded and operands:
            stored = loaded.weights.shape, loaded.convolution
            own = tuple(operands.matrix.shape), operands.convolution
            if stored != own:
                raise ValueError(f"the stored array is {stored}, but the layer's is {own}")
        self.install(loaded)
        self.steps, self.redrawn = int(steps), bool(redrawn)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"name": self.name, "crossbar": self.crossbar, "steps": self.steps, "redrawn": self.redrawn}
        return pickles.restore, ("layer array", storage.FORMAT, state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of release 0.1.0 come here directly, with attributes of these same names."""
        LayerArray.__init__(self, state["name"])
        self.crossbar = state["crossbar"]
        self.steps = state["steps"]
        self.redrawn = state["redrawn"]


def unpickle(version: int, state: dict[str, Any]) -> LayerArray:
    """The inverse of ``LayerArray.__reduce__``."""
    storage.check_format(version)
    array = object.__new__(LayerArray)
    array.__setstate__(state)
    return array


def _tracked(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _program(product: Product, hardware: Hardware, calibration: Calibration, seed: int) -> Crossbar:
    return Crossbar(
        product.weights,
        hardware,
        calibration=calibration,
        seed=seed,
        bias=product.bias,
        convolution=product.convolution,
    )
