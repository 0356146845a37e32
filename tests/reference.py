"""Slow, plain float64 versions of the fast paths. They work in volts, siemens and amperes."""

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
    """The output of a plain ``Crossbar`` without read noise, and what one ADC code adds to each column."""
    hardware, ranges, device = array.hardware, array.calibration, array.hardware.device
    positive, negative = (np.float64(g) for g in array.conductances)
    shrink = factors(ranges.input_outliers, len(positive))
    volts = quantise(np.float64(x) / shrink, hardware.dac_bits, ranges.dac_range) * hardware.v_read / ranges.dac_range
    amperes = 0
    for first in range(0, len(positive), hardware.tile[0]):
        rows = slice(first, first + hardware.tile[0])
        difference = volts[..., rows] @ positive[rows] - volts[..., rows] @ negative[rows]
        amperes = amperes + quantise(difference, hardware.adc_bits, array.adc_full_scale)

    peaks = np.abs(array.weights * shrink[:, None]).max(axis=0 if hardware.column_scales else None)
    peaks = peaks * factors(ranges.output_outliers, positive.shape[1])
    per_ampere = ranges.gain * peaks * ranges.dac_range / hardware.v_read / (device.g_on - device.g_off)
    code = array.adc_full_scale / (2 ** (hardware.adc_bits - 1) - 1) if hardware.adc_bits else 0
    return amperes * per_ampere + ranges.offset + (0 if array.bias is None else array.bias), abs(code * per_ampere)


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
