"""From weights to target conductances. ``reading.routes`` says how their planes are ordered, and turns them back."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.reading.converters import Adc, Dac, top_code

Floats = NDArray[np.float32]


class Scales(NamedTuple):
    """How an array's inputs, weights and currents are scaled to fit its converters and devices."""

    dac: Dac
    adcs: list[Adc]  # one for each slice, for currents in units of the conductance range
    columns: Floats  # for each column, the weight that the whole conductance range stands for
    peak: float  # the largest weight


def scaled(product: Product, hardware: Hardware, calibration: Calibration) -> tuple[Floats, Scales]:
    """The weights as fractions of the conductance range, and the scales that lead back from those.

    The largest weight of the matrix, or of each column, takes the whole range.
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

    dac_range = calibration.dac_range if hardware.dac_bits else 1.0
    scales = Scales(
        dac=Dac(
            top=top_code(hardware.dac_bits),
            limit=dac_range,
            gains=gains,
            overflow=hardware.dac_overflow,
            serial=hardware.bit_serial,
        ),
        adcs=[
            Adc(top=top_code(hardware.adc_bits), limit=one / peak) for one in calibration.adc_ranges(hardware.slices)
        ],
        columns=columns,
        peak=peak,
    )
    return np.divide(weights, np.where(columns > 0, columns, 1), order="C"), scales


def targets(fractions: Floats, hardware: Hardware) -> Floats:
    """The conductances that stand for ``fractions``, in siemens."""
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
