"""From weights to target conductances. ``reading.routes`` says how their planes are ordered, and turns them back."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.scales import Scales
from crossbar_sim.reading.converters import Adc, Dac, top_code

Floats = NDArray[np.float32]


def dac_of(hardware: Hardware, calibration: Calibration, gains: Floats | None) -> Dac:
    """The DAC, with digital ``gains`` on its channels."""
    centres = calibration.profile.input_centres if calibration.profile and gains is not None else None
    exact = not (hardware.dac_bits or hardware.adc_bits or hardware.all_effects)  # then centring would only round
    return Dac(
        top=top_code(hardware.dac_bits),
        limit=calibration.dac_range,
        gains=gains,
        centres=None if exact or centres is None or not centres.any() else centres,
        overflow=hardware.dac_overflow,
        per_vector=hardware.input_scaling == "per-vector",
        serial=hardware.bit_serial,
    )


def scaled(product: Product, hardware: Hardware, calibration: Calibration) -> tuple[Floats, Scales]:
    """The weights as fractions of the conductance range, and the scales that lead back from those.

    The largest weight of the matrix, or of each column, takes the whole range. ``balancing`` has the default mapping.
    """
    weights = product.weights
    gains = None
    if calibration.input_outliers:
        factors = calibration.input_factors(product.channels)
        weights = product.convolution.scale_inputs(weights, factors)
        gains = np.reciprocal(factors)
    peaks = np.maximum(weights.max(axis=0), -weights.min(axis=0))
    peak = float(peaks.max()) or 1.0
    columns = peaks if hardware.column_scales else np.full_like(peaks, peaks.max())
    columns = columns * calibration.output_factors(len(columns))
    limits = [one / peak for one in calibration.adc_ranges(hardware.slices)]
    if hardware.adc_bound:
        limits = [hardware.adc_bound * calibration.dac_range] * hardware.slices

    scales = Scales(
        dac=dac_of(hardware, calibration, gains),
        adcs=[Adc(top=top_code(hardware.adc_bits), limit=limit) for limit in limits],
        columns=columns,
    )
    return scales.divide(weights, hardware.tile[0]), scales


def targets(fractions: Floats, hardware: Hardware) -> Floats:
    """The conductances that stand for ``fractions``, in siemens."""
    if hardware.scaling == "balanced":
        fractions = np.clip(fractions, -1, 1)
    if hardware.mapping == "offset":
        shares = fractions[None] * np.float32(0.5) + np.float32(0.5)
    else:  # one device holds the weight's size, and the other stays off
        shares = np.empty((2, *fractions.shape), np.float32)
        np.maximum(fractions, 0, out=shares[0])
        np.subtract(shares[0], fractions, out=shares[1])
    if hardware.slice_bits:
        shares = _digits(shares, hardware.slice_bits, hardware.slices)
    shares *= hardware.device.g_on - hardware.device.g_off
    shares += hardware.device.g_off
    return shares


def _digits(shares: Floats, bits: int, slices: int) -> Floats:
    """Each plane of ``shares``, rounded and spread over ``slices`` planes of so many bits."""
    codes = np.rint(shares * np.float64(2 ** (bits * slices) - 1)).astype(np.int32)
    largest = 2**bits - 1
    digits = [(codes >> (bits * place)) & largest for place in reversed(range(slices))]
    return np.stack(digits, 1, dtype=np.float32).reshape(-1, *shares.shape[1:]) / np.float32(largest)
