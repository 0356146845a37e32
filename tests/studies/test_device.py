"""Choosing where chips are read."""

import pytest
import torch

from crossbar_sim.ensembles import experiment, recovery
from crossbar_sim.studies import Study, sweep, sweeping
from tests.studies.conftest import STUDY, small_experiment

ABSENT = f"cuda:{torch.cuda.device_count()}"


@pytest.mark.parametrize("arguments", [["ensemble"], ["recovery"], ["sweep", STUDY]], ids=lambda words: words[0])
@pytest.mark.parametrize(("device", "message"), [(ABSENT, "needs an NVIDIA GPU"), ("gpu", '"cpu" or "cuda"')])
def test_commands_refuse_a_missing_device_before_any_work(arguments, device, message, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CROSSBAR_SIM_CACHE", str(tmp_path))
    assert message in command(*arguments, "--device", device, fails=True)
    assert not list(tmp_path.iterdir())


def test_functions_refuse_it_too(study, workload, tmp_path):
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        sweep(study, **workload, device=ABSENT, out=tmp_path)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        small_experiment(ABSENT)
    assert not list(tmp_path.iterdir())


def test_each_chip_is_moved_and_another_device_gets_another_folder(workload, tmp_path, monkeypatch):
    """Torch's "meta" device stands in for a GPU: a chip can move there, though it cannot be read."""
    for module in sweeping, experiment:
        monkeypatch.setattr(module, "checked_device", torch.device)
    workload["metric"] = lambda chip: chip[0].weight.is_meta
    here, there = (sweep(Study(chips=2, costs=True), **workload, device=name, out=tmp_path) for name in ("cpu", "meta"))
    assert (here.table["score"].tolist(), there.table["score"].tolist()) == ([0, 0], [1, 1])
    assert there.table["energy"].equals(here.table["energy"])
    assert there.folder == tmp_path / "run-2"
    moved = small_experiment("meta")
    assert [chip.fc1.weight.is_meta for chip in moved.draw(recovery.HARDWARE, "trial", 1)] == [True] * 5
    assert not any(chip.fc1.weight.is_meta for chip in moved.ideal_chips)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_scores_as_the_cpu_does(study, workload):
    model, x = workload["model"], workload["calibration"]
    workload["metric"] = lambda chip: (chip(x.to(chip[0].weight.device)).cpu() - model(x)).std().item()
    on_gpu, on_cpu = (sweep(study, **workload, device=name).table["score"].to_numpy() for name in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.05)
    on_gpu, on_cpu = (small_experiment(name).trial(1) for name in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=0.05)
