"""From weights to target conductances, and from conductances to the sums that ADCs convert.

Conductances are (planes, inputs, outputs): a plane for each slice, the most significant first. Differential mapping
has twice as many, all the positive ones and then all the negative.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware

Floats = NDArray[np.float32]


class Mapping(NamedTuple):
    """Weights as fractions of the conductance range, and how to get them back."""

    fractions: Floats
    scales: Floats  # for each column, the weight that a fraction of 1 stands for
    peak: float  # the largest weight


class Route(NamedTuple):
    """One analog sum: a plane's currents, less those of another plane if it is given."""

    plane: int
    minus: int | None
    slice: int
    weight: float  # in the digital sum


def normalise(weights: Floats, hardware: Hardware, headroom: Floats | float = 1.0) -> Mapping:
    """Scale the largest weight, of the layer or of each column, to ``1 / headroom``."""
    peaks = np.maximum(weights.max(axis=0), -weights.min(axis=0))
    scales = (peaks if hardware.column_scales else np.full_like(peaks, peaks.max())) * headroom
    return Mapping(np.divide(weights, np.where(scales > 0, scales, 1), order="C"), scales, float(peaks.max()) or 1.0)


def targets(fractions: Floats, hardware: Hardware) -> Floats:
    """The conductances that stand for ``fractions``, in siemens."""
    device, bits, slices = hardware.device, hardware.slice_bits, hardware.slices
    if hardware.mapping == "offset":
        shares = fractions[None] * np.float32(0.5) + np.float32(0.5)
    else:  # one device holds the weight's size, and the other stays off
        shares = np.empty((2, *fractions.shape), np.float32)
        np.maximum(fractions, 0, out=shares[0])
        np.subtract(shares[0], fractions, out=shares[1])
    if bits:
        codes = np.rint(shares * np.float64(2 ** (bits * slices) - 1)).astype(np.int32)
        digits = [codes >> bits * place & 2**bits - 1 for place in reversed(range(slices))]
        shares = np.stack(digits, 1, dtype=np.float32).reshape(-1, *fractions.shape) / np.float32(2**bits - 1)
    shares *= device.g_on - device.g_off
    shares += device.g_off
    return shares


def routes(hardware: Hardware) -> list[Route]:
    """The analog sums of one row of tiles."""
    base, slices = 2 ** (hardware.slice_bits or 1), hardware.slices
    weights = [base**place * (base - 1) / (base**slices - 1) for place in reversed(range(slices))]
    if hardware.mapping == "offset":
        return [Route(index, None, index, 2 * weight) for index, weight in enumerate(weights)]
    if hardware.subtraction == "analog":
        return [Route(index, slices + index, index, weight) for index, weight in enumerate(weights)]
    sides = (0, 1), (slices, -1)
    return [Route(first + index, None, index, sign * w) for first, sign in sides for index, w in enumerate(weights)]


def offset(hardware: Hardware) -> float:
    """The fraction that the routes add to every weight, and that digital logic takes off again."""
    return 1 + 2 * hardware.device.g_off * per_siemens(hardware) if hardware.mapping == "offset" else 0.0


def per_siemens(hardware: Hardware) -> float:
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
    """The inverse of ``targets``."""
    first, *rest = routes(hardware)
    total = matrix(conductances, first, hardware)
    if rest or offset(hardware):
        total *= first.weight
        total += sum(route.weight * matrix(conductances, route, hardware) for route in rest) - offset(hardware)
    return total
