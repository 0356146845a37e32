"""The memdiode against its equations, solved by SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize

import crossbar_sim as xs
from crossbar_sim.kernels import series

DEVICE = xs.Memdiode()


def published_current(h, volts, ohms=0.0, beta=0.308):
    """With the published parameters, in which h is 1 when on."""
    i0, alpha, rs = (off + h * (on - off) for off, on in ((1.8e-6, 1.23e-3), (3, 3.8), (117, 256)))

    def diodes(u):
        return i0 * (math.expm1(beta * alpha * u) - math.expm1((beta - 1) * alpha * u))

    return diodes(
        optimize.brentq(lambda u: u + (rs + ohms) * diodes(u) - volts, -abs(volts) - 1, abs(volts) + 1, xtol=1e-15)
    )


def published_speed(h, volts):
    return (1 - h) * math.exp(volts / 0.0899) / 1.796e6 - h * math.exp(-volts / 0.1905) / 132


@given(st.floats(0, 1), st.floats(-30, 30), st.floats(0.02, 0.98))
def test_the_current_solves_its_equation(state, volts, beta):
    found = DEVICE.replace(beta=beta).current(np.array(state), np.array(volts))
    assert found == pytest.approx(published_current(1 - state, volts, beta=beta), rel=1e-9, abs=1e-16)


@given(st.floats(0, 1), st.floats(-1.6, 1.6), st.floats(1e-3, 10))
def test_a_pulse_integrates_the_state(state, volts, seconds):
    solved = integrate.solve_ivp(
        lambda _, h: published_speed(h, volts), (0, seconds), [1 - state], rtol=1e-8, atol=1e-10
    )
    assert DEVICE.pulse(np.array(state), np.array(volts), np.array(seconds)) == pytest.approx(
        1 - solved.y[0, -1], abs=1e-6
    )


def test_behind_a_resistor_the_state_feels_only_the_devices_voltage():
    volts = 3 * np.sin(np.linspace(0, 2 * np.pi, 40))
    h, expected = 0.0, []
    for source in volts:

        def speed(_, h, source=source):
            return published_speed(h[0], source - 500 * published_current(min(max(h[0], 0), 1), source, 500))

        h = min(max(integrate.solve_ivp(speed, (0, 0.1), [h], "LSODA", rtol=1e-6, atol=1e-9).y[0, -1], 0), 1)
        expected.append(published_current(h, source, 500))
    current, _ = series.drive_memdiode(DEVICE.parameters(), volts, np.full(40, 0.1), 500.0, 1.0)
    np.testing.assert_allclose(current, expected, rtol=0.02, atol=1e-8)


@pytest.mark.parametrize(
    "device",
    [DEVICE, DEVICE.replace(v_on=-1.0, v_off=0.8, slope_on=0.003), DEVICE.replace(slope_on=0.5, slope_off=0.5)],
)
def test_write_verify_reaches_the_whole_window_in_a_finite_time(device, rng):
    targets = np.append(rng.uniform(device.g_off, device.g_on, 1000), device.g_on)
    result = xs.WriteVerify(k_spread=0.1, pulse_noise=0.05).program(device, targets)
    assert result.converged.all()
    assert result.duration.max() < 10


def test_a_crossbar_reads_along_its_curve():
    hardware = xs.Hardware.preset("naive", device=DEVICE, dac_bits=16, adc_bits=None, tune=False)
    x = np.linspace(-1, 1, 9)[:, None]
    y = xs.Crossbar([[1.0]], hardware, calibration=x)(x)
    pair = np.array([published_current(1, volts) - published_current(0, volts) for volts in 0.3 * x[:, 0]])
    np.testing.assert_allclose(y[:, 0], pair / pair[-1], atol=1e-4)
    ohmic = hardware.replace(device=DEVICE.replace(curved_reads=False), effects=[xs.Wires(0, 0)])
    np.testing.assert_allclose(xs.Crossbar([[1.0]], ohmic, calibration=x)(x), x, atol=1e-4)
    assert xs.Hardware.from_toml(hardware.to_toml()) == hardware


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.Hardware(device=DEVICE, v_read=0.2), "Give both the same"),
        (lambda: xs.Hardware.ideal(device=DEVICE), "an ideal DAC.*curved_reads = false"),
        (lambda: xs.Hardware(device=DEVICE, effects=[xs.Wires(1, 1)]), "Wires.*curved_reads = false"),
        (lambda: xs.Hardware.for_device(DEVICE.replace(v_read=1.0)), "would switch"),
        (lambda: DEVICE.replace(v_off=1.0), "opposite signs"),
        (lambda: DEVICE.replace(i0_on=1e-7), "must fall"),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
