"""Arrays whose conductances were measured, and not written by the simulator."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import balancing, mapping, writing
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.programmed import Programmed
from crossbar_sim.programming.scales import Scales
from crossbar_sim.support import checks, immutable

Floats = NDArray[np.float32]

MOST_SIEMENS = 1.0  # more is certainly in another unit


def planes(positive: ArrayLike, negative: ArrayLike | None) -> Floats:
    """Both planes, checked. A missing one has no devices."""
    first = checks.finite("the conductances", positive, np.float32)
    second = np.zeros_like(first) if negative is None else checks.finite("the conductances", negative, np.float32)
    if first.ndim != 2 or not first.size or second.shape != first.shape:
        raise ValueError(f"conductances must have one shape (rows, columns), got {first.shape} and {second.shape}")
    both = np.array([first, second])
    if not 0 <= both.min() <= both.max() <= MOST_SIEMENS:
        raise ValueError(f"conductances must be from 0 to 1 siemens, got {both.min():g} to {both.max():g}")
    return immutable.sealed(both)


def _check(hardware: Hardware) -> None:
    writes = [type(effect).__name__ for effect in hardware.effects if effect.stage < Stage.AGE]
    writes += [type(hardware.device).__name__] * bool(hardware.device.measured_stages())
    writes += [name for name in ("write", "error_feedback", "slice_bits") if getattr(hardware, name)]
    if writes:
        raise ValueError(f"{writes[0]} describes how devices are written, but these conductances were measured")
    if hardware.mapping != "differential":
        raise ValueError('measured conductances need mapping = "differential". Leave out the negative ones if need be')
    if hardware.adc_bits and not hardware.adc_bound:
        raise ValueError("measured conductances are not calibrated, so adc_bits needs adc_bound. Or set it to None")


def program(conductances: Floats, hardware: Hardware, seed: int) -> Programmed:
    """The array that takes volts and gives amperes."""
    _check(hardware)
    product = Product.of(conductances[0] - conductances[1], None, None)
    calibration = Calibration(dac_range=hardware.v_read)
    by_tile = -(-product.shape[0] // hardware.tile[0]), product.shape[1]
    dac = mapping.dac_of(hardware, calibration, gains=None)
    scales = Scales(
        dac, balancing.adcs_of(hardware, balancing.fixed_limits(hardware, dac, by_tile)), np.ones(0, np.float32)
    )
    scales = scales.with_weights(np.full(by_tile, hardware.device.g_on - hardware.device.g_off))
    written = writing.hold(conductances, hardware, seed)
    array = Programmed.of(product, hardware, calibration, seed, scales=scales, aims=None, written=written)
    return replace(array, measured=conductances)
