"""From a grid's axes to the hardware at each point."""

import dataclasses
import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from crossbar_sim import presets
from crossbar_sim.effects import Effect
from crossbar_sim.hardware import Hardware
from crossbar_sim.support import kinds
from crossbar_sim.support.settings import Part

MOST_POINTS = 20_000
OTHER_AXES = "remedy", "digital", "fold_batchnorm"  # which are not of the hardware
TILE = "rows", "columns"

Axes = dict[str, tuple[Any, ...]]
Label = bool | int | float | str


def axes(grid: Mapping[str, Any]) -> Axes:
    """Each axis's values, by name. Nested tables, which is how TOML reads ``StuckAt.on``, give dotted names."""
    found: Axes = {}
    targets: list[list[str]] = []
    for name, given in _flattened(grid):
        if isinstance(given, str) or not isinstance(given, Collection):
            raise ValueError(f"grid: {name} must be a list of values, got {given!r}")
        if not 1 <= len(given) <= MOST_POINTS:
            raise ValueError(f"grid: {name} must have from 1 to {MOST_POINTS:,} values, got {len(given):,}")
        found[name] = tuple(map(_plain, given))
        if len({label(value) for value in found[name]}) < len(given):
            raise ValueError(f"grid: {name} has the same value twice")
        for path in _paths(name):
            if path in targets:
                raise ValueError(f"grid: {'.'.join(path)} is set by two axes")
            targets.append(path)
    return found


def _flattened(grid: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, given in grid.items():
        if isinstance(given, Mapping) and given:
            yield from _flattened(given, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", given


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _paths(name: str) -> list[list[str]]:
    return [target.strip().split(".") for target in name.split(",")]


def label(value: Any) -> Label:
    """A value as it appears in tables and plots."""
    if isinstance(value, Label):
        return value
    if isinstance(value, Part):
        fields = value.to_table()
        return fields.pop("kind") + str(label(fields))
    if isinstance(value, Mapping):
        return "(" + ", ".join(f"{name}={label(item)}" for name, item in value.items()) + ")"
    if isinstance(value, tuple | list) and value:
        return ("x" if isinstance(value[0], int) else " + ").join(str(label(item)) for item in value)
    return "none" if value is None or isinstance(value, tuple | list) else str(value)


def hardware_at(base: Hardware, point: Mapping[str, Any]) -> Hardware:
    """``base`` with one value of each axis. All are set before any is checked, as one may need another."""
    table = base.to_table()
    effects = kinds.subclasses(Effect)
    changes = [(path, value) for name, value in point.items() for path in _paths(name)]
    # Wholes go before their parts: a device before its fields, and the list of effects before any one of them.
    for (head, *rest), value in sorted(changes, key=lambda change: (len(change[0]), change[0][0] in effects)):
        if head in effects:
            table["effects"] = _with_effect(table["effects"], head, rest, value)
        elif head not in (fields := [field.name for field in dataclasses.fields(base)]):
            close = difflib.get_close_matches(head, [*fields, *effects, *OTHER_AXES], 1)
            names = [*fields, *OTHER_AXES, *sorted(name for name in effects if not name.startswith(kinds.USER))]
            hint = f"Did you mean {close[0]}?" if close else f"Expected one of {names}"
            raise ValueError(f"{head} is neither a field of Hardware nor an effect. {hint}")
        elif head == "tile":
            table[head] = _tile(table[head], rest, value)
        else:
            old = presets.device(table[head]) if head == "device" and isinstance(table[head], str) else table[head]
            table[head] = _with(old, rest, value)
    swept = dict.fromkeys(head for (head, *_), _ in changes)
    implied = {name: value for name, value in Hardware._implied(swept).items() if name not in swept}
    return type(base).from_table(table | implied if base.scaling == "balanced" else table)


def _with(old: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    table = old.to_table() if isinstance(old, Part) else {} if old in (None, "none") else old
    if not isinstance(table, dict):
        raise ValueError(f"{old!r} has no field {path[0]}")
    return table | {path[0]: _with(table.get(path[0]), path[1:], value)}


def _tile(old: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value if isinstance(value, tuple) else (value, value)
    if (side := ".".join(path)) not in TILE:
        raise ValueError(f"tile has {' and '.join(TILE)}, but no {side}")
    return [value if name == side else size for name, size in zip(TILE, old, strict=False)]


def _with_effect(effects: Any, kind: str, path: list[str], value: Any) -> list[Any]:
    """``effects`` with the one of this kind changed, added or removed."""
    if not isinstance(effects, tuple | list) or not all(isinstance(effect, Part | dict) for effect in effects):
        raise ValueError(f"effects must be a list of effects, got {effects!r}")
    tables = [effect.to_table() if isinstance(effect, Part) else effect for effect in effects]
    same, others = ([table for table in tables if (table.get("kind") == kind) is wanted] for wanted in (True, False))
    if len(same) > 1:
        raise ValueError(f"the hardware has {len(same)} {kind} effects, so the name is ambiguous: sweep effects")
    if path:
        return [*others, _with(same[0] if same else {"kind": kind}, path, value)]
    if value in (None, "none"):
        return others
    if isinstance(value, Part | dict):
        return [*others, value if isinstance(value, Part) else {"kind": kind} | value]
    names = [f"{kind}.{field.name}" for field in dataclasses.fields(kinds.find(kind, Effect))]
    raise ValueError(f'{kind} takes tables or "none". For numbers, name a field: {" or ".join(names)}')
