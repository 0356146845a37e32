"""Arrays that are built from measured conductances, and what wires do to their noise and their power."""

import numpy as np
import pytest

import crossbar_sim as xs

WIRES = [xs.Wires(4, 4), xs.Wires(0, 0, sense=600), xs.Wires(160, 160), xs.Wires(10, 30, driver=300, sense=200)]


@pytest.fixture
def pair(rng):
    return rng.uniform(1e-6, 1e-4, (2, 32, 32))


def array_of(pair, *effects, **fields):
    hardware = xs.Hardware.ideal(device=xs.GenericDevice(), effects=effects, **fields)
    return xs.Crossbar.from_conductances(*pair, hardware=hardware)


def test_it_takes_volts_and_gives_amperes(pair, rng):
    volts = rng.uniform(-0.3, 0.3, (10, 32))
    np.testing.assert_allclose(xs.Crossbar.from_conductances(pair[0])(volts), volts @ pair[0], atol=1e-9)
    converted = array_of(pair, dac_bits=10, adc_bits=10, adc_bound=8.0)
    np.testing.assert_allclose(converted(volts), volts @ (pair[0] - pair[1]), atol=6e-7)
    wired = array_of(pair, WIRES[3])
    np.testing.assert_allclose(wired(volts), volts @ np.subtract(*WIRES[3].transfer(pair)), atol=1e-9)


def test_it_keeps_its_conductances_when_stored_aged_or_redrawn(pair, tmp_path):
    array_of(pair, xs.Drift(0.1)).save(tmp_path / "array")
    loaded = xs.Crossbar.load(tmp_path / "array")
    np.testing.assert_allclose(loaded.reprogram(seed=3).conductances, pair, rtol=1e-6)
    np.testing.assert_allclose(loaded.aged(180).conductances, pair * 10**-0.1, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "fields", "message"),
    [
        ([[[100.0]]], {}, "from 0 to 1 siemens"),
        ([[[-1e-6]]], {}, "from 0 to 1 siemens"),
        ([[[1e-6]], [[1e-6, 1e-6]]], {}, "one shape"),
        ([[[np.nan]]], {}, "finite"),
        ([[[1e-6]]], {"effects": [xs.Variation(0.1)]}, "Variation describes how devices are written"),
        ([[[1e-6]]], {"device": "pcm"}, "PCM describes"),
        ([[[1e-6]]], {"adc_bits": 8}, "needs adc_bound"),
    ],
)
def test_bad_input(arguments, fields, message):
    with pytest.raises(ValueError, match=message):
        xs.Crossbar.from_conductances(*arguments, hardware=xs.Hardware.ideal(**fields))


def exact_deviation(wires, pair, factors, volts):
    """Over all outputs, when the circuit is solved again for each of ``factors`` on the devices."""
    return np.sqrt((volts @ np.subtract(*wires.transfer(factors * pair).swapaxes(0, 1))).var(axis=0, ddof=1).mean())


@pytest.mark.parametrize("wires", WIRES, ids=repr)
@pytest.mark.parametrize("lowest", [0, -0.3])
@pytest.mark.parametrize("converters", [{}, {"dac_bits": 8, "adc_bits": 11, "adc_bound": 6.0}])
def test_read_noise_is_that_of_the_circuit(wires, lowest, converters, pair, rng):
    volts = rng.uniform(lowest, 0.3, (20, 32))
    wanted = exact_deviation(wires, pair, rng.normal(1, 0.05, (200, *pair.shape)), volts)
    reads = array_of(pair, wires, xs.ReadNoise(0.05), **converters)(np.tile(volts, (300, 1, 1)))
    assert np.sqrt(reads.var(axis=0).mean()) == pytest.approx(wanted, rel=0.06)


@pytest.mark.parametrize("wires", WIRES, ids=repr)
def test_telegraph_noise_is_too(wires, pair, rng):
    volts = rng.uniform(0, 0.3, (20, 32))
    wanted = exact_deviation(wires, pair, 1 - 0.1 * rng.integers(0, 2, (200, *pair.shape)), volts)
    reads = array_of(pair, wires, xs.Telegraph(1, 0.1, filled=1, empty=1))(np.tile(volts, (200, 1, 1)))
    assert np.sqrt(reads.var(axis=0).mean()) == pytest.approx(wanted, rel=0.07)


@pytest.mark.parametrize("wires", WIRES, ids=repr)
@pytest.mark.parametrize("lowest", [0, -0.3])
def test_the_arrays_energy_is_what_its_drivers_deliver(wires, lowest, pair, rng):
    volts = rng.uniform(lowest, 0.3, (40, 32))
    watts = sum(np.sum(v[:, None] * g * (v[:, None] - wires.voltage_drop(g, v))) for g in pair for v in volts)
    costs = xs.array_costs(array_of(pair, wires, dac_bits=10, adc_bits=8, adc_bound=10.0), volts)
    assert costs.array_energy == pytest.approx(watts / 40 * 1e-8, rel=0.04)
