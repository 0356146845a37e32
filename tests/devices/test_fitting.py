import numpy as np
import pytest

import crossbar_sim as xs
from crossbar_sim import measured

TIME = np.linspace(0, 1, 400)
SINE = 1.8 * np.sin(4 * np.pi * TIME)
OTHER = 1.05 * np.sin(6 * np.pi * TIME) + 0.6 * np.sin(14 * np.pi * TIME)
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
    assert prediction_error(fit, device, polarity) < 0.02
    assert (fit.polarity, fit.device.resistance) == (polarity, device.resistance)
    assert fit.error == pytest.approx(0.01, rel=0.3)
    assert not any("poor" in note for note in fit.notes)
    assert any("k_on" in note for note in fit.notes) == (device.k_on == -80)  # it switches in under a nanosecond


def test_magnitudes_under_a_compliance_limit():
    limit = 0.7 * np.abs(trace(DEVICE, SINE)).max()
    sweep = measured.Sweep(TIME, SINE, np.abs(trace(DEVICE, SINE)).clip(max=limit))
    fit = measured.fit_vteam(sweep, compliance=limit)
    assert prediction_error(fit, DEVICE) < 0.02
    assert "magnitudes" in fit.notes[0]


def test_a_diode_is_called_a_poor_fit():
    fit = measured.fit_vteam(measured.Sweep(TIME[::4], SINE[::4], -1e-9 * np.sinh(6 * SINE[::4])))
    assert 0.1 < fit.error <= fit.resistor_error
    assert "reversed" in fit.notes[0]
    assert "poor fit" in fit.notes[1]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ((TIME, np.abs(SINE), np.abs(SINE)), "needs both"),
        ((TIME[:9], SINE[:9], SINE[:9]), "needs 20 samples"),
        ((TIME, SINE, 0 * SINE), "needs 20 samples"),
        ((0 * TIME, SINE, SINE), "time stands still"),
        ((-TIME, SINE, SINE), "time goes back"),
        ((TIME, SINE, SINE[1:]), "one value for each sample"),
    ],
)
def test_sweeps_that_cannot_be_fitted(sweep, message):
    with pytest.raises(ValueError, match=message):
        measured.fit_vteam(measured.Sweep(*sweep))


def test_a_real_rectifying_device_gets_its_true_error(data_folder):
    sweep = measured.read_sweep(measured.read_table(data_folder / "memristor" / "iv-srtio3" / "r10um_-2V_4.csv"))
    fit = measured.fit_vteam(sweep, log=False)
    volts = fit.polarity * sweep.voltage
    current = fit.polarity * fit.device.simulate(volts, np.diff(sweep.time, prepend=0), state=fit.state).current
    assert fit.error == pytest.approx(np.sqrt(np.mean((current - sweep.current) ** 2) / np.mean(sweep.current**2)))
    assert "poor fit" in fit.notes[0]
