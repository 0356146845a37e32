"""Every example that needs no download."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from crossbar_sim import cellular, studies
from crossbar_sim.analysis import adc_fit
from crossbar_sim.studies.study import Network
from tests.conftest import ROOT

EXAMPLES = ROOT / "examples"
STUDIES = "adc-bits", "ageing", "faults", "wires"


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Run an example, and return the numbers with a decimal point that it prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return [float(number) for number in re.findall(r"\d+\.\d+", capsys.readouterr().out)]

    return example


def test_none_is_left_out():
    elsewhere = {"imagenet", "language_model", "comparison"}  # two that download, and what they share
    source = Path(__file__).read_text()
    assert {path.stem for path in EXAMPLES.glob("*.*") if f'"{path.stem}' not in source} - elsewhere == set()


@pytest.mark.parametrize("name", STUDIES)
def test_studies(name, command, tmp_path):
    study = studies.Study.load(EXAMPLES / f"{name}.toml")
    study.replace(chips=1, network=Network(images=200)).save(tmp_path / "study.toml")
    command("sweep", tmp_path / "study.toml", "--out", tmp_path / "out")
    accuracy = studies.Results.load(tmp_path / "out").table["accuracy"]
    assert accuracy.min() < 0.9 < accuracy.max()


def test_a_workload(command, tmp_path):
    studies.Study(chips=2).save(tmp_path / "study.toml")
    command("sweep", tmp_path / "study.toml", "--workload", EXAMPLES / "workload.py", "--out", tmp_path / "out")
    assert studies.Results.load(tmp_path / "out").table["retuned"].min() > 0.85


def test_a_hardware_file(command, tmp_path):
    command("device", EXAMPLES / "pcm.toml", "--out", tmp_path)
    assert list(tmp_path.glob("*.png"))


def test_retraining_wins_back_half(run):
    exact, before, after = run("retraining")
    assert after - before > (exact - before) / 2 > 0.5


def test_each_non_ideality_costs_something(run):
    accuracies, errors = np.reshape(run("ensemble_ablation"), (5, 2)).T
    together, no_faults, _, no_wear, no_retention = accuracies  # the 8 levels cost less than chips differ by
    assert min(no_faults, no_wear, no_retention) > together + 1.5
    assert (errors[1:] < errors[0]).all()


@pytest.mark.parametrize(
    ("name", "arguments", "numbers"),
    [
        ("cellular_capacitance", [], 60),
        ("equal_devices", ["mnist-sample", "--trials", 2], 45),
        ("fit_sweep", [], 2),
        ("measured_mnist", [], 3),
    ],
)
def test_it_prints_its_table(name, arguments, numbers, run):
    assert len(run(name, *arguments)) >= numbers


def test_noise_with_wires_is_within_5_percent_of_the_circuit(run):
    numbers = np.reshape(run("wires_read_noise"), (5, -1))
    np.testing.assert_allclose(numbers[:, [-4, -2]], 1, atol=0.05)


def test_the_cost_model_is_within_30_percent_of_real_chips(run):
    ours, published, *_ = np.reshape(run("real_chips"), (7, 4)).T
    np.testing.assert_allclose(ours, published, rtol=0.3)


def test_the_adcs_coefficients_are_those_of_the_survey(run, data_folder):
    (survey,) = (data_folder / "adc-survey").glob("*.xlsx")
    printed = run("adc_survey", survey)
    assert printed[1:4] + printed[6:9] + printed[11:13] == [*adc_fit.ENERGY[1:], *adc_fit.AREA[1:], *adc_fit.TIME[1:3]]


def test_a_real_arrays_currents_are_predicted(run, data_folder):
    ideal, _, wired, *_ = run("daffodil", data_folder / "daffodil" / "products.npz")
    assert wired <= 5 < 11 < ideal


def test_cellular_pictures(run, tmp_path):
    run("cellular_pictures", "pictures.png")
    assert cellular.read_image(tmp_path / "pictures.png").std() > 0


@pytest.fixture
def shapes(tmp_path):
    """A folder of shapes that are their own masks, with a quick recipe for each task beside it."""
    for number, scene in enumerate(cellular.generate_scenes("segment", 4, size=32)):
        for name in f"{number}.png", f"{number}.mask.png":
            cellular.write_mask(tmp_path / "shapes" / ("train" if number % 2 else "test") / name, scene.gold)
    for task in "edges", "segment":
        descent = cellular.Descent(steps=40, rate=0.01)
        cellular.Recipe.default(task).replace(layers=1, descent=descent).save(tmp_path / f"{task}.toml")
    return tmp_path / "shapes"


def test_cellular_validation(run, shapes):
    assert run("cellular_validation", shapes, "segment.toml", "--folds", 2)[0] > 0.7


def test_cellular_ablation(run, shapes):
    assert len(run("cellular_ablation", shapes, "--steps", 2)) >= 20


def test_cellular_hardware(run, shapes):
    exact, no_change, *_ = run("cellular_hardware", "segment", shapes / "test")[::2]
    assert exact > 0.9
    assert no_change > 0.9


def test_cellular_shipped(run):
    assert run("cellular_shipped", "edges", "edges.json", "--scenes", 4, "--steps", 4)[0] < 1
    assert cellular.Network.load("edges.json").layout == cellular.Network.shipped("edges").layout


def test_mammograms_off_centre_are_segmented_better_than_by_the_centred_threshold(data_folder, rng):
    samples, test = cellular.load_split(data_folder / "mammo-rois", "segment")
    network = cellular.train(samples, cellular.Recipe.default("segment")).network
    threshold = cellular.tune_baseline("segment", "Centred threshold", samples, network.processing)
    score = cellular.Scorer([cellular.off_centre_crop(sample, rng) for sample in test * 4], "segment")
    assert score(network)["Dice"].mean() > score(threshold)["Dice"].mean()


def test_resnet20_loses_at_most_a_point(run, data_folder):
    files = data_folder / "cifar10" / "resnet20.npz", data_folder / "cifar10" / "test2000.npz"
    exact, default, *_ = run("resnet20", *files, "--hardware", "noisy", "--remedies", "default", "--chips", 1)
    assert exact - default <= 1 < exact - 85


def test_resnet20_is_distilled(run, data_folder, tmp_path):
    data = np.load(data_folder / "cifar10" / "test2000.npz")
    np.savez(tmp_path / "few.npz", images=data["images"][:200], labels=data["labels"][:200])
    numbers = run(
        "resnet20_retraining", data_folder / "cifar10" / "resnet20.npz", "few.npz", "--epochs", 1, "--chips", 1
    )
    assert len(numbers) == 7
    assert min(numbers) > 60


def test_remedies_on_cifar10(run, data_folder, tmp_path):
    data = np.load(data_folder / "cifar10" / "test2000.npz")
    np.savez(tmp_path / "few.npz", images=data["images"][:200], labels=data["labels"][:200])
    assert len(run("equal_devices_cifar10", data_folder / "cifar10" / "resnet20.npz", "few.npz", "--trials", 2)) == 18
