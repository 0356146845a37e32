import numpy as np
import pytest
from scipy import ndimage
from skimage import feature

import crossbar_sim as xs
from crossbar_sim import cellular
from crossbar_sim.cellular import Layout, Recipe, Sample, Scorer, Swarm, costs, swarm_training
from crossbar_sim.cellular.baselines import METHODS
from crossbar_sim.cellular.swarm_training import quarter_turns


def quick(task, **changes):
    return Recipe.default(task, "swarm").replace(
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
    monkeypatch.setattr(swarm_training, "CALL_CELLS", 5000)
    samples = [*scenes("segment"), *cellular.generate_scenes("segment", 1, size=20)]
    recipe = quick("segment", layout=Layout(link=link, duration=2), layers=2, turns=turns, variation=0)
    layers = np.random.default_rng(0).normal(0, 0.5, (3, 2, 19))
    layers[:, 0] = layers[0, 0]
    objective = swarm_training.Objective(samples, recipe, costs.COSTS["dice"], seed=0)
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
    monkeypatch.setattr(swarm_training, "MOST_CELLS", 1000)
    with pytest.raises(ValueError, match="use a smaller `size`"):
        cellular.train(scenes("edges"), quick("edges"))


def test_recipes_round_trip_through_toml():
    for recipe in Recipe.default("edges"), quick("segment", quantiser=None):
        assert Recipe.from_toml(recipe.to_toml()) == recipe


@pytest.mark.parametrize(("line", "method"), [("", "swarm"), ('method = "gradient"', "gradient")])
def test_a_recipe_file_needs_only_what_differs_from_the_default(line, method):
    default = Recipe.default("edges", method)
    changed = default.replace(layers=2, layout=default.layout.with_processing(size=None))
    assert Recipe.from_toml(f'{line}\ntask = "edges"\nlayers = 2\nlayout.processing.size = "none"') == changed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers = 2", "needs the field task"),
        ('task = "edge"', "'edges' or 'segment'"),
        ('task = "edges"\nmethod = "adam"', "'gradient' or 'swarm'"),
        ('task = "edges"\nplanes = 8', 'need method = "gradient"'),
        ('task = "edges"\ndescent.steps = 8', 'need method = "gradient"'),
    ],
)
def test_a_bad_recipe_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        Recipe.from_toml(text)


def test_a_swarm_trains_for_its_hardware():
    hardware = xs.Hardware(adc_bits=3)
    recipe = quick("edges", variation=0, draws=1)
    samples = scenes("edges")[:2]
    trainings = [cellular.train(samples, recipe, hardware=chip) for chip in (None, hardware)]
    unaware, aware = (Scorer(samples, "edges")(one.network, hardware=hardware)["FOM"].mean() for one in trainings)
    assert aware == pytest.approx(1 - trainings[1].searches[-1].history[-1], abs=1e-3)
    assert aware > unaware


@pytest.mark.parametrize(("task", "name"), [(task, name) for task, methods in METHODS.items() for name in methods])
def test_tuned_baselines_find_a_clean_disc(task, name):
    disc = np.hypot(*np.indices((40, 40)) - 19.5) < 11
    sample = Sample(
        ndimage.gaussian_filter(1.0 * disc, 0.5), disc if task == "segment" else disc & ~ndimage.binary_erosion(disc)
    )
    score = Scorer([sample], task)
    assert score(cellular.tune_baseline(task, name, [sample], cellular.Processing()))[score.headline][0] > 0.85


@pytest.mark.parametrize("name", ["Sobel", "Roberts", "Prewitt", "Canny"])
def test_operators_given_colour_find_an_edge_that_grey_hides(name):
    disc = np.hypot(*np.indices((40, 40)) - 19.5) < 11
    sample = Sample(np.where(disc[..., None], [0.587, 0, 0], [0, 0.299, 0]), disc & ~ndimage.binary_erosion(disc))
    in_grey, in_colour = (
        cellular.tune_baseline("edges", name, [sample], cellular.Processing(colour=colour), rescale=True)
        for colour in (False, True)
    )
    assert not in_grey(sample.picture).any()
    assert cellular.figure_of_merit(in_colour(sample.picture), sample.gold) > 0.85


def test_our_canny_marks_what_scikit_images_does():
    u = cellular.Processing().prepare(scenes("edges")[0].picture)
    strength = METHODS["edges"]["Canny"].response(u[..., None], sigma=1, ratio=0.5, colour=0)
    level = 0.6 / 4 / np.sqrt(2)  # its Sobel filter is not normalised
    assert cellular.dice(strength > level, feature.canny(u, 1, 0.3, 0.6, mode="nearest")) > 0.98


def test_folds_keep_each_group_together():
    samples = [Sample(np.eye(2), np.eye(2), f"{patient}_{view}") for patient in "abcde" for view in "12"]
    folds = list(cellular.folds(samples, 3, group=lambda sample: sample.name[0]))
    assert sorted(sample.name for fold in folds for sample in fold.held_out) == [sample.name for sample in samples]
    for training, held_out in folds:
        assert len(training) + len(held_out) == len(samples)
        assert not {sample.name[0] for sample in training} & {sample.name[0] for sample in held_out}
    with pytest.raises(ValueError, match="number of groups, 10"):
        next(cellular.folds(samples, 11))


def test_an_off_centre_crop_keeps_the_whole_object(rng):
    gold = np.pad(np.ones((20, 20)), 10)
    for _ in range(10):
        crop = cellular.off_centre_crop(Sample(gold, gold), rng)
        np.testing.assert_array_equal(crop.picture, crop.gold)
        assert crop.gold.sum() == 400
        assert (np.abs(np.argwhere(crop.gold).mean(axis=0) + 0.5 - np.divide(crop.gold.shape, 2)) >= 2.5).all()
