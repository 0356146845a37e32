import numpy as np
import pytest
import torch

import crossbar_sim as xs
from crossbar_sim import cellular
from crossbar_sim.cellular import Bank, Cell, Layout, Network, Recipe, Sample, Scorer, gradient_training, unrolled
from crossbar_sim.cellular.lessons import Lesson, Lessons
from crossbar_sim.cellular.pairs import Chip
from crossbar_sim.cellular.template import basis
from crossbar_sim.cellular.ties import Ties
from crossbar_sim.support import seeds
from tests.cellular.test_banks import coupled_network
from tests.cellular.test_simulation import BOUNDARIES
from tests.cellular.test_training import scenes


def brief(task, steps=40, **changes):
    default = Recipe.default(task)
    descent = default.descent.replace(steps=steps, batch=1, rate=0.01)
    return default.replace(**{"planes": 5, "layers": 2, "descent": descent} | changes)


@pytest.mark.parametrize("link", ["state", "input"])
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("capacitance", [1e-9, 1e-6])
@pytest.mark.parametrize("hardware", [None, xs.Hardware(effects=[xs.Variation(0.2)], adc_bits=None, dac_bits=None)])
def test_training_runs_the_cells_that_are_simulated(link, boundary, capacitance, hardware, rng):
    network = coupled_network(link, boundary=boundary, initial="centre", cell=Cell(capacitance))
    u = rng.uniform(-1, 1, (6, 7, 3)).astype(np.float32)
    *_, last = network.layers(u, hardware=hardware)
    layers = [torch.tensor(bank.entries) for bank in network.templates]
    chips = [Chip(hardware, seeds.derive(0, "layer", number)) for number in range(2) if hardware]
    state = unrolled.final_state(layers, network.layout, torch.tensor(u).permute(2, 0, 1)[None], "simulated", chips)
    np.testing.assert_allclose(state[0].permute(1, 2, 0), last.state, atol=2e-3)


@pytest.mark.parametrize("capacitance", [1e-9, 1e-6])
def test_the_steps_that_stand_for_the_circuit_are_of_second_order(capacitance, rng):
    network = coupled_network("state", cell=Cell(capacitance))
    u = rng.uniform(-1, 1, (6, 7, 3)).astype(np.float32)
    *_, exact = network.layers(u, method="rk4", step=0.01)
    layers = [torch.tensor(bank.entries) for bank in network.templates]
    errors = []
    for step in 1 / 4, 1 / 8:
        layout = network.layout.replace(step=step)
        state = unrolled.final_state(layers, layout, torch.tensor(u).permute(2, 0, 1)[None], "circuit")
        errors.append(np.abs(state[0].permute(1, 2, 0).numpy() - exact.state).mean())
    assert errors[0] / errors[1] > 3


@pytest.mark.parametrize("cost", ["fom", "dice", "b6"])
@pytest.mark.parametrize("scheme", ["simulated", "circuit"])
def test_the_gradient_is_the_slope_of_the_cost(cost, scheme, rng, monkeypatch):
    monkeypatch.setitem(unrolled.ENTROPY, cost, 0)
    network = coupled_network("state", cell=Cell(1e-6))
    gold = np.float32(rng.random((2, 12, 12, 1)) < 0.3)
    lesson = Lesson(inputs=np.float32(rng.uniform(-1, 1, (2, 6, 6, 3))), gold=gold, credit=gold, emphasis=gold)
    layers = np.array([bank.entries for bank in network.templates])
    gradient = np.array(unrolled.cost_and_gradient(layers, network.layout, lesson, cost, scheme)[1])
    nudge = 3e-3 * gradient / np.linalg.norm(gradient)
    up, down = (
        unrolled.cost_and_gradient(layers + x, network.layout, lesson, cost, scheme)[0] for x in (nudge, -nudge)
    )
    assert (up - down) / 2 == pytest.approx((gradient * nudge).sum(), rel=0.03)


@pytest.mark.parametrize("symmetry", ["full", "paper", "point", "convergent", "isotropic", "gradient"])
def test_ties_give_each_template_its_symmetry(symmetry, rng):
    planes = 1 if symmetry == "isotropic" else 2
    ties = Ties(symmetry, planes, inputs=2)
    parameters = rng.normal(size=len(ties.shares))
    bank = Bank.from_entries(ties.entries(parameters))
    template = cellular.Template(bank.a[-1, -1], bank.b[-1, -1], bank.bias[-1])
    assert len(np.unique(template.parameters(symmetry))) == len(basis(symmetry))
    np.testing.assert_allclose(ties.entries(ties.nearest(np.array(bank.entries))), bank.entries)


