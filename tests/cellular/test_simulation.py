import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossbar_sim import cellular
from crossbar_sim.cellular import Cell, HPMemristor, Template, stepping
from crossbar_sim.kernels import cells
from tests.cellular import reference

BOUNDARIES = [-1.0, 0.3, "zero-flux", "periodic"]


def problem(seed, shape, scale=0.5):
    rng = np.random.default_rng(seed)
    u, x = rng.uniform(-1, 1, (2, *shape)).astype(np.float32)
    return Template.from_parameters(rng.normal(0, scale, 19)), u, x * scale


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    boundary=st.sampled_from(BOUNDARIES),
    steps=st.integers(1, 30),
    capacitance=st.sampled_from([1e-9, 1e-6]),
)
def test_kernel_equals_the_plain_reference(seed, shape, boundary, steps, capacitance):
    template, u, x = problem(seed, shape)
    options = {"boundary": boundary, "step": 0.1}
    result = cellular.run(template, u, initial=x, duration=steps / 10, cell=Cell(capacitance), **options)
    state, ohms = reference.euler(template, u, x, steps=steps, capacitance=capacitance, **options)
    np.testing.assert_allclose(result.state, state, atol=2e-4)
    np.testing.assert_allclose(result.memristance, ohms, rtol=1e-4)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_bands_of_a_large_image_change_no_bit(boundary, monkeypatch):
    template, u, x = problem(0, (301, 259))
    states = []
    for threads in 1, 2, 4:
        monkeypatch.setattr(
            "crossbar_sim.cellular.integrators.launch", lambda f, runs, parallel, threads=threads: f(threads, runs)
        )
        states.append(cellular.run(template, u, initial=x, boundary=boundary, duration=2.1, step=0.1).state)
    assert u.size >= 4 * cells.BAND_CELLS
    np.testing.assert_array_equal(states[0], states[1])
    np.testing.assert_array_equal(states[0], states[2])
    np.testing.assert_allclose(
        states[2], reference.euler(template, u, x, boundary=boundary, step=0.1, steps=21)[0], atol=1e-4
    )


@pytest.mark.parametrize(("method", "steps", "order"), [("euler", (0.04, 0.02, 0.01), 1), ("rk4", (0.2, 0.1, 0.05), 4)])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_order_of_convergence_to_solve_ivp(method, steps, order, boundary):
    template, u, x = problem(1, (5, 6), scale=0.08)  # no cell saturates, so the solution is smooth
    exact, ohms = reference.solve(template, u, x, boundary=boundary, duration=2, capacitance=5e-6)
    options = {"initial": x, "boundary": boundary, "duration": 2, "cell": Cell(5e-6), "method": method}
    results = [cellular.run(template, u, step=step, **options) for step in steps]
    assert np.abs(ohms / 8e3 - 1).max() > 0.02
    for errors in (
        [np.abs(r.state - exact).max() for r in results],
        [np.abs(r.memristance - ohms).max() for r in results],
    ):
        np.testing.assert_allclose(-np.diff(np.log2(errors)), order, atol=0.25)


@pytest.mark.parametrize(("method", "step", "error"), [("euler", 0.001, 0.02), ("rk4", None, 2e-3)])
def test_saturating_cells_agree_with_solve_ivp(method, step, error):
    template, u, x = problem(2, (5, 6), scale=1)
    exact, ohms = reference.solve(template, u, x, boundary=-1.0, duration=3, capacitance=1e-7)
    result = cellular.run(template, u, initial=x, duration=3, cell=Cell(1e-7), method=method, step=step)
    assert np.abs(exact).max() > 1
    np.testing.assert_allclose(result.state, exact, atol=error)
    np.testing.assert_allclose(result.memristance, ohms, rtol=1e-3)


def test_hp_constants_and_the_ends_of_a8():
    device = HPMemristor()
    c1, c2 = ((end**2 - 8e3**2) / (2 * -1.59e8) for end in (16e3, 100))
    assert device.k == pytest.approx(-1.59e8)
    np.testing.assert_allclose(device.memristance([2 * c1, c1, 0, c2, 2 * c2]), [16e3, 16e3, 8e3, 100, 100], rtol=1e-6)


@pytest.mark.parametrize(("bias", "end"), [(3, 100), (-3, 16e3)])
def test_memristance_follows_a8_to_its_limit(bias, end):
    cell = Cell(1e-6)
    path = cellular.run(Template(0, 0, bias), [[0]], cell=cell, duration=30, step=0.05, record=1).trajectory
    flux = np.cumsum(path.state[:-1, 0, 0], dtype=float) * 0.05 * cell.time_constant
    np.testing.assert_allclose(path.memristance[1:, 0, 0] ** 2, cell.memristor.memristance(flux) ** 2, atol=1e3)
    assert path.memristance[-1, 0, 0] == pytest.approx(end, rel=1e-3)
    assert path.state[-1, 0, 0] == pytest.approx(bias * end / 8e3, rel=1e-2)


def test_the_standard_cell_is_the_limit_of_a_small_capacitor():
    template, u, _ = problem(3, (12, 12))
    standard = cellular.run(template, u, duration=5, cell=Cell.standard())
    gaps = [
        np.abs(cellular.run(template, u, duration=5, cell=Cell(c)).state - standard.state).max() for c in (1e-7, 1e-8)
    ]
    assert (standard.memristance == 8e3).all()
    assert gaps[0] / gaps[1] == pytest.approx(10, rel=0.1)


