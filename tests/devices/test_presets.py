import numpy as np
import pytest
from scipy import stats

import crossbar_sim as xs

CELLS = 20_000
SHARES = np.array([0.02, 0.1, 0.3, 0.6, 1.0])
DAY = 86_400.0


def column_of_cells(device, *effects, **fields):
    """``CELLS`` positive devices for each of ``SHARES`` of the window."""
    hardware = xs.Hardware.ideal(device=device, effects=effects, **fields)
    return xs.Crossbar(np.tile(SHARES, (CELLS, 1)), hardware, seed=3)


def follows(samples, cdf):
    return stats.kstest(samples, cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "sigma"),
    [
        ("pcm", lambda g: 0.26348 + 1.9650 * (g / 25) - 1.1731 * (g / 25) ** 2),
        ("rram-milo", lambda g: 4.782321 - 0.009107 * g),
        ("rram-wan", lambda g: 1.053 + 0.2374 * g - 0.01167 * g**2 + 1.536e-4 * g**3),
    ],
)
def test_write_errors_follow_the_published_fits(name, sigma):
    array = column_of_cells(xs.presets.device(name))
    for target, cells in zip(1e6 * array.targets[0][0], 1e6 * array.conductances[0].T, strict=True):
        normal, conducting = stats.norm(target, sigma(target)), cells > 1e-5
        assert 1 - conducting.mean() == pytest.approx(normal.cdf(0), abs=0.008)
        assert follows(cells[conducting], stats.truncnorm(-target / sigma(target), np.inf, target, sigma(target)).cdf)
    assert cells.std() == pytest.approx(sigma(target), rel=0.02)


def test_pcm_drift_exponents_follow_the_fit():
    fresh = column_of_cells(xs.PCM())
    g = fresh.targets[0][0] / 25e-6
    for column, log_g in enumerate(np.log(g)):
        before, after = fresh.conductances[0][:, column], fresh.aged(DAY).conductances[0][:, column]
        nu = -np.log(after[before > 0] / before[before > 0]) / np.log((DAY + 20) / 20)
        mean, spread = np.clip(0.0244 - 0.0155 * log_g, 0.049, 0.1), np.clip(-0.0059 - 0.0125 * log_g, 0.008, 0.045)
        assert follows(nu, stats.foldnorm(mean / spread, scale=spread).cdf)


@pytest.mark.parametrize("age", [0, DAY])
def test_pcm_read_noise_follows_the_fit(age):
    array = xs.Crossbar([SHARES], xs.Hardware.ideal(device=xs.PCM(), age=age, scaling="matrix"), seed=1)
    g, now = np.stack(array.targets)[:, 0] / 25e-6, np.stack(array.conductances)[:, 0]
    relative = np.minimum(0.0088 / g**0.65, 0.2) * np.sqrt(np.log((20 + age + 250e-9) / 500e-9))
    sigma = now * np.maximum(np.random.default_rng(0).normal(1, relative, (100_000, *g.shape)), 0).std(axis=0)
    reads = array(np.ones((CELLS, 1))) * 25e-6
    np.testing.assert_allclose(reads.std(axis=0), np.hypot(*sigma), rtol=0.02)
    quiet = array.reprogram(array.hardware.replace(device=xs.PCM(read_noise=False)))
    assert not np.ptp(quiet(np.ones((5, 1))), axis=0).any()


def test_drift_is_a_power_law_that_does_not_compound():
    fresh = column_of_cells(xs.GenericDevice(), xs.Drift(0.05, t0=1.0))
    np.testing.assert_array_equal(fresh.conductances, fresh.targets)
    np.testing.assert_allclose(fresh.aged(999).conductances, np.stack(fresh.targets) * 1000**-0.05, rtol=1e-6)
    spread = column_of_cells(xs.GenericDevice(), xs.Drift(0.05, 0.03, t0=1.0))
    np.testing.assert_array_equal(spread.aged(3600).aged(999).conductances, spread.aged(999).conductances)
    nu = -np.log(spread.aged(999).conductances[0] / spread.conductances[0]) / np.log(1000)
    assert follows(nu.ravel(), stats.foldnorm(0.05 / 0.03, scale=0.03).cdf)


