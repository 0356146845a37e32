import math
import statistics as plain

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import crossbar_sim as xs
from crossbar_sim import ensembles
from crossbar_sim.support import statistics


def by_the_book(method, rows, accuracies):
    """One sample's label, from the paper's equations and the stated tie rules."""
    classes = range(len(rows[0]))
    threshold = plain.mean(accuracies) + 0.5 * plain.pstdev(accuracies)
    weights = {
        "gem": stats.rankdata(accuracies),
        "log-odds": [math.log((len(classes) - 1) * a / (1 - a)) for a in accuracies],
        "log-odds-binary": [math.log(a / (1 - a)) for a in accuracies],
        "double-vote": [1 + (a >= threshold - 1e-12) for a in accuracies],
    }.get(method, [1] * len(rows))
    shares = rows if method in ("average", "gem") else [[c == np.argmax(row) for c in classes] for row in rows]
    scores = [round(sum(w * share[c] for w, share in zip(weights, shares, strict=True)), 9) for c in classes]
    return max(classes, key=lambda c: (scores[c], round(sum(row[c] for row in rows), 9), -c))


@pytest.mark.parametrize("method", ["average", "gem", "vote", "log-odds", "log-odds-binary", "double-vote"])
@given(accuracies=st.lists(st.sampled_from([0.3, 0.6, 0.9, 0.95]), min_size=1, max_size=6), classes=st.integers(2, 5))
def test_rules_follow_the_paper_and_their_tie_rules(method, accuracies, classes):
    counts = np.random.default_rng(0).multinomial(4, [1 / classes] * classes, (len(accuracies), 30))  # many ties
    wanted = [by_the_book(method, rows, accuracies) for rows in counts.transpose(1, 0, 2) / 4]
    assert ensembles.combine(method, counts / 4, accuracies).tolist() == wanted


def test_the_printed_weight_fails_for_weak_voters_of_many_classes(rng):
    accuracies, samples = np.array([0.6, 0.45, 0.4, 0.35, 0.3]), 20_000
    labels = rng.integers(10, size=samples)
    wrong = (rng.random((5, samples)) > accuracies[:, None]) * rng.integers(1, 10, (5, samples))
    probabilities = np.eye(10)[(labels + wrong) % 10]
    score = {m: (ensembles.combine(m, probabilities, accuracies) == labels).mean() for m in ensembles.METHODS}
    assert [score["vote"], score["log-odds"]] == pytest.approx([0.668, 0.708], abs=0.01)
    assert score["log-odds-binary"] < 0.25


def test_perfect_and_useless_members_get_finite_weights():
    assert np.isfinite(ensembles.member_weights("log-odds", [0, 1], 10)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "mean"}, "unknown method 'mean'"),
        ({"probabilities": np.ones((2, 2)) / 2}, "members, samples, classes"),
        ({"probabilities": np.ones((2, 3, 2))}, "softmax"),
        ({"probabilities": np.full((2, 3, 2), np.nan)}, "finite"),
        ({"accuracies": None}, "validation"),
        ({"accuracies": [91, 92]}, "fraction"),
        ({"accuracies": [0.9]}, "1 accuracies for 2 members"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    good = {"method": "gem", "probabilities": np.full((2, 3, 2), 0.5), "accuracies": [0.9, 0.8]}
    with pytest.raises(ValueError, match=message):
        ensembles.combine(**good | arguments)


def test_a_committee_takes_any_chips(rng):
    x, layer = rng.normal(size=(500, 20)).astype(np.float32), torch.nn.Linear(20, 5, bias=False)
    weights, hardware = layer.weight.T.detach().numpy(), xs.Hardware(effects=[xs.Variation(0.3)])
    labels = (x @ weights).argmax(axis=1)
    members = [xs.Crossbar(weights, hardware, calibration=x, seed=seed) for seed in range(6)]
    committee = ensembles.Committee([*members, xs.convert(layer, hardware, calibration=x)], "gem")
    with pytest.raises(ValueError, match="call fit"):
        committee.predict(x)
    committee.fit(x[:250], labels[:250])
    assert committee.accuracies[0] == (members[0](x[:250]).argmax(axis=1) == labels[:250]).mean()
    assert committee.score(x[250:], labels[250:]) > committee.accuracies.max()


def test_statistics_agree_with_scipy(rng):
    a, b = rng.normal(size=(2, 12))
    test = stats.ttest_rel(a, b)
    assert statistics.paired_p(a - b) == pytest.approx(test.pvalue)
    assert statistics.margin(a - b) == pytest.approx(test.confidence_interval().high - (a - b).mean())
    assert statistics.holm([0.01, 0.04, 0.03, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.6])
