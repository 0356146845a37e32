"""Published devices and chips, against values worked out from their sources' formulas."""

import numpy as np
import pytest
from scipy import stats

import crossbar_sim as xs

DAY = 86_400


def written(device, share, age=0):
    """20,000 devices that were written to ``share`` of the window, in uS; and the array."""
    weights = np.append(np.full(20_000, share), 1)[None]
    array = xs.Crossbar(weights, xs.Hardware.ideal(device=device, scaling="matrix", age=age))
    return 1e6 * np.float64(array.conductances[0][0, :-1]), array


def read_deviation(array):
    """In uS, over all the devices."""
    y = array(np.ones((2, 1)))[:, :-1]
    return np.std(y[0] - y[1]) / np.sqrt(2) * 1e6 * (array.hardware.device.g_on - array.hardware.device.g_off)


@pytest.mark.parametrize(
    ("device", "age", "mean", "deviation"),
    [
        (xs.HermesPCM(), 0, 10.35, 0.9910),
        (xs.HermesPCM(devices=1), 0, 5.175, 0.8653),
        (xs.AgeingWanRRAM(r_off=1e12), 0, 20, 2.0229),
        (xs.AgeingWanRRAM(r_off=1e12), 1, 20, 2.0229),
        (xs.AgeingWanRRAM(r_off=1e12), DAY, 20, 3.9090),
        (xs.AgeingWanRRAM(r_off=1e12), 2 * DAY, 20, 3.9291),
        (xs.CmoRRAM(), 0, 48.595, 0.05275),
        (xs.CmoRRAM(acceptance=0.02), DAY, 47.583, 1.0509),
        (xs.SONOS(), 0, 4, 0.09837),
        (xs.SONOS(), 5 * DAY, 3.9246, 0.1692),
    ],
)
def test_the_middle_of_the_window(device, age, mean, deviation):
    found, _ = written(device, 0.5, age)
    assert found.mean() == pytest.approx(mean, rel=0.01)
    assert found.std() == pytest.approx(deviation, rel=0.02)


def test_hermes_drifts_and_flickers():
    (fresh, array), (old, _) = (written(xs.HermesPCM(), 0.5, age) for age in (0, DAY))
    exponents = np.log(fresh / old) / np.log(1 + DAY / 300)
    assert [exponents.mean(), exponents.std()] == pytest.approx([0.0564, 0.0090], rel=0.02)
    assert read_deviation(array) == pytest.approx(10.4 * 0.01671 * np.sqrt(np.log(300 / 1024e-9)), rel=0.03)


def test_read_noise_of_cmo_and_sonos():
    each = 0.0277316 * np.log10([48.595, 9.0]) * np.sqrt(np.log(1 / 2e-6))
    assert read_deviation(written(xs.CmoRRAM(), 0.5)[1]) == pytest.approx(np.hypot(*each), rel=0.02)
    assert read_deviation(written(xs.SONOS(), 0.5)[1]) == pytest.approx(
        12.58 * (1 - np.exp(-800 / 215.4)) / 200, rel=0.02
    )


@pytest.mark.parametrize("name", ["pcm", "pcm-hermes", "rram-cmo", "rram-wan-ageing", "sonos"])
def test_a_chip_keeps_its_write_error_as_it_ages_and_stays_positive(name):
    device = xs.presets.device(name)
    assert xs.Hardware.from_toml(xs.Hardware(device=name).to_toml()).device == device
    (fresh, _), (old, array) = (written(device, 0.5, age) for age in (0, DAY))
    assert np.corrcoef(fresh, old)[0, 1] > 0.03
    assert np.min(array.conductances) >= 0


def test_frozen_noise_is_drawn_once_for_each_age():
    quiet, frozen = (xs.PCM(read_noise=noise) for noise in (False, "frozen"))
    hour, day = (written(frozen, 0.5, age)[0] / written(quiet, 0.5, age)[0] - 1 for age in (3600, DAY))
    assert hour.std() == pytest.approx(0.0088 / 0.5**0.65 * np.sqrt(np.log(3620 / 500e-9)), rel=0.02)
    assert abs(np.corrcoef(hour, day)[0, 1]) < 0.03
    assert read_deviation(written(frozen, 0.5)[1]) == 0


