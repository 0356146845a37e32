"""Copying a function that a user has set on a module, such as a wrapped ``forward``.

``copy.deepcopy`` leaves functions as they are. One that refers to the model would then go on using the float weights of
the original, from within the copy.
"""

import copy
from collections.abc import Iterator
from functools import partial, update_wrapper
from itertools import chain
from types import CellType, FunctionType, MethodType
from typing import Any

from torch import nn


def _held_by(value: Any) -> Iterator[Any]:
    if isinstance(value, MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, FunctionType):
        yield from (cell.cell_contents for cell in value.__closure__ or () if cell != CellType())
        yield from (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
        named = (value.__globals__.get(name) for name in value.__code__.co_names)
        yield from (one for one in named if not isinstance(one, FunctionType))  # other functions are libraries' too


def _reaches(value: Any, parts: set[int], visited: frozenset[int] = frozenset()) -> bool:
    if id(value) in parts:
        return True
    return id(value) not in visited and any(_reaches(one, parts, visited | {id(value)}) for one in _held_by(value))


def _parts(model: nn.Module) -> set[int]:
    return set(map(id, chain(model.modules(), model.parameters(), model.buffers())))


def refers_to(value: Any, model: nn.Module) -> bool:
    """Whether ``value`` is a function that holds on to a module or a tensor of ``model``."""
    return isinstance(value, FunctionType | MethodType | partial) and _reaches(value, _parts(model))


def copied(value: Any, model: nn.Module, memo: dict[int, Any]) -> Any:
    """``value``, referring to the copies of ``model``'s parts that a deep copy with ``memo`` makes."""
    if not refers_to(value, model):
        return copy.deepcopy(value, memo)
    parts = _parts(model)
    functions: dict[int, FunctionType] = {}

    def again(one: Any) -> Any:
        if id(one) in parts:
            return copy.deepcopy(one, memo)
        if not _reaches(one, parts):
            return one
        if isinstance(one, MethodType):
            return MethodType(again(one.__func__), again(one.__self__))
        if isinstance(one, partial):
            keywords = {name: again(item) for name, item in one.keywords.items()}
            return partial(again(one.func), *map(again, one.args), **keywords)
        return functions.get(id(one)) or function_again(one)

    def function_again(old: FunctionType) -> FunctionType:
        named = {name: old.__globals__.get(name) for name in old.__code__.co_names}
        moved = {name: one for name, one in named.items() if not isinstance(one, FunctionType) and _reaches(one, parts)}
        # Cells that hold nothing of the model stay shared, so that the function's counters and flags go on working.
        own = [cell != CellType() and _reaches(cell.cell_contents, parts) for cell in old.__closure__ or ()]
        cells = tuple(CellType() if is_own else cell for is_own, cell in zip(own, old.__closure__ or (), strict=True))
        scope = dict(old.__globals__) if moved else old.__globals__
        new = functions[id(old)] = FunctionType(old.__code__, scope, closure=cells)
        update_wrapper(new, old)
        scope.update({name: again(one) for name, one in moved.items()})
        for is_own, cell, old_cell in zip(own, cells, old.__closure__ or (), strict=True):
            if is_own:
                cell.cell_contents = again(old_cell.cell_contents)
        new.__defaults__ = tuple(map(again, old.__defaults__ or ())) or None
        new.__kwdefaults__ = {name: again(one) for name, one in (old.__kwdefaults__ or {}).items()} or None
        return new

    return again(value)
