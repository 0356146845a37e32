import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import crossbar_sim as xs
from crossbar_sim.ensembles.experiment import HARDWARE, Configuration
from tests.models.test_datasets import idx


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """A small data set in idx files."""
    folder, data = tmp_path_factory.mktemp("digits"), xs.models.load_dataset()
    for part, split in ("train", data.train.take(slice(1200))), ("t10k", data.test.take(slice(100))):
        (folder / f"{part}-images-idx3-ubyte").write_bytes(idx((split.images[:, 0] * 255).round().numpy()))
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(idx(split.labels.numpy()))
    return folder


def test_the_main_job_writes_its_results_and_can_be_repeated(command, digits, tmp_path, monkeypatch):
    sweeps = xs.ensembles.experiment.SWEEPS
    for name, (values, fields) in sweeps.items():
        monkeypatch.setitem(sweeps, name, (values[-1:], fields))
    data = "--data-dir", digits, "--out", tmp_path
    printed = command("ensemble", "--dataset", "mnist", "--trials", 2, "--epochs", 2, "--seed", 7, *data)
    trials, table = pd.read_csv(tmp_path / "trials.csv"), pd.read_csv(tmp_path / "table1.csv", index_col="method")
    assert list(table.index) == ["single", *xs.ensembles.METHODS]
    assert table.loc["gem", "gain"] == pytest.approx(100 * (trials["gem"] - trials["single"]).mean())
    assert f"{table.loc['average', 'accuracy']:.2f}" in printed
    assert 0.3 < trials["single"].mean() < trials["average"].mean()
    assert trials["single"].mean() < pd.read_csv(tmp_path / "networks.csv")["ideal chip"].mean()
    assert all(Image.open(tmp_path / f"figure3{part}.png").width > 500 for part in "abc")

    command("ensemble", "--config", tmp_path / "config.toml", "--data-dir", digits, "--out", tmp_path / "again")
    assert (tmp_path / "again" / "trials.csv").read_text() == (tmp_path / "trials.csv").read_text()


def test_the_main_job_resumes_after_it_is_killed(command, digits, tmp_path):
    xs.Hardware(device="pcm").save(tmp_path / "pcm.toml")
    line = ["ensemble", "--dataset", "mnist", "--trials", "6", "--epochs", "2", "--seed", "7", "--data-dir", digits]
    line += ["--hardware", tmp_path / "pcm.toml", "--out"]
    command(*line, tmp_path / "whole")

    journal = tmp_path / "killed" / "journal.jsonl"
    with subprocess.Popen([sys.executable, "-m", "crossbar_sim", *line, journal.parent]) as process:
        while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") >= 3):
            time.sleep(0.01)
        process.kill()
    kept = journal.read_text()
    assert not (journal.parent / "table1.csv").exists()

    command(*line, journal.parent)
    assert journal.read_text().startswith(kept)
    assert journal.read_text() == (tmp_path / "whole" / "journal.jsonl").read_text()
    for name in "trials.csv", "sweep.csv", "table1.csv":
        assert (journal.parent / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_the_main_job_takes_a_device_that_refuses_some_of_the_papers_effects(command, digits, tmp_path):
    xs.Hardware(device="pcm").save(tmp_path / "pcm.toml")
    options = "--dataset", "mnist", "--trials", 2, "--epochs", 2, "--seed", 7, "--data-dir", digits
    command("ensemble", *options, "--hardware", tmp_path / "pcm.toml", "--out", tmp_path / "out")
    swept = set(pd.read_csv(tmp_path / "out" / "sweep.csv")["parameter"])
    assert swept == xs.ensembles.experiment.SWEEPS.keys() - {"seconds at 473 K"}


@pytest.mark.filterwarnings("ignore::crossbar_sim.WriteWarning")
def test_each_of_the_papers_non_idealities_acts(rng):
    weights, ranges = rng.normal(size=(100, 100)), xs.Calibration()
    whole = np.array(xs.Crossbar(weights, HARDWARE, calibration=ranges).conductances)
    for effect in HARDWARE.effects:
        rest = [other for other in HARDWARE.effects if other != effect]
        without = HARDWARE.replace(effects=rest, age=0 if isinstance(effect, xs.Retention) else HARDWARE.age)
        change = whole - xs.Crossbar(weights, without, calibration=ranges).conductances
        assert np.linalg.norm(change) > 0.05 * np.linalg.norm(whole)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trials", 1], "trials = 1"),
        (["--hardware", "missing.toml"], "missing.toml"),
        (["--data-dir", "."], "which data set"),
        (["--dataset", "mnist", "--data-dir", "."], "holds no train-images-idx3-ubyte"),
    ],
)
def test_bad_options_get_one_message_and_leave_nothing(arguments, message, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in command("ensemble", *arguments, fails=True)
    assert not list(tmp_path.iterdir())


def test_recovery_compares_every_method_with_and_without_the_fault_map(command, digits, tmp_path):
    options = "--dataset", "mnist", "--trials", 2, "--epochs", 2, "--seed", 7, "--data-dir", digits, "--out", tmp_path
    printed = command("recovery", *options)
    errors = pd.read_csv(tmp_path / "summary.csv").set_index(["programming", "method"])["error"]
    assert list(errors["plain"].index) == ["single", *xs.ensembles.ALL_METHODS]
    assert errors["fault-aware", "single"] < errors["plain", "single"] - 3
    assert f"{errors['plain', 'stacking']:.3f}" in printed
    assert Image.open(tmp_path / "recovery.png").width > 500


def test_a_sweep_runs_the_same_networks_and_counts_their_costs(command, digits, tmp_path):
    study = "chips = 2\ncosts = true\ngrid.adc_bits = [2, 8]\n[network]\ndataset = 'mnist'\nepochs = 2\nnumber = 2"
    (tmp_path / "adc.toml").write_text(study)
    command("sweep", tmp_path / "adc.toml", "--data-dir", digits, "--out", tmp_path / "out")
    coarse, fine = pd.read_csv(tmp_path / "out" / "summary.csv").to_dict("records")
    data = xs.models.load_dataset("mnist", digits)
    network, samples = Configuration(epochs=2).network(1, data, lambda *_: None), data.train.images[:500]
    chip = xs.convert(network, calibration=samples)
    assert coarse["mean"] < fine["mean"] == xs.models.accuracy(chip, data.test)
    assert coarse["energy"] < fine["energy"] == pytest.approx(xs.models.costs(chip, samples)["energy"].sum())
    assert Image.open(tmp_path / "out" / "energy.png").width > 500
