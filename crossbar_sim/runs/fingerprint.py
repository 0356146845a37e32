"""A digest of models, data and code that is the same in every process, to tell a changed study from a resumed one.

A pickle will not do: it names functions without their code, and holds memory addresses.
"""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = tuple(
    folder + os.sep for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
)
_PLAIN = type(None), bool, int, float, complex, str, bytes


def fingerprint(value: Any) -> str:
    """Covers all that ``value`` holds, and the user's own code with the globals that it names.

    Installed libraries count by name alone, as do objects that cannot be pickled, such as open files.
    """
    digest, stack = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, Any]] = {}  # holding each object keeps its address from being used again
    while stack:
        item = stack.pop()
        digest.update(f"<{type(item).__name__}>".encode())
        if type(item) in _PLAIN:
            digest.update(repr(item).encode())
        elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
            digest.update(f"{item.dtype}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
        elif id(item) in seen:
            digest.update(str(seen[id(item)][0]).encode())
        else:
            if type(item) is not tuple:  # whether equal tuples are one object is the compiler's choice
                seen[id(item)] = len(seen), item
            parts = _parts(item)
            stack += [*parts, len(parts)]
    return digest.hexdigest()


def _parts(item: Any) -> list[Any]:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    if torch and isinstance(item, torch.Tensor):
        flat = item.detach().cpu().to_dense().clone(memory_format=torch.contiguous_format).view(-1)
        return [str(item.dtype), tuple(item.shape), flat.view(torch.uint8).numpy()]
    if type(item) in (tuple, list):
        return list(item)
    if type(item) is dict:
        return list(item.items())
    if isinstance(item, set | frozenset):
        return sorted(map(fingerprint, item))
    if isinstance(item, ModuleType):
        return [item.__name__]
    if isinstance(item, CodeType):
        return [item.co_code, item.co_consts, item.co_names]
    if isinstance(item, FunctionType):
        cells = item.__closure__ or ()
        if _is_library(item.__globals__.get("__name__")):
            return [item.__module__, item.__qualname__, *cells]
        return [item.__code__, item.__defaults__, item.__kwdefaults__, *cells, *_globals(item)]
    if isinstance(item, CellType):
        return [] if item == CellType() else [item.cell_contents]
    if isinstance(item, type):
        own = [base for base in item.__mro__ if not _is_library(base.__module__)]
        return [item.__qualname__, *(pair for base in own for pair in vars(base).items() if _is_written(*pair))]
    if isinstance(item, property):
        return [item.fget]
    if isinstance(item, staticmethod | classmethod):
        return [item.__func__]
    try:
        reduced = item.__reduce_ex__(4)
    except Exception:
        return []
    return [reduced] if isinstance(reduced, str) else [list(x) if isinstance(x, Iterator) else x for x in reduced]


def _is_written(name: str, value: Any) -> bool:
    """Whether a class's attribute is the user's, and not bookkeeping that Python or a library added."""
    return isinstance(value, FunctionType) or not (
        name.startswith("__") or name in ("_abc_impl", "_name_arguments", "_kind")
    )


def _is_library(name: str | None) -> bool:
    if (name or "").partition(".")[0] in ("crossbar_sim", *sys.stdlib_module_names):
        return True
    return (getattr(sys.modules.get(name or ""), "__file__", None) or "").startswith(_LIBRARIES)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _globals(function: FunctionType) -> list[Any]:
    """What a function names in its own module, and in the user's other modules that it names."""
    names = sorted(name for name in set(_names(function.__code__)) if not name.startswith("__"))

    def named(space: Mapping[str, Any]) -> list[Any]:
        return [space[name] for name in names if name in space]

    found = named(function.__globals__)
    modules = [value for value in found if isinstance(value, ModuleType) and not _is_library(value.__name__)]
    return found + [value for module in modules for value in named(vars(module))]
