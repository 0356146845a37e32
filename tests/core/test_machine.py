"""Damaged caches, protected files and the like."""

import os

import pytest
import torch

import crossbar_sim as xs
from crossbar_sim import models
from crossbar_sim.support import files

DRAW = """
import numpy as np
from crossbar_sim.kernels import noise
noise.fill(out := np.empty(3, np.float32), 1, True)
print(out, len(noise.fill.stats.cache_hits))
"""


def test_a_damaged_or_unwritable_kernel_cache_is_compiled_again(python, tmp_path):
    def run():
        return python(DRAW, NUMBA_CACHE_DIR=str(tmp_path)).rsplit(maxsplit=1)

    draws, _ = run()
    (index,), (data,) = tmp_path.rglob("*fill*.nbi"), tmp_path.rglob("*fill*.nbc")
    whole = data.read_bytes()
    data.write_bytes(whole[:2000] + bytes(100) + whole[2100:])
    assert run() == [draws, "0"]
    index.write_bytes(index.read_bytes()[:40])
    assert [run(), run()] == [[draws, "0"], [draws, "1"]]
    index.unlink()
    index.mkdir()  # so that not even root can write it
    assert run() == [draws, "0"]


def test_a_damaged_cached_network_is_trained_again(monkeypatch, tmp_path):
    monkeypatch.setenv("CROSSBAR_SIM_CACHE", str(tmp_path))
    data, recipe = models.load_dataset().train.take(slice(64)), models.Recipe(epochs=1)
    wanted = models.trained_lenet(data, recipe, widths=(2, 2, 4)).state_dict()
    (path,) = tmp_path.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-200] + bytes(200))
    torch.testing.assert_close(models.trained_lenet(data, recipe, widths=(2, 2, 4)).state_dict(), wanted)


def test_importing_leaves_the_start_method_to_the_user(python):
    code = """
    import multiprocessing, crossbar_sim as xs
    xs.Crossbar([[1.0]], xs.Hardware.ideal())([1.0])
    multiprocessing.set_start_method("spawn")
    print(multiprocessing.get_start_method())
    """
    assert python(code) == "spawn\n"


def test_saving_follows_a_link(tmp_path):
    (tmp_path / "link.toml").symlink_to("real")
    for bits in 4, 5:
        xs.Hardware(adc_bits=bits).save(tmp_path / "link.toml")
        assert xs.Hardware.load(tmp_path / "real").adc_bits == bits
    assert (tmp_path / "link.toml").is_symlink()


def test_saving_spares_a_write_protected_file_and_a_pipe(tmp_path):
    (tmp_path / "kept").write_text("mine")
    (tmp_path / "kept").chmod(0o444)
    with pytest.raises(PermissionError, match="kept: it is write-protected"):
        xs.Crossbar([[1.0]], xs.Hardware.ideal()).save(tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == "mine"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"), files.replacing(tmp_path / "pipe"):
        pass
