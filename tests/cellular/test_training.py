import numpy as np
import pytest
from scipy import ndimage

from crossbar_sim import cellular
from crossbar_sim.cellular import Layout, Recipe, Sample, Scorer, Swarm, costs, training
from crossbar_sim.cellular.baselines import METHODS
from crossbar_sim.cellular.template import quarter_turns


def quick(task, **changes):
    return Recipe.default(task).replace(
        **{"swarm": Swarm(particles=8, iterations=6), "retraining": 2, "draws": 2} | changes
    )


def scenes(task, seed=0):
    return cellular.generate_scenes(task, 4, size=48, seed=seed)


@pytest.mark.parametrize(("task", "least"), [("edges", 0.7), ("segment", 0.75)])
def test_training_generalises_is_quantised_and_repeats(task, least):
    recipe, score = quick(task), Scorer(scenes(task, seed=1), task)
    network = cellular.train(scenes(task), recipe).network
    assert score(network)[score.headline].mean() > least
    assert len(network.templates) == recipe.layers * recipe.turns
    assert np.isin([one.entries[:18] for one in network.templates], recipe.quantiser.levels).all()
    assert cellular.train(scenes(task), recipe).network == network


@pytest.mark.parametrize("link", ["state", "input"])
def test_a_further_layer_never_raises_the_training_cost(link):
    recipe = quick("segment", variation=0, symmetry="paper", layers=3, quantiser=cellular.Quantiser(3, 3))
    result = cellular.train(scenes("segment"), recipe.replace(layout=recipe.layout.replace(link=link)))
    ends = [search.history[-1] for search in result.searches if search.stage == "biases"]
    assert [len(network.templates) for network in result.networks] == [1, 2, 3]
    assert (np.diff(ends) <= 1e-6).all()


@pytest.mark.parametrize("link", ["state", "input"])
@pytest.mark.parametrize("turns", [1, 4])
def test_the_objective_is_the_cost_of_the_network(link, turns, monkeypatch):
    monkeypatch.setattr(training, "CALL_CELLS", 5000)
    samples = [*scenes("segment"), *cellular.generate_scenes("segment", 1, size=20)]
    recipe = quick("segment", layout=Layout(link=link, duration=2), layers=2, turns=turns, variation=0)
    layers = np.random.default_rng(0).normal(0, 0.5, (3, 2, 19))
    layers[:, 0] = layers[0, 0]
    objective = training.Objective(samples, recipe, costs.COSTS["dice"], seed=0)
    whole = objective(layers)
    objective.keep(layers[0, :1])
    np.testing.assert_array_equal(objective(layers[:, 1:]), whole)
    for cost, rows in zip(whole, quarter_turns(layers, turns), strict=True):
        network = cellular.Network([cellular.Template.from_parameters(row) for row in rows], recipe.layout)
        assert cost == pytest.approx(1 - np.mean([cellular.dice(network(one.picture), one.gold) for one in samples]))


@pytest.mark.parametrize("cost", ["b6", lambda output, gold: np.mean((output / 2 + 0.5 - gold) ** 2)])
def test_erosion_is_learned_from_a_random_start(cost):
    image = np.random.default_rng(0).random((30, 30)) < 0.85
    sample = Sample(image, ndimage.binary_erosion(image, np.ones((3, 3))))
    recipe = Recipe("segment", layout=Layout(duration=3), layers=1, symmetry="isotropic", quantiser=None, variation=0)
    if isinstance(cost, str):
        recipe, cost = recipe.replace(cost=cost), None
    network = cellular.train([sample], recipe.replace(swarm=Swarm(flights=3)), cost=cost, known=[]).network
    assert cellular.dice(network(image), sample.gold) > 0.9


def test_what_cannot_be_trained_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="nothing to learn"):
        cellular.train([Sample(np.eye(4), np.zeros((4, 4)))], quick("edges"))
    with pytest.raises(ValueError, match="needs a duration"):
        quick("edges", layout=Layout())
    monkeypatch.setattr(training, "MOST_CELLS", 1000)
    with pytest.raises(ValueError, match="use a smaller size"):
        cellular.train(scenes("edges"), quick("edges"))


def test_recipes_round_trip_through_toml():
    for recipe in Recipe.default("edges"), quick("segment", quantiser=None):
        assert Recipe.from_toml(recipe.to_toml()) == recipe


def test_a_recipe_file_needs_only_what_differs_from_the_default():
    default = Recipe.default("edges")
    changed = default.replace(layers=2, layout=default.layout.with_processing(size=None))
    assert Recipe.from_toml('task = "edges"\nlayers = 2\nlayout.processing.size = "none"') == changed
    for text, message in ("layers = 2", "needs the field task"), ('task = "edge"', "'edges' or 'segment'"):
        with pytest.raises(ValueError, match=message):
            Recipe.from_toml(text)


@pytest.mark.parametrize(("task", "name"), [(task, name) for task, methods in METHODS.items() for name in methods])
def test_tuned_baselines_find_a_clean_disc(task, name):
    disc = np.hypot(*np.indices((40, 40)) - 19.5) < 11
    sample = Sample(
        ndimage.gaussian_filter(1.0 * disc, 0.5), disc if task == "segment" else disc & ~ndimage.binary_erosion(disc)
    )
    score = Scorer([sample], task)
    assert score(cellular.tune_baseline(task, name, [sample], cellular.Processing()))[score.headline][0] > 0.85


def test_mammograms_are_segmented_better_than_by_the_fixed_ellipse(data_folder):
    samples, test = cellular.load_split(data_folder / "mammo-rois", "segment")
    recipe, score = Recipe.default("segment"), Scorer(test, "segment")
    ellipse = cellular.tune_baseline("segment", "Fixed ellipse", samples, recipe.layout.processing)
    assert score(cellular.train(samples, recipe).network)["Dice"].mean() > max(0.8, score(ellipse)["Dice"].mean())
