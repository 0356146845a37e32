"""Wiring planes of devices to their converters, as the hardware says."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.reading import routes
from crossbar_sim.reading.converters import Adc, Dac
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.packing import Packing, Term, TrapDepths
from crossbar_sim.reading.routes import Route

Floats = NDArray[np.float32]


class DeviceNoise(NamedTuple):
    """How the conductances of an array differ from read to read."""

    variance: Floats = np.zeros((), np.float32)  # relative to the square of each conductance; 0-d if all are alike
    traps: NDArray[np.int64] = np.zeros(0, np.int64)  # the flat index of each device with telegraph noise
    trap_depths: Floats = np.zeros(0, np.float32)  # the share of that device's conductance that its trap takes


NO_NOISE = DeviceNoise()


def connect(
    conductances: Floats,
    hardware: Hardware,
    convolution: Convolution,
    *,
    dac: Dac,
    adcs: Sequence[Adc] = (),
    noise: DeviceNoise = NO_NOISE,
) -> Packing:
    """Connect ``conductances`` to an ADC for each slice, or to ideal ones if none are given."""
    noisy = noise.variance.any()
    terms = [
        Term(
            matrix=routes.matrix(conductances, route, hardware),
            adc=adcs[route.slice] if adcs else Adc(),
            weight=route.weight,
            variances=routes.variances(conductances, noise.variance, route, hardware) if noisy else None,
            traps=_traps(conductances, noise, route, hardware) if noise.traps.size else None,
        )
        for route in routes.routes(hardware)
    ]
    offset = routes.digital_offset(hardware)
    return Packing(terms, convolution, tile_rows=hardware.tile[0], dac=dac, digital_offset=offset)


def _traps(conductances: Floats, noise: DeviceNoise, route: Route, hardware: Hardware) -> TrapDepths:
    planes, places = np.divmod(noise.traps, conductances[0].size)
    signs = np.select([planes == route.plane, planes == route.minus], [-1, 1])
    depths = conductances.take(noise.traps) * noise.trap_depths * signs * routes.per_siemens(hardware)
    return TrapDepths(places[signs != 0], depths[signs != 0].astype(np.float32))
