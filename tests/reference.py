"""Slow, plain float64 versions of the fast paths. They work in volts, siemens and amperes."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.integrate import solve_ivp

FIXED_POINT_ERROR = 0.55 / 2**15  # of the largest entry: half a step, and a little for float32
FLOAT_ERROR = 2e-6


def quantise(values, bits, limit):
    if bits is None:
        return values
    top = 2 ** (bits - 1) - 1
    return np.clip(np.rint(values / limit * top), -top, top) * limit / top


def factors(outliers, count):
    dense = np.ones(count)
    for index, factor in outliers:
        dense[index] = factor
    return dense


def digital_side(array):
    """The numbers that digital logic holds. Those of one scale for a matrix are worked out afresh."""
    hardware, ranges, (inputs, outputs) = array.hardware, array.calibration, array.weights.shape
    by_tile = np.ones((-(-inputs // hardware.tile[0]), outputs))
    if hardware.scaling == "matrix" or array.programmed.scales.tiles is None:
        shrink = factors(ranges.input_outliers, inputs)
        peaks = np.abs(array.weights * shrink[:, None]).max(axis=0)
        scales = (peaks if hardware.column_scales else peaks.max()) * factors(ranges.output_outliers, outputs)
        limits = [one / peaks.max() * by_tile for one in ranges.adc_ranges(hardware.slices)]
        centres, common = np.zeros(inputs), np.zeros(inputs)
    else:
        chosen = array.programmed.scales
        shrink = np.ones(inputs) if chosen.dac.gains is None else 1 / np.float64(chosen.dac.gains)
        scales, limits = np.float64(chosen.weights), [adc.limit * by_tile for adc in chosen.adcs]
        centres, common = (np.zeros(inputs) if one is None else one for one in (chosen.dac.centres, chosen.common))
    trims = array.programmed.trims
    return SimpleNamespace(
        shrink=shrink,
        centres=centres,
        common=common,
        adc_limits=limits,
        scales=ranges.gain * scales * by_tile,
        trims=by_tile if trims.gains is None else trims.gains,
        offsets=ranges.offset + centres @ array.weights + (0 if trims.offsets is None else trims.offsets),
    )


def off_the_dacs_boundaries(array, x):
    """``x`` in float32, moved so that no input lies where float32 and float64 would round it to different codes."""
    if array.hardware.dac_bits is None:
        return np.float32(x)
    digital = digital_side(array)
    step = array.calibration.dac_range / (2 ** (array.hardware.dac_bits - 1) - 1) * digital.shrink
    levels = (x - digital.centres) / step
    codes = np.rint(levels)
    return np.float32((codes + np.clip(levels - codes, -0.45, 0.45)) * step + digital.centres)


def assert_reads(array, x):
    """Each output is the reference's, but for one ADC code from each conversion that lies on a boundary."""
    x = off_the_dacs_boundaries(array, x)
    wanted, slack = read(array, x)
    np.testing.assert_array_less(np.abs(array(x) - wanted), slack + 1e-30)


def read(array, x):
    """The output of a plain ``Crossbar`` without read noise, and how far rounding may take each value from that.

    A tile's current is uncertain by half a step of 16-bit fixed point on each row. Only a current so near to the
    boundary between two ADC codes may give either.
    """
    hardware, ranges, device = array.hardware, array.calibration, array.hardware.device
    g, span, slices = np.float64(array.conductances), device.g_on - device.g_off, hardware.slices
    digital = digital_side(array)
    converted = quantise((np.float64(x) - digital.centres) / digital.shrink, hardware.dac_bits, ranges.dac_range)
    drive = converted / ranges.dac_range
    pulses = [(1, drive * hardware.v_read)]
    if hardware.bit_serial:
        top = 2 ** (hardware.dac_bits - 1) - 1
        sizes = np.rint(np.abs(drive) * top).astype(int)
        bits = range(hardware.dac_bits - 1)
        pulses = [(2**bit / top, np.sign(drive) * (sizes // 2**bit % 2) * hardware.v_read) for bit in bits]
    for effect in hardware.effects:
        if v0 := getattr(effect, "v0", None):
            pulses = [(w, hardware.v_read * np.sinh(v / v0) / np.sinh(hardware.v_read / v0)) for w, v in pulses]

    per_ampere = ranges.dac_range / hardware.v_read / span
    digits = 2.0 ** ((hardware.slice_bits or 0) * np.arange(slices)[::-1])
    y = slack = 0
    for tile, first in enumerate(range(0, g.shape[1], hardware.tile[0])):
        rows = slice(first, first + hardware.tile[0])
        amperes = unsure = 0
        for (worth, volts), part in product(pulses, range(slices)):
            planes, full_scale = g[part::slices], digital.adc_limits[part][tile] / per_ampere
            if hardware.mapping == "differential" and hardware.subtraction == "analog":
                planes = [planes[0] - planes[1]]
            for sign, plane in zip((1, -1), planes, strict=False):
                current = volts[..., rows] @ plane[rows]
                doubt = np.abs(volts[..., rows]).sum(axis=-1, keepdims=True) * np.abs(plane).max() * FIXED_POINT_ERROR
                low, code, high = (quantise(current + n * doubt, hardware.adc_bits, full_scale) for n in (-1, 0, 1))
                weight = worth * digits[part] / digits.sum() * digital.trims[tile]
                amperes = amperes + sign * weight * code
                unsure = unsure + weight * (high - low + FLOAT_ERROR * np.abs(code))
        if hardware.mapping == "offset":
            driven = hardware.v_read * drive[..., rows].sum(axis=-1, keepdims=True)
            amperes, unsure = 2 * amperes - (device.g_on + device.g_off) * driven, 2 * unsure
        y = y + amperes * digital.scales[tile] * per_ampere
        slack = slack + unsure * np.abs(digital.scales[tile]) * per_ampere

    common = converted * digital.shrink * digital.common
    y = y + common.sum(axis=-1, keepdims=True) + digital.offsets + (0 if array.bias is None else array.bias)
    slack = slack + 2 * FIXED_POINT_ERROR * np.abs(common).sum(axis=-1, keepdims=True)
    return y, slack + FLOAT_ERROR * np.abs(y).max()


def patches(x, convolution):
    """Channels-last images as (images, *output size, kernel positions * channels)."""
    axes = tuple(range(1, x.ndim - 1))
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(convolution.kernel, convolution.dilation, strict=True)]
    windows = sliding_window_view(np.pad(x, [(0, 0), *convolution.padding, (0, 0)]), spans, axes)
    steps = [1, *convolution.stride, 1, *convolution.dilation]
    taken = np.moveaxis(windows[tuple(slice(None, None, step) for step in steps)], len(axes) + 1, -1)
    return taken.reshape(*taken.shape[: len(axes) + 1], -1)


def vteam_state(device, volts, seconds, state, window=lambda state, volts: 1.0):
    """The state after a constant voltage, by integrating the model's equation."""
    if device.v_on <= volts <= device.v_off:
        return state
    k, threshold, alpha = (
        (device.k_off, device.v_off, device.alpha_off) if volts > 0 else (device.k_on, device.v_on, device.alpha_on)
    )
    speed = k / device.length * (volts / threshold - 1) ** alpha

    def slope(_, s):
        return [speed * seconds * window(np.clip(s[0], 0, 1), volts)]

    return float(np.clip(solve_ivp(slope, (0, 1), [state], rtol=1e-9, atol=1e-12).y[0, -1], 0, 1))
