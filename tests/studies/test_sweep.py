import dataclasses
import json
import warnings

import filelock
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import crossbar_sim as xs
from crossbar_sim.models import observing
from crossbar_sim.studies import Results, Study, sweep
from crossbar_sim.studies.sweeping import FailureWarning
from tests.studies.conftest import STUDY, WORKLOAD


def counted(study, workload, out, stop_at=None):
    """The results, and how many chips this call ran."""
    done = []

    def progress(count, total):
        done.append(count)
        if count == stop_at:
            raise KeyboardInterrupt

    return sweep(study, **workload, out=out, progress=progress), done[-1] - done[0]


def test_each_row_is_what_convert_gives_with_one_calibration_for_each_adc(study, workload, monkeypatch):
    calls, calibrate = [], observing.calibrate
    monkeypatch.setattr(observing, "calibrate", lambda *arguments: calls.append(1) or calibrate(*arguments))
    table = sweep(study, **workload).table
    assert len(calls) == 2
    assert list(table) == ["StuckAt.on", "adc_bits", "chip", "accuracy", "output", "error"]
    assert table["output"].nunique() > 9
    for row, hardware in zip(table.to_dict("records"), np.repeat(study.points(), 3), strict=True):
        assert (row["StuckAt.on"], row["adc_bits"]) == (hardware.effects[-1].on, hardware.adc_bits or "none")
        seed = study.chip_seed(row["chip"])
        chip = xs.convert(workload["model"], hardware, calibration=workload["calibration"], seed=seed)
        assert workload["metric"](chip).items() <= row.items()


def test_chip_k_has_the_same_faults_at_every_point(workload):
    def where(chip):
        return np.flatnonzero(chip[3].crossbar.stuck).sum()

    study = Study(hardware=xs.Hardware(effects=[xs.StuckAt(0.05)]), grid={"tile": [8, 64], "Variation.sigma": [0, 0.1]})
    table = sweep(study, **workload | {"metric": where}).table
    assert table.groupby("chip")["score"].nunique().tolist() == [1] * 10
    assert table["score"].nunique() == 10


def test_a_users_own_effect_can_be_an_axis(workload):
    @dataclasses.dataclass(frozen=True)
    class Dimming(xs.Effect):
        factor: float
        stage = xs.Stage.AGE

        def apply(self, devices, rng):
            devices.conductance *= self.factor

    peak = {"metric": lambda chip: chip[3].crossbar.conductances[0].max()}
    full, half = sweep(Study(grid={"Dimming.factor": [1, 0.5]}, chips=1), **workload | peak).table["score"]
    assert half == full / 2


def test_pulses_are_counted_and_not_warned_of(workload):
    study = Study(hardware=xs.Hardware(effects=[xs.StuckAt(0.1)]), grid={"write": [None, xs.WriteVerify()]}, chips=1)
    with warnings.catch_warnings(action="error", category=xs.WriteWarning):
        direct, pulsed = sweep(study, **workload).table["unconverged"]
    assert np.isnan(direct)
    assert pulsed == pytest.approx(0.1, abs=0.03)


def test_a_study_can_give_its_own_unit_costs(workload):
    study = Study.from_toml("chips = 1\n[costs]\nadc_energy = 1e-12")
    assert Study.from_toml(study.to_toml()) == study
    chip = xs.convert(workload["model"], calibration=workload["calibration"])
    wanted = xs.models.costs(chip, workload["calibration"], xs.UnitCosts(adc_energy=1e-12))["energy"].sum()
    own, example = (sweep(one, **workload).table["energy"][0] for one in (study, study.replace(costs=True)))
    assert example != own == pytest.approx(wanted)


