import numpy as np
import pytest

import crossbar_sim as xs

DEVICE = xs.VTEAM.preset("pt-hf-ti")
NOISY = xs.WriteVerify(k_spread=0.1, pulse_noise=0.05)


@pytest.mark.parametrize("name", ["pt-hf-ti", "ferroelectric", "memtorch"])
@pytest.mark.parametrize("resistance", ["linear", "exponential"])
def test_nearly_all_devices_converge_despite_spread_and_noise(name, resistance, rng):
    device = xs.VTEAM.preset(name, resistance=resistance)
    targets = rng.uniform(device.g_off, device.g_on, 50_000)
    result = NOISY.program(device, targets)
    close = np.abs(result.conductance - targets) <= 0.01 * (device.g_on - device.g_off)
    assert close.mean() >= 0.999
    np.testing.assert_array_equal(result.converged, close)
    np.testing.assert_array_equal(result.residual, result.conductance - targets)


@pytest.mark.parametrize("window", [xs.Joglekar(), xs.Biolek(), xs.Prodromakis(), xs.Kvatinsky()])
def test_windowed_devices_converge(window, rng):
    result = NOISY.program(DEVICE.replace(window=window), rng.uniform(DEVICE.g_off, DEVICE.g_on, 2000))
    assert result.converged.mean() > 0.99


def test_the_controller_does_not_know_each_device(rng):
    targets = rng.uniform(2 * DEVICE.g_off, DEVICE.g_on, 5000)
    assert xs.WriteVerify().program(DEVICE, targets).pulses.max() == 1
    for unknown in xs.WriteVerify(k_spread=0.1), xs.WriteVerify(pulse_noise=0.05):
        assert unknown.program(DEVICE, targets).pulses.mean() > 1.5
    assert xs.WriteVerify().program(DEVICE, targets, r_on=80, r_off=3000).pulses.mean() > 1.5


def test_one_pulse_lands_with_the_stated_spread():
    target = 1 / ((DEVICE.r_on + DEVICE.r_off) / 2)
    for field in "k_spread", "pulse_noise":
        result = xs.WriteVerify(max_pulses=1, **{field: 0.1}).program(DEVICE, np.full(50_000, target))
        moved = (DEVICE.r_off - 1 / result.conductance) / (DEVICE.r_off - DEVICE.r_on)
        assert (moved.mean(), moved.std()) == pytest.approx((0.5, 0.05), rel=0.02)


def test_pulse_widths_are_whole_steps(rng):
    result = NOISY.replace(resolution=1e-6).program(DEVICE, rng.uniform(DEVICE.g_off, DEVICE.g_on, 1000))
    steps = result.duration / 1e-6
    np.testing.assert_allclose(steps, np.rint(steps), atol=1e-6)
    assert (np.rint(steps) >= result.pulses).all()
    assert result.converged.all()


def test_it_stops_and_flags_just_the_stuck_and_the_unreachable(rng):
    targets, stuck = rng.uniform(0.2, 0.9, (16, 16)) * DEVICE.g_on, np.zeros((16, 16), bool)
    targets[3, 4], stuck[9, 1] = 2 * DEVICE.g_on, True
    result = NOISY.program(DEVICE, targets, stuck=stuck)
    assert np.argwhere(~result.converged).tolist() == [[3, 4], [9, 1]]
    assert result.pulses.max() <= NOISY.max_pulses
    assert result.conductance[9, 1] == DEVICE.g_off


def test_a_crossbar_reports_writes_that_failed(rng):
    weights = rng.normal(size=(20, 20))
    with pytest.warns(xs.WriteWarning, match="of 800 devices"):
        array = xs.Crossbar(weights, xs.Hardware.ideal(write=NOISY, effects=[xs.StuckAt(0.1, 0)]))
    missed = np.abs(np.subtract(array.conductances, array.targets)) > 0.01 * (DEVICE.g_on - DEVICE.g_off)
    assert array.writes.unconverged == missed.sum() > 0
    assert not (missed & ~array.stuck).any()


@pytest.mark.parametrize("arguments", [{"targets": [-1.0]}, {"r_on": 1e9}, {"initial": np.ones(3)}])
def test_bad_arrays_are_refused(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        NOISY.program(DEVICE, **{"targets": [1e-3, 2e-3]} | arguments)
