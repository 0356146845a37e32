"""Keeping feature maps channels-last between layers, in a way that no model can see.

The read kernel writes channels last, and pooling and the next convolution are much quicker that way. But a model's
code may depend on torch's usual layout: ``view`` needs it, and it decides whether ``reshape`` copies. So a map stays
*hidden* in our layout only while it meets operations that are blind to layout and make no views. Before any other
sees it, and when the chip returns, it is laid out in place as torch would have it.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from crossbar_sim.models.tensors import tensors_in
from crossbar_sim.support import old_pickles

__getattr__ = old_pickles.names_of(__name__)

_ARITHMETIC = "add", "sub", "mul", "div", "truediv", "relu", "sigmoid", "tanh", "clamp", "mean", "cat"
_LAYERS = (
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "gelu", "silu", "mish", "hardtanh", "hardswish", "hardsigmoid"),
    *("batch_norm", "group_norm", "dropout", "dropout2d", "interpolate"),
    *(f"{kind}_pool{axes}d" for kind in ("max", "avg", "adaptive_max", "adaptive_avg") for axes in (1, 2, 3)),
)
_BLIND: set[Any] = {getattr(functional, name) for name in _LAYERS}
_BLIND |= {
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


class Hiding(TorchFunctionMode):
    """Within it, convolutions may give hidden maps."""

    def __enter__(self) -> None:
        _thread.hidden = {}
        super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        try:
            for reference in list((_thread.hidden or {}).values()):
                if (x := reference()) is not None:
                    _reveal(x)
        finally:
            _thread.hidden = None

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _QUESTIONS or not _thread.hidden:
            return func(*args, **kwargs)
        hidden = []
        stays_hidden = func in _BLIND
        tracking = torch.is_grad_enabled()
        for x in tensors_in(args, kwargs):
            if _is_hidden(x):
                hidden.append(x)
            elif stays_hidden and ((tracking and x.requires_grad) or not x.is_contiguous()):
                stays_hidden = False  # autograd would keep the map, or the model has chosen a layout of its own
        if not stays_hidden:
            for x in {id(x): x for x in hidden}.values():
                _reveal(x)
            return func(*args, **kwargs)
        result = func(*args, **kwargs)
        for x in tensors_in((result,)) if hidden else ():
            _hide(x)
        return result


def as_torch_gives(y: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """The channels-last output ``y`` of a convolution of ``x``, with its channels where torch has them."""
    y = y.movedim(-1, 1 - weight.ndim)
    chosen = [one for one in (x, weight) if not (one.is_contiguous() or _is_hidden(one))]
    if any(suggest_memory_format(one) != torch.contiguous_format for one in chosen):
        return y  # torch would give channels last too
    if y.requires_grad or not is_hiding():
        return y.contiguous()
    y = y.detach()  # so that autograd never takes it for a view, whose memory must not change
    _hide(y)
    return y
