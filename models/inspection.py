"""What a module's class shows of how it may use its weights."""

import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType

from torch import nn

from crossbar_sim.models.layers import CrossbarLayer

_KNOWN = "torch.nn.", "crossbar_sim.", "builtins"


def has_own_code(module: nn.Module) -> bool:
    """Whether a module may use weights in ways that we do not know. Torch's containers and layers do not."""
    if isinstance(module, nn.Bilinear) or "forward" in vars(module):
        return True
    if isinstance(module, CrossbarLayer):
        return module.own_forward
    return not str(getattr(type(module).forward, "__module__", "")).startswith("torch.nn.")


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _names_used_by(method: FunctionType) -> set[str]:
    """The attributes that a method names, or that the plain functions which it calls do."""
    function = inspect.unwrap(method)
    if not isinstance(function, FunctionType):
        return set()
    names = set(_names_in(function.__code__))
    called = [value for name in names if isinstance(value := function.__globals__.get(name), FunctionType)]
    return names.union(*(_names_in(helper.__code__) for helper in called))


@functools.lru_cache(maxsize=1024)
def _methods(kind: type) -> dict[str, set[str]]:
    written = [base for base in kind.__mro__ if not str(base.__module__).startswith(_KNOWN)]
    names = {name for base in written for name in vars(base) if not name.startswith("__")}
    found = {name: inspect.getattr_static(kind, name) for name in names}
    return {name: _names_used_by(method) for name, method in found.items() if isinstance(method, FunctionType)}


def methods_that_name(kind: type, attributes: set[str]) -> set[str]:
    """The methods that the user's classes give ``kind``, whose code names one of ``attributes``."""
    return {name for name, used in _methods(kind).items() if used & attributes}
