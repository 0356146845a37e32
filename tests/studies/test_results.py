import io
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from crossbar_sim.studies import Results, points
from tests.studies.conftest import HERE

AXES = {"bits": [4, "none"], "sigma": [0, 0.01, 0.1, 1.0]}


@pytest.fixture
def scores(rng):
    return rng.random((8, 12))


def results_of(axes, scores, **overview):
    """From the scores of each (number of a point, chip)."""
    keys = [points.key(dict(zip(axes, values, strict=True))) for values in product(*axes.values())]
    outcomes = {(keys[point], chip): {"scores": one} for (point, chip), one in scores.items()}
    return Results.of({"axes": axes, **overview}, outcomes, None)


@pytest.fixture
def results(scores):
    found = {key: {"score": value, "energy": key[0] + 1} for key, value in np.ndenumerate(scores)}
    return results_of(AXES, found, float={"scores": {"score": 0.9}})


@pytest.mark.parametrize(("metric", "unbeaten"), [("accuracy", [0, 1, 0, 1, 0]), ("perplexity", [1, 0, 0, 0, 0])])
def test_designs_that_no_other_beats_are_marked(metric, unbeaten):
    pairs = [(0.5, 1), (0.6, 1), (0.6, 2), (0.9, 3), (0.8, 4)]
    scores = {(point, 0): {metric: score, "energy": energy} for point, (score, energy) in enumerate(pairs)}
    assert results_of({"design": list("abcde")}, scores).summary()["unbeaten"].tolist() == unbeaten


def test_every_plot_shows_the_float_score(results):
    for figure in results.plot(), results.plot_energy():
        assert [line.get_ydata()[0] for line in figure.axes[0].lines if line.get_label() == "float"] == [0.9]
    assert "float: 0.9" in results.plot_yield(0.5).axes[0].get_ylabel()
    assert "float: 0.9" in results.plot_heat_map().axes[-1].get_ylabel()


@pytest.mark.parametrize("below", [False, True])
def test_intervals_agree_with_scipy(results, scores, below):
    for row, values in zip(results.summary(threshold=0.8, below=below).to_dict("records"), scores, strict=True):
        assert row["mean"] + row["margin"] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval().high)
        test = stats.binomtest(int(((values < 0.8) == below).sum()), len(values))
        wanted = test.statistic, *test.proportion_ci(method="wilson")
        assert (row["yield"], row["yield low"], row["yield high"]) == pytest.approx(wanted, abs=1e-6)


def test_plots_show_the_tables_numbers(results, scores):
    means = scores.mean(axis=1).reshape(2, 4)

    def drawn(figure):
        return np.array([curve.lines[0].get_xydata() for curve in figure.axes[0].containers], float)

    assert drawn(results.plot())[..., 1] == pytest.approx(means)
    assert results.plot().axes[0].get_xscale() == "symlog"
    assert drawn(results.plot(x="bits"))[..., 1] == pytest.approx(means.T)
    assert drawn(results.plot_yield(0.5))[..., 1].ravel() == pytest.approx((scores >= 0.5).mean(axis=1))
    assert pytest.approx(np.array([[5, 6, 7, 8], means[1]])) == drawn(results.plot_energy())[1].T
    assert results.plot_heat_map(y="sigma").axes[0].images[0].get_array().data == pytest.approx(means.T)
    with pytest.raises(ValueError, match="'bit' is not among the axes"):
        results.plot(x="bit")
    with pytest.raises(ValueError, match="'scor' is not among the metrics"):
        results.plot("scor")


def test_users_text_stays_text(tmp_path):
    results = results_of({"name": ["=1+1", r"$\oops$"]}, {(0, 0): {"@x": -1.0}, (1, 0): {"@x": 2.0}})
    results.save(tmp_path)
    saved = pd.read_csv(tmp_path / "results.csv")
    assert (saved["name"][0], saved["'@x"][0]) == ("'=1+1", -1)
    results.plot().savefig(io.BytesIO(), dpi=20)  # it would raise if it read the label as mathematics


def test_a_format_1_folder_is_read_and_a_later_one_refused(tmp_path):
    results = Results.load(shutil.copytree(HERE / "stored" / "sweep-1", tmp_path / "old"))
    assert results.table.fillna(0).to_numpy().tolist() == [
        [4, 0, 0.5, ""],
        ["none", 0, 0, "ZeroDivisionError: division by zero"],
    ]
    (tmp_path / "old" / "manifest.json").write_text('{"format": 3}')
    with pytest.raises(ValueError, match="has format 3"):
        Results.load(tmp_path / "old")
