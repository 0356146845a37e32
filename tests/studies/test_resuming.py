"""A resumed study is never stale, and one that grows runs only what is new."""

import dataclasses
import functools
import shutil
import sys
import types

import numpy as np
import pandas as pd
import pytest
import torch

import crossbar_sim as xs
from crossbar_sim.reading.reader import Reader
from crossbar_sim.runs.fingerprint import fingerprint
from crossbar_sim.studies import Results, Study, collect, sweep
from tests.conftest import ROOT
from tests.studies.test_sweep import counted

STUDY = Study(grid={"Variation.sigma": [0, 0.2]}, chips=2)


def assert_runs_afresh(before, after, out, study=STUDY):
    """``before`` and ``after`` each give a workload."""
    old = sweep(study, **before(), out=out)
    assert counted(study, before(), out)[1] == 0
    new = sweep(study, **after(), out=out)
    assert new.folder == out / "run-2"
    pd.testing.assert_frame_equal(new.table, sweep(study, **after()).table)
    pd.testing.assert_frame_equal(Results.load(out).table, old.table)


@pytest.mark.parametrize("scores_change", [True, False])
def test_a_cached_function_supplies_other_data(scores_change, workload, tmp_path):
    def with_noise(size):
        @functools.cache
        def data():
            x = workload["calibration"]
            return x + size * x.roll(1, 0), workload["model"](x).argmax(1)

        return workload | {"metric": lambda chip: xs.models.accuracy(chip, data()) * scores_change}

    assert_runs_afresh(lambda: with_noise(0), lambda: with_noise(1), tmp_path)


def test_a_library_that_the_metric_calls_changes(workload, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "some_library", library := types.ModuleType("some_library"))

    def with_version(reduce):
        library.reduce = reduce
        return workload | {"metric": lambda chip: sys.modules["some_library"].reduce(chip(workload["calibration"]))}

    assert_runs_afresh(lambda: with_version(torch.mean), lambda: with_version(torch.std), tmp_path)


def test_the_simulator_reads_in_another_way(workload, tmp_path, monkeypatch):
    read = Reader.__call__

    def edited():
        monkeypatch.setattr(Reader, "__call__", lambda *arguments: 1.001 * read(*arguments))
        return workload

    assert_runs_afresh(lambda: workload, edited, tmp_path)


def test_the_simulators_source_is_edited(python, tmp_path):
    shutil.copytree(
        ROOT / "crossbar_sim", tmp_path / "crossbar_sim", ignore=shutil.ignore_patterns("__pycache__", "data")
    )
    code = "import crossbar_sim as xs; print(xs.studies.collect(abs, [1], 'out', {}).folder.name)"
    assert python(code, cwd=tmp_path, PYTHONPATH="") == "out\n"
    with (tmp_path / "crossbar_sim" / "effects" / "static.py").open("a") as source:
        source.write("EDITED = True\n")
    assert python(code, cwd=tmp_path, PYTHONPATH="") == "run-2\n"


def test_an_effect_that_only_some_points_have_is_edited(workload, tmp_path):
    factors = [0.5]

    @dataclasses.dataclass(frozen=True)
    class Fading(xs.Effect):
        stage = xs.Stage.READ

        def apply(self, devices, rng):
            devices.conductance[:, ::2] *= factors[-1]

    study = Study(grid={"effects": [[Fading()], []]}, chips=1)
    assert_runs_afresh(lambda: workload, lambda: factors.append(0.1) or workload, tmp_path, study)


def test_other_work_is_checked_by_its_last_result(tmp_path):
    folders = [collect(lambda key, n=n: key * n, [1, 2], tmp_path, {}).folder.name for n in (2, 2, 3, 2, 3)]
    assert folders == [tmp_path.name, tmp_path.name, "run-2", tmp_path.name, "run-2"]


def test_a_fingerprint_sees_every_number():
    data = {"x": torch.zeros(3000, dtype=torch.bfloat16), "y": (np.zeros(3000), xs.Variation(0.1))}
    seen = {fingerprint(data)}
    for array in data["x"], data["y"][0]:
        array[1500] = 1
        seen.add(fingerprint(data))
    assert len(seen) == 3


def test_a_grown_study_runs_only_what_is_new_and_equals_one_run_whole(workload, tmp_path):
    small = Study(grid={"adc_bits": [6], "device": ["pcm", "generic"]}, chips=2)
    grown = Study(grid={"device": ["rram-wan", "generic", "pcm"], "adc_bits": [4, 6]}, chips=3)
    sweep(small, **workload, out=tmp_path)
    results, ran = counted(grown, workload, tmp_path)
    assert (ran, results.folder) == (18 - 4, tmp_path)
    for table in results.table, Results.load(tmp_path).table:
        pd.testing.assert_frame_equal(table, sweep(grown, **workload).table, check_exact=True)
    assert [counted(study, workload, tmp_path)[1] for study in (small, grown)] == [0, 0]


def test_points_that_make_no_sense_are_skipped_and_listed(workload, tmp_path):
    results = sweep(Study(grid={"device": ["pcm", "rram-wan"], "age": [0, 3600]}, chips=1), **workload, out=tmp_path)
    assert results.table[["device", "age"]].to_numpy().tolist() == [["pcm", 0], ["pcm", 3600], ["rram-wan", 0]]
    assert "would change nothing" in Results.load(tmp_path).skipped["device = rram-wan, age = 3600"]
    assert results.save_figures(tmp_path) == []


def test_remedies_and_options_of_convert_are_axes(workload):
    hardware, x = xs.Hardware.preset("naive", device="rram-wan"), workload["calibration"]
    study = Study(hardware=hardware, grid={"remedy": ["none", "retune", "feedback"], "digital": ["none", "0"]}, chips=1)
    results = sweep(study, **workload)
    assert results.float_scores["accuracy"] == 1 == results.summary()["float"].min()
    found = results.table.set_index(["remedy", "digital"])["output"]

    def convert(hardware, **options):
        return xs.convert(workload["model"], hardware, calibration=x, seed=study.chip_seed(0), **options)

    retuned = xs.models.retune(convert(hardware, digital="0"), x, per_column=True)
    assert found["retune", "0"] == workload["metric"](retuned)["output"]
    fed = convert(xs.Hardware(device="rram-wan", error_feedback=True))
    assert found["feedback", "none"] == workload["metric"](fed)["output"]
