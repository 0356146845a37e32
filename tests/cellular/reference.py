"""The cell array in plain float64, in volts, ohms and seconds where the product uses scaled units."""

import numpy as np
from scipy import ndimage
from scipy.integrate import solve_ivp

R_ON, R_OFF, M0, K = 100.0, 16e3, 8e3, -1.59e8


def correlate(values, weights, boundary):
    mode = {"zero-flux": "nearest", "periodic": "wrap"}.get(boundary, "constant")
    return ndimage.correlate(values, weights, mode=mode, cval=boundary if mode == "constant" else 0)


def drive(template, x, u, boundary):
    feedback = correlate(np.clip(x, -1, 1), template.a, boundary)
    return feedback + correlate(np.asarray(u, float), template.b, boundary) + template.bias


def euler(template, u, x, *, boundary, step, steps, capacitance=1e-9):
    """The state and the memristance after so many steps with an implicit leak."""
    coupled = np.ndim(template.a) == 4
    x = np.array(x if coupled else np.broadcast_to(x, np.shape(u)), float)
    m = np.full(x.shape, M0)
    for _ in range(steps):
        new = (x + step * (bank_drive if coupled else drive)(template, x, u, boundary)) / (1 + step * M0 / m)
        m = np.sqrt(np.clip(m**2 + 2 * K * x * step * M0 * capacitance, R_ON**2, R_OFF**2))
        x = new
    return x, m


def solve(template, u, x, *, boundary, duration, capacitance):
    """The circuit by ``solve_ivp``, with the charge-controlled memristor dM/dt = k i. M must stay inside its limits."""

    def slopes(_, both):
        volts, ohms = both.reshape(2, *u.shape)
        current = volts / ohms
        return np.ravel([(drive(template, volts, u, boundary) / M0 - current) / capacitance, K * current])

    start = np.ravel([np.broadcast_to(x, u.shape), np.full(u.shape, M0)])
    end = solve_ivp(slopes, (0, duration * M0 * capacitance), start, method="DOP853", rtol=1e-12, atol=1e-12).y[:, -1]
    return end.reshape(2, *u.shape)


def bank_drive(bank, x, u, boundary):
    """The weighted sum of coupled planes, one pair of planes at a time. Arrays are (rows, columns, planes)."""
    sources = np.dstack([np.clip(x, -1, 1), u]).astype(float)
    total = np.zeros(x.shape) + bank.bias
    for plane, templates in enumerate(np.concatenate([bank.a, bank.b], axis=1)):
        for source, template in enumerate(templates):
            total[..., plane] += correlate(sources[..., source], template, boundary)
    return total
