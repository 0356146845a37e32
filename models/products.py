"""The product that a crossbar stands for, in torch: its float value, and its straight-through gradients.

Inputs and outputs are channels-last, as ``Crossbar`` has them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.models.processors import checked_device, has_kernel
from crossbar_sim.models.snapshots import float32
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.reader import Reads


class Operands(NamedTuple):
    """A layer's weights as a crossbar takes them.

    ``entries`` is a view of the weights whose first ``row_axes`` axes run over the inputs, and the others over the
    outputs. Making a matrix of it may take a copy, so that is left until it is needed.
    """

    entries: Tensor
    bias: Tensor | None
    convolution: Convolution = Convolution()
    row_axes: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""
        return self.entries.shape[: self.row_axes].numel(), self.entries.shape[self.row_axes :].numel()


def to_numpy(x: Tensor) -> NDArray:
    """``x`` as float32, sharing its memory if it can."""
    return float32(x).numpy(force=True)


def on_gpu(x: Tensor) -> bool:
    """Whether ``x`` is on a GPU that can read it."""
    return not x.is_cpu and has_kernel(checked_device(x.device).index)


def is_tracked(*tensors: Tensor | None) -> bool:
    """Whether autograd needs to see an operation on ``tensors``."""
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def read(x: Tensor, array: Crossbar, reads: Reads) -> Tensor:
    """The array's output, on the device of ``x``, and in its type if that is a float."""
    reader = array.reader
    if on_gpu(x) and reader.traps is None:  # telegraph noise has only a CPU kernel
        from crossbar_sim.models import gpu

        y = gpu.read(reader, float32(x.detach()), reads)
    else:
        y = torch.from_numpy(reader(to_numpy(x), reads))
    if x.dtype == torch.float32 and x.is_cpu:
        return y
    return y.to(x.device, x.dtype if x.is_floating_point() else y.dtype)


def exact(x: Tensor, operands: Operands) -> Tensor:
    """The float product."""
    matrix = operands.entries.reshape(operands.shape)
    bias, convolution = operands.bias, operands.convolution
    batch, _ = convolution.split(tuple(x.shape), convolution.channels(tuple(matrix.shape)))
    x = x.to(matrix.dtype) if not x.is_floating_point() else x
    if not convolution.kernel:
        y = x @ matrix.to(x.dtype)
    else:
        images, geometry = _as_torch(x, convolution)
        y = torch.convolution(images, _kernel(matrix.to(x.dtype), convolution), None, *geometry).movedim(1, -1)
        y = y.reshape(*batch, *y.shape[1:])
    return y if bias is None else y + bias.to(y.dtype)


def _kernel(matrix: Tensor, convolution: Convolution) -> Tensor:
    return matrix.T.reshape(matrix.shape[1], *convolution.kernel, -1).movedim(-1, 1)


def _images(x: Tensor, convolution: Convolution) -> Tensor:
    axes = len(convolution.kernel) + 1
    return x.reshape(x.shape[:-axes].numel(), *x.shape[-axes:]).movedim(-1, 1)


def _as_torch(x: Tensor, convolution: Convolution) -> tuple[Tensor, tuple[Any, ...]]:
    """Channels-first images, and the rest of ``torch.convolution``'s arguments, which can pad only evenly."""
    images = _images(x, convolution)
    padding = [before for before, _ in convolution.padding]
    if any(before != after for before, after in convolution.padding):
        images = functional.pad(images, [n for before, after in convolution.padding[::-1] for n in (0, after - before)])
    return images, (convolution.stride, padding, convolution.dilation, False, [0] * len(padding), convolution.groups)


class StraightThrough(torch.autograd.Function):
    """Reads the array going forward. Going back, converters and noise count as exact, and faults as constants."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        entries: Tensor,
        bias: Tensor | None,
        array: Crossbar,
        reads: Reads,
        stepped: Callable[[], None],
    ) -> Tensor:
        ctx.save_for_backward(x)
        ctx.shape = entries.shape
        ctx.array = array
        ctx.stepped = stepped
        return read(x, array, reads)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, grad = ctx.saved_tensors[0].float(), grad.float()
        array = ctx.array
        for_x, for_matrix, for_bias = ctx.needs_input_grad[:3]
        matrix = (
            torch.from_numpy(array.effective_weights).to(x.device)
            if for_x
            else x.new_empty(array.programmed.product.shape)
        )
        columns = grad.reshape(-1, grad.shape[-1])
        convolution = array.convolution
        if not convolution.kernel:
            dx = grad @ matrix.T if for_x else None
            dw = (columns.T @ x.reshape(-1, x.shape[-1])).T if for_matrix else None
        else:
            images, geometry = _as_torch(x, convolution)
            operands = _images(grad, convolution), images, _kernel(matrix, convolution)
            dx, dw, _ = torch.ops.aten.convolution_backward(*operands, None, *geometry, (for_x, for_matrix, False))
            size = x.shape[-len(convolution.kernel) - 1 : -1]
            dx = dx.movedim(1, -1)[(slice(None), *map(slice, size))].reshape(x.shape) if for_x else None
            dw = dw.movedim(1, -1).flatten(1).T if for_matrix else None
        ctx.stepped()
        return dx, None if dw is None else dw.reshape(ctx.shape), columns.sum(0) if for_bias else None, None, None, None
