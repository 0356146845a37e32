"""Which layers can be converted, and the class that each then has."""

import functools
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn.utils import parametrize

from crossbar_sim import pickles
from crossbar_sim.models import attention, convolutions, layers, recurrent
from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.support import old_pickles

__getattr__ = old_pickles.names_of(__name__)


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


# By name, so that no other library is imported.
_MIXINS: dict[str, type[CrossbarLayer]] = {
    _name(nn.Linear): layers.Linear,
    _name(nn.MultiheadAttention): attention.MultiheadAttention,
    "transformers.pytorch_utils.Conv1D": layers.TransposedLinear,
    **dict.fromkeys(map(_name, (nn.Conv1d, nn.Conv2d, nn.Conv3d)), convolutions.Conv),
    **dict.fromkeys(
        map(_name, (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)), convolutions.ConvTranspose
    ),
    **dict.fromkeys(map(_name, (nn.RNN, nn.LSTM, nn.GRU)), recurrent.Recurrent),
    **dict.fromkeys(map(_name, (nn.RNNCell, nn.LSTMCell, nn.GRUCell)), recurrent.Cell),
}
_REWRITES: dict[type, Callable[[Any], nn.Module]] = {}


def register[Layer: nn.Module](kind: type[Layer], rewrite: Callable[[Layer], nn.Module]) -> None:
    """Teach ``convert`` a layer type, and its subclasses.

    ``rewrite`` is given a copy of each such layer, and returns a module that computes the same from layers that
    ``convert`` knows.
    """
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise TypeError(f"kind must be a subclass of nn.Module, got {kind!r}")
    _REWRITES[kind] = rewrite


def rewritten(module: nn.Module) -> nn.Module:
    """What a registered rewrite makes of ``module``, or else ``module``."""
    rewrite = next((_REWRITES[kind] for kind in type(module).__mro__ if kind in _REWRITES), None)
    result = rewrite(module) if rewrite else module
    if not isinstance(result, nn.Module):
        raise TypeError(f"the rewrite for {type(module).__name__} must return a module, got {type(result).__name__}")
    return result


def convertible(module: nn.Module) -> bool:
    """Whether ``module`` is a layer that can be put on crossbars."""
    return any(_name(ancestor) in _MIXINS for ancestor in type(module).__mro__)


def mix_in(module: Any) -> CrossbarLayer:
    """Make a convertible ``module`` a ``CrossbarLayer``, in place."""
    recast(module, _crossbar_class)
    return module


def recast(module: nn.Module, change: Callable[[Any], type]) -> None:
    """Give ``module`` the class that ``change`` makes of its own.

    Torch keeps parametrisations in a subclass for that one module, which it changes and drops when they are removed.
    So a parametrised module gets a new such subclass, on top.
    """
    kind = change(parametrize.type_before_parametrizations(module))
    if parametrize.is_parametrized(module):
        kind = type(f"Parametrized{kind.__name__}", (kind,), dict(vars(type(module))))
    module.__class__ = kind


def users_class(kind: Any) -> type:
    """The class that ``mix_in`` made ``kind`` from, or else ``kind``."""
    return vars(kind).get("_users_class", kind)


@functools.cache
def _crossbar_class(kind: Any) -> type[CrossbarLayer]:
    """``kind`` with crossbars mixed in, just above the torch class, so that ``super().forward`` reaches them."""
    base = next(ancestor for ancestor in kind.__mro__ if _name(ancestor) in _MIXINS)
    members: dict[str, Any] = {
        "__reduce_ex__": lambda self, protocol: (pickles.restore, ("layer", kind), self.__getstate__())
    }
    members["_users_class"] = kind
    if kind is base:
        return type(f"Crossbar{kind.__name__}", (_MIXINS[_name(base)], base), members)
    if any(getattr(kind, name, None) is not getattr(base, name, None) for name in ("forward", "_conv_forward")):
        members["own_forward"] = True
    return type(f"Crossbar{kind.__name__}", (kind, _crossbar_class(base)), members)


def blank_layer(kind: Any) -> CrossbarLayer:
    """For pickle, which cannot find a class that was made at run time."""
    return object.__new__(_crossbar_class(kind))
