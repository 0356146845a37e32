"""Fits of real and of random devices, and the accuracy that an import ends with."""

import re
from collections import Counter

import pytest

from crossbar_sim import measured
from tests.devices.lab import FILES, random_measurement


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("memristor/iv-srtio3/r10um_-2V_4.csv", 0.04),
        ("memristor/iv-srtio3/r10um_-4V_9.csv", 0.04),
        ("memristor/iv-srtio3/r32um_-3V_7.csv", 0.04),
        ("memristor/switchbox/switchbox_11-FS.txt", 0.1),
        ("memristor/switchbox/switchbox_G-10-34.txt", 0.1),
        ("daffodil/iv", 0.1),
    ],
)
def test_real_sweeps_fit_unedited(name, most, data_folder):
    result = measured.import_sweep(measured.read_sweep(measured.read_tables(data_folder / name)))
    device = result.hardware.device
    assert result.chosen.error <= most
    assert (result.chosen.held_out is None) == ("srtio3" in name)
    assert (device.r_on, device.r_off) == pytest.approx((result.cycles.median("r_on"), result.cycles.median("r_off")))


def verdicts(seeds, model):
    """How many of the figures, and of the written models' parameters, are right, open and wrong."""
    figures, parameters = Counter(), Counter()

    def verdict(value, truth, is_open):
        return "open" if is_open else "right" if value == pytest.approx(truth, rel=0.1) else "wrong"

    for seed in seeds:
        cell, sweep = random_measurement(seed)
        result = measured.import_sweep(sweep, model=model)
        for figure, truth in cell.truth(result.cycles.v_read).items():
            figures[verdict(result.cycles.median(figure), truth, figure in result.cycles.open)] += 1
            if fit := result.chosen:
                name = {"v_set": "v_on", "v_reset": "v_off"}.get(figure, figure)
                value = getattr(fit.device, name) * (fit.polarity if name.startswith("v") else 1)
                parameters[verdict(value, truth, name in fit.open)] += 1
    return figures, parameters


def test_the_figures_of_random_devices_are_right_or_open():
    figures, _ = verdicts(range(2000, 3000), model="none")
    print(figures)
    assert figures["wrong"] <= 0.003 * figures.total()
    assert figures["right"] > 0.4 * figures.total()


def test_so_are_the_parameters_of_their_models():
    _, parameters = verdicts(range(1000, 1015), model="best")
    print(parameters)
    assert parameters["wrong"] <= 1
    assert parameters["right"] > 0.4 * parameters.total()


@pytest.mark.parametrize(
    ("arguments", "rows", "unmeasured"),
    [
        (["fit", FILES / "plain.csv"], 2, "states between on and off"),
        (["levels", FILES / "retention.csv", "--skip-bad"], 3, "spread of cells"),
    ],
)
def test_an_import_ends_with_an_accuracy_whose_interval_is_never_0(arguments, rows, unmeasured, command, tmp_path):
    printed = command(*arguments, "--out", tmp_path)
    found = [(float(mean), float(margin)) for mean, margin in re.findall(r"([\d.]+)% \+- ([\d.]+)", printed)]
    assert len(found) == rows
    assert found[0][0] > 97
    assert min(margin for _, margin in found) > 0.5
    assert unmeasured in " ".join(printed.split("Not measured")[1].split())
