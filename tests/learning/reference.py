"""Learning by pulses in plain float64, one pulse at a time, from the published formulas."""

import numpy as np

import crossbar_sim as xs


def shape_of(device, states, up):
    """The factor on the step of the nominal device."""
    shape = device.shape
    bound = device.w_max if up else device.w_min
    if isinstance(shape, xs.ConstantStep):
        return np.ones_like(states)
    if isinstance(shape, xs.SoftBounds):
        return 1 - states / bound
    if isinstance(shape, xs.LinearStep):
        return 1 - (shape.up if up else shape.down) * states / bound
    if isinstance(shape, xs.ExponentialStep):
        z = 2 * shape.scale * states / (device.w_max - device.w_min) + shape.shift
        term = shape.up * np.exp(shape.up_rate * z) if up else shape.down * np.exp(-shape.down_rate * z)
        return np.maximum(1 - term, 0)
    nodes = shape.up if up else shape.down
    return np.interp(states, np.linspace(device.w_min, device.w_max, len(nodes)), nodes)


def pulsed(device, states, count, rng):
    """Nominal devices after ``count`` pulses, which go down if it is negative."""
    states, up = np.array(states, float), count > 0
    step = device.step * (1 + min(device.asymmetry, 0) if up else max(device.asymmetry, 0) - 1)
    for _ in range(abs(count)):
        shape, noise = shape_of(device, states, up), device.pulse_noise * rng.standard_normal(states.shape)
        moved = states + step * (shape + noise if device.additive_noise else shape * (1 + noise))
        states = np.clip(moved, device.w_min, device.w_max)
    return states


def read(x, weights, dac_bits, adc_bits, adc_range, tile_rows):
    """``x @ weights`` with each vector scaled to fill the DAC, and an ADC for each tile."""
    sizes = np.abs(x).max(axis=1, keepdims=True)
    dac_top, adc_top = 2 ** (dac_bits - 1) - 1, 2 ** (adc_bits - 1) - 1
    driven = np.rint(x / sizes * dac_top) / dac_top
    total = 0
    for first in range(0, len(weights), tile_rows):
        sums = driven[:, first : first + tile_rows] @ weights[first : first + tile_rows]
        total += np.clip(np.rint(sums / adc_range * adc_top), -adc_top, adc_top) * adc_range / adc_top
    return total * sizes


def buffered(rule, shape, step, xs_, ds, lr):
    """The weights that TTv2 or AGAD gives on ideal constant steps, if each update is a whole number of them."""
    fast, weights, buffer, means, past = np.zeros((5, *shape))
    signs = np.ones(shape[0])
    period = getattr(rule, "period", None)
    for number, (x, d) in enumerate(zip(xs_, ds, strict=True)):
        fast -= rule.fast_lr * np.outer(signs * x, d)
        if (number + 1) % rule.every:
            continue
        sweep, row = divmod(number // rule.every, shape[0])
        reading = fast[row].copy()
        if period:
            if sweep % period == 0:
                past[row] = means[row]
            means[row] += min(1, 5 / period) * (reading - means[row])
            reading = (reading - past[row]) * (sweep >= period)
        buffer[row] += rule.transfer_lr * lr * shape[0] * rule.every / (rule.granularity * step) * signs[row] * reading
        full = np.abs(buffer[row]) >= 1
        weights[row] += step * np.sign(buffer[row]) * full
        buffer[row, full] = 0
        if rule.chop == 1 or (period and (sweep + 1) % period == 0):
            signs[row] *= -1
    return weights
