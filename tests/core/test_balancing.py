"""The default mapping."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from crossbar_sim.kernels import scales
from tests import reference

NOISY = [xs.Variation(0.05), xs.ReadNoise(0.01)]
HARDWARE = [{}, {"effects": NOISY}, {"device": "pcm"}, {"device": "rram-wan"}]

pytestmark = pytest.mark.filterwarnings("ignore::crossbar_sim.ClippingWarning")


def error(array, x):
    wanted = x @ array.weights
    return np.linalg.norm(array(x) - wanted) / np.linalg.norm(wanted)


@st.composite
def layers(draw):
    """Weights and 2,000 inputs, with any of the traits of real layers."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    inputs, outputs = draw(st.integers(16, 300)), draw(st.integers(16, 100))
    weights, x = rng.normal(size=(inputs, outputs)), rng.normal(size=(2000, inputs))
    traits = draw(st.sets(st.sampled_from(["loud inputs", "large weights", "sparse", "mixed units", "loud columns"])))
    if "loud inputs" in traits:
        x[:, :3] *= 30
    if "large weights" in traits:
        weights[rng.random(weights.shape) < 0.002] *= 20
    if "sparse" in traits:
        x = np.abs(x) * (rng.random(x.shape) < 0.1)
    if "mixed units" in traits:
        units = 10 ** rng.uniform(-3, 3, inputs)
        x, weights = x * units, weights / units[:, None]
    if "loud columns" in traits:
        weights *= rng.lognormal(0, 1, outputs)
    return weights, x


@given(layers(), st.sampled_from(HARDWARE))
def test_it_is_never_clearly_worse_than_the_naive_mapping(layer, fields):
    weights, x = layer
    default, naive = (
        error(xs.Crossbar(weights, hardware, calibration=x[:1000]), x[1000:])
        for hardware in (xs.Hardware(**fields), xs.Hardware.preset("naive", **fields))
    )
    assert default < 1.15 * naive + 0.005


@pytest.mark.parametrize("fields", HARDWARE)
def test_the_units_of_the_inputs_do_not_matter(fields, rng):
    weights, x, units = rng.normal(size=(200, 50)), rng.normal(size=(1000, 200)), 10 ** rng.uniform(-4, 4, 200)
    plain = xs.Crossbar(weights, xs.Hardware(**fields), calibration=x[:500])
    mixed = xs.Crossbar(weights / units[:, None], xs.Hardware(**fields), calibration=x[:500] * units)
    # No range is wider than the largest input of all, which leaves channels of one unit less headroom.
    assert error(mixed, x[500:] * units) == pytest.approx(error(plain, x[500:]), rel=0.25)


def test_one_wild_calibration_value_does_no_harm(rng):
    weights, x = rng.normal(size=(512, 256)), rng.normal(size=(600, 512))
    spoilt = x[:300].copy()
    spoilt[17, 5] = 1000
    clean, wild = (xs.Crossbar(weights, xs.Hardware(device="pcm"), calibration=one) for one in (x[:300], spoilt))
    assert error(wild, x[300:]) < 1.05 * error(clean, x[300:]) < 0.15


def test_small_columns_are_as_exact_as_large_ones_and_dead_ones_silent(rng):
    weights, x = rng.normal(size=(300, 60)) * np.repeat([1, 1e-4, 0], 20), rng.normal(size=(500, 300))
    y = xs.Crossbar(weights, xs.Hardware(device="pcm", effects=[xs.StuckAt(0.01)]), calibration=x)(x)
    large, small, _ = (np.std(part) for part in np.split(y - x @ weights, 3, axis=1))
    assert small / 1e-4 == pytest.approx(large, rel=0.25)
    assert not y[:, 40:].any()


def test_a_class_that_no_calibration_sample_had_can_still_win(rng):
    weights = rng.normal(size=(256, 1000))
    x = weights.T[:210] + 0.5 * rng.normal(size=(210, 256))  # one sample of each of the first classes
    array = xs.Crossbar(weights, calibration=x[:10])
    np.testing.assert_allclose(array(x[10:]).max(axis=1), (x[10:] @ weights).max(axis=1), rtol=0.1)


