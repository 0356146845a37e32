import numpy as np
import pytest

import crossbar_sim as xs
from crossbar_sim.studies import Study
from tests.conftest import ROOT
from tests.studies.conftest import STUDY

BASE = xs.Hardware(effects=[xs.StuckAt(0.01, 0.02)])


@pytest.mark.parametrize(
    ("point", "changes"),
    [
        ({"adc_bits": None}, {"adc_bits": None}),
        ({"dac_bits, adc_bits": np.int64(4)}, {"dac_bits": 4, "adc_bits": 4}),
        ({"tile": 32}, {"tile": (32, 32)}),
        ({"tile.columns": 8, "tile": [32, 64]}, {"tile": (32, 8)}),
        ({"StuckAt.on": 0.1}, {"effects": [xs.StuckAt(0.1, 0.02)]}),
        ({"StuckAt": None}, {"effects": []}),
        ({"StuckAt": {"off": 0.3}}, {"effects": [xs.StuckAt(0, 0.3)]}),
        ({"Variation.sigma": 0.1, "effects": [xs.ReadNoise(0.2)]}, {"effects": [xs.ReadNoise(0.2), xs.Variation(0.1)]}),
        ({"age": 10, "Retention.temperature": 473}, {"age": 10, "effects": [*BASE.effects, xs.Retention(473)]}),
        ({"device.r_off": 1e6, "device": "ferroelectric"}, {"device": xs.VTEAM.preset("ferroelectric", r_off=1e6)}),
        ({"write.k_spread": 0.1}, {"write": xs.WriteVerify(k_spread=0.1)}),
    ],
)
def test_an_axis_reaches_any_field_and_survives_toml(point, changes):
    study = Study(hardware=BASE, grid={name: [value] for name, value in point.items()})
    assert study.points() == [BASE.replace(**changes)]
    assert Study.from_toml(study.to_toml()).points() == study.points()


def test_a_format_1_file_reads_the_same_however_it_was_saved(study, tmp_path):
    assert [(p.effects[-1].on, p.adc_bits) for p in study.points()[:3]] == [(0, 4), (0, None), (0.01, 4)]
    assert (study.chips, study.hardware.device) == (3, xs.VTEAM.preset("ferroelectric"))
    (windows := tmp_path / "study.toml").write_text(STUDY.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Study.load(windows) == study


@pytest.mark.parametrize("name", ["adc-bits", "faults", "wires", "ageing"])
def test_every_point_of_the_examples_is_a_different_chip(name):
    points = Study.load(ROOT / "examples" / f"{name}.toml").points()
    assert len(set(points)) == len(points) > 10


THOUSAND = list(range(1, 1001))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chip = 3", "chip = 3: no such field"),
        ("", "the file is empty"),
        ("threshold = 95", "accuracy is a fraction"),
        ("chips = 0", "chips = 0"),
        ("format = 3", "reads formats 1 to 2"),
        ("[hardware]\nadc_bit = 3", "adc_bit = 3: no such field"),
        ("[network]\nnumber = 6", "number = 6"),
        ("[grid]\nadc_bit = [3]", "Did you mean adc_bits?"),
        ("[grid]\nstuckat.on = [0.1]", "Did you mean StuckAt?"),
        ("[grid]\nStuckAt.onn = [0.1]", "onn = 0.1: no such field"),
        ("[grid]\nStuckAt.on = [0.1, 5]", "at StuckAt.on = 5"),
        ("[grid]\nVariation = [0.1]", "name a field: Variation.sigma"),
        ("[grid]\ndevice.r_of = [1]", "r_of = 1: no such field"),
        ("[grid]\ndevice = ['hp']", "'hp'"),
        ("[grid]\nadc_bits.x = [1]", "has no field x"),
        ("[grid]\ntile.height = [1]", "rows and columns"),
        ("[grid]\nv_read = [0.1, 3]", "would switch the device"),
        ("[grid]\nage = [0, 10]", "add an ageing effect"),
        ("[grid]\nremedy = ['hope']", "unknown remedy"),
        ("data = 'photos'", "need a model"),
        ("[grid]\nadc_bits = 4", "must be a list"),
        ("[grid]\nadc_bits = []", "from 1 to"),
        ("[grid]\ntile = [64, 64]", "same value twice"),
        ("[grid]\nadc_bits = [4]\n'dac_bits, adc_bits' = [5]", "set by two axes"),
        (f"[grid]\ntile.rows = {THOUSAND}\ntile.columns = {THOUSAND}", "1,000,000 points"),
        ("chips = 1_000_000_000", "too many"),
        ("costs = true\ngrid.adc_bits = [8, 'none']", "an ideal converter has no cost"),
        ("[costs]\nadc_enrgy = 1e-15", "adc_enrgy = 1e-15: no such field"),
        ("[network]\nkind = 'os.system'", "unknown kind"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_study_is_refused_before_any_work(text, message, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.toml").write_text(text)
    error = command("sweep", "bad.toml", fails=True)
    assert error.startswith("Error: bad.toml: ")
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["bad.toml"]


def test_a_huge_range_is_refused_unread():
    with pytest.raises(ValueError, match="1,000,000,000,000"):
        Study(grid={"tile": range(10**12)})


def test_a_study_takes_its_hardware_from_a_file_beside_it(tmp_path):
    (hardware := xs.Hardware(device="pcm")).save(tmp_path / "device" / "hardware.toml")
    (tmp_path / "study.toml").write_text('hardware = "device/hardware.toml"\ngrid.age = [0, 60]')
    assert xs.studies.Study.load(tmp_path / "study.toml").points() == [hardware, hardware.replace(age=60)]
