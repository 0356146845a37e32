"""From a lab's file to the figure, in two commands."""

import pandas as pd
import pytest

import crossbar_sim as xs
from crossbar_sim import learning, models, studies
from crossbar_sim.models.datasets import Dataset
from tests.devices.lab import FILES


@pytest.fixture
def few_digits(monkeypatch):
    whole = models.load_dataset()
    data = Dataset("a few digits", *(split.take(slice(None, None, 40)) for split in whole[1:]))
    monkeypatch.setattr("crossbar_sim.models.datasets.load_dataset", lambda *_: data)
    return data


def test_two_commands_lead_from_a_file_to_the_figure(command, tmp_path):
    printed = command("pulses", FILES / "ltp_ltd.csv", "--out", tmp_path / "device", "--volts", 2, "--volts", -3)
    assert all(name in printed for name in ("States", "On/off ratio", "Nonlinearity down", "Symmetry point", "noise"))
    figures = pd.read_csv(tmp_path / "device" / "summary.csv", index_col=0)["value"]
    assert figures[["on/off ratio", "nonlinearity up", "nonlinearity down"]].tolist() == pytest.approx(
        [9.8, 4, 6.2], rel=0.03
    )
    assert xs.PulsedDevice.load(tmp_path / "device" / "device.toml").volts == (2, 3)

    advised = printed.splitlines()[-1].split()[1:]
    printed = command(*advised, "--out", tmp_path / "run", "--rule", "Mixed_Precision", "--epochs", 2)
    summary = pd.read_csv(tmp_path / "run" / "summary.csv", index_col="rule")
    assert list(summary.index) == ["float", "mixed-precision"]
    assert summary["accuracy"].min() > 0.6
    assert f"{100 * summary['accuracy'].iloc[1]:.2f}" in printed
    for picture in "device/pulses.png", "run/learning.png":
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")


def test_other_importers_show_the_way_to_pulses(command, tmp_path):
    assert "crossbar-sim pulses" in command("levels", FILES / "ltp_ltd.csv", "--out", tmp_path, fails=True)
    assert "crossbar-sim fit" in command("pulses", FILES / "plain.csv", "--out", tmp_path, fails=True)
    assert not list(tmp_path.iterdir())


def test_a_stopped_lesson_goes_on_from_its_last_epoch(few_digits, tmp_path):
    lesson = studies.Lesson(
        "ecram", rules=["tiki-taka"], epochs=3, seeds=2, batch_size=1 + len(few_digits.train.labels) // 3
    )
    whole = studies.learn(lesson, tmp_path / "whole", few_digits)
    reports = []

    def stop(stage, done, total):
        if (stage, done) == ("tiki-taka", total):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        studies.learn(lesson, tmp_path / "parts", few_digits, report=stop)
    assert len(list((tmp_path / "parts").glob("checkpoint*"))) == 1
    parts = studies.learn(lesson, tmp_path / "parts", few_digits, report=lambda *report: reports.append(report))
    assert reports == [("tiki-taka", 18, 18)]
    pd.testing.assert_frame_equal(parts.curves, whole.curves)
    assert whole.curves.groupby("run")["pulses"].max().nunique() == 2
    assert not list(parts.folder.glob("checkpoint*"))


def test_lenet_learns_on_the_papers_own_device_and_its_lesson_repeats(command, few_digits, tmp_path):
    options = (
        "--device",
        "pt-hf-ti",
        "--volts",
        1.2,
        "--network",
        "lenet",
        "--rule",
        "sgd,mixed-precision",
        "--epochs",
        1,
    )
    first = command("learn", *options, "--out", tmp_path)
    assert studies.Lesson.load(tmp_path / "lesson.toml").device.volts == (1.2, 1.2)
    assert command("learn", "--config", tmp_path / "lesson.toml", "--out", tmp_path) == first
    assert pd.read_csv(tmp_path / "summary.csv")["pulses"][1:].min() > 0


def test_a_device_is_found_in_any_file_that_describes_one(tmp_path):
    model = xs.VTEAM.preset("pt-hf-ti")
    model.save(tmp_path / "model.toml")
    xs.Hardware(device=model).save(tmp_path / "hardware.toml")
    (tmp_path / "short.toml").write_text('device = "pt-hf-ti"')
    for name in "PT-HF-TI", tmp_path, *tmp_path.iterdir():
        assert learning.named_device(name, volts=1.2) == xs.PulsedDevice.from_switching(model, 1.2)
    (tmp_path / "typed.txt").write_text('step = 0.01\r\n[shape]\r\nkind = "SoftBounds"', encoding="utf-8-sig")
    assert learning.named_device(tmp_path / "typed.txt") == xs.PulsedDevice(xs.SoftBounds(), step=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "flash"], "reram-sb"),
        (["--device", "pcm"], "no model of switching"),
        (["--device", "missing.toml"], "missing.toml"),
        (["--device", FILES / "ltp_ltd.csv"], "crossbar-sim pulses"),
        (["--device", "ecram", "--volts", 1], "--volts and --seconds"),
        (["--device", FILES], "neither device.toml"),
        (["--hardware", "standard"], "effects of its own"),
        (["--rule", "adam"], "tiki-taka"),
        (["--epochs", 0], "epochs"),
    ],
)
def test_bad_options_are_refused_before_any_training(options, message, command, tmp_path):
    assert message in command("learn", *options, "--out", tmp_path, fails=True)
    assert not list(tmp_path.iterdir())
