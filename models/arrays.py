"""One weight matrix of a model, and the crossbar that follows it."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crossbar_sim import pickles
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import products
from crossbar_sim.models.products import Operands
from crossbar_sim.models.replays import Replays
from crossbar_sim.models.snapshots import Snapshot, immutable_array
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.reading.clipping import ClippingAlarm
from crossbar_sim.reading.reader import Reads
from crossbar_sim.support import checks, seeds, storage
from crossbar_sim.support.settings import explain

Observer = Callable[["LayerArray", Operands, Tensor], Tensor | None]

UNCALIBRATED = "the calibration data never reached it"


class DigitalWarning(UserWarning):
    """Weights that might have been expected on a crossbar were left digital."""


class Weights:
    """A layer's operands as they are now, and the product that they stand for."""

    def __init__(self, operands: Operands) -> None:
        self._entries = Snapshot(operands.entries)
        self._bias = None if operands.bias is None else Snapshot(operands.bias)
        self.product = Product(
            entries=_checked("weights", self._entries),
            shape=operands.shape,
            bias=None if self._bias is None else _checked("bias", self._bias),
            convolution=operands.convolution,
        )

    def are_shared_by(self, operands: Operands) -> bool:
        """Whether ``operands`` are certainly still these."""
        if operands.bias is None or self._bias is None:
            same_bias = operands.bias is self._bias
        else:
            same_bias = self._bias.is_shared_by(operands.bias)
        return (
            same_bias
            and self._entries.is_shared_by(operands.entries)
            and operands.convolution == self.product.convolution
        )


def _checked(name: str, snapshot: Snapshot) -> NDArray:
    if not snapshot.tensor.numel():
        raise ValueError(f"{name} must not be empty, got shape {tuple(snapshot.tensor.shape)}")
    return checks.finite(name, immutable_array(snapshot.tensor), np.float32)


class Claim(NamedTuple):
    """Reads that have been counted, and the crossbar that is to make them."""

    crossbar: Crossbar
    reads: Reads
    step: int  # of training

    def in_order(self, order: NDArray[np.int64]) -> "Claim":
        """Those of the reads that come so many after the first."""
        return self._replace(reads=self.reads._replace(order=order))