@pytest.mark.parametrize("link", ["state", "input"])
def test_an_isotropic_network_turns_with_its_picture(link, rng):
    recipe = brief("edges", steps=3, planes=10)
    network = cellular.train(scenes("edges"), recipe.replace(layout=recipe.layout.replace(link=link))).network
    u = rng.uniform(-1, 1, (9, 12))
    np.testing.assert_allclose(network.output(np.rot90(u)), np.rot90(network.output(u)), atol=1e-5)
    assert not np.array_equal(network.templates[0].b[-1], np.rot90(network.templates[0].b[-1], axes=(1, 2)))


@pytest.mark.parametrize("task", ["edges", "segment"])
def test_descent_generalises_and_is_quantised(task):
    recipe, score = brief(task, steps=200), Scorer(scenes(task, seed=1), task)
    training = cellular.train(scenes(task), recipe)
    before, after = (np.array([bank.entries for bank in one.templates])[..., :-1] for one in training.networks)
    assert score(training.network)[score.headline].mean() > 0.8
    assert np.isin(after, recipe.quantiser.levels).all()
    assert not np.isin(before, recipe.quantiser.levels).all()
    assert [search.stage for search in training.searches] == ["descent", *(f"round {n}" for n in range(1, 6))]
    assert not training.network.processing.colour  # grey scenes cannot teach it what colour means


def test_the_seed_fixes_the_network_whatever_the_threads():
    threads, networks = torch.get_num_threads(), []
    for count, seed in (1, 0), (2, 0), (threads, 1):
        torch.set_num_threads(count)
        networks.append(cellular.train(scenes("edges"), brief("edges", steps=3), seed=seed).network)
        assert torch.get_num_threads() == count
    assert networks[0] == networks[1] != networks[2]


def test_colour_alone_can_be_learned(rng):
    def sample():
        gold = np.kron(rng.random((4, 4)) < 0.4, np.ones((4, 4), bool))
        return Sample(np.where(gold[..., None], [0.587, 0, 0], [0, 0.299, 0]), gold)

    layout = Layout(duration=1, processing=cellular.Processing(colour=True))
    network = cellular.train([sample() for _ in range(4)], brief("segment", layout=layout, shading=0)).network
    unseen = sample()
    assert cellular.dice(network(unseen.picture), unseen.gold) > 0.9


def test_a_cost_without_a_gradient_sets_the_bias():
    recipe, samples = brief("segment", swarm=cellular.Swarm(particles=6), retraining=3), scenes("segment")
    training = cellular.train(samples, recipe, cost=lambda output, gold: (np.mean(output > 0) - 0.6) ** 2)
    assert training.searches[-1].stage == "biases"
    assert np.mean([training.network(sample.picture) for sample in samples]) > 1.3 * samples[0].gold.mean()


def test_descent_goes_on_from_known_templates_in_their_turns():
    known = cellular.Template.from_parameters(np.arange(19) / 20)
    recipe = brief("edges", steps=1, planes=1, layers=1, turns=4, symmetry="full", quantiser=None)
    layers = cellular.train(scenes("edges"), recipe, known=[known]).network.templates
    np.testing.assert_allclose(layers[0].entries, known.entries, atol=0.1)
    np.testing.assert_array_equal(layers[1].b, np.rot90(layers[0].b))


def test_lessons_keep_pictures_and_gold_together(rng):
    golds = [np.kron(rng.random(shape) < 0.5, np.ones((8, 8))) for shape in ((4, 6), (6, 4), (4, 6))]
    recipe = Recipe.default("segment").replace(shading=0)
    lessons = Lessons([Sample(gold, gold) for gold in golds], recipe)
    for first in 0, 1, 2, 0, 1, 2:
        lesson = lessons.make(first, 0.9, rng)
        gold = torch.nn.functional.interpolate(torch.tensor(lesson.gold[None, ..., 0]), lesson.inputs.shape[1:3])
        assert np.corrcoef(gold.ravel(), lesson.inputs[..., 0].ravel())[0, 1] > 0.75


def test_what_descent_cannot_train_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="does not fit in 5 planes"):
        cellular.train(scenes("edges"), brief("edges"), known=Network.shipped("edges").templates)
    monkeypatch.setattr(gradient_training, "MOST_STATES", 1000)
    with pytest.raises(ValueError, match="use a smaller `size`"):
        cellular.train(scenes("edges"), brief("edges"))
