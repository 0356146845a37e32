"""All that users stored with a release opens whole, and behaves as it did. ``record.py`` made the samples."""

import copy
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import crossbar_sim as xs
from tests.compatibility import cases

RELEASE = Path(__file__).parent / "stored" / "0.1.0"

pytestmark = pytest.mark.filterwarnings("ignore::crossbar_sim.WriteWarning")


def unpickled(path):
    return pickle.loads(path.read_bytes())


def assert_behaves(found, recorded, prefix=""):
    """Read noise may come in another sequence, but must have the same statistics."""
    for name, values in found.items():
        wanted = recorded[prefix + name]
        if name.endswith("noise mean"):
            deviation = recorded[prefix + name.replace("mean", "deviation")]
            assert (np.abs(values - wanted) <= 0.15 * deviation + 1e-4).all(), name
        elif name.endswith("noise deviation"):
            np.testing.assert_allclose(values, wanted, rtol=0.15, atol=1e-4, err_msg=name)
        else:  # NumPy's logarithms differ in the last bit between processors
            np.testing.assert_allclose(values, wanted, rtol=1e-4, atol=1e-6 * np.abs(wanted).max(), err_msg=name)


def saved_again(path, tmp_path):
    xs.Crossbar.load(path.with_suffix(".safetensors")).save(tmp_path / "again")
    return xs.Crossbar.load(tmp_path / "again")


CROSSBAR_FORMS = {
    "file": lambda path, _: xs.Crossbar.load(path.with_suffix(".safetensors")),
    "pickle": lambda path, _: unpickled(path.with_suffix(".pickle")),
    "file, saved again": saved_again,
    "pickle, pickled again": lambda path, _: pickle.loads(pickle.dumps(unpickled(path.with_suffix(".pickle")))),
}


@pytest.mark.parametrize("form", CROSSBAR_FORMS)
@pytest.mark.parametrize("design", cases.DESIGNS)
def test_a_crossbar(design, form, tmp_path):
    recorded = np.load(RELEASE / "crossbars" / "behaviour.npz")
    array = CROSSBAR_FORMS[form](RELEASE / "crossbars" / design, tmp_path)
    assert array.reads == recorded[f"{design}: reads"]
    assert_behaves(cases.behaviour(design, array, recorded[f"{design}: x"]), recorded, f"{design}: ")


def from_state_dict(folder):
    chip, _ = cases.chip()
    chip = xs.models.reprogram(chip, seed=77)
    chip.load_state_dict(torch.load(folder / "state-dict.pt", weights_only=True))
    return chip


CHIP_FORMS = {
    "file": lambda folder: xs.models.load(cases.Everything(), folder / "chip.safetensors"),
    "state_dict": from_state_dict,
    "pickle": lambda folder: unpickled(folder / "chip.pickle"),
    "torch.save": lambda folder: torch.load(folder / "whole.pt", weights_only=False),
}


@pytest.mark.parametrize("form", CHIP_FORMS)
def test_a_chip(form):
    recorded, chip = np.load(RELEASE / "chip" / "behaviour.npz"), CHIP_FORMS[form](RELEASE / "chip")
    for twin in pickle.loads(pickle.dumps(chip)), copy.deepcopy(chip), chip:
        assert_behaves(cases.chip_behaviour(twin, torch.tensor(recorded["x"])), recorded)


def test_pickles_open_in_a_process_that_has_imported_nothing(python):
    code = """
    import pickle, sys
    print(*(type(pickle.load(open(path, "rb"))).__name__ for path in sys.argv[1:]))
    """
    paths = RELEASE / "crossbars" / "pulsed.pickle", RELEASE / "chip" / "chip.pickle"
    assert python(code, *paths) == "Crossbar Everything\n"


@pytest.mark.parametrize("name", cases.settings())
def test_settings(name):
    pickled = unpickled(RELEASE / "settings" / "all.pickle")[name]
    loaded = type(pickled).load(RELEASE / "settings" / f"{name}.toml")
    assert loaded == pickled == cases.settings()[name]
    assert type(pickled).from_toml(loaded.to_toml()) == pickle.loads(pickle.dumps(pickled)) == loaded


def test_a_sweeps_folder():
    results = xs.studies.Results.load(RELEASE / "sweep")
    recorded = pd.read_csv(RELEASE / "sweep" / "results.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(results.table, recorded)
    summary = pd.read_csv(RELEASE / "sweep" / "summary.csv")
    pd.testing.assert_frame_equal(results.summary()[summary.columns], summary)


@pytest.mark.parametrize("task", ["edges", "segment"])
def test_a_cellular_network(task):
    recorded = np.load(RELEASE / "cellular" / "behaviour.npz")[task]
    assert 0 < recorded.mean() < 1
    path = RELEASE / "cellular" / task
    for network in xs.cellular.Network.load(path.with_suffix(".json")), unpickled(path.with_suffix(".pickle")):
        np.testing.assert_array_equal(network(cases.picture()), recorded)


@pytest.mark.parametrize("program", sorted((RELEASE / "manual").iterdir()), ids=lambda path: path.stem)
def test_the_programs_of_its_manual_run(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual", module := type(sys)("manual"))
    exec(compile(program.read_text(encoding="utf-8"), str(program), "exec"), vars(module))
