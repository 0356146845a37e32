"""Wiring planes of devices to their converters, as the hardware says."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects.wires import Coupling
from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels import rectified
from crossbar_sim.reading import path, routes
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
    coupling: Coupling | None = None,
    seed: int | None = None,
) -> Packing:
    """Connect ``conductances`` to an ADC for each slice, or to ideal ones if none are given.

    ``coupling`` says how much of each device's noise gets through the wires. With the array's ``seed``, the converters
    have the errors that its effects give them, and the rows follow the devices' I-V curve.
    """
    sums = routes.routes(hardware)
    converters = [adcs[route.slice] if adcs else Adc() for route in sums]
    if seed is not None and any(effect.acts_on_reads for effect in hardware.all_effects):
        _, inputs, outputs = conductances.shape
        errors = path.read_path(hardware, seed, adcs=(len(sums), -(-inputs // hardware.tile[0]), outputs))
        dac = path.dac_with_errors(dac, errors, hardware.v_read)
        converters = [path.adc_with_errors(adc, number, errors, dac) for number, adc in enumerate(converters)]

    coupling = coupling or Coupling(alone=conductances, together=conductances)
    variance = noise.variance
    terms = []
    for route, adc in zip(sums, converters, strict=True):
        term = Term(matrix=routes.matrix(conductances, route, hardware), adc=adc, weight=route.weight)
        if variance.any():
            term = term._replace(variances=routes.variances(coupling.alone, variance, route, hardware))
        if term.variances is not None and coupling.together is not coupling.alone:
            together = routes.variances(coupling.together, variance, route, hardware)
            term = term._replace(cancelling=cancelling(term.variances, together, hardware.tile[0]))
        if noise.traps.size:
            term = term._replace(traps=_traps(coupling, noise, route, hardware))
        terms.append(term)
    offset = routes.digital_offset(hardware)
    return Packing(terms, convolution, tile_rows=hardware.tile[0], dac=dac, digital_offset=offset)


def cancelling(alone: NDArray, together: NDArray, tile_rows: int) -> Floats:
    """The ``c`` of each tile column for which ``x^2 @ alone - c (x @ alone)^2`` is right when all inputs are equal.

    Rows that are driven together raise their columns' voltage, which leaves less across each device. ``alone`` and
    ``together`` are what each entry adds to a sum of squares, such as a variance or a power, in those two cases.
    """
    tiles = np.arange(0, len(alone), tile_rows)
    apart, joint = (np.add.reduceat(each, tiles, dtype=np.float64) for each in (alone, together))
    return np.divide(apart - joint, apart**2, out=np.zeros_like(apart), where=apart > 1e-30).astype(np.float32)


def kept_positive(conductances: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The means of reads in which no device goes below zero, and their variances relative to ``conductances``."""
    if variance.max() < rectified.NEGLIGIBLE**2:
        return conductances, variance
    gains, variances = rectified.moments(variance.ravel())
    gains = gains.reshape(variance.shape)
    return np.multiply(gains, conductances, out=gains if gains.ndim else None), variances.reshape(variance.shape)


def _traps(coupling: Coupling, noise: DeviceNoise, route: Route, hardware: Hardware) -> TrapDepths:
    planes, places = np.divmod(noise.traps, coupling.alone[0].size)
    signs = np.select([planes == route.plane, planes == route.minus], [-1, 1])
    factors = noise.trap_depths * signs * routes.per_siemens(hardware)
    alone, together = ((each.take(noise.traps) * factors)[signs != 0].astype(np.float32) for each in coupling)
    return TrapDepths(places[signs != 0], alone, together - alone)
