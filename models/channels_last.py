"""Keeping feature maps channels-last between layers, in a way that no model can see.

The read kernel writes channels last, and pooling and the next convolution are much quicker that way. But a model's
code may depend on torch's usual layout: ``view`` needs it, and it decides whether ``reshape`` copies. So a map stays
*hidden* in our layout only while it meets operations that are blind to layout and make no views. Before any other
sees it, and when the chip returns, it is laid out in place as torch would have it.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from crossbar_sim.models.replays import may_be_checkpointed
from crossbar_sim.models.tensors import tensors_in
from crossbar_sim.support import old_pickles

__getattr__ = old_pickles.names_of(__name__)

_ARITHMETIC = "add", "sub", "mul", "div", "truediv", "relu", "sigmoid", "tanh", "clamp", "mean", "cat"
_LAYERS = (
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "gelu", "silu", "mish", "hardtanh", "hardswish", "hardsigmoid"),
    *("batch_norm", "group_norm", "dropout", "dropout2d", "interpolate"),
    *(f"{kind}_pool{axes}d" for kind in ("max", "avg", "adaptive_max", "adaptive_avg") for axes in (1, 2, 3)),
)
_ONE_MAP: set[Any] = {getattr(functional, name) for name in _LAYERS}  # only their first argument is a map
_BLIND = _ONE_MAP | {
    getattr(home, form.format(name), None)
    for name in _ARITHMETIC
    for home in (torch, Tensor)
    for form in ("{}", "{}_", "__{}__", "__i{}__", "__r{}__")
}
_QUESTIONS: set[Any] = {Tensor.size, Tensor.dim, Tensor.numel, Tensor.__len__, Tensor.is_floating_point}
_QUESTIONS |= {getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "requires_grad")}


class _Thread(threading.local):
    hidden: dict[int, weakref.ref[Tensor]] | None = None  # by id; None outside a chip


_thread = _Thread()


def is_hiding() -> bool:
    """Whether this thread is within ``Hiding``."""
    return _thread.hidden is not None


def _is_hidden(x: Tensor) -> bool:
    reference = _thread.hidden and _thread.hidden.get(id(x))
    return bool(reference) and reference() is x  # type: ignore[misc, operator]


def _hide(x: Tensor) -> None:
    if _thread.hidden is not None and not x.is_contiguous():
        _thread.hidden[id(x)] = weakref.ref(x)


def _reveal(x: Tensor) -> None:
    assert _thread.hidden
    del _thread.hidden[id(x)]
    with torch._C.DisableTorchFunction(), torch.inference_mode(x.is_inference()):
        x.data = x.detach().contiguous()


def _references(x: Tensor) -> int:
    return sys.getrefcount(x)


def _references_of_a_saved_tensor() -> int:
    """What ``_references`` gives its caller for a tensor that only autograd holds. That depends on torch and Python."""
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.ones(1, requires_grad=True).clone()
        _graph = x.sin()
        return _references(x)


_ONLY_SAVED = _references_of_a_saved_tensor()


class Hiding(TorchFunctionMode):
    """Within it, convolutions may give hidden maps."""

    def __enter__(self) -> None:
        _thread.hidden = {}
        super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        try:
            for reference in list((_thread.hidden or {}).values()):
                x = reference()
                # A map that only waits for the backward pass can stay as it is.
                if x is not None and not (cast(Any, x)._use_count() > 1 and _references(x) <= _ONLY_SAVED):
                    _reveal(x)
        finally:
            _thread.hidden = None

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _QUESTIONS or not _thread.hidden:
            return func(*args, **kwargs)
        hidden = []
        stays_hidden = func in _BLIND and not may_be_checkpointed()
        for x in args[:1] if args and func in _ONE_MAP else tensors_in(args, kwargs):
            if _is_hidden(x):
                hidden.append(x)
            elif stays_hidden and not x.is_contiguous():
                stays_hidden = False  # the model has chosen a layout of its own
        if not stays_hidden:
            for x in {id(x): x for x in hidden}.values():
                _reveal(x)
        result = func(*args, **kwargs)
        if stays_hidden and hidden and result is not hidden[0]:
            for x in tensors_in((result,)):
                _hide(x)
        return result


class _Moved(torch.autograd.Function):
    """Moves the last axis. Autograd does not take the result for a view, whose memory must never change."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, axis: int) -> Tensor:
        ctx.axis = axis
        return y.movedim(-1, axis).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad.movedim(ctx.axis, -1), None


def as_torch_gives(y: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """The channels-last output ``y`` of a convolution of ``x``, with its channels where torch has them."""
    axis = 1 - weight.ndim
    for one in x, weight:
        if not (one.is_contiguous() or _is_hidden(one)) and suggest_memory_format(one) != torch.contiguous_format:
            return y.movedim(-1, axis)  # torch would give channels last too
    if not is_hiding() or may_be_checkpointed():  # a repeated pass must round as the first did
        return y.movedim(-1, axis).contiguous()
    y = _Moved.apply(y, axis) if y.requires_grad else y.movedim(-1, axis).detach()
    _hide(y)
    return y
