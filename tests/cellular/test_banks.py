import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossbar_sim as xs
from crossbar_sim import cellular
from crossbar_sim.cellular import Bank, Cell, Layout, Network, Processing, network, simulation
from tests.cellular import reference
from tests.cellular.test_simulation import BOUNDARIES


def random_bank(rng, planes, inputs):
    scale = 0.5 / np.sqrt(planes)
    a, b = rng.normal(0, scale, (planes, planes, 3, 3)), rng.normal(0, scale, (planes, inputs, 3, 3))
    return Bank(a, b, rng.normal(0, scale, planes))


def problem(seed, shape=(7, 9), planes=3, inputs=2):
    rng = np.random.default_rng(seed)
    return random_bank(rng, planes, inputs), rng.uniform(-1, 1, (*shape, inputs)), rng.uniform(-1, 1, (*shape, planes))


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    planes=st.sampled_from([1, 2, 5, 16]),
    inputs=st.integers(1, 3),
    boundary=st.sampled_from(BOUNDARIES),
    capacitance=st.sampled_from([1e-9, 1e-6]),
)
def test_coupled_planes_equal_the_plain_reference(seed, shape, planes, inputs, boundary, capacitance):
    bank, u, x = problem(seed, shape, planes, inputs)
    options = {"boundary": boundary, "step": 0.2}
    result = cellular.run(bank, u, initial=x, duration=1, cell=Cell(capacitance), **options)
    state, ohms = reference.euler(bank, u, x, steps=5, capacitance=capacitance, **options)
    np.testing.assert_allclose(result.state, state, atol=2e-4)
    np.testing.assert_allclose(result.memristance, ohms, rtol=1e-4)


def test_a_bank_of_one_plane_is_its_template():
    template, image = cellular.LIBRARY["edge"].template, np.eye(6) > 0
    bank = Bank(template.a[None, None], template.b[None, None], template.bias)
    np.testing.assert_array_equal(cellular.run(bank, image).state[..., 0], cellular.run(template, image).state)


def test_euler_converges_to_rk4():
    bank, u, x = problem(0)
    exact = cellular.run(bank, u, initial=x, duration=1, method="rk4").state
    errors = [np.abs(cellular.run(bank, u, initial=x, duration=1, step=h).state - exact).max() for h in (0.02, 0.01)]
    assert errors[0] / errors[1] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(("self_feedback", "settles"), [(0, True), (1.5, False)])
def test_two_planes_that_chase_each_other(self_feedback, settles, recwarn):
    a = np.zeros((2, 2, 3, 3))
    a[..., 1, 1] = [[self_feedback, 4], [-4, self_feedback]]  # without self-feedback, only a short step is stable
    result = cellular.run(Bank(a, np.zeros((2, 1, 3, 3))), np.zeros((2, 3)), initial=0.3, record=100)
    assert (result.settled, result.oscillating, len(recwarn)) == (settles, not settles, int(not settles))
    np.testing.assert_array_equal(result.trajectory.state[-1], result.state)


@pytest.mark.parametrize("per_cell", [False, True])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_on_pairs_a_bank_errs_by_its_hardware_alone(boundary, per_cell):
    bank, u, x = problem(1)
    options = {"initial": x, "boundary": boundary, "duration": 1}
    exact = cellular.run(bank, u, **options).state
    ideal, converted, varied = (
        np.abs(cellular.run(bank, u, hardware=hardware, per_cell=per_cell, **options).state - exact).mean()
        for hardware in (xs.Hardware.ideal(), xs.Hardware(), xs.Hardware(effects=[xs.Variation(0.1)]))
    )
    assert ideal < 1e-5 < converted < 0.02 < varied < 0.2


def coupled_network(link, **layout):
    rng = np.random.default_rng(0)
    layers = [random_bank(rng, 4, 3), random_bank(rng, 4, 3) if link == "state" else random_bank(rng, 2, 4)]
    return Network(layers, Layout(link=link, duration=1, step=0.5, processing=Processing(colour=True), **layout))


@pytest.mark.parametrize("link", ["state", "input"])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_strips_of_a_large_picture_change_nothing(link, boundary, rng, monkeypatch):
    coupled, u = coupled_network(link, boundary=boundary, initial="centre"), rng.uniform(-1, 1, (50, 8, 3))
    *_, last = coupled.layers(u)
    monkeypatch.setattr(network, "STRIP_CELLS", 100)
    np.testing.assert_array_equal(coupled.output(u), last.output[..., 0])


@pytest.mark.parametrize("link", ["state", "input"])
def test_banks_are_stored_and_varied(link, tmp_path):
    coupled = coupled_network(link)
    coupled.save(tmp_path / "a.json")
    assert Network.load(tmp_path / "a.json") == pickle.loads(pickle.dumps(coupled)) == coupled
    factors = np.divide(coupled.varied(0.1).templates[0].entries, coupled.templates[0].entries)
    assert (factors.mean(), factors.std()) == pytest.approx((1, 0.1), abs=0.02)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda bank: Bank(bank.a[0], bank.b), "a must have shape"),
        (lambda bank: Bank(bank.a, bank.b[:2]), r"b must have shape \(3, inputs"),
        (lambda bank: Bank(bank.a, bank.b, [1, 2]), "bias must be one number or 3"),
        (lambda bank: cellular.run(bank, np.zeros((4, 4))), "a plane for each input"),
        (lambda bank: cellular.run(bank, np.zeros((4, 4, 2)), initial=np.zeros((4, 4, 2))), "initial has shape"),
        (lambda bank: cellular.run(bank, np.zeros((40, 40, 2))), "at most 1,000 cells"),
        (lambda bank: Network([cellular.Template(1, 1), Bank(bank.a, bank.b[:, :1])]), "layer 2 has 3 planes"),
    ],
)
def test_bad_banks_are_named(build, message, monkeypatch):
    monkeypatch.setattr(simulation, "MOST_COUPLED", 1000)
    with pytest.raises(ValueError, match=message):
        build(problem(0)[0])