def test_each_chip_is_trimmed_without_any_data(rng):
    weights, x = rng.normal(size=(300, 60)), rng.random((1000, 300))
    array = xs.Crossbar(weights, xs.Hardware(device="rram-wan"), calibration=x).reprogram(seed=5)
    untrimmed = xs.Crossbar(weights, array.hardware.replace(tune=False), calibration=x, seed=5)
    offsets = [np.linalg.norm((one(x) - x @ weights).mean(axis=0)) for one in (array, untrimmed)]
    assert offsets[0] < offsets[1] / 5


@pytest.mark.parametrize("fields", [{"device": "pcm"}, {"effects": [xs.Drift(0.05, 0.01)]}])
def test_drift_is_compensated_unless_that_is_switched_off(fields, rng):
    weights, x = rng.normal(size=(300, 200)), rng.normal(size=(500, 300))

    def gain(**more):
        y = xs.Crossbar(weights, xs.Hardware(**fields, **more), calibration=x).aged(3e7)(x)
        return np.sum(y * (x @ weights)) / np.sum((x @ weights) ** 2)

    assert gain() == pytest.approx(1, abs=0.04)
    assert gain(compensate_drift=False) < 0.55


@pytest.mark.parametrize("fields", [{}, {"adc_bits": None}, {"error_feedback": True}, {"bit_serial": True}])
def test_centred_inputs_and_common_rows_match_the_reference(fields, rng):
    weights, x = rng.normal(size=(200, 80)), rng.normal(size=(300, 200))
    x[:, 3] += 100
    weights[7] += 50
    array = xs.Crossbar(weights, xs.Hardware(effects=[xs.Variation(0.05)], **fields), calibration=x)
    assert np.flatnonzero(array.programmed.scales.dac.centres).tolist() == [3]
    assert np.flatnonzero(array.programmed.scales.common).tolist() == [7]
    reference.assert_reads(array, x[:30])
    assert np.std(array(x) - x @ weights) < 0.15 * np.sqrt(200)


def test_trimming_makes_up_for_a_curved_device_at_the_usual_input(rng):
    weights, x = rng.normal(size=(200, 50)), rng.normal(size=(500, 200))
    hardware = xs.Hardware(effects=[xs.Nonlinearity(0.1), xs.Variation(0.05)])
    trimmed, plain = (error(xs.Crossbar(weights, hardware.replace(tune=on), calibration=x), x) for on in (True, False))
    assert trimmed < 0.2 < 0.5 < plain


def test_scaling_each_vector_suits_inputs_of_any_size(rng):
    weights, x = rng.normal(size=(100, 30)), rng.normal(size=(200, 100))
    array = xs.Crossbar(weights, xs.Hardware(input_scaling="per-vector"), calibration=x, bias=np.ones(30))
    for size in 1e-3, 1, 1e4:
        assert np.std(array(x * size) - 1 - x * size @ weights) < 0.03 * size * np.std(x @ weights)
    np.testing.assert_array_equal(array([x[0], 50 * x[1]])[0], array(x[0]))
    np.testing.assert_allclose(array(np.zeros(100)), 1)


@pytest.mark.parametrize("fields", [{}, {"error_feedback": True}, {"input_scaling": "per-vector"}])
def test_a_stored_array_stays_the_same_chip(fields, rng, tmp_path):
    weights, x = rng.normal(size=(150, 70)), rng.random((200, 150))
    array = xs.Crossbar(weights, xs.Hardware(device="pcm", age=100, **fields), calibration=x, seed=4)
    array.save(tmp_path / "array")
    for twin in xs.Crossbar.load(tmp_path / "array"), pickle.loads(pickle.dumps(array)):
        np.testing.assert_array_equal(twin.aged(1e5)(x), array.aged(1e5)(x))
        np.testing.assert_array_equal(twin.reprogram(seed=1)(x), array.reprogram(seed=1)(x))
        np.testing.assert_array_equal(twin(x), array.copy()(x))


def test_the_scale_of_a_column_has_the_least_error(rng):
    weights, shares = rng.standard_t(4, (128, 20)).astype(np.float32), rng.dirichlet(np.ones(128)).astype(np.float32)

    def cost(scale):
        return (0.06 * scale) ** 2 + shares @ np.maximum(np.abs(weights) - scale, 0) ** 2

    best = np.min([cost(scale) for scale in np.linspace(0.1, 20, 2000)], axis=0)
    np.testing.assert_allclose(cost(scales.least_error(weights, shares, 0.06)), best, rtol=0.01)
