import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import crossbar_sim as xs
from crossbar_sim import storage

STORED = Path(__file__).parent.parent / "stored"
EFFECTS = [xs.StuckAt(0.05, 0.05), xs.Variation(0.1), xs.Retention(473), xs.ReadNoise(0.05)]


@pytest.fixture
def x(rng):
    return rng.normal(size=(10, 30)) * np.r_[30, np.ones(29)]


@pytest.fixture
def array(x, rng):
    hardware = xs.Hardware(tile=(16, 16), effects=EFFECTS, age=4e4)
    array = xs.Crossbar(rng.normal(size=(7, 30)).T, hardware, calibration=x, bias=rng.normal(size=7), seed=3)
    array = array.retune(x, per_column=True)
    array(x)
    return array


@pytest.fixture
def path(array, tmp_path):
    array.save(tmp_path / "array.safetensors")
    return tmp_path / "array.safetensors"


def test_copies_go_on_where_the_array_stopped(array, path, x):
    twins = xs.Crossbar.load(path), pickle.loads(pickle.dumps(array)), copy.deepcopy(array)
    older, wanted = array.aged(9e4)(x), array(x)
    for twin in twins:
        assert (twin.hardware, twin.calibration) == (array.hardware, array.calibration)
        np.testing.assert_array_equal(twin(x), wanted)
        np.testing.assert_array_equal(twin.stuck, array.stuck)
        np.testing.assert_array_equal(twin.aged(9e4)(x), older)


def test_a_file_of_format_1_still_opens():
    recorded = json.loads((STORED / "crossbar-1.json").read_text())
    array = xs.Crossbar.load(STORED / "crossbar-1.safetensors")
    assert (array.hardware.effects, array.hardware.age, array.reads) == (tuple(EFFECTS), 4e4, 10)
    np.testing.assert_allclose(array(recorded["x"]), recorded["y"], rtol=1e-5)


def test_every_damaged_byte_is_noticed(path, rng):
    whole = path.read_bytes()
    for place in rng.integers(len(whole), size=100):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x15]) + whole[place + 1 :])
        with pytest.raises(ValueError, match=r"cannot load .*array\.safetensors"):
            xs.Crossbar.load(path)
    for length in 0, 5, 100, len(whole) - 1:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            xs.Crossbar.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"description": storage.describe("crossbar", {"format": 2})}, "format 2.*upgrade"),
        ({"description": storage.describe("chip", {})}, "holds a chip, not a crossbar"),
        ({"description": storage.describe("crossbar", {})}, "not a whole stored crossbar"),
        ({"conductances": np.ones((2, 30, 8), np.float32)}, "conductances has shape"),
        ({"conductances": np.full((2, 30, 7), np.nan, np.float32)}, "conductances must be finite"),
    ],
)
def test_newer_and_mismatched_files_are_refused(changes, message, array, path):
    storage.write(path, array.state() | changes)
    with pytest.raises(ValueError, match=message):
        xs.Crossbar.load(path)


def test_other_files_are_refused(path):
    safetensors.numpy.save_file({"weights": np.ones(3)}, path)
    with pytest.raises(ValueError, match="not written by crossbar-sim"):
        xs.Crossbar.load(path)
    with pytest.raises(FileNotFoundError, match="missing"):
        xs.Crossbar.load(path.with_name("missing"))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_write_loses_nothing(failure, array, path, monkeypatch):
    def half(arrays, target, metadata):
        Path(target).write_bytes(b"half")
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(safetensors.numpy, "save_file", half)
    with pytest.raises(failure):
        array.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
