import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import crossbar_sim as xs
from crossbar_sim.analysis.device_plots import device_figure
from crossbar_sim.cli import app
from tests.devices.lab import FILES
from tests.devices.test_fitting import DEVICE, SINE, TIME, trace
from tests.devices.test_levels import DEVICE as LEVELS
from tests.devices.test_levels import FOLLOWED


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_fit_writes_hardware_and_a_plot(tmp_path):
    columns = np.column_stack([TIME, SINE, trace(DEVICE, SINE)])
    np.savetxt(tmp_path / "iv.tsv", columns, delimiter="\t", header="t (s)\tV (V)\tI (A)")
    printed = run("fit", tmp_path / "iv.tsv", "--out", tmp_path / "out", "--model", "vteam", "--no-accuracy")
    assert "RMS error 0.0% on cycles left out of the fit" in printed
    assert "Chose VTEAM" in printed
    device = xs.Hardware.load(tmp_path / "out" / "hardware.toml").device
    assert (device.r_on, device.r_off, device.v_off) == pytest.approx((2e3, 6e4, 0.8), rel=0.01)
    for name in "fit.png", "cycles.png":
        assert (tmp_path / "out" / name).read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv(tmp_path / "out" / "cycles.csv")["r_off"].tolist() == pytest.approx([6e4, 6e4])


def test_levels_then_device_overwrite_nothing(tmp_path):
    (tmp_path / "cells.csv").write_text("level,before (uS),after (uS)\na,1,1\na,3,2\nb,48,40\nb,52,41\n")
    options = "--column", "before", "--aged-column", "after", "--out", tmp_path, "--no-accuracy"
    with pytest.raises(ValueError, match="--age"):
        run("levels", tmp_path / "cells.csv", *options)
    assert "40.5" in run("levels", tmp_path / "cells.csv", *options, "--age", 60)
    saved = tmp_path / "run-2" / "hardware.toml"
    np.testing.assert_allclose(xs.Hardware.load(saved).device.aged, [[1e-6, 2e-6], [40e-6, 41e-6]])
    assert "no model of switching" in run("device", saved, "--out", tmp_path / "run-2")
    assert (tmp_path / "run-2" / "run-2" / "device.png").exists()


def test_an_unknown_device_lists_the_presets():
    with pytest.raises(ValueError, match="rram-milo"):
        run("device", "flash")


@pytest.mark.parametrize(
    ("hardware", "titles"),
    [
        (xs.Hardware(effects=[xs.Retention(473)]), ["Hysteresis", "Pulses", "Ageing"]),
        (xs.Hardware(write=xs.WriteVerify()), ["Hysteresis", "Pulses", "As"]),
        (xs.Hardware(device=xs.PCM(), tile=(8, 8), effects=[xs.Wires(1, 1)]), ["As", "Ageing", "Wires"]),
        (xs.Hardware(device=LEVELS), ["As", "Ageing"]),
        (xs.Hardware(device=FOLLOWED), ["As", "Ageing"]),
        (xs.Hardware(device="memdiode", write=xs.WriteVerify()), ["Hysteresis", "Pulses", "As"]),
    ],
)
def test_a_devices_figure_shows_what_the_hardware_models(hardware, titles):
    assert [
        axes.get_title().split()[0].strip(",:") for axes in device_figure(hardware).axes if axes.get_title()
    ] == titles


@pytest.mark.parametrize("name", ["pt-hf-ti", "ferroelectric", "memtorch"])
def test_the_pulses_of_the_figure_cross_the_whole_window(name):
    device = xs.VTEAM.preset(name)
    up, down = (line.get_ydata() for line in device_figure(xs.Hardware(device=device, v_read=0.01)).axes[1].lines)
    assert (up[-1], down[-1]) == pytest.approx((1e6 * device.g_on, 1e6 * device.g_off))
    assert len(np.unique(up)) > 30


def test_an_error_names_a_parameter_in_python_and_an_option_on_the_command_line(command, tmp_path):
    (tmp_path / "sweep.csv").write_text("Time (s),Voltage (V),Current\n0,1,2\n1,2,3\n")
    with pytest.raises(ValueError, match="Give `current_unit`"):
        xs.measured.read_sweep(xs.measured.read_table(tmp_path / "sweep.csv"))
    assert "Give --current-unit" in command("fit", tmp_path / "sweep.csv", fails=True)


def suggested(message):
    """The arguments of the command that an error ends with."""
    return shlex.split(message.splitlines()[-1])[1:]


def test_one_error_asks_for_everything_and_shows_a_command_that_works(command, tmp_path):
    for level in 1, 2:
        np.savetxt(tmp_path / f"cells{level}.txt", 100 * level + np.array([0, 1, -1, 2]))
        np.savetxt(tmp_path / f"later{level}.txt", [[0, 100 * level, 1.5], [1, 99 * level, 1.4], [3, np.nan, 1.6]])
    message = command("levels", tmp_path, "--out", tmp_path / "out", "--no-accuracy", fails=True)
    arguments = suggested(message)
    assert arguments[5:] == ["--time", "1", "--column", "2", "--unit", "UNIT", "--time-unit", "UNIT"]
    arguments[-3:] = "uS", "--time-unit", "h"
    assert "any time up to 3600 s" in command(*suggested(command(*arguments, fails=True)))


def test_an_error_stays_short_for_238_columns(command, tmp_path, rng):
    header = ",".join(f"Sample {number} of the second wafer {'abc'[number % 3]}" for number in range(238))
    np.savetxt(tmp_path / "wide.csv", rng.uniform(60, 90, (30, 238)), delimiter=",", header=header, comments="")
    for name, options in ("fit", ["--voltage", "--current"]), ("levels", ["--column", "--unit"]):
        message = command(name, tmp_path / "wide.csv", fails=True)
        assert len(message.replace(str(tmp_path), "")) < 1000
        assert "and 230 more" in message
        assert set(options) <= set(suggested(message))


@pytest.mark.parametrize(
    ("given", "name", "right"),
    [
        ("levels", "plain.csv", "fit"),
        ("levels", "set_half.txt", "fit"),
        ("levels", "scope_series_resistor.csv", "fit"),
        ("fit", "levels_with_dead_cells.csv", "levels"),
        ("fit", "read_currents.csv", "levels"),
        ("fit", "retention.csv", "levels"),
        ("fit", "level0.txt", "levels"),
    ],
)
def test_a_curve_of_the_wrong_kind_is_sent_to_the_right_command(given, name, right, command):
    assert suggested(command(given, FILES / name, fails=True)) == [right, str(FILES / name)]
