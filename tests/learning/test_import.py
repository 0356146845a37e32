"""Pulse curves and jump tables, as labs save them."""

import numpy as np
import pandas as pd
import pytest

import crossbar_sim as xs
from crossbar_sim import measured
from tests.devices.lab import FILES
from tests.learning import reference

PULSES = np.arange(41)
UP = 2 + 18 * -np.expm1(-PULSES / 16) / -np.expm1(-40 / 16)  # NeuroSim's curves, in uS
DOWN = 20 - 18 * -np.expm1(-PULSES / 8) / -np.expm1(-40 / 8)
CYCLE = np.r_[UP, DOWN[1:]]
CYCLES = np.r_[CYCLE, CYCLE[1:], CYCLE[1:]]
BOTH = np.r_[UP, DOWN]
LOGGED = np.r_[0.1, [2, 0.1] * 40, [-2, 0.1] * 40]  # the volts of reads and pulses


def imported(paths, **options):
    return measured.import_pulses(measured.read_pulses(measured.read_tables(paths), **options))


def written(folder, files):
    """Each file is text, or its columns by name."""
    for name, content in files.items():
        if not isinstance(content, str):
            content = pd.DataFrame({key: pd.Series(values) for key, values in content.items()}).to_csv(index=False)
        (folder / name).write_text(content, encoding="utf-8")
    return [folder / name for name in files]


def line(values, separator=","):
    return separator.join(map(str, values)) + "\n"


def figures(result):
    """G min and G max in uS, and each direction's A in pulses."""
    scales = [way.pulses / way.nonlinearity for way in (result.up, result.down)]
    return [1e6 / result.device.r_off, 1e6 / result.device.r_on, *scales]


