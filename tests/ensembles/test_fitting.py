import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, special

from crossbar_sim import ensembles
from crossbar_sim.ensembles import fitting, recovery, stacking


@pytest.fixture
def labels(rng):
    return rng.integers(4, size=1200)


@pytest.fixture
def logits(rng, labels):
    """Three members, from good to poor."""
    return 3 * np.eye(4)[labels] + rng.normal(size=(3, 1200, 4)) * np.array([1.5, 2, 3])[:, None, None]


def softmax(logits):
    return special.softmax(logits, axis=-1)


def held_out(method, logits, labels, known=600):
    combiner = ensembles.fit(method, softmax(logits[:, :known]), labels[:known])
    return combiner, (combiner(softmax(logits[:, 600:])) == labels[600:]).mean()


def test_averaging_logits_needs_no_fit(logits):
    wanted = logits.mean(axis=0).argmax(axis=1)
    assert (ensembles.combine("average-logits", softmax(logits)) == wanted).all()
    assert (
        ensembles.Committee([lambda x, k=k: x[k] for k in range(3)], "average-logits").predict(logits) == wanted
    ).all()


def test_optimal_weights_leave_the_least_squared_error(logits, labels):
    def error(free):
        return np.square(np.tensordot([*free, 1 - sum(free)], softmax(logits), 1) - np.eye(4)[labels]).mean()

    weights = fitting.optimal_weights(softmax(logits), labels)
    assert weights[:2] == pytest.approx(optimize.minimize(error, [0, 0], tol=1e-10).x, abs=1e-5)
    twins = fitting.optimal_weights(softmax(logits[[0, 0, 1, 2]]), labels)
    assert twins == pytest.approx([weights[0] / 2, weights[0] / 2, *weights[1:]], abs=1e-5)


def test_stacking_finds_what_torch_finds_for_the_same_loss(logits, labels):
    centred = torch.tensor(logits - logits.mean(axis=2, keepdims=True))
    x = centred / centred.square().mean((1, 2), keepdim=True).sqrt()
    shares, bias, matrix = parts = [torch.zeros(s, dtype=float, requires_grad=True) for s in (3, 4, (3, 4, 4))]

    def scores():
        return torch.einsum("msk,mkc->sc", x, matrix) + 2 * torch.einsum("msk,m->sk", x, shares) + bias

    def loss():
        optimiser.zero_grad()
        total = torch.nn.functional.cross_entropy(scores(), torch.tensor(labels), reduction="sum")
        (total := total + sum(part.square().sum() for part in parts) / 2).backward()
        return total

    (optimiser := torch.optim.LBFGS(parts, max_iter=200, line_search_fn="strong_wolfe")).step(loss)
    weights, offsets = stacking.fit_stack(softmax(logits), labels)
    assert softmax(np.hstack(list(centred.numpy())) @ weights + offsets) == pytest.approx(
        softmax(scores().detach().numpy()), abs=0.02
    )


def test_stacking_undoes_a_bias_that_no_weighting_can(logits, labels):
    clean = held_out("average-logits", logits, labels)[1]
    logits[..., 0] += 6
    assert held_out("gem-optimal", logits, labels)[1] < 0.6
    assert held_out("stacking", logits, labels)[1] > clean
    assert held_out("select", logits, labels)[0].method == "stacking"


def test_stacking_on_few_samples_stays_near_the_average(logits, labels):
    assert held_out("stacking", logits, labels, known=20)[1] > held_out("average-logits", logits, labels)[1] - 0.06


def test_selection_leaves_out_members_that_only_add_noise(rng, labels):
    logits = np.stack([rng.normal(size=(1200, 4)) * 50 for _ in range(4)])
    logits[2] = np.eye(4)[labels] * 0.1
    combiner, score = held_out("select", logits, labels, known=12)
    assert 2 in combiner.members
    assert score > 0.95 > held_out("average", logits, labels)[1]


@pytest.mark.parametrize("method", ensembles.ALL_METHODS)
def test_every_method_takes_certain_and_equal_members_in_a_committee(method, labels):
    certain = np.eye(4)[labels[:30]]
    assert ensembles.Committee([lambda x: x] * 2, method).fit(certain, labels[:30]).score(certain, labels[:30]) == 1


def test_misuse_is_named(logits, labels):
    with pytest.raises(ValueError, match=r"fitted on \(members, classes\) = \(3, 4\)"):
        held_out("stacking", logits, labels)[0](softmax(logits[:2]))
    with pytest.raises(ValueError, match="call fit"):
        ensembles.Committee([lambda x: x], "stacking").predict(logits[0])
    with pytest.raises(ValueError, match="labels must be whole numbers from 0 to 3"):
        ensembles.fit("stacking", softmax(logits), labels + 1)
    with pytest.raises(ValueError, match="needs over"):
        ensembles.fit("stacking", np.full((1, 1, 10_000), 1e-4), [0])


def test_the_ratio_is_to_the_papers_best_and_its_margin_is_paired(rng):
    base = rng.uniform(2, 6, 400)
    errors = {("plain", method): base * (1 if method == "vote" else 2) for method in ensembles.METHODS}
    errors |= {("plain", "stacking"): base / 2, ("fault-aware", "gem"): (other := rng.uniform(0.5, 1.5, 400))}
    rows = [(n, *remedy, error) for remedy, values in errors.items() for n, error in enumerate(values)]
    summary = recovery.summary(pd.DataFrame(rows, columns=["trial", "programming", "method", "error"]))
    halved, unrelated = summary.tail(2).to_dict("records")
    assert (halved["ratio"], halved["ratio margin"]) == pytest.approx((0.5, 0))
    draws = rng.integers(400, size=(2000, 400))
    bootstrap = (other[draws].mean(axis=1) / base[draws].mean(axis=1)).std()
    assert unrelated["ratio margin"] == pytest.approx(1.96 * bootstrap, rel=0.06)


def test_a_committee_takes_batches_as_it_does_whole_arrays(rng):
    x, labels = rng.normal(size=(50, 4)), rng.integers(4, size=50)
    batches, members = [(x[:20], labels[:20]), (x[20:], labels[20:])], [np.sin, np.cos, np.square]
    whole, parts = (ensembles.Committee(members, "stacking").fit(*data) for data in [(x, labels), (batches,)])
    np.testing.assert_array_equal(parts.accuracies, whole.accuracies)
    assert parts.score(batches) == whole.score(x, labels)
    with pytest.raises(ValueError, match="pair of inputs and labels"):
        whole.score(x)