def error_after_a_year(**fields):
    rng = np.random.default_rng(0)
    weights, x = rng.uniform(-1, 1, (100, 40)), rng.normal(size=(50, 100))
    y = xs.Crossbar(weights, xs.Hardware.ideal(scaling="matrix", age=365 * DAY, **fields))(x)
    return np.linalg.norm(y - x @ weights) / np.linalg.norm(x @ weights)


def test_compensation_undoes_the_common_part_of_drift():
    assert error_after_a_year(effects=[xs.Drift(0.05)]) > 0.5
    assert error_after_a_year(effects=[xs.Drift(0.05, compensate=True)]) < 1e-5
    assert error_after_a_year(device=xs.PCM(compensate=True)) < 0.2 < 0.45 < error_after_a_year(device=xs.PCM())


def test_compensation_sees_stuck_devices_as_they_are():
    effects = xs.Drift(0.05, compensate=True), xs.StuckAt(on=0.3)
    fresh = xs.Crossbar(np.eye(30), xs.Hardware.ideal(device=xs.GenericDevice(), effects=effects, scaling="matrix"))
    aged = fresh.aged(DAY)
    gain = aged.effective_weights.max() / np.subtract(*aged.conductances).max() * (1e-4 - 1e-6)
    assert gain == pytest.approx(np.sum(fresh.conductances) / np.sum(aged.conductances), rel=1e-4)


@pytest.mark.parametrize("name", ["pcm", "rram-wan"])
def test_stuck_devices_hold_through_a_preset(name):
    device = xs.presets.device(name)
    array = column_of_cells(device, xs.StuckAt(on=0.1), *([] if name == "pcm" else [xs.Drift(0.1)]), age=DAY)
    assert array.stuck.any()
    assert (np.stack(array.conductances)[array.stuck] == np.float32(device.g_on)).all()


def test_wear_limits_what_a_preset_can_reach():
    worn = column_of_cells(xs.WanRRAM(), xs.Endurance(1e6, spread=0))
    assert 1e6 * worn.conductances[0][:, -1].mean() == pytest.approx(39.26 / 1.75, rel=0.01)


@pytest.mark.parametrize("name", xs.presets.NAMES)
def test_presets_load_by_name_and_round_trip(name):
    v_read = xs.presets.device(name).window_voltage or 0.01
    hardware = xs.Hardware.from_toml(f'device = "{name.upper()}"\nv_read = {v_read}')
    assert hardware.device == xs.presets.device(name)
    assert xs.Hardware.from_toml(hardware.to_toml()) == hardware


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.PCM(r_on=20e3), "r_on = 20000 ohms is 50 uS, outside the fitted 0 to 25"),
        (lambda: xs.MiloRRAM(r_off=1e5), "r_off .* 50 to 225"),
        (lambda: xs.WanRRAM(r_on=1e4), "r_on .* 39.26"),
        (lambda: xs.GenericDevice(r_on=2e6), "below r_off"),
        (lambda: xs.Drift(5), "nu"),
        (lambda: xs.presets.device("flash"), "pt-hf-ti.*pcm"),
        (lambda: xs.Hardware(device=xs.PCM(), effects=[xs.Drift(0.1)]), "Drift cannot be combined with PCM"),
        (lambda: xs.Hardware(device=xs.WanRRAM(), effects=[xs.Variation(0.1)]), "Variation cannot .* WanRRAM"),
        (lambda: xs.Hardware(device=xs.MiloRRAM(), age=10), "age"),
        (lambda: xs.Hardware(device=xs.PCM(), write=xs.WriteVerify()), "PCM"),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