LAYOUTS = {
    "one column": ({"a.csv": {"G (uS)": CYCLE}}, {}),
    "no header": ({"a.txt": line(CYCLE * 1e-6, "\n")}, {}),
    "no header, counted": ({"a.txt": "".join(f"{n}\t{g}\n" for n, g in enumerate(CYCLE))}, {"unit": "uS"}),
    "no header, timed": ({"a.txt": "".join(f"{n / 8} {g * 1e-6}\n" for n, g in enumerate(CYCLE))}, {}),
    "down first": ({"a.csv": {"G (uS)": np.r_[DOWN, UP[1:]]}}, {}),
    "cycles": ({"a.csv": {"Pulse #": range(len(CYCLES)), "Conductance [nS]": 1e3 * CYCLES}}, {}),
    "two columns": ({"a.csv": {"n": PULSES, "LTP (uS)": UP, "LTD (uS)": DOWN}}, {}),
    "ragged pairs": ({"a.csv": {"Pulse": PULSES, "Up (uS)": UP, "Pulse ": PULSES[:36], "Down (uS)": DOWN[:36]}}, {}),
    "apart": ({"down.csv": {"R (kohm)": 1e3 / DOWN}, "up.csv": {"R (kohm)": 1e3 / UP}}, {}),
    "both units": ({"a.csv": {"t (s)": np.arange(81) / 10, "R (ohm)": 1e6 / CYCLE, "G (S)": CYCLE / 1e6}}, {}),
    "currents": ({"a.csv": {"I (uA)": -0.2 * CYCLE}}, {"v_read": -0.2}),
    "read voltage": ({"a.csv": {"Vread (V)": [0.1] * 81, "Iread (A)": CYCLE / 1e7}}, {}),
    "pulse voltage": ({"a.csv": {"V (V)": np.repeat([2, -2], 41), "I (uA)": BOTH / 10}}, {"v_read": 0.1}),
    "counted anew": ({"a.csv": {"pulse": np.tile(PULSES, 2), "G (uS)": BOTH}}, {}),
    "labelled": ({"a.csv": {"mode": np.repeat(["Schreiben", "Löschen"], 41), "G (uS)": BOTH}}, {}),
    "every fourth": ({"a.csv": {"pulse": np.arange(81)[::4], "G (uS)": CYCLE[::4]}}, {}),
    "cycle columns": ({"a.csv": {f"Cycle {n} (uS)": CYCLE for n in range(9)}}, {}),
    "device columns": ({"a.csv": {"Device 1": CYCLE, "Device 2": CYCLE}}, {"unit": "uS"}),
    "long form": ({"a.csv": {"device": np.repeat([1, 2], 81), "cycle": [1] * 162, "G (uS)": np.tile(CYCLE, 2)}}, {}),
    "lines": ({"a.csv": line(["LTP (uS)", *UP]) + line(["LTD (uS)", *DOWN])}, {}),
    "lines under numbers": (
        {"a.csv": line(["Pulse", *PULSES]) + line(["up (uS)", *UP]) + line(["down (uS)", *DOWN])},
        {},
    ),
    "one line": ({"a.txt": line(CYCLE * 1e-6, " ")}, {}),
    "a failed reading": ({"a.csv": {"G (uS)": np.where(np.arange(81) == 5, 9.9e37, CYCLE)}}, {"skip_bad": True}),
    "newest first": ({"a.csv": {"pulse": np.arange(81)[::-1], "G (uS)": CYCLE[::-1]}}, {}),
    "there and back": ({"a.csv": {"pulse": np.r_[PULSES, PULSES[::-1]], "G (uS)": BOTH}}, {}),
    "down counted back": ({"a.csv": {"n": PULSES, "G (uS)": UP}, "b.csv": {"n": PULSES[::-1], "G (uS)": DOWN}}, {}),
    "three reads a pulse": ({"a.csv": {"pulse": np.arange(243) // 3, "G (uS)": CYCLE.repeat(3)}}, {}),
    "off a figure": ({"a.csv": {"pulse": np.arange(0, 81, 4) + np.resize([0.1, -0.1], 21), "G (uS)": CYCLE[::4]}}, {}),
    "a log": ({"a.csv": {"index": range(161), "V (mV)": 1e3 * LOGGED, "I (uA)": LOGGED * CYCLE.repeat(2)[1:]}}, {}),
    "a spike": ({"a.csv": {"G (uS)": np.where(np.arange(81) == 20, 60, CYCLE)}}, {}),
    "a lost contact": ({"a.csv": {"G (uS)": np.where(np.arange(81) == 30, 0.01, CYCLE)}}, {}),
    "a dead device": ({"a.csv": {"G1 (uS)": CYCLE, "G2 (uS)": [3.0] * 81}}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_device(layout, tmp_path):
    files, options = LAYOUTS[layout]
    result = imported(written(tmp_path, files), **options)
    assert figures(result) == pytest.approx([2, 20, 16, 8], rel=0.01)
    assert len(result.windows) == 1 + (layout in ("device columns", "long form"))
    assert result.error < 0.005


def test_a_recording_may_stop_within_a_branch(tmp_path):
    result = imported(written(tmp_path, {"a.csv": {"G (uS)": np.r_[CYCLE, UP[1:10]]}}))
    assert [len(branch.readings) for branch in result.curves.branches] == [41, 41, 10]
    assert result.error < 0.005


def simulated(device, pulses, cycles, rng):
    """Conductances of one nominal device, with its write noise."""
    states = [np.array(device.w_min)]
    for way in np.tile(np.repeat([1, -1], pulses), cycles):
        states.append(reference.pulsed(device, states[-1], way, rng))
    return device.conductance(states + device.write_noise * device.step * rng.standard_normal(len(states)))


@pytest.mark.parametrize(
    ("device", "pulses", "cycles"),
    [
        (xs.PulsedDevice(xs.SoftBounds(), step=0.05, asymmetry=0.3, write_noise=0.4), 200, 2),
        (xs.PulsedDevice(xs.SoftBounds(), step=0.04, asymmetry=-0.2, pulse_noise=0.3, write_noise=0.1), 200, 20),
        (xs.PulsedDevice(xs.LinearStep(0.5, 0.7), step=0.004, write_noise=5), 1000, 3),
        (xs.PulsedDevice(step=0.02, asymmetry=0.2, pulse_noise=0.3), 160, 20),
        (xs.PulsedDevice(xs.PiecewiseStep((0.3, 1, 0.3), (0.5, 1, 1.5)), step=0.05, write_noise=0.05), 90, 3),
    ],
)
def test_a_synthetic_curve_gives_back_its_parameters(device, pulses, cycles, tmp_path, rng):
    found = imported(written(tmp_path, {"a.csv": {"G (S)": simulated(device, pulses, cycles, rng)}})).device
    states = np.linspace(-0.75, 0.75, 7)
    assert type(found.shape) is (xs.PiecewiseStep if isinstance(device.shape, xs.PiecewiseStep) else xs.LinearStep)
    np.testing.assert_allclose(found.mean_steps(states), device.mean_steps(states), rtol=0.05)
    assert (found.r_on, found.r_off) == pytest.approx((device.r_on, device.r_off), rel=0.01)
    assert found.pulse_noise == pytest.approx(device.pulse_noise, abs=0.015 + 0.1 * device.write_noise)
    assert found.write_noise == pytest.approx(device.write_noise, rel=0.05, abs=0.03 + 0.2 * device.pulse_noise)


def test_many_devices_give_their_spread(tmp_path, rng):
    gains = rng.normal(1, 0.2, 24)
    devices = [xs.PulsedDevice(xs.SoftBounds(), step=0.15 * gain, write_noise=0.02) for gain in gains]
    found = imported(
        written(tmp_path, {"a.csv": {f"G{n} (S)": simulated(d, 60, 1, rng) for n, d in enumerate(devices)}})
    )
    assert (found.device.step, found.device.step_spread) == pytest.approx(
        (0.15 * gains.mean(), gains.std(ddof=1) / gains.mean()), rel=0.05
    )
    assert found.device.asymmetry_spread < 0.02


JUMPS = "1st Row = Gbins, 2nd Row = CDF Points\n1.0e-6,2.0e-6,3.0e-6\n{}\n\n{}"
RISING = JUMPS.format("0,0.3,0.8,1", "0,0,0\n2e-8,1e-8,0\n3e-8,2e-8,1e-8\n4e-8,3e-8,1e-8\n")
FALLING = JUMPS.format("0,1", "-1e-8,-3e-8,-5e-8\n0,-1e-8,-1e-8\n")


def test_jump_tables_are_taken_as_they_are_in_either_order(tmp_path):
    paths = written(tmp_path, {"a.txt": FALLING, "b.txt": RISING})
    device = imported(paths).device
    assert device == imported(paths[::-1]).device
    assert device.shape.up.quantiles == (0, 0.3, 0.8, 1)
    assert device.mean_steps(0.0) * device.siemens_per_weight == pytest.approx([1.4e-8, 2e-8], rel=1e-3)


NOISE = np.random.default_rng(0).normal(5, 0.2, 200)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": {"G (uS)": [5.0] * 50}}, "does not move"),
        ({"a.csv": {"G (uS)": NOISE}}, "does not move"),
        ({"a.csv": {"G (uS)": 5 + CYCLE / 1e4}}, "does not move"),
        ({"a.csv": {"G (uS)": [1.0, 2.0, 1.0]}}, "at least 4 readings"),
        ({"a.csv": {"G (uS)": UP}}, "single polarity: the conductance only goes up"),
        ({"a.csv": {"G (uS)": np.r_[UP, NOISE * 4]}}, "single polarity"),
        ({"a.csv": {"R (ohm)": 1e3 * UP}}, "only goes down"),
        ({"a.csv": {"pulse": np.tile(PULSES, 2), "G (uS)": np.tile(UP, 2)}}, "single polarity"),
        ({"a.csv": {"G (uS)": np.tile(UP, 3)}}, "single polarity"),
        ({"a.csv": {"up (uS)": UP, "down (uS)": [20.0] * 41}}, "'down .uS.' does not move"),
        ({"a.csv": {"value": CYCLE}}, "Give `unit`"),
        ({"a.csv": {"V (V)": np.repeat([2, -2], 41), "I (uA)": BOTH}}, "`v_read`"),
        ({"a.csv": {"V (V)": LOGGED.repeat(2), "I (uA)": CYCLE.repeat(4)[2:]}}, "line 5.*one pulse or two"),
        ({"a.csv": {"V": ["0.1 V"] * 81, "I (uA)": CYCLE}}, "line 2.*'0.1 V'"),
        ({"a.csv": {"G (uS)": [*CYCLE[:9], "oops", *CYCLE[9:]]}}, "line 11"),
        ({"a.csv": line(["G (uS)", *CYCLE[:9], "oops", *CYCLE[9:]])}, "line 1, reading 10"),
        ({"a.csv": {"pulse": np.arange(81) * 10**6, "G (uS)": CYCLE}}, "the limit"),
        ({"a.csv": (FILES / "plain.csv").read_text()}, "I-V sweep"),
        ({"a.txt": RISING}, "single polarity"),
        ({"a.txt": RISING, "b.txt": RISING}, "second table"),
        ({"a.txt": RISING.replace("0.3,0.8", "0.8,0.3"), "b.txt": FALLING}, "a.txt: the quantiles must rise"),
        ({"a.txt": RISING.replace("3e-8,2e-8,1e-8", "3e-8,0,1e-8"), "b.txt": FALLING}, "must not fall"),
        ({"a.txt": RISING.replace("3e-8,2e-8,1e-8", "3e-8,2e-8"), "b.txt": FALLING}, "line 7 has 2 changes"),
        ({"a.txt": RISING, "b.csv": {"G (uS)": CYCLE}}, "no jump table"),
    ],
)
def test_bad_files_are_refused_with_their_cause(files, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        imported(written(tmp_path, files))


@pytest.mark.parametrize(
    ("pattern", "branches", "devices", "error"),
    [("gong*.csv", 2, 1, 0.1), ("zhao*", 4, 1, 0.2), ("yflash*", 192, 96, 0.13), ("enode_*", 0, 1, None)],
)
def test_real_files_import_unedited(pattern, branches, devices, error, data_folder):
    result = imported(sorted((data_folder / "pulses").glob(pattern)))
    assert (len(result.curves.branches), len(result.windows)) == (branches, devices)
    assert error is None or result.error < error
    assert result.device.has_symmetry_point
