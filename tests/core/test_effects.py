import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import crossbar_sim as xs
from crossbar_sim.programming import writing

DEVICE = xs.Hardware().device
RANDOM = np.random.default_rng(0).normal(size=(200, 100))
ONES = np.ones((300, 300))
OTHERS = [xs.DeviceSpread(0.1, 0.1), xs.Endurance(1e6), xs.FiniteStates(8), xs.Variation(0.1), xs.Retention(473)]

pytestmark = pytest.mark.filterwarnings("ignore::crossbar_sim.WriteWarning")


def chip(*effects, weights=RANDOM, seed=0, **fields):
    return xs.Crossbar(weights, xs.Hardware.ideal(scaling="matrix", effects=effects, **fields), seed=seed)


def test_four_levels_are_evenly_spaced_and_nearest():
    array, levels = chip(xs.FiniteStates(4)), np.linspace(DEVICE.g_off, DEVICE.g_on, 4)
    np.testing.assert_allclose(np.unique(array.conductances), levels, rtol=1e-6)
    assert np.abs(np.subtract(array.conductances, array.targets)).max() <= (levels[1] - levels[0]) / 2 * 1.0001


def test_variation_is_relative_to_each_conductance():
    weights = np.tile([1, 0.5, 0.1], (20_000, 1))
    array = chip(xs.Variation(0.05), weights=weights)
    ratio = (array.conductances[0] / array.targets[0])[:, 1:].astype(float)
    np.testing.assert_allclose([ratio.mean(axis=0), ratio.std(axis=0) / 0.05], 1, rtol=0.02)
    assert DEVICE.g_off * 0.9999 <= np.min(array.conductances) < np.max(array.conductances) <= DEVICE.g_on * 1.0001


def test_draws_are_independent_and_have_their_distributions(rng):
    devices = writing.nominal_devices(np.zeros((2, 64, 4096), np.float32), xs.Hardware(), 1)
    for draws, name in (devices.normal(rng), "norm"), (devices.uniform(rng), "uniform"):
        assert stats.kstest(draws.ravel(), name).statistic < 0.003
        z = stats.zscore(draws, axis=None)
        assert max(abs(np.mean(z * np.roll(z, 1, axis))) for axis in range(3)) < 0.007


def test_stuck_fractions():
    array = chip(xs.StuckAt(on=0.02, off=0.05), weights=ONES)
    held = np.array(array.conductances)[array.stuck]
    shares = [np.isclose(held, end).sum() / array.devices for end in (DEVICE.g_on, DEVICE.g_off)]
    assert shares == pytest.approx([0.02, 0.05], rel=0.05)
    assert array.stuck[chip(xs.StuckAt(0.01, 0.01), weights=ONES).stuck].all()


@pytest.mark.parametrize("write", [None, xs.WriteVerify(k_spread=0.1)])
def test_stuck_devices_keep_place_and_value_through_other_effects_and_a_rewrite(write):
    faults = xs.StuckAt(0.02, 0.02)
    alone = chip(faults)
    for weights in RANDOM, -RANDOM[::-1]:
        array = chip(*OTHERS, faults, xs.ReadNoise(0.1), weights=weights, age=1e5, write=write)
        np.testing.assert_array_equal(array.stuck, alone.stuck)
        np.testing.assert_array_equal(
            np.array(array.conductances)[alone.stuck], np.array(alone.conductances)[alone.stuck]
        )


def test_a_partner_offsets_a_stuck_device_as_far_as_it_can():
    blind, aware = (chip(xs.StuckAt(0.1, 0.1), fault_aware=known) for known in (False, True))
    g, stuck, peak = np.array(blind.conductances), blind.stuck, np.abs(RANDOM).max()
    np.testing.assert_array_equal(aware.stuck, stuck)
    low, high = np.where(stuck, g, DEVICE.g_off), np.where(stuck, g, DEVICE.g_on)
    reach = np.array([low[0] - high[1], high[0] - low[1]]) / (DEVICE.g_on - DEVICE.g_off) * peak
    np.testing.assert_allclose(aware.effective_weights, np.clip(RANDOM, *reach), atol=1e-5)


