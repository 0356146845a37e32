"""The points of a grid: which make sense, and what each asks for."""

import json
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from crossbar_sim.hardware import MATRIX_FIELDS, Hardware
from crossbar_sim.studies import grid, remedies
from crossbar_sim.support.settings import explain


class Point(NamedTuple):
    """One value of each axis."""

    labels: dict[str, grid.Label]
    hardware: Hardware
    options: dict[str, Any]  # of ``convert``
    remedy: str


class Points(NamedTuple):
    """The points to run, with the last axis varying fastest; and why each of the others is skipped."""

    valid: list[Point]
    skipped: dict[str, str]


def key(labels: Mapping[str, Any]) -> str:
    """What a journal calls a point. It stays the same when axes grow or change places."""
    return json.dumps({name: _as_float(value) for name, value in labels.items()}, sort_keys=True)


def _as_float(value: Any) -> Any:
    return float(value) if type(value) is int and abs(value) < 2**53 else value


def _options(values: Mapping[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if "fold_batchnorm" in values:
        if not isinstance(values["fold_batchnorm"], bool):
            raise ValueError("fold_batchnorm must be true or false")
        options["fold_batchnorm"] = values["fold_batchnorm"]
    if "digital" in values:
        given = values["digital"]
        options["digital"] = [] if given in (None, "none") else list(given) if isinstance(given, tuple) else [given]
        if not all(isinstance(name, str) for name in options["digital"]):
            raise ValueError('digital must be the name or pattern of a module, a list of those, or "none"')
    return options


def _point(base: Hardware, values: Mapping[str, Any], costs: bool) -> Point:
    hardware = grid.hardware_at(base, {name: value for name, value in values.items() if name not in grid.OTHER_AXES})
    remedy = str(values.get("remedy")).lower()
    if changes := remedies.named(remedy).hardware:
        hardware = hardware.replace(**{**MATRIX_FIELDS, **changes} if "scaling" in changes else changes)
    if costs and None in (hardware.dac_bits, hardware.adc_bits):
        raise ValueError("costs needs dac_bits and adc_bits: an ideal converter has no cost")
    return Point({name: grid.label(value) for name, value in values.items()}, hardware, _options(values), remedy)


def of(base: Hardware, axes: grid.Axes, costs: bool) -> Points:
    """All combinations. One that is refused is skipped, unless it has a value that no point can have."""
    valid, refused = [], []
    for combination in product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        try:
            valid.append(_point(base, values, costs))
        except ValueError as error:
            refused.append(({name: grid.label(value) for name, value in values.items()}, explain(error)))

    usable = {pair for point in valid for pair in point.labels.items()}
    skipped = {}
    for labels, reason in refused:
        where = ", ".join(f"{name} = {label}" for name, label in labels.items())
        if not (valid and usable.issuperset(labels.items())):
            raise ValueError(f"grid: at {where}: {reason}" if where else reason)
        skipped[where] = reason
    return Points(valid, skipped)
