import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs

GENERIC = xs.GenericDevice()
ohms = st.floats(0.05, 500)
sides = st.integers(1, 11)
seeds = st.integers(0, 2**32)


def conductances(seed, *shape):
    return 1 / np.random.default_rng(seed).uniform(1e3, 1e5, shape)


def nodal(g, wires, volts):
    """Kirchhoff's current law at every node: the output currents, and the volts across each device."""
    rows, columns = g.shape
    on_row, on_column = np.arange(2 * g.size).reshape(2, rows, columns)
    matrix, drive = np.zeros((2 * g.size, 2 * g.size)), np.zeros(2 * g.size)

    def join(ones, others, siemens):
        for a, b, value in np.broadcast(ones, others, siemens):
            matrix[[a, b, a, b], [a, b, b, a]] += value, value, -value, -value

    join(on_row, on_column, g)
    join(on_row[:, 1:], on_row[:, :-1], 1 / wires.row)
    join(on_column[1:], on_column[:-1], 1 / wires.column)
    feed, drain = 1 / (wires.row + wires.driver), 1 / (wires.column + wires.sense)
    matrix[on_row[:, 0], on_row[:, 0]] += feed
    matrix[on_column[-1], on_column[-1]] += drain
    drive[on_row[:, 0]] = feed * volts
    solution = np.linalg.solve(matrix, drive)
    return drain * solution[on_column[-1]], solution[on_row] - solution[on_column]


@given(sides, sides, ohms, ohms, ohms, ohms, seeds)
def test_currents_and_voltage_drop_obey_kirchhoff(rows, columns, row, column, driver, sense, seed):
    wires, g = xs.Wires(row, column, driver=driver, sense=sense), conductances(seed, rows, columns)
    g[g < 1.2e-5] = 0
    volts = np.random.default_rng(seed).uniform(0.1, 0.3, rows)
    currents, across = nodal(g, wires, volts)
    np.testing.assert_allclose(volts @ wires.transfer(g), currents, rtol=1e-8, atol=1e-18)
    np.testing.assert_allclose(volts[:, None] - wires.voltage_drop(g, volts), across, atol=1e-9)


@pytest.mark.parametrize("shape", [(128, 128), (129, 65), (3, 200), (200, 1)])
def test_dissection_agrees_with_iteration_on_large_tiles(shape):
    wires, g = xs.Wires(1, 2.5, driver=30, sense=10), conductances(0, *shape)
    volts = np.random.default_rng(1).uniform(0, 0.3, shape[0])
    iterated = (g * (volts[:, None] - wires.voltage_drop(g, volts))).sum(axis=0)
    np.testing.assert_allclose(volts @ wires.transfer(g), iterated, rtol=1e-10)


@given(sides, sides, seeds)
def test_perfect_wires_have_closed_forms(rows, columns, seed):
    g = conductances(seed, rows, columns)
    np.testing.assert_allclose(xs.Wires(0, 0).transfer(g), g, rtol=1e-13)
    np.testing.assert_allclose(xs.Wires(0, 0, sense=70).transfer(g), g / (1 + 70 * g.sum(0)), rtol=1e-13)
    np.testing.assert_allclose(xs.Wires(0, 0, driver=70).transfer(g), g / (1 + 70 * g.sum(1)[:, None]), rtol=1e-13)


@given(sides, sides, ohms, ohms, ohms, seeds)
def test_the_circuit_is_reciprocal(rows, columns, row, column, driver, seed):
    g = conductances(seed, rows, columns)
    backwards = xs.Wires(column, row, sense=driver).transfer(g[::-1, ::-1].T)
    np.testing.assert_allclose(xs.Wires(row, column, driver=driver).transfer(g), backwards[::-1, ::-1].T, rtol=1e-12)


def test_a_stack_gives_the_same_bits_as_single_tiles():
    wires, g = xs.Wires(1, 3), conductances(0, 3, 2, 20, 30)
    np.testing.assert_array_equal(wires.transfer(g), [[wires.transfer(tile) for tile in pair] for pair in g])


def test_each_tile_of_each_polarity_is_its_own_circuit():
    rng, wires = np.random.default_rng(0), xs.Wires(20, 60, driver=100, sense=50)
    weights, x = rng.uniform(-1, 1, (11, 8)), rng.uniform(-1, 1, 11)
    array = xs.Crossbar(weights, xs.Hardware.ideal(device=GENERIC, tile=(4, 5), effects=[wires], scaling="matrix"))
    expected = np.zeros(8)
    for sign, plane in zip((1, -1), array.conductances, strict=True):
        for i in 0, 4, 8:
            for j in 0, 5:
                expected[j : j + 5] += sign * nodal(plane[i : i + 4, j : j + 5], wires, x[i : i + 4])[0]
    expected *= np.abs(weights).max() / (GENERIC.g_on - GENERIC.g_off)
    np.testing.assert_allclose(array(x), expected, atol=2e-6)
    assert np.abs(expected - x @ weights).max() > 0.02
    np.testing.assert_array_equal(array.conductances, array.targets)


def test_a_partly_filled_tile_is_the_near_corner_of_a_full_one():
    wires, full = xs.Wires(2, 7, driver=10, sense=5), np.zeros((9, 12))
    full[-4:, :5] = conductances(0, 4, 5)
    np.testing.assert_allclose(wires.transfer(full)[-4:, :5], wires.transfer(full[-4:, :5]), rtol=1e-13)


def test_the_load_is_the_first_order_voltage_loss():
    wires = xs.Wires(0.01, 0.02, driver=0.3, sense=0.2)
    drop = wires.voltage_drop(np.full((100, 150), (GENERIC.g_on + GENERIC.g_off) / 2), 1.0)
    assert wires.loading(xs.Hardware(device=GENERIC, tile=(100, 150))) == pytest.approx(drop.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: xs.Wires(-1, 1), "row"),
        (lambda: xs.Wires(1, 1, sense=float("nan")), "sense"),
        (lambda: xs.Wires(1, 1).transfer([[1e-5, -1e-5]]), "each polarity"),
        (lambda: xs.Wires(1, 1).transfer([1e-5]), "shape"),
        (lambda: xs.Wires(1, 1).transfer(np.ones((3000, 1))), "up to 2048"),
        (lambda: xs.Wires(1, 1).voltage_drop(np.ones((3, 2)), [1, 1]), "each of 3 rows"),
        (lambda: xs.Hardware(effects=[xs.Wires(1, 1), xs.Wires(2, 2)]), "more than one Wires"),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
