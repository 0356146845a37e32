"""Linear and convolutional layers that learn by pulses.

Such a layer is the user's own, with one of these classes mixed in. Its ``weight`` shows what the devices hold.

No gradient is formed for that weight: a backward pass only keeps its inputs and the gradients of its outputs for the
optimiser. It sets ``weight.grad`` to zeros, so that whatever clears gradients also drops what was kept.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crossbar_sim import pickles
from crossbar_sim.models import convolutions, registry
from crossbar_sim.models.arrays import take_state
from crossbar_sim.models.products import Operands, to_numpy
from crossbar_sim.models.pulsed_matrix import PulsedMatrix

_TRANSIENT = "_zeros", "_zeros_version", "_shown_version"


class PulsedLayer(nn.Module):
    """A layer whose weights are a ``PulsedMatrix``.

    Attributes
    ----------
    has_optimiser
        Whether a ``PulsedSGD`` will come for what backward passes keep.
    """

    pulsed: PulsedMatrix
    weight: nn.Parameter
    bias: nn.Parameter | None
    has_optimiser = False
    _zeros: Tensor | None = None
    _zeros_version = 0
    _shown_version = 0

    def operands(self, weight: Tensor) -> Operands:
        """``weight``, or its gradient, as a matrix."""
        raise NotImplementedError

    def as_weight(self, matrix: Tensor) -> Tensor:
        """The inverse of ``operands``: a view of ``matrix`` where there can be one."""
        raise NotImplementedError

    def show(self) -> None:
        """Make ``weight`` equal to what the devices hold."""
        with torch.inference_mode(False):
            self.weight.data = self.as_weight(torch.from_numpy(self.pulsed.weights()))
        self._shown_version = self.weight._version

    def multiply(self, x: Tensor, operands: Operands | None = None) -> Tensor:
        """``x @ matrix + bias`` for a channels-last ``x``. Without ``operands``, it is the layer's bias."""
        if torch.jit.is_tracing() or torch.compiler.is_compiling():
            raise RuntimeError("a chip cannot be compiled, traced or exported: its reads are not torch operations")
        weight = self.weight
        if weight._version != self._shown_version:
            self.undo_change()
        return _Read.apply(x, weight, operands.bias if operands else self.bias, self)

    def undo_change(self) -> None:
        """Refuse a change of ``weight`` that did not come from pulses."""
        for learner in self.pulsed.learners:
            learner.array.restore_live_weights()
        self.show()
        raise self.pulsed.error(
            "its weight was changed in place, but only pulses can change it, so that has been undone. Train with "
            "PulsedSGD, and set starting weights on the float model before on_chip"
        )

    def remember(self, x: Tensor, d: np.ndarray) -> None:
        """Keep a backward pass for the optimiser."""
        if not self.has_optimiser:
            if self.training:
                warnings.warn("weights on a chip learn only through models.PulsedSGD, and have none", stacklevel=2)
            return
        if self.weight.grad is None:
            self.pulsed.pending.clear()
            if self._zeros is None or self._zeros._version != self._zeros_version:
                zeros = torch.zeros_like(self.weight)
                # Autograd wants the strides of the weight or, if its rows are padded, those of a contiguous tensor.
                self._zeros = zeros if zeros.stride() == self.weight.stride() else zeros.contiguous()
                self._zeros_version = self._zeros._version
            self.weight.grad = self._zeros
        self.pulsed.remember(to_numpy(x), d)

    def learn(self, lr: float) -> None:
        """Send the pulses for all backward passes since the last step."""
        weight = self.weight
        gradient = weight.grad
        if gradient is None:
            self.pulsed.pending.clear()
            return
        if gradient is not self._zeros or gradient._version != self._zeros_version:  # the loss uses the weight itself
            operands = self.operands(gradient.to_dense())
            self.pulsed.remember_gradient(to_numpy(operands.entries.reshape(operands.shape)))
        weight.grad = None
        self.pulsed.learn(lr)
        if not self.pulsed.is_live:
            self.show()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rule={type(self.pulsed.learners[0].rule).__name__}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """``to``, ``double`` and their like leave the weights as the devices hold them."""
        if not fn(torch.zeros(1)).is_cpu:
            raise self.pulsed.error("learning by pulses is simulated on the CPU only")
        parameters = dict(self._parameters)
        self._parameters["weight"] = None
        try:
            return super()._apply(fn, recurse)
        finally:
            self._parameters["weight"] = parameters["weight"]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not keep_vars:
            destination[prefix + "weight"] = self.weight.detach().clone(memory_format=torch.contiguous_format)
        destination.update({f"{prefix}pulsed.{name}": torch.from_numpy(a) for name, a in self.pulsed.state().items()})

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        errors = rest[-1]
        state = take_state(state_dict, prefix + "pulsed.")
        if state:
            try:
                self.load(PulsedMatrix.from_state(self.pulsed.name, {k: v.numpy(force=True) for k, v in state.items()}))
            except ValueError as error:
                errors.append(str(self.pulsed.error(error)))
        elif prefix + "weight" in state_dict:
            message = "only pulses can change its weight. Load float weights into the float model, before on_chip"
            errors.append(str(self.pulsed.error(message)))
        if prefix + "weight" in state_dict:
            state_dict[prefix + "weight"] = self.weight.detach().clone()
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self.show()

    def load(self, matrix: PulsedMatrix) -> None:
        """Take ``matrix`` as this layer's."""
        operands = self.operands(self.weight)
        if not matrix.fits(operands.shape, operands.convolution):
            raise ValueError(f"the stored array does not fit a weight of shape {tuple(self.weight.shape)}")
        self.pulsed = matrix
        self.show()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in _TRANSIENT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.show()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return pickles.restore, ("pulsed layer", registry.users_class(type(self))), self.__getstate__()


