"""Arrays that learn: their updates, reads, counts, ageing and rules."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import crossbar_sim as xs
from crossbar_sim import learning
from crossbar_sim.kernels import layout
from crossbar_sim.learning import Learner, PulsedArray
from tests.learning import reference

IDEAL = xs.Hardware.ideal()
FINE = xs.PulsedDevice(step=2.0**-10)


@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 40)),
    slots=st.floats(0.05, 30),
    scale=st.sampled_from([1e-3, 1.0, 1e3]),
    seed=st.integers(0, 99),
)
def test_the_mean_update_is_minus_lr_x_d(shape, slots, scale, seed):
    rng = np.random.default_rng(seed)
    x, d = scale * rng.normal(size=shape[0]), rng.normal(size=shape[1])
    device, repeats = xs.PulsedDevice(step=1e-3, w_min=-100, w_max=100, pulse_noise=0.3), 2000
    lr = slots * device.step / np.abs(x).max() / np.abs(d).max()
    array = PulsedArray(np.zeros(shape), device, IDEAL, seed=seed)
    array.update(np.tile(x, (repeats, 1)), np.tile(d, (repeats, 1)), lr)
    pulses = -lr * np.outer(x, d) * repeats / device.step
    assert array.clipped == 0
    assert (np.abs(array.weights / device.step - pulses) < 5 * np.sqrt(np.abs(pulses) + 1)).all()


def test_every_part_of_a_long_batch_has_trains_of_its_own():
    array = PulsedArray(np.zeros((1, 1)), FINE.replace(w_min=-20, w_max=20), IDEAL)
    readings = array.update_and_read(np.ones((30_000, 1)), -np.ones((30_000, 1)), FINE.step / 2, np.zeros(30_000, int))
    pulsed = np.diff(readings[:, 0], prepend=0) / FINE.step
    assert pulsed.mean() == pytest.approx(0.5, abs=0.01)
    assert np.abs(signal.correlate(pulsed - 0.5, pulsed - 0.5)[len(pulsed) :]).max() < 0.04 * len(pulsed) / 4


def test_counts_are_binomial_and_a_line_makes_one_draw_for_all_its_devices():
    array = PulsedArray(np.zeros((3000, 3)), FINE, IDEAL)
    array.update(np.r_[1, np.full(2999, 0.25)], [1.0, -1.0, 0.0], lr=16 * FINE.step)
    counts = array.pulses[1:]
    assert (counts[:, 0] == counts[:, 1]).all()
    assert (counts[:, 0].mean(), counts[:, 0].var(), counts[:, 2].sum()) == pytest.approx((4, 3, 0), abs=0.25)
    assert (array.weights[1:] == counts * [-1, 1, 0] * FINE.step).all()


@pytest.mark.parametrize(("slots", "sent"), [(5, 5), (31, 31), (62, 62), (1000, 124)])
def test_an_update_is_clipped_to_its_slots(slots, sent):
    array = PulsedArray(np.zeros((1, 1)), FINE, IDEAL)
    array.update([[1.0], [0.0]], [[-1.0], [1.0]], lr=124 * FINE.step, slots=slots)
    assert (array.pulses.item(), array.clipped) == (sent, 0.5 * (sent < 124))


@pytest.mark.parametrize("slots", [20, 80])
@pytest.mark.parametrize(("saturate", "share"), [(False, 0.1), (True, 0.4)])
def test_clipping_scales_a_whole_sample_or_only_its_largest_gradients(saturate, share, slots):
    array = PulsedArray(np.zeros((1, 2)), FINE, IDEAL)
    array.update(
        np.ones((200, 1)), np.tile([1.0, -0.1], (200, 1)), 4 * slots * FINE.step, slots=slots, saturate=saturate
    )
    assert array.pulses[0] / (200 * slots) == pytest.approx([1, share], abs=0.02)


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    tile=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    bits=st.sampled_from([(7, 9), (8, 8), (16, 12)]),
)
def test_reads_follow_the_pulses_through_the_converters(shape, tile, bits):
    rng = np.random.default_rng(0)
    hardware = xs.Hardware(tile=tile, dac_bits=bits[0], adc_bits=bits[1], adc_bound=2.0)
    array = PulsedArray(rng.normal(0, 0.2, shape), xs.PulsedDevice.preset("reram-sb"), hardware)
    x, d = 100 * rng.normal(size=(9, shape[0])), 1e-4 * rng.normal(size=(9, shape[1]))
    for _ in range(3):
        for found, inputs, weights, rows in (
            (array(x), x, array.weights, tile[0]),
            (array.transposed(d), d, array.weights.T, tile[1]),
        ):
            expected = reference.read(inputs, weights, *bits, 2.0, rows)
            codes = np.abs(found - expected) / np.abs(inputs).max(axis=1, keepdims=True) * (2 ** (bits[1] - 1) - 1) / 2
            assert codes.max() < 3.01
            assert codes.mean() < 0.25
        array.pulse(rng.integers(-300, 300, shape) * (rng.random(shape) < 0.05))


def test_a_step_packs_nothing(monkeypatch, rng):
    array = PulsedArray(rng.normal(0, 0.1, (200, 50)), FINE, xs.Hardware(effects=[xs.ReadNoise(0.01)]))
    x, d = rng.normal(size=(4, 200)), rng.normal(size=(4, 50))
    array(x), array.transposed(d)
    monkeypatch.setattr(layout, "pack", None)
    for _ in range(40):
        array.update(x, d, 1e-4)
        assert np.corrcoef(array(x).ravel(), (x @ array.weights).ravel())[0, 1] > 0.8
        array.transposed(d)


@pytest.mark.parametrize("shape", [(3, 5), (300, 40)])
def test_the_adc_range_follows_the_weights(shape):
    array = PulsedArray(np.full(shape, 0.004), FINE)
    for _ in range(6):
        assert array(np.ones(shape[0])) == pytest.approx(array.weights.sum(axis=0), rel=0.03)
        assert array.transposed(np.ones(shape[1])) == pytest.approx(array.weights.sum(axis=1), rel=0.03)
        array.pulse(np.rint(1.5 * array.weights / FINE.step))


@dataclass(frozen=True)
class OddNoise(xs.Effect):
    power: float
    stage = xs.Stage.READ

    def apply(self, devices, rng):
        devices.read_variance += 1e-4 * (devices.conductance / devices.nominal.g_on) ** self.power


@dataclass(frozen=True)
class Shrinks(xs.Effect):
    stage = xs.Stage.READ

    def apply(self, devices, rng):
        devices.conductance *= 0.9


@pytest.mark.parametrize("bits", [None, 8])
@pytest.mark.parametrize(
    ("effects", "variance"),
    [
        ([xs.ReadNoise(0.05)], lambda shares: (0.05 * shares) ** 2),
        ([xs.ShortTermNoise(0.05)], lambda shares: 0.05**2 * shares),
        ([xs.ShortTermNoise(0.01), OddNoise(-2)], lambda shares: 1e-4 * (shares + 1)),
    ],
)
def test_read_noise_follows_each_pairs_conductances(effects, variance, bits, rng):
    device = FINE.replace(r_off=1e6, reference_spread=0.2)
    hardware = xs.Hardware(dac_bits=bits, adc_bits=bits and 11, tile=(7, 9), effects=effects)
    array = PulsedArray(np.zeros((12, 20)), device, hardware)
    x, d = np.sign(rng.normal(size=12)), np.sign(rng.normal(size=20))
    array(x), array.transposed(d)
    array.pulse(np.tile(np.linspace(-900, 900, 20).round(), (12, 1)))
    variances = variance(np.array(array.conductances) * device.r_on).sum(axis=0)
    variances /= (device.r_on * device.siemens_per_weight) ** 2
    assert array(np.tile(x, (4000, 1))).std(axis=0) == pytest.approx(np.sqrt(variances.sum(axis=0)), rel=0.06)
    assert array.transposed(np.tile(d, (4000, 1))).std(axis=0) == pytest.approx(
        np.sqrt(variances.sum(axis=1)), rel=0.06
    )
    assert array.read_rows(np.full(4000, 5)).std(axis=0) == pytest.approx(np.sqrt(variances[5]), rel=0.06)


def test_the_hardwares_faults_curve_and_serial_inputs_act():
    stuck = PulsedArray(np.zeros((100, 100)), FINE, IDEAL.replace(effects=[xs.StuckAt(on=0.1)]))
    stuck.pulse(np.full((100, 100), -5))
    assert np.isclose(stuck.conductances, 1 / FINE.r_on).mean(axis=(1, 2)) == pytest.approx(0.1, abs=0.015)
    curved = PulsedArray([[0.0], [1.0]], FINE, xs.Hardware(adc_bits=None, effects=[xs.Nonlinearity(0.1)]))
    assert curved([1.0, 0.5]) == pytest.approx(np.sinh(1.5) / np.sinh(3), rel=0.03)
    assert PulsedArray([[0.5], [1.0]], FINE, xs.Hardware(bit_serial=True))([1, -0.3]) == pytest.approx(0.2, abs=0.02)


def every_read(array, repeats=1):
    """The weights, as each of the three ways of reading finds them."""
    rows, columns = (np.tile(np.arange(size), repeats) for size in array.shape)
    forward, back = array(np.eye(array.shape[0])[rows]), array.transposed(np.eye(array.shape[1])[columns])
    return forward, back.T, array.read_rows(rows)


@pytest.mark.parametrize("bound", [None, 4.0])
def test_output_noise_and_the_adc_bound_count_in_half_the_devices_range(bound):
    device = FINE.replace(w_min=-0.4, w_max=0.8, w_max_spread=0.3)
    noisy = PulsedArray(np.zeros((4, 5)), device, xs.Hardware(adc_bound=bound, effects=[xs.OutputNoise(0.1)]))
    assert [found.std() for found in every_read(noisy, 300)] == pytest.approx([0.06] * 3, rel=0.04)
    bounded = PulsedArray(np.full((4, 5), 0.1), device, xs.Hardware(adc_bound=0.1))
    assert np.array(every_read(bounded)) == pytest.approx(0.06)


def test_each_adc_keeps_its_own_gain_for_every_read_through_it():
    hardware = xs.Hardware(tile=(20, 25), adc_bits=16, effects=[xs.AdcMismatch(gain=0.05)])
    array = PulsedArray(np.full((40, 50), 0.001), FINE, hardware)
    before = array(np.eye(40)) / 0.001
    array.pulse(np.full(array.shape, 512))  # which changes the ADCs' range
    forward, back, by_rows = every_read(array) / array.weights
    np.testing.assert_allclose([before, by_rows], [forward, forward], atol=0.002)
    for gains in forward.reshape(2, 20, 50), back.T.reshape(2, 25, 40):
        assert np.ptp(gains, axis=1).max() < 1e-6
        assert gains[:, 0].std() == pytest.approx(0.05, rel=0.2)
    assert abs(np.corrcoef(forward[0, :40], back[:, 0])[0, 1]) < 0.5


@pytest.mark.parametrize(
    "effect", [xs.AdcMismatch(gain=0.1, offset=0.05), xs.AdcNonlinearity(9.0), xs.InputAsymmetry(0.7)], ids=str
)
def test_converters_err_as_those_of_a_programmed_chip(effect, rng):
    weights, x = rng.uniform(-1, 1, (30, 9)), rng.uniform(-1, 1, (50, 30))
    weights[0], x[:, 0] = 1, 1  # so that both kinds of array have the same scales
    hardware = xs.Hardware(tile=(16, 16), scaling="matrix", tune=False, adc_bound=5.0, effects=[effect])
    chip = xs.Crossbar(weights, hardware, calibration=xs.Calibration(1, 5), seed=4)
    found = PulsedArray(weights, FINE, hardware, seed=4)(x)
    assert np.abs(found - chip(x)).mean() < 0.005 < 0.1 < np.abs(found - x @ weights).mean()


def test_rows_are_read_between_the_samples():
    array = PulsedArray(np.zeros((2, 3)), FINE, IDEAL)
    readings = array.update_and_read(np.ones((300, 2)), -np.ones((300, 3)), FINE.step, np.resize([0, -1, 1], 300))
    np.testing.assert_allclose(readings[:, 2] / FINE.step, np.flatnonzero(np.arange(300) % 3 != 1) + 1, rtol=1e-5)


def test_pulses_and_energy_are_counted_for_each_device_over_a_long_life():
    device = FINE.replace(volts=(2.0, 3.0), seconds=(1e-6, 2e-6))
    array = PulsedArray(np.zeros((1, 2)), device, IDEAL)
    array.pulse([[100, -7]])
    up, down = (
        device.conductance(way * (np.arange(count) + 0.5) * FINE.step).sum() for way, count in ((1, 100), (-1, 7))
    )
    assert array.energy[0] == pytest.approx([4e-6 * up, 18e-6 * down], rel=1e-5)
    for _ in range(5):
        array.pulse(np.full((10_000, 2), 100_000), rows=np.zeros(10_000, int))
    assert array.pulses.tolist() == [[5_000_000_100, 5_000_000_007]]
    assert array.energy == pytest.approx(5e9 * 4e-6 / device.r_on, rel=1e-3)


def test_ageing_follows_the_law_of_drift_and_never_compounds(rng):
    weights = rng.uniform(-0.5, 0.5, (20, 20))
    array = PulsedArray(weights, FINE, IDEAL.replace(effects=[xs.Drift(0.05, compensate=False)]))
    np.testing.assert_allclose(array.aged(1980).conductances, np.multiply(array.conductances, 100**-0.05), rtol=1e-5)
    np.testing.assert_allclose(array.aged(1980)(np.eye(20)), weights * 100**-0.05, atol=1e-5)
    compensated = PulsedArray(weights, FINE, IDEAL.replace(effects=[xs.Drift(0.05)]))
    np.testing.assert_allclose(compensated.aged(1980)(np.eye(20)), weights, atol=1e-5)
    spread = PulsedArray(weights, xs.PulsedDevice.preset("reram-sb"), xs.Hardware(effects=[xs.Drift(0.05, 0.01)]))
    assert (copy.deepcopy(spread.aged(3600)).aged(86_400).weights == spread.aged(86_400).weights).all()
    assert (spread.aged(3600).weights != spread.weights).mean() > 0.99


@pytest.mark.parametrize(
    ("hardware", "message"),
    [
        (xs.Hardware(device="pcm"), "effects of its own"),
        (xs.Hardware(effects=[xs.Variation(0.1)]), "write_noise"),
        (xs.Hardware(effects=[xs.FiniteStates(4)]), "step"),
        (xs.Hardware(effects=[xs.Wires(1, 1)]), "wires"),
        (xs.Hardware(effects=[xs.Telegraph(0.1, 0.1, filled=1, empty=1)]), "ReadNoise"),
        (xs.Hardware(effects=[OddNoise(12)]), "OddNoise.*quadratic"),
        (xs.Hardware(effects=[Shrinks()]), "Shrinks.*only by pulses"),
        (xs.Hardware(scaling="columns", adc_bound=10), "scaling = 'columns'"),
        (xs.Hardware(dac_overflow=0.01), "dac_overflow"),
        (xs.Hardware(column_scales=True), "column_scales"),
        (xs.Hardware(slice_bits=2), "slice_bits"),
        (xs.Hardware(mapping="offset"), "mapping"),
    ],
)
def test_hardware_that_cannot_act_is_refused(hardware, message):
    with pytest.raises(ValueError, match=message):
        PulsedArray(np.zeros((2, 2)), FINE, hardware)


@pytest.mark.parametrize("rule", learning.RULES)
def test_bad_samples_are_refused_and_change_nothing(rule):
    learner = Learner(PulsedArray(np.zeros((2, 3)), FINE), rule)
    before = learner.state()
    for x, d, lr, message in (
        ([[1, 1], [1, np.nan]], np.ones((2, 3)), 0.1, r"input must be finite.*\(1, 1\)"),
        (np.ones((2, 2)), [[1, 1, 1], [0, np.inf, 0]], 0.1, "gradient must be finite"),
        (np.ones((2, 3)), np.ones((2, 3)), 0.1, r"\(samples, 2\)"),
        (np.ones((2, 2)), np.ones((1, 3)), 0.1, r"\(samples, 3\)"),
        (np.ones((2, 2)), np.ones((2, 3)), -0.1, "lr"),
    ):
        with pytest.raises(ValueError, match=message):
            learner.update(x, d, lr)
    assert all(np.array_equal(before[name], after) for name, after in learner.state().items())


def test_a_bad_sample_late_in_a_long_batch_changes_nothing():
    array, x = PulsedArray(np.zeros((2, 3)), FINE), np.ones((20_000, 2))
    x[-1] = np.nan
    with pytest.raises(ValueError, match="finite"):
        array.update(x, np.ones((20_000, 3)), 0.1)
    assert not array.pulses.any()


def test_bad_reads_and_counts_are_refused():
    array = PulsedArray(np.zeros((2, 3)), FINE)
    for call, message in (
        (lambda: array([1.0, np.nan]), r"finite.*\(1,\)"),
        (lambda: array.transposed([np.inf, 0, 0]), "finite"),
        (lambda: array([1.0]), "shape"),
        (lambda: array.read_rows([2]), "from 0 to 1"),
        (lambda: array.pulse(np.ones((3, 2))), "shape"),
        (lambda: array.pulse(np.full((2, 3), 0.5)), "whole numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    assert (array([0.0, 0.0]) == 0).all()
    assert array(np.zeros((0, 2))).shape == (0, 3)


@pytest.mark.parametrize(
    "rule",
    [
        learning.TTv2(auto_scale=False, fast_lr=2 * FINE.step, granularity=17.3),
        learning.TTv2(auto_scale=False, fast_lr=FINE.step, granularity=41.7, every=3, transfer_lr=2),
        learning.TTv2(auto_scale=False, fast_lr=FINE.step, granularity=2.13, chop=1),
        learning.AGAD(auto_scale=False, fast_lr=FINE.step, granularity=7.13, chop=0.125),
    ],
)
def test_buffered_rules_equal_their_plain_statement(rule, rng):
    x, d = rng.choice([-1.0, 0, 1], (700, 5)), rng.choice([-1.0, 0, 1], (700, 19))
    learner = Learner(PulsedArray(np.zeros((5, 19)), FINE, IDEAL), rule)
    for part in np.split(np.arange(700), [1, 3, 40, 400]):
        learner.update(x[part], d[part], 0.1)
    expected = reference.buffered(rule, (5, 19), FINE.step, x, d, 0.1)
    assert np.mean(expected != 0) > 0.5
    assert (learner.weights == expected).all()


def test_tiki_taka_carries_rows_over_in_turn():
    rule = learning.TikiTaka(fast_lr=4 * FINE.step, transfer_lr=0.5, every=2, rows=1, mixing=0.25)
    learner = Learner(PulsedArray(np.zeros((3, 2)), FINE, IDEAL), rule)
    for _ in range(4):
        learner.update(np.ones((1, 3)), [[-1.0, 1.0]], 1.0)
    assert (learner.array.weights / FINE.step).tolist() == [[4, -4], [8, -8], [0, 0]]
    np.testing.assert_allclose(learner(np.eye(3)), learner.array.weights + np.array([4, -4]) * FINE.step, atol=1e-7)
    np.testing.assert_allclose(learner.transposed(np.eye(2)).T, learner.weights, atol=1e-7)


def test_mixed_precision_stays_within_a_step_of_the_exact_sum(rng):
    learner = Learner(PulsedArray(np.zeros((9, 21)), FINE, IDEAL), "mixed-precision")
    x, d = rng.normal(size=(30, 7, 9)) * (rng.random((30, 7, 9)) < 0.6), rng.normal(size=(30, 7, 21))
    for inputs, gradients in zip(x, d, strict=True):
        learner.update(inputs, gradients, 1e-3)
    assert np.abs(learner.weights + 1e-3 * np.einsum("bsi,bsj->ij", x, d)).max() < FINE.step


def regression_error(rule, device, steps=1500):
    """How far from the truth a noisy linear regression ends."""
    rng = np.random.default_rng(0)
    truth = rng.uniform(-0.4, 0.4, (8, 16))
    learner = Learner(PulsedArray(np.zeros((8, 16)), device, IDEAL), rule)
    for x, noise in zip(rng.normal(size=(steps, 8, 8)), rng.normal(size=(steps, 8, 16)), strict=True):
        learner.update(x, (learner(x) - x @ truth + noise) / 8, 0.01)
    return np.linalg.norm(learner.weights - truth) / np.linalg.norm(truth)


def test_the_other_rules_overcome_the_asymmetry_that_holds_sgd_back():
    device = xs.PulsedDevice(xs.SoftBounds(), step=0.002, w_min=-0.6, w_max=0.6, pulse_noise=0.3)
    assert regression_error("sgd", device) > 0.4
    for rule in learning.TikiTaka(rows=8), learning.TTv2(granularity=10), learning.AGAD(granularity=10):
        assert regression_error(rule, device) < 0.25


def test_agad_overcomes_an_offset_of_the_fast_array():
    device = xs.PulsedDevice(xs.SoftBounds(), step=0.002, asymmetry=0.4)
    assert regression_error(learning.TTv2(zero_shift=False, granularity=25), device) > 0.5
    assert regression_error(learning.AGAD(zero_shift=False, granularity=25), device) < 0.2


@dataclass(frozen=True)
class SignOfMomentum(learning.Rule):
    keep: float = 0.9

    def start(self, array):
        return {"momentum": np.zeros(array.shape), "steps": 0}

    def update(self, array, memory, x, d, lr):
        memory["momentum"] = self.keep * memory["momentum"] + x.T @ d
        memory["steps"] += 1
        array.pulse(-np.sign(memory["momentum"]))


def test_a_users_rule_learns():
    assert regression_error(SignOfMomentum(), xs.PulsedDevice(step=0.002), steps=500) < 0.25


@pytest.mark.parametrize("rule", [*learning.RULES, learning.TTv2(chop=0.3), SignOfMomentum()], ids=str)
def test_a_copy_goes_on_as_the_original_does(rule, rng):
    device = xs.PulsedDevice.preset("reram-sb", stuck=0.05, lifetime=9000)
    learner = Learner(PulsedArray(np.zeros((2, 20)), device, xs.Hardware(effects=[xs.ReadNoise(0.01)]), seed=3), rule)
    batches = rng.normal(size=(2, 15, 9, 2))

    def run(learner, batches):
        for x in batches:
            learner.update(x, learner(x) - 0.3, 2.0)
        return learner.state()

    run(learner, batches[0])
    copies = copy.deepcopy(learner), pickle.loads(pickle.dumps(learner)), Learner.from_state(learner.state())
    expected = run(learner, batches[1])
    assert learner.array.pulses.any()
    for each in copies:
        assert all(np.array_equal(expected[name], values) for name, values in run(each, batches[1]).items())
