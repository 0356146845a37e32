"""Pulsed devices, and what the kernel does to them, against one pulse at a time in float64."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from crossbar_sim.devices.pulsed_presets import PRESETS
from crossbar_sim.learning import PulsedArray
from tests.learning import reference

IDEAL = xs.Hardware.ideal()
SHAPES = [
    xs.ConstantStep(),
    xs.LinearStep(0.3, 0.7),
    xs.LinearStep(-0.5, 0.9, own_bounds=True),
    xs.SoftBounds(),
    xs.ExponentialStep(),
    xs.PulsedDevice.preset("reram-es").shape,
    xs.PiecewiseStep((1.5, 1.0, 1.1, 0.2), (0.3, 0.8, 1.0, 1.4)),
]
BINS = (1e-6, 2e-6, 4e-6)
UP = xs.Jumps(BINS, (0.0, 0.5, 1.0), ((0.0, 0.0, 0.0), (2e-8, 1e-8, 0.0), (8e-8, 4e-8, 0.0)))
DOWN = xs.Jumps(BINS, (0.0, 1.0), ((-1e-8, -3e-8, -3e-8), (-1e-8, -1e-8, -1e-8)))


def array_of(device, start=0.0, shape=(100, 100), seed=0):
    return PulsedArray(np.full(shape, start), device, IDEAL, seed=seed)


def pulsed(array, count):
    array.pulse(np.full(array.shape, count))
    return array.weights


@given(
    shape=st.sampled_from(SHAPES),
    step=st.sampled_from([0.001, 0.02, 0.3]),
    asymmetry=st.sampled_from([0.0, -0.3, 0.4]),
    count=st.integers(-200, 200),
)
def test_pulses_without_noise_follow_the_formulas(shape, step, asymmetry, count):
    device = xs.PulsedDevice(shape, step=step, w_min=-0.7, w_max=1.2, asymmetry=asymmetry)
    starts = np.linspace(-0.7, 1.2, 21)[None]
    expected = reference.pulsed(device, starts, count, np.random.default_rng(0))
    found = pulsed(PulsedArray(starts, device, IDEAL), count)
    assert (np.abs(found - expected) <= 0.02 * np.abs(expected - starts) + 2e-5).all()
    assert device.response(np.full(abs(count), count), 0.25)[-1] == pytest.approx(expected[0, 10], abs=1e-3)


@pytest.mark.parametrize("additive", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: type(shape).__name__)
def test_bursts_have_the_mean_and_spread_of_single_pulses(shape, additive, rng):
    device = xs.PulsedDevice(shape, step=0.004, pulse_noise=1.5, additive_noise=additive)
    for count in 1, -31, 60:
        expected = reference.pulsed(device, np.full(10_000, 0.2), count, rng)
        found = pulsed(array_of(device, 0.2), count)
        assert found.mean() == pytest.approx(expected.mean(), abs=0.06 * expected.std())
        assert found.std() == pytest.approx(expected.std(), rel=0.04)


def test_noise_is_independent_between_neighbours_rows_and_pulses():
    array = array_of(xs.PulsedDevice(step=0.001, pulse_noise=1.0), shape=(200, 160))
    first = pulsed(array, 1)
    second = pulsed(array, 1) - first
    for one, other in (
        (first[:, 1:], first[:, :-1]),
        (first[1:], first[:-1]),
        (first[:, 16:], first[:, :-16]),
        (first, second),
    ):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.025
    assert np.mean(np.abs(first - 0.001) > 0.002) == pytest.approx(0.0455, abs=0.005)


@given(name=st.sampled_from(list(PRESETS)), seed=st.integers(0, 99), lr=st.floats(0.01, 100))
def test_weights_stay_within_their_bounds(name, seed, lr):
    rng = np.random.default_rng(seed)
    array = PulsedArray(
        rng.normal(size=(7, 19)), xs.PulsedDevice.preset(name, write_noise=0, stuck=0.1), IDEAL, seed=seed
    )
    low, high = array.bounds
    for _ in range(3):
        array.update(rng.normal(size=(20, 7)), rng.normal(size=(20, 19)), lr)
        array.pulse(rng.integers(-3000, 3000, array.shape))
        assert ((low <= array.weights) & (array.weights <= high)).all()


@given(
    shape=st.sampled_from(
        [xs.SoftBounds(), xs.LinearStep(0.8, 0.6), SHAPES[-2], xs.PiecewiseStep((2, 1.1, 0), (0.1, 1, 2))]
    ),
    asymmetry=st.floats(-0.3, 0.3),
    start=st.floats(-0.8, 1.2),
)
def test_random_pulses_settle_at_the_symmetry_point(shape, asymmetry, start):
    device = xs.PulsedDevice(shape, step=0.01, w_min=-0.8, w_max=1.2, asymmetry=asymmetry, pulse_noise=0.3)
    point = np.array(device.symmetry_point)
    up, down = (reference.shape_of(device, point, way) for way in (True, False))
    assert up * (1 + min(asymmetry, 0)) == pytest.approx(down * (1 - max(asymmetry, 0)), rel=1e-4)
    array = array_of(device, start, (1, 256))
    array.pulse(np.random.default_rng(0).choice([-1, 1], (2000, 256)), rows=np.zeros(2000, int))
    assert array.weights.mean() == pytest.approx(point, abs=0.04)


def test_a_reference_at_each_symmetry_point_brings_every_weight_to_zero():
    device = xs.PulsedDevice.preset("soft-bounds", asymmetry=0.2, asymmetry_spread=0.1, step_spread=0.1, pulse_noise=0)
    for reference_at, settled in ("zero", False), ("symmetry-point", True):
        array = array_of(device.replace(reference=reference_at), shape=(1, 200))
        array.pulse(np.resize([1, -1], 12_000)[:, None].repeat(200, 1), rows=np.zeros(12_000, int))
        assert (np.abs(array.weights).max() < 0.005) == settled


def test_devices_vary_as_they_are_told():
    device = xs.PulsedDevice(step=0.01, step_spread=0.2, asymmetry_spread=0.05, w_min_spread=0.1, w_max_spread=0.3)
    up, down = pulsed(array_of(device), 1) / 0.01, -pulsed(array_of(device), -1) / 0.01
    low, high = array_of(device).bounds
    found = np.std([(up + down) / 2, (up - down) / 2, low, high], axis=(1, 2))
    assert found == pytest.approx([0.2, 0.05, 0.1, 0.3], rel=0.03)
    assert np.mean([up, down, -low, high], axis=(1, 2)) == pytest.approx(1, abs=0.01)
    logs = np.log(pulsed(array_of(xs.PulsedDevice(step=0.01, step_spread=0.7, lognormal=True)), 1) / 0.01)
    assert (logs.mean(), logs.std()) == pytest.approx((0, 0.7), abs=0.02)


@pytest.mark.parametrize("own_bounds", [False, True])
@pytest.mark.parametrize(("lost", "mean", "spread"), [(0.5, 0.5, 0.05), (0.0, 0.04, 0.03)])
def test_slopes_vary_without_changing_sign(lost, mean, spread, own_bounds):
    device = xs.PulsedDevice(xs.LinearStep(lost, lost, spread=0.05, own_bounds=own_bounds), step=0.01)
    for way in 1, -1:
        losses = 2 * (1 - way * (pulsed(array_of(device, way * 0.5), way) - way * 0.5) / 0.01)
        assert (losses.mean(), losses.std()) == pytest.approx((mean, spread), abs=0.003)


def test_write_noise_is_redrawn_by_a_pulse_and_does_not_add_up():
    array = array_of(xs.PulsedDevice(step=0.001, write_noise=50))
    before = array.weights
    array.pulse(np.resize([1, 0], array.shape))
    assert (array.weights[:, 1::2] == before[:, 1::2]).all()
    assert abs(np.corrcoef(array.weights[:, ::2].ravel(), before[:, ::2].ravel())[0, 1]) < 0.05
    for count in [1, -1] * 20:
        pulsed(array, count)
    assert (before.std(), array.weights.std()) == pytest.approx((0.05, 0.05), rel=0.03)


def test_stuck_devices_never_move_and_leave_the_others_as_they_were():
    device = xs.PulsedDevice.preset("reram-sb", lifetime=10)
    array, healthy = array_of(device.replace(stuck=0.2, stuck_range=0.3)), array_of(device)
    before, stuck = array.weights, array.stuck
    for each in array, healthy:
        pulsed(each, 50)
        each.end_step()
    assert stuck.mean() == pytest.approx(0.2, abs=0.02)
    assert 0.29 < np.abs(before[stuck]).max() <= 0.3
    assert (array.weights[stuck] == before[stuck]).all()
    assert (array.weights[~stuck] == healthy.weights[~stuck]).all()


@pytest.mark.parametrize(("lifetime", "steps"), [(20, 10), (20_000, 400)])
def test_leakage_shrinks_weights_and_reads(lifetime, steps):
    array = array_of(xs.PulsedDevice(lifetime=lifetime), 0.5, (2, 3))
    array([1.0, 0.0])
    for _ in range(steps):
        array.end_step()
    assert array([1.0, 0.0]) == pytest.approx(0.5 * (1 - 1 / lifetime) ** steps, rel=1e-4)


def test_a_jump_table_gives_its_own_distribution():
    device = xs.PulsedDevice.from_jumps(UP, DOWN)
    assert (1 / device.r_off, 1 / device.r_on) == pytest.approx((1e-6, 4e-6))
    for count, expected in (1, [0.3e-8, 1.5e-8, 5.1e-8]), (-1, [-1.9e-8, -1.5e-8, -1.1e-8]):
        array = array_of(device, -2 / 3)  # at 1.5 uS, between two bins
        pulsed(array, count)
        assert np.quantile(array.conductances[0] - 1.5e-6, [0.1, 0.5, 0.9]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "model", [xs.VTEAM.preset("pt-hf-ti"), xs.VTEAM.preset("ferroelectric", window=xs.Biolek()), xs.Memdiode()]
)
def test_a_switching_device_moves_as_its_model_does(model):
    device = xs.PulsedDevice.from_switching(model)
    array = array_of(device, shape=(1, 1))
    grid = np.linspace(0, 1, 200_001)
    conductances = 1 / (model.r_on + model.resistance_share(grid) * (model.r_off - model.r_on))
    state = np.interp(-array.conductances[0].item(), -conductances, grid)
    for count, threshold, seconds in zip((200, -400), (model.v_on, model.v_off), device.seconds, strict=True):
        state = model.simulate(np.full(abs(count), 2 * threshold), seconds, state=state).state[-1]
        pulsed(array, count)
        assert array.conductances[0].item() == pytest.approx(np.interp(state, grid, conductances), rel=0.005)
    assert xs.PulsedDevice.from_switching(model, device.volts, device.seconds) == device


@pytest.mark.parametrize("device", [*map(xs.PulsedDevice.preset, PRESETS), xs.PulsedDevice.from_jumps(UP, DOWN)])
def test_devices_round_trip(device):
    assert xs.PulsedDevice.from_toml(device.to_toml()) == device == pickle.loads(pickle.dumps(device))


def test_presets_are_found_in_either_spelling_and_have_the_published_steps():
    assert xs.PulsedDevice.preset("Idealized") == xs.PulsedDevice.preset("idealised")
    assert xs.PulsedDevice.preset("reram-es").mean_steps(0.0)[1] == pytest.approx(0.00199, abs=5e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.PulsedDevice.preset("flash"), "reram-sb"),
        (lambda: xs.PulsedDevice(step=0), "step"),
        (lambda: xs.PulsedDevice(step=1e-12), "out of all proportion"),
        (lambda: xs.PulsedDevice(stuck=5), "stuck"),
        (lambda: xs.PulsedDevice(w_min=0.1), "w_min"),
        (lambda: xs.PulsedDevice(r_on=1e6), "below r_off"),
        (lambda: xs.PulsedDevice(lifetime_spread=0.1), "needs a lifetime"),
        (lambda: xs.PulsedDevice(xs.PiecewiseStep((1, 1), (0, 0))), "never move the device down"),
        (lambda: xs.PiecewiseStep((1, 1, 1), (1, 1)), "as many"),
        (lambda: UP.replace(quantiles=(0.0, 0.6, 0.5)), "falls from 0.6 to 0.5"),
        (lambda: UP.replace(changes=UP.changes[::-1]), "must not fall"),
        (lambda: UP.replace(changes=UP.changes[:2]), "3 rows"),
        (lambda: xs.PulsedDevice.from_jumps(UP, UP), "down on average"),
        (lambda: xs.PulsedDevice.from_switching(xs.PCM()), "no model of switching"),
        (lambda: xs.PulsedDevice.from_switching(xs.VTEAM.preset("pt-hf-ti"), 0.4), "threshold"),
        (lambda: xs.PulsedDevice.from_switching(xs.VTEAM.preset("pt-hf-ti"), 1, 1e-6), "width for each direction"),
    ],
)
def test_bad_devices_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
