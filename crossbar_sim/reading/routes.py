"""Which planes of devices feed which ADCs, and what each ADC's codes count for in the digital sum.

Conductances are (planes, inputs, outputs): a plane for each slice, the most significant first. Differential mapping
has twice as many, all the positive ones and then all the negative.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware

Floats = NDArray[np.float32]


class Route(NamedTuple):
    """One analog sum: a plane's currents, less those of the plane ``minus`` if there is one."""

    plane: int
    minus: int | None
    slice: int
    weight: float  # in the digital sum


def routes(hardware: Hardware) -> list[Route]:
    """The analog sums of one row of tiles."""
    slices = hardware.slices
    base = 2 ** (hardware.slice_bits or 1)
    weights = dict(enumerate(base**place * (base - 1) / (base**slices - 1) for place in reversed(range(slices))))
    if hardware.mapping == "offset":
        return [Route(plane=n, minus=None, slice=n, weight=2 * weight) for n, weight in weights.items()]
    if hardware.subtraction == "analog":
        return [Route(plane=n, minus=slices + n, slice=n, weight=weight) for n, weight in weights.items()]
    positive = [Route(plane=n, minus=None, slice=n, weight=weight) for n, weight in weights.items()]
    return positive + [Route(plane=slices + n, minus=None, slice=n, weight=-weight) for n, weight in weights.items()]


def digital_offset(hardware: Hardware) -> float:
    """The fraction that the routes add to every weight, and that digital logic takes off again."""
    return 1 + 2 * hardware.device.g_off * per_siemens(hardware) if hardware.mapping == "offset" else 0.0


def per_siemens(hardware: Hardware) -> float:
    """One siemens as a fraction of the nominal range of conductance."""
    return 1 / (hardware.device.g_on - hardware.device.g_off)


def matrix(conductances: Floats, route: Route, hardware: Hardware) -> Floats:
    """What a route multiplies by, in units of the conductance range."""
    own = conductances[route.plane]
    signed = own.copy() if route.minus is None else own - conductances[route.minus]
    signed *= per_siemens(hardware)
    return signed


def variances(conductances: Floats, relative: Floats, route: Route, hardware: Hardware) -> Floats:
    """The variance of ``matrix``, given each device's variance relative to its squared conductance."""

    def of(plane: int) -> Floats:
        each = conductances[plane] * per_siemens(hardware)
        each *= each
        each *= relative[plane] if relative.ndim else relative
        return each.astype(np.float32, copy=False)

    total = of(route.plane)
    return total if route.minus is None else np.add(total, of(route.minus), out=total)


def fractions(conductances: Floats, hardware: Hardware) -> Floats:
    """The weights that all routes together stand for, as fractions of the largest that the devices can hold."""
    first, *rest = routes(hardware)
    total = matrix(conductances, first, hardware)
    if rest or digital_offset(hardware):
        total *= first.weight
        others = sum(route.weight * matrix(conductances, route, hardware) for route in rest)
        total += others - digital_offset(hardware)
    return total
