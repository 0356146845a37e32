"""Slow, plain float64 versions of the fast paths. They work in volts, siemens and amperes."""

from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.integrate import solve_ivp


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


def read(array, x):
    """The output of a plain ``Crossbar`` without read noise, and the most that one ADC code adds to each column."""
    hardware, ranges, device = array.hardware, array.calibration, array.hardware.device
    g, span, slices = np.float64(array.conductances), device.g_on - device.g_off, hardware.slices
    shrink = factors(ranges.input_outliers, g.shape[1])
    peaks = np.abs(array.weights * shrink[:, None]).max(axis=0)
    drive = quantise(np.float64(x) / shrink, hardware.dac_bits, ranges.dac_range) / ranges.dac_range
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
    full_scales = np.broadcast_to(ranges.adc_range, slices) / peaks.max() / per_ampere
    digits = 2.0 ** ((hardware.slice_bits or 0) * np.arange(slices)[::-1])
    amperes = 0
    for first, (worth, volts), part in product(range(0, g.shape[1], hardware.tile[0]), pulses, range(slices)):
        rows = slice(first, first + hardware.tile[0])
        currents = [volts[..., rows] @ plane[rows] for plane in g[part::slices]]
        if hardware.mapping == "differential" and hardware.subtraction == "analog":
            currents = [currents[0] - currents[1]]
        for sign, current in zip((1, -1), currents, strict=False):
            code = quantise(current, hardware.adc_bits, full_scales[part])
            amperes = amperes + sign * worth * digits[part] / digits.sum() * code
    if hardware.mapping == "offset":
        amperes = 2 * amperes - (device.g_on + device.g_off) * hardware.v_read * drive.sum(axis=-1, keepdims=True)

    scales = (peaks if hardware.column_scales else peaks.max()) * factors(ranges.output_outliers, g.shape[2])
    gains = ranges.gain * scales * per_ampere
    code = full_scales.max() / (2 ** (hardware.adc_bits - 1) - 1) if hardware.adc_bits else 0
    return amperes * gains + ranges.offset + (0 if array.bias is None else array.bias), abs(code * gains)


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
