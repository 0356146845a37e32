"""Writing with error feedback."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

import crossbar_sim as xs

pytestmark = pytest.mark.filterwarnings("ignore::crossbar_sim.WriteWarning")

DESIGNS = {
    "pcm": {"device": "pcm", "age": 3600},
    "rram": {"device": "rram-wan"},
    "levels": {"effects": [xs.FiniteStates(4)]},
    "stuck": {"effects": [xs.StuckAt(0.03, 0.03)]},
    "write-verify": {"write": xs.WriteVerify(tolerance=0.1, pulse_noise=0.2, k_spread=0.3)},
    "slices": {"slices": 2, "slice_bits": 2, "effects": [xs.Variation(0.15)]},
    "offset": {"mapping": "offset", "effects": [xs.Variation(0.05)], "adc_bits": 10},
    "wires": {"device": xs.GenericDevice(), "effects": [xs.Wires(20.0, 20.0)]},
}


def correlated(rng, samples, inputs):
    return rng.normal(size=(samples, 12)) @ rng.normal(size=(12, inputs)) + 0.3 * rng.normal(size=(samples, inputs))


def errors(weights, x, fields, **options):
    """Without feedback and with it, on the half of ``x`` that did not calibrate."""
    seen, unseen = np.array_split(x, 2)
    wanted = xs.Crossbar(weights, xs.Hardware.ideal(), **options)(unseen)
    arrays = [
        xs.Crossbar(weights, xs.Hardware(error_feedback=fed, **fields), calibration=seen, **options)
        for fed in (False, True)
    ]
    return [np.linalg.norm(array(unseen) - wanted) / np.linalg.norm(wanted) for array in arrays]


@pytest.mark.parametrize("design", DESIGNS)
def test_it_lowers_the_error_on_correlated_inputs(design, rng):
    plain, fed = errors(rng.normal(size=(200, 40)), correlated(rng, 1000, 200), DESIGNS[design])
    assert fed < (0.85 if design == "pcm" else 0.6) * plain  # it cannot foresee drift or read noise


@pytest.mark.parametrize("groups", [1, 2])
def test_convolutions(groups, rng):
    x = ndimage.gaussian_filter(rng.normal(size=(20, 16, 16, 8)), (0, 2, 2, 0))
    convolution = xs.Convolution((3, 3), groups=groups)
    plain, fed = errors(rng.normal(size=(72 // groups, 20)), x, DESIGNS["rram"], convolution=convolution)
    assert fed < 0.7 * plain


@pytest.mark.parametrize("samples", [40, 2000])
def test_it_does_no_harm_where_inputs_are_independent(samples, rng):
    plain, fed = errors(rng.normal(size=(200, 40)), rng.normal(size=(samples, 200)), DESIGNS["rram"])
    assert fed < 1.1 * plain


def test_it_meets_the_same_faults_and_ageing_keeps_its_targets(rng):
    weights, x = rng.normal(size=(100, 20)), correlated(rng, 300, 100)
    hardware = xs.Hardware(device="pcm", effects=[xs.StuckAt(0.02, 0.02)])
    plain, fed = (xs.Crossbar(weights, hardware.replace(error_feedback=on), calibration=x) for on in (False, True))
    np.testing.assert_array_equal(fed.stuck, plain.stuck)
    np.testing.assert_array_equal(fed.aged(1e6).targets, fed.targets)
    assert not np.array_equal(fed.reprogram(seed=1).targets, fed.targets)


def test_its_memory_is_linear_in_the_rows(rng):
    weights, x = rng.normal(size=(6000, 4)), rng.normal(size=(20, 6000))
    tracemalloc.start()
    xs.Crossbar(weights, xs.Hardware(device="rram-wan", error_feedback=True), calibration=x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 25_000 * len(weights)  # a whole covariance and its factor would take 48,000 bytes a row


def test_it_needs_samples():
    with pytest.raises(ValueError, match="error_feedback needs the covariance"):
        xs.Crossbar(np.ones((3, 2)), xs.Hardware(error_feedback=True), calibration=xs.Calibration())
