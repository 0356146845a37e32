"""A user's effect, at any stage, either works or is refused by name."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import crossbar_sim as xs

DEVICE = xs.Hardware().device
WEIGHTS = np.random.default_rng(0).uniform(0.3, 1, (6, 4))
X = np.ones((1, 6))


def effect(stage, on_devices: Callable | None = None, on_reads: Callable | None = None):
    members = {"stage": stage}
    if on_devices:
        members["apply"] = lambda self, devices, rng: on_devices(devices)
    if on_reads:
        members["apply_to_reads"] = lambda self, path, rng: on_reads(path)
    return dataclass(frozen=True)(type("Mine", (xs.Effect,), members))()


def setting(name, value):
    return lambda target: setattr(target, name, value)


def first_row(name, value):
    return lambda devices: getattr(devices, name).__setitem__((0, 0), value)


def chip(*effects, dac_bits=None):
    return xs.Crossbar(WEIGHTS, xs.Hardware.ideal(dac_bits=dac_bits, effects=effects), calibration=xs.Calibration())


@pytest.mark.parametrize(
    ("stage", "change", "held"),
    [
        (xs.Stage.WINDOW, first_row("r_on", 2000), 1 / 2000),
        (xs.Stage.FAULTS, first_row("stuck", -1), DEVICE.g_off),
        (xs.Stage.LEVELS, first_row("conductance", 1e-3), 1e-3),
        (xs.Stage.WRITE, first_row("conductance", 1.0), DEVICE.g_on),
        (xs.Stage.AGE, first_row("conductance", 1e-5), 1e-5),
    ],
)
def test_each_stage_of_programming_can_change_some_devices(stage, change, held):
    array = chip(effect(stage, change))
    wanted = np.array(array.targets)
    wanted[0, 0] = held
    np.testing.assert_allclose(array.conductances, wanted, rtol=1e-6)


def test_read_noise_on_some_devices():
    reads = chip(effect(xs.Stage.READ, first_row("read_variance", 0.01)))(np.tile(np.eye(6)[:2, None], (1, 4000, 1)))
    sigma = 0.1 * chip().conductances[0][0] / (DEVICE.g_on - DEVICE.g_off) * np.abs(WEIGHTS).max(axis=0)
    np.testing.assert_allclose(reads.std(axis=1), [sigma, np.zeros(4)], rtol=0.05, atol=1e-6)


def test_traps_of_ones_own_equal_telegraphs():
    own = chip(effect(xs.Stage.READ, setting("trap_depth", np.array([[[0.25]]])), setting("dwell", (2, 3))))
    ours = chip(xs.Telegraph(1.0, 0.25, filled=2, empty=3))
    np.testing.assert_array_equal(own(np.ones((50, 6))), ours(np.ones((50, 6))))


def test_wires_of_ones_own_are_solved_once():
    calls = []

    def halve(devices):
        calls.append(1)
        devices.conductance /= 2

    array = chip(effect(xs.Stage.WIRES, halve))
    np.testing.assert_allclose([array(X), X @ array.effective_weights], [X @ WEIGHTS / 2] * 2, rtol=1e-5)
    np.testing.assert_allclose(array.retune(np.eye(6))(X), X @ WEIGHTS, rtol=1e-5)
    assert len(calls) == 1


def test_a_curve_of_ones_own():
    rectifier = effect(xs.Stage.CURVE, on_reads=setting("current", lambda volts: np.maximum(volts, 0) ** 2))
    y = chip(rectifier, dac_bits=16)(np.array([[0.5], [-1]]) * X)
    np.testing.assert_allclose(y, [[0.25], [0]] * (X @ WEIGHTS), rtol=1e-3)


OHMIC = setting("current", lambda volts: volts)


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ([effect(None, print)], "Mine must set stage"),
        ([effect(xs.Stage.WRITE)], "Mine would do nothing"),
        ([effect(xs.Stage.CURVE, print)], "Mine is at Stage.CURVE, where apply is never called"),
        ([effect(xs.Stage.WRITE, on_reads=OHMIC)], "Mine defines apply_to_reads"),
        ([effect(xs.Stage.READ, on_reads=OHMIC)], "Mine sets path.current, so its stage must be Stage.CURVE"),
        ([effect(xs.Stage.CURVE, on_reads=setting("current", np.cos))], "0 at 0 V"),
        ([effect(xs.Stage.CURVE, on_reads=OHMIC), xs.Nonlinearity(1)], "one I-V curve"),
        ([effect(xs.Stage.CURVE, on_reads=OHMIC), xs.Wires(1, 1)], "Mine cannot be simulated with Wires"),
        ([effect(xs.Stage.READ, setting("trap_depth", np.array(0.1)))], "must also set path.dwell"),
        ([effect(xs.Stage.READ, on_reads=setting("dwell", (0, 1)))], "Mine must set path.dwell to two numbers"),
        ([effect(xs.Stage.READ, on_reads=setting("dwell", (1, 1))), xs.Telegraph(1, 1, filled=1, empty=1)], "already"),
        ([effect(xs.Stage.READ, setting("read_variance", np.array(-1.0)))], "Mine must leave a finite read_variance"),
        ([effect(xs.Stage.READ, setting("stuck", np.array(1)))], "Mine changed devices.stuck, which is too late"),
        ([effect(xs.Stage.WIRES, setting("gain", 2.0))], "Mine changed devices.gain, which is too late"),
        ([effect(xs.Stage.WIRES, first_row("conductance", np.nan))], "that Mine left must be finite"),
        ([effect(xs.Stage.WINDOW, first_row("r_on", 1e9))], "Mine must leave 0 < r_on <= r_off"),
        ([effect(xs.Stage.AGE, setting("gain", np.ones(4)))], "Mine must leave one finite gain"),
        ([effect(xs.Stage.WRITE, setting("conductance", np.ones(4)))], r"Mine left devices.conductance with shape"),
        ([effect(xs.Stage.WRITE, setting("conductances", 0))], "Mine set devices.conductances, but the fields"),
        ([effect(xs.Stage.WRITE, lambda devices: 2 * devices.conductance)], "Mine.apply returned an array"),
    ],
)
def test_what_could_not_work_is_refused(effects, message):
    with pytest.raises(ValueError, match=message):
        chip(*effects, dac_bits=8)


@dataclass(frozen=True)
class Variation(xs.Effect):
    """Has the name of one of ours."""

    sigma: float
    stage = xs.Stage.WRITE

    def apply(self, devices, rng):
        devices.conductance *= 1 - self.sigma * rng.random(devices.shape)


def test_a_users_class_does_not_replace_ours_of_the_same_name(tmp_path):
    assert xs.Hardware.from_toml('effects = [{kind = "Variation", sigma = 0.1}]').effects == (xs.Variation(0.1),)
    assert xs.studies.Study(grid={"Variation.sigma": [0.1]}).points()[0].effects == (xs.Variation(0.1),)
    both = chip(Variation(0.0), xs.Variation(0.1))
    np.testing.assert_array_equal(both.conductances, chip(xs.Variation(0.1)).conductances)
    both.save(tmp_path / "array")
    for twin in xs.Crossbar.load(tmp_path / "array"), pickle.loads(pickle.dumps(both)):
        assert twin.hardware.effects == (Variation(0.0), xs.Variation(0.1))


def test_a_stated_kind_keeps_files_and_draws_when_its_class_is_renamed():
    @dataclass(frozen=True)
    class Before(Variation, kind="Sag"): ...

    array = chip(Before(0.3))

    @dataclass(frozen=True)
    class After(Variation, kind="Sag"): ...

    loaded = xs.Crossbar.from_state(array.state())
    assert loaded.hardware.effects == (After(0.3),)
    np.testing.assert_array_equal(loaded.reprogram().conductances, array.conductances)
