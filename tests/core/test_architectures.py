"""Slices, serial inputs, offset mapping, digital subtraction and nonlinear devices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from crossbar_sim.analysis.diagnostics import Probe
from tests import reference

DEVICE = xs.Hardware().device
designs = st.builds(
    lambda slicing, wiring, bit_serial: {"bit_serial": bit_serial, **slicing, **wiring},
    st.sampled_from([{}, {"slice_bits": 8}, {"slices": 2, "slice_bits": 4}, {"slices": 8, "slice_bits": 1}]),
    st.sampled_from([{}, {"mapping": "offset"}, {"subtraction": "digital"}]),
    st.booleans(),
)


@given(designs, st.integers(1, 90), st.integers(1, 30), st.sampled_from([None, 6, 12]), st.booleans())
def test_every_design_matches_the_reference(design, inputs, outputs, adc_bits, nonlinear):
    rng = np.random.default_rng(inputs)
    weights, x = rng.normal(size=(inputs, outputs)), rng.normal(size=(27, inputs)).astype(np.float32)
    effects = [xs.Variation(0.05), xs.StuckAt(0.01, 0.01), *[xs.Nonlinearity(0.2)] * nonlinear]
    hardware = xs.Hardware(tile=(33, 16), dac_bits=5, adc_bits=adc_bits, effects=effects, **design)
    array = xs.Crossbar(weights, hardware, calibration=x[:20], bias=rng.normal(size=outputs))
    reference.assert_reads(array, x)


@given(designs)
def test_with_fine_converters_every_design_gives_the_rounded_product(design):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(18, 6)), rng.integers(-127, 128, (4, 5, 5, 4)).astype(np.float32)
    convolution, hardware = (
        xs.Convolution((3, 3), padding=((1, 1), (1, 1)), groups=2),
        xs.Hardware(adc_bits=None, **design),
    )
    array = xs.Crossbar(weights, hardware, calibration=xs.Calibration(127), convolution=convolution)
    step = np.abs(weights).max() / 255 * (1 + (hardware.mapping == "offset")) if hardware.slice_bits else 0
    np.testing.assert_allclose(array.effective_weights, weights, atol=step / 2 + 1e-5)
    exact = xs.Crossbar(array.effective_weights, xs.Hardware.ideal(), convolution=convolution)
    np.testing.assert_allclose(array(x), exact(x), atol=0.02)
    assert len(array.conductances) == hardware.planes == array.devices // weights.size


def test_slices_hold_the_digits_of_a_weight():
    array = xs.Crossbar([[255, -0b10_01_11_00]], xs.Hardware.ideal(scaling="matrix", slices=4, slice_bits=2))
    digits = (np.array(array.conductances)[:, 0] - DEVICE.g_off) / (DEVICE.g_on - DEVICE.g_off) * 3
    np.testing.assert_allclose(digits.T, [[3, 3, 3, 3, 0, 0, 0, 0], [0, 0, 0, 0, 2, 1, 3, 0]], atol=1e-5)


@given(designs)
def test_ranges_cover_the_calibration_data_and_survive_storage(design):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(70, 9)), rng.random((30, 70))
    array = xs.Crossbar(weights, xs.Hardware(tile=(32, 32), **design), calibration=x)
    probe = Probe(array)
    probe.add(x)
    assert (probe.adc_clipped, probe.dac_clipped) == (0, 0)
    assert probe.signal_to_error > 20
    np.testing.assert_array_equal(xs.Crossbar.from_state(array.state())(x), array(x))


@pytest.mark.parametrize("design", [{"bit_serial": True}, {"slices": 2, "slice_bits": 1}, {"subtraction": "digital"}])
@pytest.mark.parametrize("adc_bits", [None, 11])
def test_every_pass_has_read_noise_of_its_own(design, adc_bits):
    hardware = xs.Hardware(dac_bits=3, adc_bits=adc_bits, effects=[xs.ReadNoise(0.1)], **design)
    array = xs.Crossbar(np.ones((1, 1)), hardware, calibration=xs.Calibration(1, 2))
    sigma = 0.1 * np.hypot(DEVICE.g_on, DEVICE.g_off) / (DEVICE.g_on - DEVICE.g_off)
    shares = [1] if "subtraction" in design else [1 / 3, 2 / 3]
    assert array(np.ones((40_000, 1))).std() == pytest.approx(sigma * np.linalg.norm(shares), rel=0.015)


def test_a_nonlinear_device_is_exact_at_full_scale_and_low_below():
    hardware = xs.Hardware(dac_bits=24, adc_bits=None, effects=[xs.Nonlinearity(0.15)])
    y = xs.Crossbar([[1.0]], hardware, calibration=xs.Calibration(4))([[4], [-2], [0]])
    np.testing.assert_allclose(y[:, 0], [4, -4 * np.sinh(1) / np.sinh(2), 0], rtol=1e-5)
