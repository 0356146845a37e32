"""Waveforms, write-verify and plots for a switching model that is not VTEAM."""

from dataclasses import dataclass

import numpy as np
import pytest

import crossbar_sim as xs
from crossbar_sim.analysis.device_plots import device_figure


@dataclass(frozen=True)
class Relaxing(xs.SwitchingDevice):
    """Its conductance is linear in the state, which relaxes towards a bound. A positive voltage turns it on."""

    r_on: float = 1e4
    r_off: float = 1e6
    v_on: float = 0.6
    v_off: float = -0.8

    def current(self, state, volts):
        return volts * ((1 - state) / self.r_on + state / self.r_off)

    def pulse(self, state, volts, seconds):
        overdrive = np.maximum(np.maximum(volts / self.v_on, volts / self.v_off) - 1, 0)
        bound = volts < 0
        return bound + (state - bound) * np.exp(-1e5 * np.expm1(3 * overdrive) * seconds)


class Interpreted(xs.VTEAM):
    """VTEAM without its compiled loops."""

    def pulse(self, state, volts, seconds):
        return super().pulse(state, volts, seconds)


def test_a_waveform_is_a_train_of_pulses():
    current, state = Relaxing().simulate([1.2, 1.2, 0.3], dt=1e-7, state=[1.0, 0.5], every=2)
    wanted = np.array([1.0, 0.5]) * np.exp(-0.02 * np.expm1(3))
    np.testing.assert_allclose(state, [wanted, wanted])
    np.testing.assert_allclose(current, np.outer([1.2, 0.3], (1 - wanted) / 1e4 + wanted / 1e6))


def test_write_verify_converges_in_spite_of_spread_and_flags_what_cannot(rng):
    targets = rng.uniform(2e-6, 9e-5, 2000)
    targets[0] = 2e-4  # beyond the window
    controller = xs.WriteVerify(k_spread=0.3, pulse_noise=0.1)
    result = controller.program(Relaxing(), targets, r_on=rng.uniform(8e3, 1.1e4, 2000), stuck=np.arange(2000) == 1)
    assert np.flatnonzero(~result.converged).tolist() == [0, 1]
    assert 1.5 < result.pulses[2:].mean() < 5
    assert result.pulses[1] == 3


def test_a_crossbar_is_written_by_pulses_and_stored(rng):
    weights = rng.normal(size=(20, 10))
    array = xs.Crossbar(weights, xs.Hardware.ideal(device=Relaxing(), write=xs.WriteVerify(pulse_noise=0.05)))
    assert array.writes.pulses > 150
    np.testing.assert_allclose(array.effective_weights, weights, atol=0.01 * np.abs(weights).max())
    assert xs.Crossbar.from_state(array.state()).hardware.device == Relaxing()
    with pytest.raises(ValueError, match=r"threshold is 0\.6 V"):
        xs.Hardware(device=Relaxing(), v_read=0.7)


@pytest.mark.parametrize("window", [None, xs.Biolek()])
def test_vteams_compiled_loops_agree_with_the_general_ones(window, rng):
    compiled = xs.VTEAM.preset("pt-hf-ti", window=window)
    general = Interpreted(**vars(compiled))
    assert general.kernel_model() is None
    volts = rng.uniform(-0.54, 1.5, (50, 3))
    np.testing.assert_allclose(general.simulate(volts, 1e-3, every=7), compiled.simulate(volts, 1e-3, every=7))

    targets = rng.uniform(5e-4, 9e-3, 3000)
    controller = xs.WriteVerify(k_spread=0.1, pulse_noise=0.05)
    ours, theirs = controller.program(compiled, targets), controller.program(general, targets)
    assert min(ours.converged.mean(), theirs.converged.mean()) > 0.995
    assert theirs.pulses.mean() == pytest.approx(ours.pulses.mean(), rel=0.15)


def test_its_figure_has_a_loop_and_pulses_that_cross_the_window():
    loop, pulses = device_figure(xs.Hardware(device=Relaxing())).axes
    assert len(loop.lines) == 3
    up, down = (line.get_ydata() for line in pulses.lines)
    assert (up[-1], down[-1]) == (pytest.approx(100, rel=0.01), pytest.approx(1.3, rel=0.1))
