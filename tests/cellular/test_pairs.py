from itertools import pairwise

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import crossbar_sim as xs
from crossbar_sim import cellular
from tests.cellular.test_simulation import BOUNDARIES, problem

NOISY = xs.Hardware(adc_bits=6, effects=[xs.Variation(0.1), xs.StuckAt(off=0.1), xs.ReadNoise(0.05)])
STANDARD = cellular.Cell.standard()


def patches(y, u):
    windows = [sliding_window_view(np.pad(plane, 1, constant_values=-1), (3, 3)).reshape(-1, 9) for plane in (y, u)]
    return np.hstack([*windows, np.ones((u.size, 1))]).astype(np.float32)


@pytest.mark.parametrize("hardware", [xs.Hardware(), NOISY, NOISY.replace(tile=(8, 8))])
def test_every_step_reads_a_crossbar_on_patches(hardware):
    template, u, x = problem(0, (130, 70))  # more cells than are gathered at a time
    options = {"hardware": hardware, "seed": 7, "cell": STANDARD}
    states = cellular.run(template, u, initial=x, duration=1.25, step=0.25, record=1, **options).trajectory.state
    ranges = xs.Calibration(dac_range=1, adc_range=np.abs(template.entries).sum())
    array = xs.Crossbar(np.array(template.entries)[:, None], hardware, calibration=ranges, seed=7)
    for before, after in pairwise(states):
        total = array(patches(before.clip(-1, 1), u)).reshape(u.shape)
        np.testing.assert_allclose(after, (before + total / 4) / 1.25, atol=1e-5)


@pytest.mark.parametrize("per_cell", [False, True])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_ideal_hardware_equals_the_kernel(boundary, per_cell):
    template, u, x = problem(1, (9, 14))
    options = {"initial": x, "boundary": boundary, "duration": 2, "cell": cellular.Cell(1e-6)}
    chip = cellular.run(template, u, hardware=xs.Hardware.ideal(), per_cell=per_cell, **options)
    np.testing.assert_allclose(chip.state, cellular.run(template, u, **options).state, atol=2e-4)


def test_pairs_are_shared_or_drawn_for_each_cell():
    def gains(**options):
        hardware = xs.Hardware.ideal(effects=[xs.Variation(0.1)])
        template = cellular.Template(0, 0.5, 1)  # the bias maps to G_on, so the weight is well inside the window
        ends = [
            cellular.run(template, np.full((40, 40), u), hardware=hardware, duration=30, cell=STANDARD, **options).state
            for u in (0.0, 1.0)
        ]
        return (ends[1] - ends[0])[4:-4, 4:-4] / 0.5

    assert gains().std() < 1e-5
    assert gains(seed=1)[0, 0] != gains()[0, 0]
    assert gains(per_cell=True).mean() == pytest.approx(1, abs=0.03)
    assert 0.1 < gains(per_cell=True).std() < 0.14


def test_the_edge_template_survives_8_bit_pairs_but_not_a_2_bit_adc():
    image, edge = np.random.default_rng(0).random((30, 30)) < 0.8, cellular.LIBRARY["edge"]
    exact = edge(image).output
    np.testing.assert_array_equal(edge(image, hardware=xs.Hardware()).output, exact)
    assert (edge(image, hardware=xs.Hardware(adc_bits=2), duration=10).output != exact).mean() > 0.1


def test_an_input_beyond_the_dac_is_refused():
    with pytest.raises(ValueError, match="input of 255 would clip"):
        cellular.run(cellular.Template(0, 1), [[255]], hardware=xs.Hardware())
