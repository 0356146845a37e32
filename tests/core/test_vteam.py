import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from tests import reference

WINDOWS = {
    None: lambda s, v: 1.0,
    xs.Joglekar(2): lambda s, v: 1 - (2 * s - 1) ** 4,
    xs.Biolek(1): lambda s, v: 1 - (s - (v < 0)) ** 2,
    xs.Prodromakis(2, 1.5): lambda s, v: 1.5 * (1 - ((s - 0.5) ** 2 + 0.75) ** 2),
    xs.Kvatinsky(0.1, 0.9, 0.1): lambda s, v: np.exp(-np.exp(((s - 0.9) if v > 0 else (0.1 - s)) / 0.1)),
}
devices = st.builds(
    xs.VTEAM.preset,
    st.sampled_from(["pt-hf-ti", "ferroelectric", "memtorch"]),
    window=st.sampled_from(list(WINDOWS)),
    resistance=st.sampled_from(["linear", "exponential"]),
)
states = st.floats(0, 1)


def pulse(device, overdrive, dose):
    """A voltage past a threshold, and the time in which it moves a device without a window by ``dose``."""
    threshold, k, alpha = (
        (device.v_off, device.k_off, device.alpha_off) if dose > 0 else (device.v_on, device.k_on, device.alpha_on)
    )
    return threshold * (1 + overdrive), dose * device.length / (k * overdrive**alpha)


@given(devices, st.lists(st.floats(-20, 20), min_size=1, max_size=30), st.floats(-14, 3), states)
def test_state_and_resistance_stay_in_bounds(device, volts, log_dt, state):
    current, state = device.simulate(volts, 10**log_dt, state=state)
    assert ((state >= 0) & (state <= 1)).all()
    assert (np.abs(current) <= np.abs(volts) / device.r_on * (1 + 1e-12) + 1e-300).all()
    assert (np.abs(current) >= np.abs(volts) / device.r_off * (1 - 1e-12) - 1e-300).all()


@given(devices, st.lists(states, min_size=1, max_size=20), states)
def test_nothing_moves_between_the_thresholds(device, shares, state):
    volts = np.clip(device.v_on + np.array(shares) * (device.v_off - device.v_on), device.v_on, device.v_off)
    assert (device.simulate(volts, 1e6, state=state).state == state).all()


@given(devices, st.floats(0.2, 3), st.floats(-2, 2), st.floats(0.01, 0.99))
def test_a_pulse_matches_the_integrated_equation(device, overdrive, dose, state):
    volts, seconds = pulse(device, overdrive, dose)
    current, (found,) = device.simulate([volts], seconds, state=state)
    assert found == pytest.approx(
        reference.vteam_state(device, volts, seconds, state, WINDOWS[device.window]), abs=1e-5
    )
    low, high = device.r_on, device.r_off
    ohms = low + (high - low) * found if device.resistance == "linear" else low * (high / low) ** found
    assert current[0] == pytest.approx(volts / ohms)


@given(devices, st.floats(0.2, 3), st.floats(-2, 2), states, st.lists(st.floats(0.01, 1), min_size=2, max_size=20))
def test_splitting_a_pulse_changes_nothing(device, overdrive, dose, state, parts):
    volts, seconds = pulse(device, overdrive, dose)
    split = device.simulate([volts] * len(parts), seconds * np.array(parts) / sum(parts), state=state)
    assert split.state[-1] == pytest.approx(device.simulate([volts], seconds, state=state).state[0], abs=1e-9)


@given(st.sampled_from(list(WINDOWS)), st.sampled_from([1, 2, 3]), st.floats(1.5, 2))
def test_the_loop_is_pinched_and_narrows_with_frequency(window, alpha, volts):
    symmetric = {"v_on": -1, "v_off": 1, "k_on": -1, "k_off": 1, "alpha_on": alpha, "alpha_off": alpha}
    device = xs.VTEAM(r_on=1e3, r_off=1e4, length=1, window=window, **symmetric)
    wave = volts * np.round(np.sin(np.linspace(0, 2 * np.pi, 2001)), 12)
    areas = []
    for hertz in 1, 2, 4, 16:
        current, state = device.simulate(wave, 1 / hertz / 2000, state=0.4)
        assert 0 < state.min() < state.max() < 1
        assert (current[wave == 0] == 0).all()
        assert (np.sign(current) == np.sign(wave)).all()
        areas.append(abs(np.trapezoid(current[:1001], wave[:1001])))
    assert (np.diff(areas) < 0).all()


@pytest.mark.parametrize(
    ("name", "volts", "seconds"),
    [("pt-hf-ti", 1, 0.248), ("pt-hf-ti", -1, 0.179e-9), ("memtorch", 1, 122e-9), ("memtorch", -1, 4.69e-12)],
)
def test_switching_times(name, volts, seconds):
    start = float(volts < 0)
    state = xs.VTEAM.preset(name).simulate(np.full(2000, volts), seconds / 1000, state=start).state
    assert np.argmax(state == 1 - start) + 1 == pytest.approx(1000, rel=0.005)


def test_arrays_equal_single_devices(rng):
    device = xs.VTEAM.preset("memtorch", window=xs.Biolek())
    volts, start = rng.normal(0, 0.15, (50, 3, 1)), rng.random(400)
    whole = device.simulate(volts, 1e-9, state=start, every=7)
    assert whole.state.shape == (8, 3, 400)
    one = device.simulate(volts[:, 2, 0], 1e-9, state=start[399])
    np.testing.assert_array_equal(whole.current[:, 2, 399], one.current[[*range(6, 50, 7), 49]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"voltage": [np.nan]}, "voltage must be finite"),
        ({"dt": -1}, "dt must not be negative"),
        ({"dt": [1, 2, 3]}, "dt"),
        ({"state": 1.5}, "state must lie"),
        ({"every": 0}, "every"),
        ({"voltage": np.ones((2, 3)), "state": np.zeros(4)}, "state has shape"),
    ],
)
def test_bad_waveforms_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        xs.VTEAM.preset("pt-hf-ti").simulate(**{"voltage": [1.0, 1.0], "dt": 1e-3} | arguments)
