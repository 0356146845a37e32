"""Errors of drivers and ADCs, against their formulas."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import crossbar_sim as xs

RAMP = np.linspace(-1, 1, 255)[:, None]  # every code of the DAC


def identity(*effects, outputs=1, **fields):
    """One row of full weights, whose ADC has the range of its DAC."""
    hardware = xs.Hardware(scaling="columns", effects=effects, **{"adc_bound": 1.0} | fields)
    return xs.Crossbar(np.ones((1, outputs)), hardware, calibration=xs.Calibration(1.0))


def test_a_fixed_bound_clips_at_so_many_full_products():
    hardware = xs.Hardware(scaling="columns", adc_bound=10.0)
    array = xs.Crossbar(np.full((100, 1), 0.5), hardware, calibration=xs.Calibration(2.0))
    x = np.tril(np.full((100, 100), 2.0))
    np.testing.assert_allclose(array(x)[:, 0], np.minimum(np.arange(1, 101), 10), atol=10 / 127 / 2 + 1e-5)


def test_the_default_mapping_fits_its_columns_into_a_fixed_bound(rng):
    weights, x = rng.random((128, 20)), rng.random((500, 128))
    array = xs.Crossbar(weights, xs.Hardware(adc_bound=10.0), calibration=x)
    assert np.abs(array(x) / (x @ weights) - 1).max() < 0.05


@pytest.mark.parametrize("adc_bits", [None, 11])
@pytest.mark.parametrize("read_noise", [0, 0.03])
def test_output_noise_adds_to_that_of_devices_in_each_tile(adc_bits, read_noise):
    effects = [xs.OutputNoise(0.04), *[xs.ReadNoise(read_noise)] * bool(read_noise)]
    hardware = xs.Hardware(
        device=xs.GenericDevice(), scaling="columns", tile=(1, 8), adc_bits=adc_bits, adc_bound=2.0, effects=effects
    )
    array = xs.Crossbar(np.full((4, 3), 5.0), hardware, calibration=xs.Calibration(3.0))
    errors = array(np.full((20_000, 4), 3.0)) - 60
    sigma = 15 * np.sqrt(4 * (0.04**2 + (read_noise / 0.99) ** 2))
    assert errors.std() == pytest.approx(sigma, rel=0.015)
    assert stats.kstest(errors.ravel() / sigma, "norm").statistic < 0.015
    assert np.abs(np.corrcoef(errors.T) - np.eye(3)).max() < 0.03


def test_each_adc_has_a_gain_and_an_offset_of_its_own():
    array = identity(xs.AdcMismatch(gain=0.05, offset=0.02), outputs=4000, adc_bits=11, adc_bound=2.0)
    at_zero, at_one = array([[0.0], [1.0]])
    assert [at_zero.std(), (at_one - at_zero).std()] == pytest.approx([0.04, 0.05], rel=0.05)
    np.testing.assert_array_equal(array.reprogram()([0.0]), at_zero)
    assert abs(np.corrcoef(array.reprogram(seed=1)([0.0]), at_zero)[0, 1]) < 0.06


@given(st.lists(st.floats(-4, 4), min_size=2, max_size=40), st.sampled_from([4, 8, 11, 14]))
def test_a_table_of_inl_moves_each_code(table, bits):
    top = 2 ** (bits - 1) - 1
    levels = RAMP[:, 0] * top
    wanted = np.clip(levels - np.interp(np.rint(levels) / top, np.linspace(-1, 1, len(table)), table), -top, top)
    codes = identity(xs.AdcNonlinearity(table), adc_bits=bits)(RAMP)[:, 0] * top
    assert np.mean(np.abs(codes - wanted) < 0.55) > 0.98  # a level that lies halfway may take either entry


def test_one_number_is_the_peak_of_the_inl():
    errors = (identity(xs.AdcNonlinearity(-3.0))(RAMP) - RAMP)[:, 0] * 127
    assert [errors.min(), errors.max()] == pytest.approx([-3, 3], abs=1e-3)
    np.testing.assert_allclose(errors[[0, 127, 254]], 0, atol=1e-3)
    assert errors[200] > 0  # a saturating ADC is steep in the middle


@pytest.mark.parametrize("others", [[], [xs.Wires(0, 0)]])
def test_negative_inputs_have_their_own_gain(others):
    y = identity(xs.InputAsymmetry(0.9), *others, adc_bits=None)(RAMP)
    np.testing.assert_allclose(y, np.where(RAMP < 0, 0.9 * RAMP, RAMP), atol=1e-6)


def test_trimming_meets_the_same_adcs_as_reads_do(rng):
    weights, x = rng.normal(size=(300, 50)), rng.normal(size=(500, 300))
    hardware = xs.Hardware(effects=[xs.AdcMismatch(offset=0.05), xs.AdcNonlinearity(1.0), xs.OutputNoise(0.01)])
    trimmed, plain = (xs.Crossbar(weights, hardware.replace(tune=tune), calibration=x) for tune in (True, False))
    assert np.std(trimmed(x) - x @ weights) < np.std(plain(x) - x @ weights) / 4


@pytest.mark.parametrize(
    "design", [{}, {"slices": 2, "slice_bits": 4}, {"subtraction": "digital"}, {"bit_serial": True}]
)
def test_they_survive_storage_in_every_design(design, rng):
    weights, x = rng.normal(size=(70, 20)), rng.normal(size=(50, 70))
    effects = [xs.AdcMismatch(gain=0.01, offset=0.002), xs.AdcNonlinearity([0, 0.5, 0]), xs.OutputNoise(0.01)]
    hardware = xs.Hardware(tile=(32, 32), effects=effects, **design)
    array = xs.Crossbar(weights, xs.Hardware.from_toml(hardware.to_toml()), calibration=x)
    np.testing.assert_array_equal(xs.Crossbar.from_state(array.state())(x), y := array(x))
    assert np.std(y - x @ weights) < 0.1 * np.std(x @ weights)


@dataclass(frozen=True)
class MeasuredGains(xs.Effect):
    gains: tuple
    stage = xs.Stage.CONVERT

    def apply_to_reads(self, path, rng):
        path.adc_gain = np.array(self.gains)


def test_your_own_errors():
    np.testing.assert_allclose(identity(MeasuredGains((0.5, 2)), outputs=2, adc_bits=None)([1.0]), [0.5, 2], rtol=1e-6)
    with pytest.raises(ValueError, match=r"MeasuredGains.*\(1, 1, 3\), got shape \(2,\)"):
        identity(MeasuredGains((0.5, 2)), outputs=3)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dac_bits": None, "effects": [xs.OutputNoise(0.1)]}, "OutputNoise needs dac_bits"),
        ({"dac_bits": None, "adc_bound": 10.0}, "adc_bound needs dac_bits"),
        ({"adc_bits": None, "effects": [xs.AdcNonlinearity(1.0)]}, "AdcNonlinearity needs adc_bits"),
        ({"bit_serial": True, "effects": [xs.InputAsymmetry(0.9)]}, "InputAsymmetry cannot"),
        ({"scaling": "columns"}, "needs adc_bound"),
        ({"adc_bound": 10.0, "adc_overflow": 0.1}, "adc_bound fixes"),
    ],
)
def test_what_has_no_meaning_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        xs.Hardware(**fields)
