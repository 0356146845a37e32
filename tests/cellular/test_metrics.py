import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial import distance

from crossbar_sim import cellular
from crossbar_sim.cellular import costs

MASKS = arrays(bool, (7, 9), fill=st.nothing()).filter(np.any)
EMPTY, FULL = np.zeros((4, 4), bool), np.ones((4, 4), bool)


@given(found=MASKS, gold=MASKS)
def test_scores_equal_their_definitions(found, gold):
    squares = distance.cdist(np.argwhere(found), np.argwhere(gold), "sqeuclidean").min(axis=1)
    merit = (1 / (1 + squares / 9)).sum() / max(found.sum(), gold.sum())
    assert cellular.figure_of_merit(found, gold) == pytest.approx(merit)
    scores = cellular.overlap(found, gold)
    assert scores.dice == pytest.approx(1 - distance.dice(found.ravel(), gold.ravel()))
    assert scores.os + scores.us == pytest.approx(distance.jaccard(found.ravel(), gold.ravel()))
    assert scores.pa == pytest.approx((found == gold).mean())


def test_a_worked_example_in_any_coding():
    found, gold = np.array([[1, 1, 1, 1, 1, 0, 0, 0]]), np.array([[0, 0, 1, 1, 1, 1, 0, 0]])
    for coded in found, 255 * found, 2.0 * found - 1:
        assert cellular.overlap(coded, gold) == pytest.approx((6 / 9, 3 / 4, 2 / 6, 1 / 6, 5 / 8))


@pytest.mark.parametrize(
    ("found", "gold", "merit", "scores"),
    [(EMPTY, EMPTY, 1, (1, 1, 0, 0, 1)), (EMPTY, FULL, 0, (0, 0, 0, 1, 0)), (FULL, EMPTY, 0, (0, 0, 1, 0, 0))],
)
def test_empty_images(found, gold, merit, scores):
    assert cellular.figure_of_merit(found, gold) == merit
    assert cellular.overlap(found, gold) == scores


def test_different_sizes_are_refused():
    with pytest.raises(ValueError, match=r"\(4, 4\) and \(4, 3\)"):
        cellular.dice(FULL, FULL[:, :3])


@given(found=MASKS, gold=MASKS)
def test_costs_equal_the_scores_at_full_size(found, gold):
    batch, output = costs.Batch([cellular.Sample(gold, gold)], cellular.Processing()), np.where(found, 1.0, -1.0)[None]
    assert costs.COSTS["fom"](output, batch)[0] == pytest.approx(1 - cellular.figure_of_merit(found, gold), abs=1e-5)
    assert costs.COSTS["dice"](output, batch)[0] == pytest.approx(1 - cellular.dice(found, gold), abs=1e-5)
    assert costs.COSTS["b6"](output, batch)[0] == pytest.approx(((found ^ gold).sum() / gold.sum()) ** 2)
