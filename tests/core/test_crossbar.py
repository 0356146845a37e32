import numpy as np
import pytest

import crossbar_sim as xs
from tests import reference


@pytest.fixture
def weights(rng):
    return rng.normal(size=(200, 50))


@pytest.fixture
def x(rng):
    return rng.normal(size=(300, 200))


def error(array, x):
    wanted = x @ array.weights
    return np.linalg.norm(array(x) - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
@pytest.mark.parametrize("size", [1e-6, 1, 1e4])
def test_scaling_is_undone(scale, size, weights, x):
    assert error(xs.Crossbar(weights * size, xs.Hardware.ideal()), x * scale) < 1e-5
    assert error(xs.Crossbar(weights * size, calibration=x * scale), x * scale) < 0.03


@pytest.mark.parametrize("hardware", [xs.Hardware.ideal(), xs.Hardware(tune=False)])
def test_zero_input_gives_the_bias_and_zero_weights_no_nan(hardware, weights, x):
    bias = np.arange(50.0)
    np.testing.assert_array_equal(xs.Crossbar(weights, hardware, calibration=x, bias=bias)(np.zeros(200)), bias)
    noisy = hardware.replace(effects=[xs.Variation(0.1), xs.ReadNoise(0.1)], tune=True)
    assert (xs.Crossbar(0 * weights, noisy, calibration=x)(x) == 0).all()


def test_a_sample_does_not_depend_on_its_batch(weights, x):
    array = xs.Crossbar(weights, xs.Hardware(effects=[xs.Variation(0.05)]), calibration=x)
    np.testing.assert_array_equal(array(x[0]), array([x[0], 20 * x[1]])[0])


def test_the_naive_mapping_has_one_scale(weights, x):
    array, device = xs.Crossbar(weights, xs.Hardware.preset("naive"), calibration=x), xs.Hardware().device
    for found, sign in zip(array.conductances, (1, -1), strict=True):
        wanted = device.g_off + (device.g_on - device.g_off) * np.maximum(sign * weights, 0) / np.abs(weights).max()
        np.testing.assert_allclose(found, wanted, rtol=1e-5)


def test_ranges_clip_the_stated_fractions(weights, x):
    ranges = xs.Crossbar(weights, xs.Hardware(dac_overflow=0.02, adc_overflow=0.05), calibration=x).calibration
    assert (np.abs(x) > ranges.dac_range).mean() == pytest.approx(0.02, rel=0.05)
    codes = reference.quantise(x, 8, ranges.dac_range)
    currents = np.array([codes[:, :128] @ weights[:128], codes[:, 128:] @ weights[128:]])
    assert (np.abs(currents) > ranges.adc_range).mean() == pytest.approx(0.05, rel=0.05)
    assert xs.Crossbar(weights, calibration=x).calibration.dac_range == pytest.approx(np.abs(x).max())


def test_tuning_is_least_squares_on_the_chip_without_effects(weights, x):
    hardware = xs.Hardware(adc_bits=4, adc_overflow=0.2)
    raw = xs.Crossbar(weights, hardware.replace(tune=False), calibration=x)(x)
    tuned = xs.Crossbar(weights, hardware.replace(effects=[xs.Endurance(1e7)]), calibration=x).calibration
    assert [tuned.gain, tuned.offset] == pytest.approx(np.polyfit(raw.ravel(), (x @ weights).ravel(), 1), abs=1e-3)
    assert tuned.gain > 1.1


@pytest.mark.parametrize("overflow", [0, 1e-4])
def test_outlier_channels_do_not_set_the_ranges(overflow, weights, x):
    x[:, 7], weights[7], weights[:, 3] = 100 * x[:, 7], weights[7] / 100, 50 * weights[:, 3]
    hardware, wanted = xs.Hardware(dac_overflow=overflow, adc_overflow=overflow), x @ weights
    scaled, naive = (xs.Crossbar(weights, hardware.replace(outlier_ratio=r), calibration=x) for r in (4, None))
    assert [index for index, _ in scaled.calibration.input_outliers] == [7]
    assert [index for index, _ in scaled.calibration.output_outliers] == [3]
    assert np.median(abs(scaled(x) - wanted)) < np.median(abs(naive(x) - wanted)) / 8
    np.testing.assert_allclose(scaled.effective_weights / scaled.calibration.gain, weights, atol=1e-3)
    assert np.mean(abs(scaled(x) - reference.read(scaled, x)[0]) > 1e-2) < 0.02


def test_channels_that_fire_rarely_are_not_taken_for_outliers(rng):
    weights, x = rng.normal(size=(256, 20)), rng.exponential(size=(2000, 256)) ** 3 * (rng.random((2000, 256)) < 0.1)
    scaled, naive = (xs.Crossbar(weights, xs.Hardware(outlier_ratio=r), calibration=x[:30]) for r in (4, None))
    assert np.linalg.norm(scaled(x) - x @ weights) < 1.05 * np.linalg.norm(naive(x) - x @ weights)


def test_retuning_undoes_a_loss_of_gain_and_stays_with_its_chip(weights, x):
    hardware = xs.Hardware(effects=[xs.Retention(473, spread=0)], compensate_drift=False)
    array = xs.Crossbar(weights, hardware, calibration=x, bias=np.zeros(50))
    old = array.aged(5e4)
    retuned = old.retune(x)
    assert error(old.retune(x, per_column=True), x) < error(retuned, x) < error(old, x) / 2
    np.testing.assert_array_equal(retuned.conductances, old.conductances)
    np.testing.assert_array_equal(retuned.retune(x)(x), retuned(x))
    np.testing.assert_array_equal(retuned.aged(5e4)(x), retuned(x))
    assert retuned.reprogram(seed=1).correction is None


def test_reprogramming_equals_building_anew(weights, x):
    hardware = xs.Hardware(effects=[xs.Variation(0.1), xs.ReadNoise(0.1)])
    array = xs.Crossbar(weights, calibration=x)
    np.testing.assert_array_equal(
        array.reprogram(hardware, seed=3)(x), xs.Crossbar(weights, hardware, calibration=x, seed=3)(x)
    )
    with pytest.raises(ValueError, match="adc_bits from 8 to 4 needs a new calibration"):
        array.reprogram(xs.Hardware(adc_bits=4))


def test_inputs_of_any_type_and_layout(weights):
    x = np.arange(2 * 3 * 200).reshape(2, 3, 200) % 7
    array = xs.Crossbar(weights, calibration=x)
    wanted, frozen = array(x.astype(np.float32)), x.astype(np.float32)
    frozen.flags.writeable = False
    for same in x, x.tolist(), x.astype(np.uint8), x.astype(">f4"), frozen, np.asfortranarray(x), x[::-1].copy()[::-1]:
        np.testing.assert_array_equal(array(same), wanted)
    assert [array(x.astype(kind)).dtype for kind in "efd"] == [np.float16, np.float32, np.float64]
    assert array(np.zeros((0, 200))).shape == (0, 50)


def test_the_callers_arrays_and_random_state_are_left_alone(weights, x):
    weights, before = weights.astype(np.float32), np.random.get_state()[1].copy()  # noqa: NPY002
    array = xs.Crossbar(weights, xs.Hardware(effects=[xs.Variation(0.1)]), calibration=x)
    y = array(x)
    weights[:] = 0
    np.testing.assert_array_equal(array.reprogram()(x), y)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_tiles_and_utilisation():
    array = xs.Crossbar(np.ones((300, 200)), xs.Hardware.ideal())
    assert (array.tiles, array.devices, array.utilisation) == (6, 120_000, 60_000 / (6 * 128 * 128))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": np.ones(3)}, r"shape \(inputs, outputs\), got \(3,\)"),
        ({"weights": np.ones((0, 2))}, "weights must have shape"),
        ({"weights": [[1, np.nan]] * 3}, "weights must be finite"),
        ({"weights": np.ones((3, 2), complex)}, "real numbers"),
        ({"bias": np.ones(3)}, "bias must have shape"),
        ({"calibration": None}, "calibration is needed"),
        ({"calibration": np.ones((4, 2))}, r"\(\.\.\., 3\), got \(4, 2\)"),
        ({"calibration": np.zeros((4, 3))}, "no input other than zero"),
        ({"calibration": np.zeros((0, 3))}, "no input other than zero"),
        ({"calibration": [[1, np.inf, 1]]}, "calibration must be finite"),
        ({"calibration": xs.Calibration(input_outliers=((5, 2),))}, "another array"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        xs.Crossbar(**{"weights": np.ones((3, 2)), "calibration": np.ones((4, 3))} | arguments)


def test_an_input_of_the_wrong_width_is_refused(weights):
    with pytest.raises(ValueError, match=r"\(\.\.\., 200\), got \(200, 3\)"):
        xs.Crossbar(weights, xs.Hardware.ideal())(np.ones((200, 3)))
