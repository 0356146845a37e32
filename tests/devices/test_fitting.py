import numpy as np
import pytest

import crossbar_sim as xs
from crossbar_sim import measured
from tests.devices.lab import Cell, triangle

TIME = np.linspace(0, 1, 400)
SINE = 1.8 * np.sin(4 * np.pi * TIME)
OTHER = 1.05 * np.sin(6 * np.pi * TIME) + 0.6 * np.sin(14 * np.pi * TIME)
COARSE = np.array([0, 0.1, 0.5, 1, 1.5, 1, 0.5, 0.1, 0, -0.1, -0.5, -1, -1.5, -1, -0.5, -0.1, 0])
DEVICE = xs.VTEAM(
    r_on=2e3, r_off=6e4, v_on=-0.6, v_off=0.8, k_on=-1e-7, k_off=2e-7, alpha_on=2, alpha_off=1.5, length=10e-9
)


def trace(device, volts, polarity=1):
    return polarity * device.simulate(polarity * volts, np.diff(TIME, prepend=0), state=0.3).current


def prediction_error(fit, device, polarity=1):
    true = trace(device, OTHER, polarity)
    return np.linalg.norm(fit.predict(TIME, OTHER).current - true) / np.linalg.norm(true)


@pytest.mark.parametrize(
    ("device", "polarity"),
    [
        (DEVICE, 1),
        (DEVICE.replace(resistance="exponential", window=xs.Biolek()), -1),
        (xs.VTEAM.preset("pt-hf-ti"), 1),
    ],
)
def test_a_fit_to_a_noisy_trace_predicts_another_waveform(device, polarity):
    noisy = trace(device, SINE, polarity) * np.random.default_rng(0).normal(1, 0.01, TIME.shape)
    fit = measured.fit_vteam(measured.Sweep(TIME, SINE, noisy), window=device.window)
    # A device that jumps within one sample has its threshold only bracketed, so one predicted sample may be wrong.
    assert prediction_error(fit, device, polarity) < (0.05 if device.k_on == -80 else 0.02)
    assert (fit.polarity, fit.device.resistance) == (polarity, device.resistance)
    assert fit.fitted_error == pytest.approx(0.01, rel=0.3)
    assert not any("poor" in note for note in fit.notes)
    for name in "r_on", "r_off", "v_on", "v_off":
        assert name in fit.open or getattr(fit.device, name) == pytest.approx(getattr(device, name), rel=0.1)
    assert not {"r_on", "r_off", "v_off", "k_off"} & set(fit.open)
    assert "k_on" in fit.open or device.k_on != -80  # that one switches in under a nanosecond


def test_magnitudes_under_a_compliance_limit():
    limit = 0.7 * np.abs(trace(DEVICE, SINE)).max()
    sweep = measured.Sweep(TIME, SINE, np.abs(trace(DEVICE, SINE)).clip(max=limit))
    for fit in measured.fit_vteam(sweep), measured.fit_vteam(sweep, compliance=limit):
        assert prediction_error(fit, DEVICE) < 0.02
        assert "magnitudes" in fit.notes[0]


def test_a_memdiode_behind_a_resistor_is_found_and_chosen(rng):
    device = xs.Memdiode()
    volts = triangle(2.2, -2.2, 0.04, cycles=2)
    behind = device.replace(rs_on=device.rs_on + 100, rs_off=device.rs_off + 100)
    state, amperes = np.array(1.0), []
    for source in volts:  # small explicit steps, in which the state feels only the device's own voltage
        for _ in range(40):
            state = device.pulse(state, source - 100 * behind.current(state, source), 0.1 / 40)
        amperes.append(behind.current(state, source) * rng.normal(1, 0.005))
    result = measured.import_sweep(measured.Sweep(0.1 * np.arange(len(volts)), volts, amperes, series_resistance=100))
    found = result.hardware.device
    assert result.chosen.error < 0.015 < 0.05 < result.fits[0].error
    assert found.v_read == result.hardware.v_read == 0.1
    for name in "i0_on", "i0_off", "alpha_off", "rs_on", "beta", "slope_on", "slope_off":
        assert name in result.chosen.open or getattr(found, name) == pytest.approx(getattr(device, name), rel=0.15)
    other = 1.6 * np.sin(np.linspace(0, 9, 200))
    true, predicted = (each.simulate(other, 0.05, state=1.0).current for each in (device, found))
    assert np.linalg.norm(predicted - true) < 0.03 * np.linalg.norm(true)


def test_a_cycle_is_scored_by_a_fit_that_has_not_seen_it():
    volts = triangle(1.5, -1.5, 0.05)
    amperes = [Cell(r_on=ohms).measure(volts) for ohms in (5e3, 7e3)]
    fit = measured.fit_vteam(measured.Sweep(None, np.tile(volts, 2), np.concatenate(amperes)))
    at_the_peaks = fit.held_out[[30, 30 + len(volts)]]
    assert at_the_peaks == pytest.approx([1.5 / 7e3, 1.5 / 5e3], rel=0.02)  # each is predicted to be like the other
    assert fit.error > 1.5 * fit.fitted_error


def test_dynamics_that_do_not_fit_are_not_written():
    volts = triangle(1.5, -1.5, 0.05)
    amperes = Cell().measure(volts) * (1 + 0.6 * np.sin(9 * volts) ** 2 * (np.abs(volts) > 0.35))
    result = measured.import_sweep(measured.Sweep(None, volts, amperes))
    assert [fit.good for fit in result.fits] == [False, False]
    assert "poor fit" in result.fits[0].notes[0]
    assert "measured window alone" in result.notes[-1]
    assert type(result.hardware.device) is xs.GenericDevice
    assert (result.hardware.device.r_on, result.hardware.device.r_off) == pytest.approx((5e3, 2e5))


def test_without_times_the_speeds_are_open():
    fit = measured.fit_vteam(measured.Sweep(None, SINE, trace(DEVICE, SINE)))
    assert {"k_on", "k_off"} <= set(fit.open)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ((TIME[:101], SINE[:101], trace(DEVICE, SINE)[:101]), "needs both"),
        ((None, COARSE, Cell(v_set=1.1, v_reset=-1.1).measure(COARSE)), "needs 20 samples"),
        ((TIME, SINE, 0 * SINE), "no switching"),
        ((TIME, SINE, 1e-9 * np.sinh(6 * SINE)), "no switching"),
        ((0 * TIME, SINE, trace(DEVICE, SINE)), "time stands still"),
        ((-TIME, SINE, SINE), "time goes back"),
        ((TIME, SINE, SINE[1:]), "one value for each sample"),
    ],
)
def test_sweeps_that_cannot_be_fitted(sweep, message):
    with pytest.raises(ValueError, match=message):
        measured.fit_vteam(measured.Sweep(*sweep))


def test_a_real_rectifying_device_gets_its_true_error(data_folder):
    sweep = measured.read_sweep(measured.read_table(data_folder / "memristor" / "iv-srtio3" / "r10um_-2V_4.csv"))
    fit = measured.fit_memdiode(sweep)
    current = fit.device.simulate(sweep.voltage, np.diff(sweep.time, prepend=0), state=fit.state).current
    assert fit.error == pytest.approx(np.sqrt(np.mean((current - sweep.current) ** 2) / np.mean(sweep.current**2)))
    assert fit.error <= 0.04
    assert "poor fit" in measured.fit_vteam(sweep).notes[0]
