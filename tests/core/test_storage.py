import copy
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import crossbar_sim as xs
from crossbar_sim.support import storage
from tests.compatibility import cases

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
    reads = array(np.tile(recorded["x"], (1000, 1, 1)))  # what was recorded is one draw of their noise
    assert (np.abs(reads.mean(axis=0) - recorded["y"]) <= 4 * reads.std(axis=0) + 1e-4).all()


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
        ({"description": storage.describe("crossbar", {"format": 3})}, "format 3.*upgrade"),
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


def test_an_array_owns_its_weights(tmp_path):
    table = pd.DataFrame(np.ones((3, 2), np.float32))
    source = np.ones(2, np.float32)
    bias = source.view()
    bias.flags.writeable = False
    array = xs.Crossbar(table, xs.Hardware.ideal(), bias=bias)
    table.iloc[0, 0] = source[0] = 5
    array.save(tmp_path / "array")
    for twin in xs.Crossbar.load(tmp_path / "array"), array.reprogram():
        np.testing.assert_allclose(twin(np.ones(3)), [4, 4], rtol=1e-6)
    for name in "weights", "hardware", "seed", "calibration", "correction":
        with pytest.raises(AttributeError):
            setattr(array, name, None)
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.weights.flags.writeable = True


def names_in(value):
    """Our names that a pickle of ``value`` depends on."""
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return {name for name in names if name.startswith("crossbar_sim")}


def test_a_pickle_names_no_module_that_may_move(array):
    assert names_in([array, cases.settings()]) == {"crossbar_sim.pickles.restore"}


def test_a_newer_pickle_is_refused(array):
    restore, (kind, version, *state) = array.__reduce__()
    with pytest.raises(ValueError, match="upgrade"):
        restore(kind, version + 1, *state)
