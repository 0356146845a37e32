"""Wiring planes of devices to their converters, as the hardware says."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import mapping, seeds
from crossbar_sim.converters import IDEAL, Converter
from crossbar_sim.convolution import Convolution
from crossbar_sim.effects import Telegraph
from crossbar_sim.hardware import Hardware
from crossbar_sim.packing import Term
from crossbar_sim.programming import Programmed
from crossbar_sim.reader import Reader

Floats = NDArray[np.float32]


def connect(
    conductances: Floats,
    hardware: Hardware,
    convolution: Convolution,
    dac: Converter,
    adcs: Sequence[Converter] = (),
    *,
    gains: ArrayLike = 1.0,
    offsets: ArrayLike = 0.0,
    noise: tuple[Programmed, int] | None = None,
) -> Reader:
    """A reader of ``conductances`` through an ADC for each slice, or ideal ones. ``noise`` is whose, and its seed."""
    terms, telegraph = [], None
    for route in mapping.routes(hardware):
        term = Term(mapping.matrix(conductances, route, hardware), adcs[route.slice] if adcs else IDEAL, route.weight)
        if noise and noise[0].read_variance.any():
            term = term._replace(variances=mapping.variances(conductances, noise[0].read_variance, route, hardware))
        if noise and noise[0].traps.size:
            term = term._replace(traps=_traps(conductances, noise[0], route, hardware))
            (effect,) = (effect for effect in hardware.all_effects if isinstance(effect, Telegraph))
            rate = 1 / effect.filled + 1 / effect.empty
            telegraph = seeds.derive(noise[1], "telegraph"), rate, 1 / effect.empty / rate
        terms.append(term)
    less = mapping.offset(hardware)
    return Reader(
        terms, convolution, hardware.tile[0], dac, gains=gains, offsets=offsets, less=less, telegraph=telegraph
    )


def _traps(
    conductances: Floats, programmed: Programmed, route: mapping.Route, hardware: Hardware
) -> tuple[NDArray[np.int64], Floats]:
    planes, places = np.divmod(programmed.traps, conductances[0].size)
    signs = np.select([planes == route.plane, planes == route.minus], [-1, 1])
    depths = conductances.take(programmed.traps) * programmed.trap_depths * signs * mapping.per_siemens(hardware)
    return places[signs != 0], depths[signs != 0].astype(np.float32)
