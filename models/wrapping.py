"""Making a module's methods run through its ``scopes.Scope``, in a way that survives copies and pickles.

As with layers, a module gets a subclass of its class, under the same name. Wrappers that were set on the module itself
would refer back to it, and a chip's memory would then wait for the garbage collector.
"""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch import fx, nn

from crossbar_sim import pickles
from crossbar_sim.models import closures, registry
from crossbar_sim.models.watch import WATCH

SCOPE = "crossbar_scope"  # the attribute of a module that holds its scope


def wrap(module: nn.Module, methods: frozenset[str]) -> nn.Module:
    """Wrap these methods of the module's class, in place."""
    if isinstance(module, fx.GraphModule):
        _wrap_traced(type(module))
    else:
        registry.recast(module, lambda kind: _subclass(kind, methods))
    claim_root(module)
    return module


def claim_root(module: nn.Module) -> None:
    """If ``module`` is a whole chip, tell its watch so. A copy's does not know."""
    if watch := vars(module).get(WATCH):
        watch.root = module


def _wrapped(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def scoped(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(method, self, *args, **kwargs)
        scope = vars(self).get(SCOPE)  # a slice of a Sequential has its class, but no scope
        return scope.run(self, name, call) if scope else call()

    return scoped


def _state_dict_methods(base: Any) -> dict[str, Any]:
    """With these, a whole chip keeps its watch in its ``state_dict``."""

    def save(self: nn.Module, destination: Any, prefix: str, keep_vars: bool) -> None:
        base._save_to_state_dict(self, destination, prefix, keep_vars)
        if watch := vars(self).get(WATCH):
            watch.save_state(destination, prefix)

    def load(self: nn.Module, state_dict: Any, prefix: str, *rest: Any) -> None:
        if watch := vars(self).get(WATCH):
            watch.load_state(state_dict, prefix, errors=rest[-1])
        base._load_from_state_dict(self, state_dict, prefix, *rest)

    return {"_save_to_state_dict": save, "_load_from_state_dict": load}


@functools.lru_cache(maxsize=1024)
def _subclass(base: Any, methods: frozenset[str]) -> type:
    def reduce(self: nn.Module, protocol: int) -> Any:
        users = registry.users_class(base)
        return pickles.restore, ("scoped module", users, users is not base, methods), self.__getstate__()

    def set_state(self: nn.Module, state: dict[str, Any]) -> None:
        base.__setstate__(self, state)
        claim_root(self)

    members = {name: _wrapped(name, inspect.getattr_static(base, name)) for name in methods if hasattr(base, name)}
    members |= _state_dict_methods(base) | {"__reduce_ex__": reduce, "__setstate__": set_state}
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__, "__doc__": base.__doc__}
    return type(base)(base.__name__, (base,), members | names)


def blank_module(users_class: type, is_layer: bool, methods: frozenset[str]) -> nn.Module:
    """For pickle, which cannot find a class that was made at run time."""
    return object.__new__(_subclass(type(registry.blank_layer(users_class)) if is_layer else users_class, methods))


def _wrap_traced(kind: Any) -> None:
    """A module from ``torch.fx`` has a class of its own already, and makes its code and its copies from its graph."""
    (base,) = kind.__bases__

    def recompile(self: fx.GraphModule) -> Any:
        code = base.recompile(self)
        kind.forward = _wrapped("forward", kind.forward)
        return code

    def deep_copy(self: fx.GraphModule, memo: dict[int, Any]) -> nn.Module:
        twin = base.__deepcopy__(self, memo)
        ours = {name: value for name, value in vars(self).items() if name in (SCOPE, WATCH, "folded_norms")}
        vars(twin).update(copy.deepcopy(ours, memo))
        return wrap(twin, frozenset())

    def reduce(self: fx.GraphModule, protocol: int) -> Any:
        return pickles.restore, ("traced module", *base.__reduce__(self))

    members = {"recompile": recompile, "__deepcopy__": deep_copy, "__reduce_ex__": reduce}
    for name, member in (members | _state_dict_methods(base) | {"forward": _wrapped("forward", kind.forward)}).items():
        setattr(kind, name, member)


def unpickle_traced(rebuild: Callable[..., nn.Module], arguments: tuple[Any, ...]) -> nn.Module:
    return wrap(rebuild(*arguments), frozenset())


class OwnFunction:
    """Stands in for a function that the user has set on a module, such as a wrapped ``forward``."""

    def __init__(self, module: nn.Module, name: str, function: Callable[..., Any]) -> None:
        self.module = module
        self.name = name
        self.__wrapped__ = function  # through this name, ``inspect`` finds its signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        scope = vars(self.module)[SCOPE]
        return scope.run(self.module, self.name, functools.partial(self.__wrapped__, *args, **kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.restore, ("own function", self.module, self.name, self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, Any]) -> "OwnFunction":
        root = vars(self.module)[SCOPE].watch.root
        function = closures.copied(self.__wrapped__, self.module if root is None else root, memo)
        return OwnFunction(copy.deepcopy(self.module, memo), self.name, function)
