"""The read kernel against the float64 reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import crossbar_sim as xs
from tests import reference

seeds = st.integers(0, 2**32)
effects = [xs.Variation(0.05), xs.StuckAt(0.01, 0.01)]


@given(
    st.integers(1, 300),
    st.integers(1, 150),
    st.integers(1, 40),
    st.sampled_from([1, 7, 32, 128, 129, 512]),
    st.sampled_from([None, 2, 4, 8, 12, 16]),
    st.sampled_from([None, 2, 6, 8, 11, 12]),
    st.sampled_from([{}, {"scaling": "matrix"}, {"column_scales": True}]),
    seeds,
)
def test_ragged_shapes(inputs, outputs, batch, rows, dac_bits, adc_bits, mapping, seed):
    rng = np.random.default_rng(seed)
    weights, bias = rng.normal(size=(inputs, outputs)), rng.normal(size=outputs)
    hardware = xs.Hardware(tile=(rows, 64), dac_bits=dac_bits, adc_bits=adc_bits, effects=effects, **mapping)
    array = xs.Crossbar(weights, hardware, calibration=rng.normal(size=(20, inputs)), bias=bias, seed=seed)
    x = 1.3 * rng.normal(size=(batch, inputs)).astype(np.float32)  # some of it clips
    reference.assert_reads(array, x)


@given(st.data(), st.integers(1, 3), st.integers(1, 9), st.sampled_from([5, 16, 128]), st.sampled_from([None, 8]))
def test_a_convolution_equals_the_matrix_on_its_patches(data, axes, channels, rows, bits):
    def sizes(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * axes))

    convolution = xs.Convolution(
        sizes(1, 3), sizes(1, 3), sizes(1, 2), tuple(zip(sizes(0, 2), sizes(0, 2), strict=True))
    )
    rng = np.random.default_rng(data.draw(seeds))
    x = rng.normal(size=(3, *sizes(5, 8), channels)).astype(np.float32)
    weights = rng.normal(size=(np.prod(convolution.kernel) * channels, data.draw(st.integers(1, 40))))
    hardware = xs.Hardware(tile=(rows, 8), dac_bits=bits, adc_bits=bits, effects=[*effects, xs.ReadNoise(0.05)])
    ranges = xs.Calibration(3.0, 10.0)
    wanted = xs.Crossbar(weights, hardware, calibration=ranges)(reference.patches(x, convolution))
    for layout in x, np.moveaxis(np.moveaxis(x, -1, 1).copy(), 1, -1):
        sliding = xs.Crossbar(weights, hardware, calibration=ranges, convolution=convolution)
        np.testing.assert_array_equal(sliding(layout), wanted)


@pytest.mark.parametrize("rows", [128, 518, 519, 2048])
def test_the_largest_sums_do_not_overflow(rows):
    ones = np.ones((1, rows))
    array = xs.Crossbar(
        ones.T, xs.Hardware.preset("naive", tile=(rows, 1), effects=[xs.ReadNoise(1e-3)]), calibration=ones
    )
    assert array(ones).item() == pytest.approx(rows)
    assert array(-ones).item() == pytest.approx(-rows)


@given(st.integers(2, 40), st.integers(1, 3), st.integers(1, 3), st.sampled_from([4, 128]), st.sampled_from([None, 8]))
def test_each_group_is_an_array_of_its_own(groups, channels, width, rows, bits):
    """With one channel and one column in each, the kernel takes its depthwise form."""
    rng = np.random.default_rng(groups)
    weights, x = rng.uniform(-1, 1, (9 * channels, groups * width)), rng.normal(size=(2, 6, 7, groups * channels))
    weights[0] = 1  # so that every group has the same scale
    hardware, ranges = xs.Hardware(tile=(rows, 8), dac_bits=bits, adc_bits=bits), xs.Calibration(3.0, 10.0)
    convolution = xs.Convolution((3, 3), (1, 2), padding=((1, 1), (0, 1)))
    whole = xs.Crossbar(weights, hardware, calibration=ranges, convolution=convolution.replace(groups=groups))
    parts = [
        xs.Crossbar(part, hardware, calibration=ranges, convolution=convolution)(inputs)
        for part, inputs in zip(np.split(weights, groups, 1), np.split(x, groups, -1), strict=True)
    ]
    np.testing.assert_array_equal(whole(x), np.concatenate(parts, -1))


@pytest.mark.parametrize("rows", [4, 128])
def test_the_comparison_sees_a_single_code_among_many_tiles(rows, rng):
    weights, x = rng.normal(size=(256, 30)), rng.normal(size=(40, 256))
    array = xs.Crossbar(weights, xs.Hardware.preset("naive", tile=(rows, 64)), calibration=x)
    _, slack = reference.read(array, x)
    assert (slack < 0.5 * array.calibration.adc_range / 127).mean() > 0.8


def test_work_that_threads_share_matches_too(rng):
    weights, x = rng.normal(size=(400, 333)), rng.normal(size=(1001, 400)).astype(np.float32)
    array = xs.Crossbar(weights, xs.Hardware(effects=effects), calibration=x)
    reference.assert_reads(array, x)
    np.testing.assert_array_equal(array(x[:3]), array(x)[:3])  # here the threads split the columns


@pytest.mark.parametrize(("dac_bits", "adc_bits"), [(None, None), (8, 11)])
def test_read_noise_is_that_of_independent_devices(dac_bits, adc_bits, rng):
    weights, x, reads = rng.normal(size=(150, 20)), np.rint(rng.uniform(-127, 127, 150)), 20_000
    hardware = xs.Hardware.preset("naive", dac_bits=dac_bits, adc_bits=adc_bits, effects=[xs.ReadNoise(0.2)])
    array = xs.Crossbar(weights, hardware, calibration=xs.Calibration(127, 4000))
    per_siemens = np.abs(weights).max() / (hardware.device.g_on - hardware.device.g_off)
    sigma = 0.2 * per_siemens * np.sqrt(x**2 @ np.square(np.float64(array.conductances)).sum(axis=0))
    z = (array(np.tile(x, (reads, 1))) - x @ weights) / sigma
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(z.T), np.eye(20), atol=0.04)
    assert abs(np.mean(z[1:] * z[:-1])) < 0.01
    assert stats.kstest(z.ravel(), "norm").statistic < 0.004
    assert (np.abs(z) > 3).mean() == pytest.approx(0.0027, rel=0.15)


def test_read_noise_depends_on_the_read_and_not_on_the_batch(rng):
    weights, x = rng.normal(size=(200, 50)), rng.normal(size=(31, 200))
    array = xs.Crossbar(weights, xs.Hardware(effects=[xs.ReadNoise(0.05)]), calibration=x)
    whole = array(x)
    assert array.reads == 31
    assert (array(x) != whole).mean() > 0.3
    array.reads = 0
    np.testing.assert_array_equal(np.vstack([array(x[:7]), array(x[7]), array(x[8:])]), whole)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("hardware", [xs.Hardware(), xs.Hardware.ideal()])
def test_an_input_that_is_not_finite_raises(bad, hardware):
    x = np.ones((500, 70))
    array = xs.Crossbar(np.ones((70, 30)), hardware, calibration=x)
    x[499, 69] = bad
    with pytest.raises(ValueError, match=r"finite.*\(499, 69\)"):
        array(x)