class LayerArray:
    """Multiplies on a crossbar, which is written again whenever the layer's weights have changed.

    Attributes
    ----------
    observer
        Is shown every input, and may return an output in place of the array's. Only a private copy ever has one.
    bypassed
        Whether it computes in float on purpose. Without a crossbar it does too, and says so once.
    redrawn
        Whether each training step runs on another chip.
    steps
        Training steps so far.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.size = 0  # of the last matrix that it multiplied by in float
        self.steps = 0
        self.redrawn = False
        self.bypassed = False
        self.reported = False  # whether the user knows that it has no crossbar
        self.observer: Observer | None = None
        self.alarm = ClippingAlarm(name)
        self._replays = Replays()
        self.install(None)

    def install(self, crossbar: Crossbar | None) -> None:
        """Use ``crossbar`` for as long as the layer's weights equal those that it holds."""
        self.crossbar = crossbar
        self._weights: Weights | None = None  # that the crossbar was last found to hold
        self._drawn: tuple[int, Weights, Crossbar] | None = None  # a training step, its weights and its chip

    def program(self, weights: Weights, hardware: Hardware, calibration: Calibration, seed: int) -> None:
        """Write a crossbar. If there was one, the new one goes on from its last read."""
        reads = self.crossbar.reads if self.crossbar else 0
        try:
            self.install(Crossbar.program(weights.product, hardware, calibration, seed, reads))
        except ValueError as error:
            raise self.error(error) from None
        self._weights = weights

    def current(self, operands: Operands) -> Crossbar | None:
        """The crossbar, holding ``operands``."""
        if self.crossbar and not (self._weights and self._weights.are_shared_by(operands)):
            weights = Weights(operands)
            self.crossbar = self.crossbar.holding(weights.product)
            self._weights = weights
        return self.crossbar

    def _of_step(self, step: int, operands: Operands, home: Crossbar) -> Crossbar:
        """The chip that is drawn for one training step."""
        drawn_for, weights, chip = self._drawn or (None, None, home)
        if not (drawn_for == step and weights and weights.are_shared_by(operands)):
            weights = Weights(operands)
            if drawn_for == step:
                chip = chip.holding(weights.product)
            else:
                seed = seeds.derive(home.seed, "step", step)
                chip = Crossbar.program(weights.product, home.hardware, home.calibration, seed)
            self._drawn = step, weights, chip
        return chip

    def _stepped(self, steps: int) -> None:
        self.steps = max(self.steps, steps)

    def claim(self, x: Tensor, operands: Operands, training: bool, count: int | None = None) -> Claim | None:
        """Count the reads of ``x``, or ``count`` reads that follow from it. None means that it is read in float."""
        if self.crossbar is None or self.bypassed:
            if not (self.bypassed or self.reported or self.observer):
                self.reported = True
                warnings.warn(f"left digital: {self.name} ({UNCALIBRATED})", DigitalWarning, stacklevel=2)
            return None
        try:
            drawn = training and self.redrawn
            repeats = self.crossbar.reader.repeats and not drawn
            step, reads = (not repeats and self._replays.recall(x)) or (self.steps, None)
            crossbar = self._of_step(step, operands, self.crossbar) if drawn else self.current(operands)
            assert crossbar
            if reads is None:
                reads = crossbar.claim_reads(crossbar.reader.count(x.shape) if count is None else count, self.alarm)
                if not repeats:
                    self._replays.remember(x, (step, reads))
        except ValueError as error:
            raise self.error(error) from None
        return Claim(crossbar, reads, step)

    def __call__(self, x: Tensor, operands: Operands, training: bool, claim: Claim | None = None) -> Tensor:
        """``x @ matrix + bias``, with the reads of ``claim`` if they were counted beforehand."""
        if torch.compiler.is_compiling():
            raise RuntimeError("a chip cannot be compiled or exported: its reads are not torch operations")
        try:
            if self.observer is not None and (y := self.observer(self, operands, x)) is not None:
                return y
        except ValueError as error:
            raise self.error(error) from None
        claim = claim or self.claim(x, operands, training)
        try:
            if claim is None:
                self.size = operands.entries.numel()
                return products.exact(x, operands)
            if products.is_tracked(x, operands.entries, operands.bias):
                stepped = partial(self._stepped, claim.step + 1)
                return products.StraightThrough.apply(
                    x, operands.entries, operands.bias, claim.crossbar, claim.reads, stepped
                )
            return products.read(x, claim.crossbar, claim.reads)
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
            stored = loaded.programmed.product.shape, loaded.convolution
            own = operands.shape, operands.convolution
            if stored != own:
                raise ValueError(f"the stored array is {stored}, but the layer's is {own}")
        self.install(loaded)
        self.steps = int(steps)
        self.redrawn = bool(redrawn)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: getattr(self, name) for name in ("name", "crossbar", "steps", "redrawn", "bypassed", "reported")}
        return pickles.restore, ("layer array", storage.FORMAT, state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of release 0.1.0 come here directly, with attributes of the same names."""
        LayerArray.__init__(self, state["name"])
        self.crossbar = state["crossbar"]
        self.steps = state["steps"]
        self.redrawn = state["redrawn"]
        self.bypassed = state["bypassed"]
        self.reported = state.get("reported", False)


def unpickle(version: int, state: dict[str, Any]) -> LayerArray:
    """The inverse of ``LayerArray.__reduce__``."""
    storage.check_format(version)
    array = object.__new__(LayerArray)
    array.__setstate__(state)
    return array


def take_state(state_dict: dict[str, Any], start: str) -> dict[str, Tensor]:
    """Take one array's entries out of a ``state_dict`` that torch is loading, which would call them unexpected."""
    return {name.removeprefix(start): state_dict.pop(name) for name in list(state_dict) if name.startswith(start)}
