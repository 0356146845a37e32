import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen

from crossbar_sim.cellular import Quantiser, Swarm

STRATEGIES = "ran", "pi", "wpi", "nn", "wnn"


def test_the_swarm_solves_rosenbrock_and_repeats_with_its_seed():
    first, again, other = (Swarm(iterations=150).minimise(lambda z: rosen(z.T), 2, seed=seed) for seed in (0, 0, 1))
    np.testing.assert_allclose(first.position, 1, atol=0.05)
    np.testing.assert_array_equal(first.history, again.history)
    assert first.history[0] != other.history[0]
    assert first.cost == first.history[-1] == rosen(first.position)


def test_history_falls_through_restarts_and_limits_hold():
    seen = []

    def cost(z):
        seen.append(z.copy())
        return z.sum(axis=1)

    best = Swarm(iterations=30, flights=2).minimise(cost, 3)
    assert len(best.history) == 60
    assert (np.diff(best.history) <= 0).all()
    assert np.abs(seen).max() == 8
    assert np.abs(np.diff(seen[:30], axis=0)).max() <= 1 + 1e-12


def test_the_result_is_never_worse_than_a_start():
    starts = np.random.default_rng(0).uniform(-8, 8, (70, 4))
    best = Swarm(iterations=3).minimise(lambda z: (z != starts[55]).any(axis=1), 4, starts=starts)
    np.testing.assert_array_equal(best.position, starts[55])


@pytest.mark.parametrize(("cost", "message"), [(lambda z: z[:, 0] * np.nan, "finite"), (np.sum, "one number for each")])
def test_a_bad_cost_is_named(cost, message):
    with pytest.raises(ValueError, match=message):
        Swarm().minimise(cost, 2)


@given(value=st.floats(-20, 20), low=st.integers(-3, 1))
def test_rounding_goes_to_the_nearest_of_nine_levels(value, low):
    quantiser, levels = Quantiser(low, low + 3), np.array([-8, -4, -2, -1, 0, 1, 2, 4, 8]) * 2.0**low
    np.testing.assert_array_equal(quantiser.levels, levels)
    assert quantiser.round(value) in levels
    assert abs(quantiser.round(value) - value) == np.abs(levels - value).min()


@pytest.mark.parametrize(
    ("strategy", "order"), [("pi", [0, 1, 2, 3]), ("wpi", [1, 0, 2, 3]), ("nn", [3, 2, 1, 0]), ("wnn", [2, 1, 3, 0])]
)
def test_each_strategy_has_its_order(strategy, order):
    values, shares = np.array([-5.0, 2.4, 1.25, 0.15]), np.array([1, 4, 4, 1])
    assert Quantiser(strategy=strategy).order(values, shares, np.random.default_rng(0)).tolist() == order


def test_the_random_strategy_and_both_paces():
    orders = {
        tuple(Quantiser(strategy="ran").order(np.ones(3), np.ones(3), np.random.default_rng(i))) for i in range(50)
    }
    assert len(orders) == 6
    assert Quantiser().batches(10) == [2] * 5
    assert Quantiser(pace="half").batches(10) == [5, 3, 1, 1]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_retraining_makes_up_for_rounding(strategy):
    start, quantiser = np.linspace(1.2, 2.9, 11), Quantiser(strategy=strategy)

    def cost(z):
        return np.abs(z.sum(axis=-1) - start.sum())

    rounds = quantiser.quantise(cost, start, "paper", Swarm(iterations=20))
    for number, best in enumerate(rounds, 1):
        assert np.isin(best.position[:-1], quantiser.levels).sum() >= 2 * number
    assert len(rounds) == 5
    assert rounds[-1].cost == cost(rounds[-1].position) < 0.01 < cost(quantiser.round(start))