class _Read(torch.autograd.Function):
    """Reads the array going forward, and its transpose going back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: PulsedLayer) -> Tensor:
        ctx.save_for_backward(x)
        ctx.layer = layer
        y = torch.from_numpy(layer.pulsed.read(to_numpy(x)))
        if bias is not None:
            y += bias
        return y if x.dtype == torch.float32 or not x.is_floating_point() else y.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("a backward pass through a chip is a read, and cannot be differentiated again")
        (x,) = ctx.saved_tensors
        for_x, for_weight, for_bias, _ = ctx.needs_input_grad
        d = np.ascontiguousarray(to_numpy(grad))
        dx = ctx.layer.pulsed.read_back(d, x.shape) if for_x else None
        if for_weight:
            ctx.layer.remember(x, d)
        # NumPy sums in one order, and torch in one that depends on its threads.
        db = torch.from_numpy(np.einsum("ij->j", d.reshape(-1, d.shape[-1]))) if for_bias else None
        return dx, None, db, None


class Linear(PulsedLayer):
    """``nn.Linear``."""

    def operands(self, weight: Tensor) -> Operands:
        return Operands(weight.T, self.bias)

    def as_weight(self, matrix: Tensor) -> Tensor:
        return matrix.T

    def forward(self, input: Tensor) -> Tensor:
        return self.multiply(input)


class Sliding(PulsedLayer):
    """A convolution of either kind."""

    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: Any
    dilation: tuple[int, ...]
    groups: int

    def _slide(self, function: Callable[..., Tensor], input: Tensor, *options: Any) -> Tensor:
        try:
            return function(self.multiply, input, self.weight, self.bias, *options)
        except convolutions.ShapeError as error:
            raise self.pulsed.error(error) from None


class Conv(Sliding):
    """``nn.Conv1d``, ``nn.Conv2d`` and ``nn.Conv3d``."""

    padding_mode: str
    _reversed_padding_repeated_twice: list[int]
    _options: Any = convolutions.Conv._options

    def operands(self, weight: Tensor) -> Operands:
        return convolutions._operands(weight, self.bias, *self._options())

    def as_weight(self, matrix: Tensor) -> Tensor:
        return matrix.view(*self.kernel_size, -1, matrix.shape[1]).movedim((-1, -2), (0, 1))

    def forward(self, input: Tensor) -> Tensor:
        if self.padding_mode != "zeros":
            input = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return self._slide(convolutions.convolve, input, *self._options())


class ConvTranspose(Sliding):
    """``nn.ConvTranspose1d``, ``2d`` and ``3d``."""

    _output_padding: Any

    def operands(self, weight: Tensor) -> Operands:
        return convolutions._transposed_operands(weight, self.groups)

    def as_weight(self, matrix: Tensor) -> Tensor:
        entries = matrix.view(len(matrix), self.groups, *self.kernel_size, -1)
        return entries.transpose(0, 1).flatten(0, 1).movedim(-1, 1)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        shape = self.stride, self.padding, self.kernel_size, len(self.kernel_size), self.dilation
        extras = self._output_padding(input, output_size, *shape)
        return self._slide(convolutions.transpose, input, self.stride, self.padding, extras, self.groups, self.dilation)


_MIXINS: dict[type, type[PulsedLayer]] = {
    nn.Linear: Linear,
    **dict.fromkeys((nn.Conv1d, nn.Conv2d, nn.Conv3d), Conv),
    **dict.fromkeys((nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d), ConvTranspose),
}


def can_learn(module: nn.Module) -> bool:
    """Whether ``module`` is a layer that pulses can teach."""
    return isinstance(module, tuple(_MIXINS))


@functools.cache
def pulsed_class(kind: Any) -> type[PulsedLayer]:
    """``kind`` with pulses mixed in, just above the torch class, so that ``super().forward`` reaches them."""
    base = next(ancestor for ancestor in kind.__mro__ if ancestor in _MIXINS)
    bases = (_MIXINS[base], base) if kind is base else (kind, pulsed_class(base))
    return type(f"Pulsed{kind.__name__}", bases, {"_users_class": kind})


def blank_layer(kind: Any) -> PulsedLayer:
    """For pickle, which cannot find a class that was made at run time."""
    return object.__new__(pulsed_class(kind))


def _in_float(layer: PulsedLayer) -> nn.Module:
    """Turn a copy of a layer back into the user's own, with the weights that it has learnt."""
    layer.weight.data = layer.weight.detach().clone(memory_format=torch.contiguous_format)
    for name in "pulsed", "has_optimiser", *_TRANSIENT:
        vars(layer).pop(name, None)
    layer.__class__ = registry.users_class(type(layer))
    return layer


registry.register(PulsedLayer, _in_float)
