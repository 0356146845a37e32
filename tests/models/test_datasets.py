import gzip
from pathlib import Path

import numpy as np
import pytest
import torch

from crossbar_sim import models

DEBIAN = Path("/usr/share/datasets/fashion-mnist")


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


@pytest.fixture
def folder(tmp_path, rng):
    for part, count in ("train", 48), ("t10k", 20):
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(idx(rng.integers(256, size=(count, 28, 28))))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(np.arange(count) % 10))
    return tmp_path


def sizes(data):
    return [len(split.labels) for split in data[1:]]


def test_the_shipped_digits_are_disjoint():
    data = models.load_dataset()
    assert sizes(data) == [8000, 2000, 2000]
    assert len({image.numpy().tobytes() for split in data[1:] for image in split.images}) == 12_000


def test_the_shipped_digits_are_mnists(data_folder):
    full = models.load_dataset("mnist", data_folder / "mnist")
    known = {image.numpy().tobytes(): label for image, label in zip(*full.test, strict=True)}
    assert sizes(full) == [55_000, 5000, 10_000]
    assert all(
        known[image.numpy().tobytes()] == label for image, label in zip(*models.load_dataset().test, strict=True)
    )


@pytest.mark.skipif(not DEBIAN.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_loads_and_is_not_taken_for_mnist():
    assert sizes(models.load_dataset("fashion-mnist", DEBIAN)) == [55_000, 5000, 10_000]
    with pytest.raises(ValueError, match="holds fashion-mnist, not mnist"):
        models.load_dataset("mnist", DEBIAN)


def test_other_spellings_and_gzip_give_the_same(folder):
    wanted = models.load_dataset("mnist", folder)
    for path in list(folder.iterdir()):
        path.with_name(path.name.replace("-idx", ".idx").upper() + ".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    torch.testing.assert_close(models.load_dataset("mnist", folder)[1:], wanted[1:])


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        ("", lambda data: data[:-1], "is truncated"),
        ("", lambda data: data + b"1", "is damaged"),
        ("", lambda data: b"<html>", "is not an idx file"),
        ("", lambda data: data[:4] + b"\xff" * 12, "declares shape"),
        ("", lambda data: idx(np.zeros((19, 28, 28))), "holds 19 images"),
        (".gz", lambda data: gzip.compress(data)[:-20], "is truncated"),
    ],
)
def test_a_damaged_file_is_named(suffix, damage, message, folder):
    path = folder / "t10k-images-idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    path.rename(f"{path}{suffix}")
    with pytest.raises(ValueError, match=f"t10k-images-idx3-ubyte{suffix} {message}"):
        models.load_dataset("mnist", folder)


def test_a_failed_download_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setattr("torchvision.datasets.MNIST.mirrors", [tmp_path.as_uri() + "/"])
    with pytest.raises(OSError, match=r"could not get mnist.*`folder`"):
        models.load_dataset("mnist")


def test_trained_networks_are_cached_and_a_damaged_cache_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSBAR_SIM_CACHE", str(tmp_path))
    data, steps = models.load_dataset(), []

    def trained(seed=0):
        steps.clear()
        recipe, progress = models.Recipe(epochs=2, batch_size=32), lambda done, _: steps.append(done)
        return models.trained_lenet(
            data.train.take(slice(1600)), recipe, seed=seed, widths=(8, 16, 64), progress=progress
        )

    first = trained()
    assert (len(steps), models.accuracy(first, data.test) > 0.8) == (100, True)
    torch.testing.assert_close(trained().state_dict(), first.state_dict())
    assert not steps
    next(tmp_path.rglob("*.safetensors")).write_bytes(b"half")
    torch.testing.assert_close(trained().state_dict(), first.state_dict())
    assert not torch.equal(trained(seed=1).fc2.weight, first.fc2.weight)
