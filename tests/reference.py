"""Slow, plain float64 versions of the fast paths. They work in volts, siemens and amperes."""

from itertools import product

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


def off_the_dacs_boundaries(array, x):
    """``x`` in float32, moved so that no input lies where float32 and float64 would round it to different codes."""
    if array.hardware.dac_bits is None:
        return np.float32(x)
    step = array.calibration.dac_range / (2 ** (array.hardware.dac_bits - 1) - 1)
    step = step * factors(array.calibration.input_outliers, x.shape[-1])
    codes = np.rint(x / step)
    return np.float32((codes + np.clip(x / step - codes, -0.45, 0.45)) * step)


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
    amperes = slack = 0
    for first, (worth, volts), part in product(range(0, g.shape[1], hardware.tile[0]), pulses, range(slices)):
        rows = slice(first, first + hardware.tile[0])
        planes = g[part::slices]
        if hardware.mapping == "differential" and hardware.subtraction == "analog":
            planes = [planes[0] - planes[1]]
        for sign, plane in zip((1, -1), planes, strict=False):
            current = volts[..., rows] @ plane[rows]
            doubt = np.abs(volts[..., rows]).sum(axis=-1, keepdims=True) * np.abs(plane).max() * FIXED_POINT_ERROR
            low, code, high = (quantise(current + n * doubt, hardware.adc_bits, full_scales[part]) for n in (-1, 0, 1))
            weight = worth * digits[part] / digits.sum()
            amperes = amperes + sign * weight * code
            slack = slack + weight * (high - low + FLOAT_ERROR * np.abs(code))
    if hardware.mapping == "offset":
        slack = 2 * slack
        amperes = 2 * amperes - (device.g_on + device.g_off) * hardware.v_read * drive.sum(axis=-1, keepdims=True)

    scales = (peaks if hardware.column_scales else peaks.max()) * factors(ranges.output_outliers, g.shape[2])
    gains = ranges.gain * scales * per_ampere
    y = amperes * gains + ranges.offset + (0 if array.bias is None else array.bias)
    return y, slack * np.abs(gains) + FLOAT_ERROR * np.abs(y).max()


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