def test_a_narrower_pcm_window_is_the_same_device_scaled_down():
    whole, narrow = (written(xs.PCM(r_on=ohms, r_off=ohms * 1e6), 0.5, DAY)[0] for ohms in (40e3, 100e3))
    np.testing.assert_allclose(narrow, 0.4 * whole, rtol=1e-4)
    assert written(xs.PCM(r_on=100e3, g_max=25e-6), 0.5)[0].std() == pytest.approx(0.6096, rel=0.02)
    assert xs.Hardware.from_toml('format = 1\ndevice = {kind = "PCM", r_on = 1e5}').device.g_max == 25e-6


def test_read_noise_takes_no_device_below_zero(rng):
    hardware = xs.Hardware.ideal(effects=[xs.ReadNoise(1.0)])
    reads = xs.Crossbar.from_conductances([[1e-4]], hardware=hardware)(np.ones((50_000, 1))) / 1e-4
    rectified = np.maximum(stats.norm(1, 1).rvs(1_000_000, rng), 0)
    assert [reads.mean(), reads.std()] == pytest.approx([rectified.mean(), rectified.std()], rel=0.012)


def test_short_term_noise_grows_as_the_root_of_the_conductance():
    hardware = xs.Hardware.ideal(device=xs.GenericDevice(), effects=[xs.ShortTermNoise(0.02)])
    reads = xs.Crossbar.from_conductances([[1e-4, 25e-6]], hardware=hardware)(np.ones((20_000, 1)))
    np.testing.assert_allclose(reads.std(axis=0), [2e-6, 1e-6], rtol=0.02)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.Hardware(device="rram-wan-ageing", age=3600), "age = 3600.0 s was not measured"),
        (lambda: xs.Hardware(device="sonos", age=6 * DAY), "up to 432000 s"),
        (lambda: xs.Hardware(device=xs.SONOS(r_on=1 / 16e-6), age=DAY), "only up to 9 uS"),
        (lambda: xs.Hardware(device="rram-cmo", age=0.5), "starts at 1 s"),
        (lambda: xs.Hardware(device="rram-cmo", effects=[xs.Drift(0.1)]), "already include relaxation"),
        (lambda: xs.CmoRRAM(acceptance=0.01), "acceptance = 0.01"),
        (lambda: xs.CmoRRAM(r_off=1e6), "outside the fitted"),
        (lambda: xs.HermesPCM(devices=1, r_on=50e3), "outside the fitted"),
        (lambda: xs.PCM(g_max=10e-6), "outside the fit"),
    ],
)
def test_what_lies_outside_a_fit_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_standard_model_errs_as_it_does_in_aihwkit(rng):
    weights, x = rng.normal(0, 0.246, (512, 512)), rng.uniform(-1, 1, (200, 512))
    array, exact = xs.Crossbar(weights, xs.Hardware.preset("standard"), calibration=xs.Calibration(1.0)), x @ weights
    errors = [np.linalg.norm(array.aged(age)(x) - exact, axis=1).mean() for age in (0, 3600, DAY, 365 * DAY)]
    np.testing.assert_allclose(
        100 * np.divide(errors, np.linalg.norm(exact, axis=1).mean()), [13.5, 14.1, 15.7, 19.7], atol=1
    )


@pytest.mark.parametrize("name", xs.presets.CHIP_NAMES)
def test_a_chips_name_works_in_files_and_commands(name, command, tmp_path):
    preset = xs.Hardware.preset(name)
    assert xs.Hardware.from_toml(f'preset = "{name.upper()}"\nadc_bits = 5') == preset.replace(adc_bits=5)
    assert xs.studies.Study.from_toml(f'hardware = "{name}"').hardware == preset
    command("device", name, "--out", tmp_path)
    assert xs.Hardware.load(tmp_path / "hardware.toml") == preset
