"""Fit VTEAM to noisy sweeps of random devices, and predict a waveform that the fits have not seen."""

import numpy as np

import crossbar_sim as xs
from crossbar_sim import measured

DEVICES, NOISE = 20, 0.01
rng = np.random.default_rng(2024)
time = np.linspace(0, 1, 600)
dt = np.diff(time, prepend=0)
sine, other = 1.8 * np.sin(4 * np.pi * time), 1.05 * np.sin(6 * np.pi * time) + 0.6 * np.sin(14 * np.pi * time)

errors = []
for number in range(DEVICES):
    r_on = 10 ** rng.uniform(2, 5)
    device = xs.VTEAM(
        r_on=r_on,
        r_off=r_on * 10 ** rng.uniform(0.5, 2),
        v_on=-rng.uniform(0.3, 0.9),
        v_off=rng.uniform(0.3, 0.9),
        k_on=-(10 ** rng.uniform(-7.3, -6.3)),
        k_off=10 ** rng.uniform(-7.3, -6.3),
        alpha_on=rng.uniform(1, 4),
        alpha_off=rng.uniform(1, 4),
        length=10e-9,
        resistance="linear" if number % 2 else "exponential",
    )
    current = device.simulate(sine, dt, state=0.3).current * rng.normal(1, NOISE, time.shape)
    fit = measured.fit_vteam(measured.Sweep(time, sine, current))
    true = device.simulate(other, dt, state=0.3).current
    errors.append(np.linalg.norm(fit.predict(time, other).current - true) / np.linalg.norm(true))
    print(f"Device {number:2}: fit error {fit.error:.2%}, prediction error {errors[-1]:.2%}")
print(f"Prediction error: median {np.median(errors):.2%}, worst {max(errors):.2%}")