@given(centre=st.floats(-8, 0), edges=st.floats(-1, 1), corners=st.floats(-1, 1))
def test_the_default_step_settles_stiff_templates(centre, edges, corners):
    a = centre - 4 * (abs(edges) + abs(corners)), edges, corners  # every wave decays
    assert cellular.run(Template(a, 1), problem(4, (9, 9))[1], boundary="periodic").settled


def test_an_oscillator_is_reported():
    ring = Template([[0, 0, 0], [2, 1.5, -2], [0, 0, 0]], 0)
    with pytest.warns(cellular.SettlingWarning, match="of 2 cells had not settled after 50"):
        result = cellular.run(ring, [[0, 0]], initial=0.1, boundary=0, max_time=50)
    assert not result.settled


@pytest.mark.parametrize(
    ("template", "shape", "options"),
    [
        (Template([[0, 0, 0], [2, 1.5, -2], [0, 0, 0]], 0), (1, 2), {"boundary": 0}),
        (Template([[0, 0, 0], [2, 1.5, -2], [0, 0, 0]], 0), (1, 2), {"boundary": 0, "record": 5}),
        (Template([[0, 2, 0], [2, 1.5, -2], [0, -2, 0]], 0), (24, 24), {"boundary": 0}),
        (Template([[0, 0, 0], [2, 0, 0], [0, 0, 0]], 0), (1, 200), {"boundary": "periodic"}),  # a slow wave in a ring
    ],
)
def test_an_oscillator_stops_by_itself_and_says_so(template, shape, options):
    initial = np.where(np.indices(shape)[1] < shape[1] / 2, 0.5, -0.4)
    with pytest.warns(cellular.SettlingWarning, match="oscillates"):
        result = cellular.run(template, np.zeros(shape), initial=initial, cell=Cell.standard(), **options)
    assert result.oscillating
    assert not result.settled
    assert result.time < 10 * (100 + 8 * sum(shape))


@pytest.mark.parametrize(
    ("template", "shape"),
    [
        (Template([[0, 0, 0], [0.5, 0, 0.5], [0, 0, 0]], 0), (1, 60)),  # diffusion, in a time of the length squared
        (Template([[0, 0, 0], [0.05, 0.99, -0.05], [0, 0, 0]], 0), (1, 2)),  # an oscillation that dies away slowly
    ],
)
def test_slow_progress_runs_on(template, shape):
    result = cellular.run(template, np.zeros(shape), initial=0.9, boundary=0, tolerance=1e-6, cell=Cell.standard())
    assert result.settled
    assert result.time > 100 + 8 * sum(shape)


def test_each_array_of_a_swarm_stops_for_its_own_reason():
    templates = [Template([[0, 0, 0], [2, 1.5, -2], [0, 0, 0]], 0), Template(2, 0), Template(0.99, 0)]
    result = cellular.run_swarm(templates, np.zeros((1, 1, 2)), initial=0.9, boundary=0)
    assert result.oscillating.ravel().tolist() == [True, False, False]
    assert result.settled.ravel().tolist() == [False, True, True]


def test_a_swarm_equals_its_runs_alone():
    templates = [cellular.LIBRARY[name].template for name in ("edge", "fill-holes", "shadow")]
    images = np.random.default_rng(0).random((5, 17, 23)) < 0.4
    swarm = cellular.run_swarm(templates, images, initial=1.0)
    assert swarm.settled.all()
    for i, j in np.ndindex(3, 5):
        alone = cellular.run(templates[i], images[j], initial=1.0)
        np.testing.assert_array_equal(swarm.state[i, j], alone.state)
        assert swarm.time[i, j] == alone.time


def test_recording_changes_nothing_and_leaves_the_inputs_alone():
    template, u, x = problem(5, (10, 10))
    given = u.copy(), x.copy()
    recorded = cellular.run(template, u, initial=x, duration=2, step=0.1, record=3)
    np.testing.assert_array_equal(recorded.state, cellular.run(template, u, initial=x, duration=2, step=0.1).state)
    np.testing.assert_allclose(recorded.trajectory.time, [*np.arange(0, 2, 0.3), 2])
    np.testing.assert_array_equal(recorded.trajectory.state[[0, -1]], [x, recorded.state])
    np.testing.assert_array_equal(given, (u, x))


def test_a_trajectory_that_would_fill_memory_is_refused(monkeypatch):
    monkeypatch.setattr(stepping, "MOST_RECORDED", 1000)
    with pytest.raises(ValueError, match="record = 1 keeps over"):
        cellular.run(Template(0, 1), np.ones((10, 10)), duration=100, record=1)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ([[0, np.nan]], {}, r"image must be finite.*\(0, 1\)"),
        (np.zeros((4, 4, 3)), {}, "must be grey"),
        (np.zeros((0, 4)), {}, "must be grey"),
        ([[1e30]], {}, "must not exceed"),
        ([[0]], {"initial": np.zeros((2, 2))}, "initial has shape"),
        ([[0]], {"boundary": "mirror"}, "boundary"),
        ([[0]], {"durration": 1}, "durration"),
        ([[0]], {"duration": 1, "max_time": 1}, "not both"),
        ([[0]], {"duration": 1e12}, "steps allowed"),
        ([[0]], {"per_cell": True}, "without hardware"),
        ([[0]], {"method": "rk4", "step": 5}, "unstable"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(ValueError, match=message):
        cellular.run(Template(1, 1), image, **options)


def test_an_initial_memristance_outside_the_window_is_refused():
    with pytest.raises(ValueError, match=r"initial = 20000\.0 ohms"):
        HPMemristor(initial=20e3)