def test_the_order_of_the_list_does_not_matter():
    wanted = chip(*OTHERS, age=1e5).conductances
    for order in itertools.islice(itertools.permutations(OTHERS), 1, None, 29):
        np.testing.assert_array_equal(chip(*order, age=1e5).conductances, wanted)


def test_r_on_stays_below_r_off_at_half_spread():
    narrow = xs.Hardware.ideal(device=DEVICE.replace(r_off=300))
    for hardware in xs.Hardware.ideal(), narrow:
        devices = writing.nominal_devices(np.zeros((2, 1000, 500), np.float32), hardware, 1)
        xs.DeviceSpread(0.5, 0.5).apply(devices, np.random.default_rng(0))
        assert ((devices.r_on > 0) & (devices.r_on < devices.r_off)).all()
        if hardware is not narrow:
            assert [devices.r_on.mean(), devices.r_on.std()] == pytest.approx([100, 50], rel=0.01)


def ends(array):
    return [1 / g.mean(dtype=float) for g in array.conductances]


def test_endurance_follows_its_fit():
    assert ends(chip(xs.Endurance(9e3, spread=0), weights=ONES)) == pytest.approx([100, 2500])
    assert ends(chip(xs.Endurance(1e6, spread=0), weights=ONES))[0] == pytest.approx(175, rel=0.005)
    devices = writing.nominal_devices(np.zeros((2, 1, 1), np.float32), xs.Hardware(), 1)
    xs.Endurance(1e6, spread=0).apply(devices, np.random.default_rng(0))
    assert devices.r_off.mean() == pytest.approx(1204, rel=0.005)
    closed = ends(chip(xs.Endurance(1e30), weights=ONES))
    assert closed[0] == pytest.approx(closed[1])


def test_sudden_failure_opens_half_the_devices_at_the_threshold():
    threshold = 10500.2 * np.exp(0.251945 * 20)
    on, _ = chip(xs.Endurance(threshold, failure="sudden"), weights=ONES).conductances
    assert (on < DEVICE.g_on / 1000).mean() == pytest.approx(0.5, abs=0.01)


def test_retention_follows_its_fit():
    energy, effect = 63.43 * 298 / 473, xs.Retention(473, spread=0)
    onset = 1.541e-13 * np.exp(energy)
    assert onset == pytest.approx(3.5e4, rel=0.01)
    assert ends(chip(effect, weights=ONES, age=0.99 * onset)) == pytest.approx([100, 2500])
    assert ends(chip(effect, weights=ONES, age=2 * onset)) == pytest.approx(
        [100 * 2 ** (0.04 * energy), 2500], rel=1e-4
    )
    assert ends(chip(effect, weights=ONES, age=1e15)) == pytest.approx([2500, 2500])
    assert ends(chip(xs.Retention(358, spread=0), weights=ONES, age=300 * 3.15e7)) == pytest.approx([100, 2500])


def test_ageing_to_an_hour_and_then_a_day_equals_ageing_to_a_day():
    array = chip(*OTHERS)
    day = array.aged(86400).conductances
    np.testing.assert_array_equal(array.aged(3600).aged(86400).conductances, day)
    assert (np.array(day) <= np.array(array.conductances) * 1.000001).all()
    assert np.mean(day) < 0.8 * np.mean(array.conductances)


@dataclass(frozen=True)
class Leak(xs.Effect):
    siemens: float
    stage = xs.Stage.AGE

    def apply(self, devices, rng):
        devices.conductance += self.siemens


def test_users_can_write_effects():
    array = chip(Leak(1e-3))
    np.testing.assert_allclose(np.subtract(array.conductances, array.targets), 1e-3, rtol=1e-5)
    assert xs.Hardware.from_toml(array.hardware.to_toml()) == array.hardware
    with pytest.raises(ValueError, match="negative conductance"):
        chip(Leak(-1.0))
