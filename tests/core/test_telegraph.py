import numpy as np
import pytest
from scipy import stats

import crossbar_sim as xs
from tests import reference

DEVICE = xs.Hardware().device.replace(r_off=1e12)  # so that the devices that are off add nothing


def chip(weights, effect, **fields):
    return xs.Crossbar(weights, xs.Hardware.ideal(device=DEVICE, effects=[effect], **fields))


@pytest.mark.parametrize(("filled", "empty"), [(0.5, 1), (4, 12), (300, 100)])
def test_mean_variance_and_correlation_between_reads(filled, empty):
    y = chip(np.ones((1, 1000)), xs.Telegraph(1, 0.2, filled=filled, empty=empty))(np.ones((3000, 1)))
    duty, rate = filled / (filled + empty), 1 / filled + 1 / empty
    np.testing.assert_allclose(np.unique(y.round(4)), [0.8, 1])
    assert y.mean() == pytest.approx(1 - 0.2 * duty, abs=2e-3)
    assert y.var() == pytest.approx(0.04 * duty * (1 - duty), rel=0.03)
    z = stats.zscore(y, axis=None)
    for lag in 1, 3, 10, 100:
        assert np.mean(z[lag:] * z[:-lag]) == pytest.approx(np.exp(-rate * lag), abs=0.02)
    assert abs(np.mean(z[:, 1:] * z[:, :-1])) < 0.02
    assert y[0].mean() == pytest.approx(y.mean(), abs=0.01)  # it starts in its long-run state


def test_which_devices_have_traps_and_how_deep():
    always = xs.Telegraph(0.3, 0.05, spread=0.5, filled=1e9, empty=1e-3)
    losses = 1 - chip(np.ones((1, 20_000)), always)(np.ones(1))
    depths = np.log(losses[losses > 1e-4])
    assert [len(depths) / 20_000, depths.mean(), depths.std()] == pytest.approx([0.3, np.log(0.05), 0.5], rel=0.04)


@pytest.mark.parametrize(
    "design", [{}, {"bit_serial": True, "slices": 2, "slice_bits": 4}, {"subtraction": "digital"}, {"adc_bits": None}]
)
def test_filled_traps_act_before_the_adc(design, rng):
    weights, x = rng.normal(size=(45, 21)), rng.normal(size=(3, 6, 6, 5))
    always, convolution = xs.Telegraph(0.3, 0.3, spread=0.5, filled=1e9, empty=1e-3), xs.Convolution((3, 3))
    hardware = xs.Hardware(tile=(16, 16), effects=[always], **design)
    array = xs.Crossbar(weights, hardware, calibration=x, convolution=convolution)
    state = array.state()
    lowered = state["conductances"].copy()
    lowered.ravel()[state["traps"]] *= 1 - state.pop("trap_depths")
    del state["traps"]
    wanted = xs.Crossbar.from_state(state | {"conductances": lowered})(x)
    assert (np.abs(array(x) - wanted) > 1e-3).mean() < 0.05


@pytest.mark.parametrize("channels", [1, 3])
def test_traps_of_groups_see_their_own_inputs(channels, rng):
    x, convolution = rng.normal(size=(2, 5, 4 * channels)), xs.Convolution((2,), groups=4)
    hardware = xs.Hardware.ideal(effects=[xs.Telegraph(1, 0.25, filled=1e9, empty=1e-3)])
    array = xs.Crossbar(rng.normal(size=(2 * channels, 4)), hardware, convolution=convolution)
    wanted = [reference.patches(part, convolution) @ array.weights[:, i] for i, part in enumerate(np.split(x, 4, -1))]
    np.testing.assert_allclose(array(x), 0.75 * np.stack(wanted, -1), atol=1e-5)


def test_it_depends_on_the_read_and_not_on_the_batch_or_a_reload(rng):
    array, x = (
        chip(rng.normal(size=(200, 30)), xs.Telegraph(0.2, 0.3, filled=20, empty=50)),
        rng.normal(size=(700, 200)),
    )
    whole = array(x)
    array.reads = 0
    first = array(x[:333])
    twin = xs.Crossbar.from_state(array.state())
    np.testing.assert_array_equal(np.vstack([first, twin(x[333]), twin(x[334:])]), whole)