def test_an_interrupted_sweep_goes_on_even_past_a_torn_line(study, workload, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        counted(study, workload, tmp_path, stop_at=7)
    assert len(Results.load(tmp_path).table) == 7
    journal = tmp_path / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    results, ran = counted(study, workload, tmp_path)
    assert (ran, results.folder) == (12, tmp_path)
    pd.testing.assert_frame_equal(results.table, sweep(study, **workload).table, check_exact=True)
    assert counted(study.replace(threshold=0.1), workload, tmp_path)[1] == 0
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["versions"]["numpy"] == np.__version__
    assert Study.from_table(manifest["study"]).hardware == study.hardware


@pytest.mark.parametrize("change", ["seed", "grid", "hardware", "weights", "data", "metric"])
def test_a_changed_study_leaves_the_old_results_alone(change, workload, tmp_path):
    study = Study(grid={"adc_bits": [4]}, chips=1)
    sweep(study, **workload, out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    fields = {"seed": 1, "grid": {"dac_bits": [4, 5]}, "hardware": xs.Hardware(dac_bits=4)}
    if change in fields:
        study = study.replace(**{change: fields[change]})
    elif change == "metric":
        workload["metric"] = lambda chip: 1
    else:
        (workload["model"][3].weight.data if change == "weights" else workload["calibration"])[0, 0] += 1
    for wanted in len(study.points()), 0:
        results, ran = counted(study, workload, tmp_path)
        assert (results.folder, ran) == (tmp_path / "run-2", wanted)
    assert {path: path.read_bytes() for path in before} == before


def test_two_runs_cannot_share_a_folder(workload, tmp_path):
    sweep(Study(chips=1), **workload, out=tmp_path)
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(OSError, match="another run is using"):
        sweep(Study(chips=1), **workload, out=tmp_path)


def test_a_failed_point_is_recorded_and_tried_again(study, workload, tmp_path):
    (broken := tmp_path / "broken").touch()

    def metric(chip):
        return 1 / 0 if broken.exists() and chip[0].crossbar.hardware.adc_bits else 1

    with pytest.warns(FailureWarning, match="9 of 18 chips failed"):
        results, _ = counted(study, workload | {"metric": metric}, tmp_path / "out")
    assert set(results.failures["error"]) == {"ZeroDivisionError: division by zero"}
    assert results.summary()[["chips", "failed"]].to_numpy().tolist() == [[0, 3], [3, 0]] * 3
    broken.unlink()
    results, ran = counted(study, workload | {"metric": metric}, tmp_path / "out")
    assert (ran, results.table["score"].sum()) == (9, 18)


@pytest.mark.parametrize("given", [None, np.nan, torch.ones(2), {}, {"chip": 1}])
def test_a_metric_must_give_numbers_under_free_names(given, workload):
    with pytest.warns(FailureWarning, match="ValueError: the metric"):
        sweep(Study(chips=1), **workload | {"metric": lambda chip: given})


def test_missing_calibration_is_refused_at_once(study, workload):
    with pytest.raises(ValueError, match="calibration is needed"):
        sweep(study, **workload | {"calibration": None})


def test_the_command_writes_tables_and_plots(command, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, out = command("sweep", STUDY, "--workload", WORKLOAD), tmp_path / "results" / "study-1"
    assert f"{pd.read_csv(out / 'results.csv')['accuracy'][:3].mean():.4g}" in printed
    assert Study.load(out / "study.toml") == study
    assert {path.stem for path in out.glob("*.png") if Image.open(path).width > 500} == {"means", "heat-map", "yield"}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", "must define a function called workload"),
        ("def workload(): return {'model': 1}", "got ['model']"),
        (WORKLOAD.read_text().replace("die_once(chip)\n ", "[][0]\n "), "18 x IndexError"),
    ],
    ids=["empty", "incomplete", "failing"],
)
def test_a_bad_workload_ends_in_one_message(code, message, command, tmp_path):
    (tmp_path / "own.py").write_text(code)
    assert message in command("sweep", STUDY, "--workload", tmp_path / "own.py", "--out", tmp_path / "out", fails=True)
