import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossbar_sim.cellular import Template
from crossbar_sim.cellular.swarm_training import quarter_turns
from crossbar_sim.cellular.template import nearest_parameters

COUNTS = {"full": 19, "convergent": 15, "paper": 11, "point": 11, "isotropic": 7, "gradient": 7}


def test_the_papers_equation_b2():
    template = Template.from_parameters(np.arange(1, 12), "paper")
    assert template == Template([[2, 3, 4], [5, 1, 3], [4, 5, 2]], [[7, 8, 9], [10, 6, 8], [9, 10, 7]], 11)


def test_other_symmetries_are_what_their_names_say():
    point, convergent, isotropic, gradient = (
        Template.from_parameters(np.arange(1, COUNTS[name] + 1), name)
        for name in ("point", "convergent", "isotropic", "gradient")
    )
    for taps in point.a, point.b, convergent.a:
        np.testing.assert_array_equal(taps, np.rot90(taps, 2))
    assert isotropic == Template((1, 2, 3), (4, 5, 6), 7)
    assert gradient == Template([[4, 2, 4], [3, 1, 3], [4, 2, 4]], [[6, 5, 6], [0, 0, 0], [-6, -5, -6]], 7)


@pytest.mark.parametrize("symmetry", COUNTS)
@given(values=st.lists(st.floats(-8, 8), min_size=19, max_size=19))
def test_parameters_round_trip(symmetry, values):
    parameters = values[: COUNTS[symmetry]]
    template = Template.from_parameters(parameters, symmetry)
    np.testing.assert_array_equal(template.parameters(symmetry), parameters)
    np.testing.assert_allclose(nearest_parameters(np.array(template.entries), symmetry), parameters, atol=1e-12)


def test_quarter_turns():
    template = Template.from_parameters(np.arange(19))
    turned = [Template.from_parameters(row) for row in quarter_turns(np.array([template.entries]), 4)]
    assert turned == [Template(np.rot90(template.a, turn), np.rot90(template.b, turn), 18) for turn in range(4)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Template(np.ones((5, 5)), 0), "a must be 3x3"),
        (lambda: Template(0, np.inf), "b must be finite"),
        (lambda: Template(0, 0, [1, 2]), "bias must be one number"),
        (lambda: Template.from_parameters(np.ones(19), "paper"), "has 11 parameters"),
        (lambda: Template.from_parameters(np.arange(19)).parameters("point"), "does not have the symmetry"),
        (lambda: Template(0, 0).parameters("round"), "symmetry must be one of"),
    ],
)
def test_bad_templates_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
