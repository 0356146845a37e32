"""The networks that ship, on pictures unlike the generated scenes that they learned from."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import data

from crossbar_sim import cellular
from crossbar_sim.cellular import Network
from tests.cellular.test_images import dicom

DATA = Path(__file__).parent / "data"
EDGES, SEGMENT = Network.shipped("edges"), Network.shipped("segment")


def disc(row, column, radius):
    rows, columns = np.indices((200, 300))
    return np.hypot(rows - row, columns - column) < radius


@pytest.mark.parametrize(("task", "least"), [("edges", 0.8), ("segment", 0.85)])
def test_they_are_quantised_and_work_on_plain_scenes(task, least):
    network, score = Network.shipped(task), cellular.Scorer(cellular.generate_scenes(task, 10, seed=99), task)
    weights = np.array([bank.entries for bank in network.templates])[..., :-1]
    assert np.isin(weights, cellular.Recipe.default(task).quantiser.levels).all()
    assert score(network)[score.headline].mean() > least


@pytest.mark.parametrize("task", ["edges", "segment"])
def test_they_do_not_lean_on_the_errors_of_long_time_steps(task):
    network = Network.shipped(task)
    score = cellular.Scorer(cellular.generate_scenes(task, 20, lifelike=True, seed=99), task)
    as_trained, finely = (score(network, step=step)[score.headline].mean() for step in (0.25, 0.05))
    assert finely > 0.96 * as_trained


@pytest.mark.parametrize("network", [EDGES, SEGMENT], ids=["edges", "segment"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 500), (64, 64, 3)])
@pytest.mark.parametrize("value", [0, 0.37])
def test_nothing_is_found_in_a_blank_picture(network, shape, value):
    mask = network(np.full(shape, value))
    assert mask.shape == shape[:2]
    assert not mask.any()


@pytest.mark.parametrize("network", [EDGES, SEGMENT], ids=["edges", "segment"])
def test_nor_in_noise_or_the_bands_of_a_gentle_slope(network, rng):
    shape = 90, 120
    flat = {
        "one level": np.uint8(128 + rng.integers(0, 2, shape)),
        "on black": np.uint8(rng.random(shape) < 0.1),
        "on white": np.uint8(255 - (rng.random(shape) < 0.005)),
        "in colour": np.uint8(np.array([30, 90, 200]) + rng.integers(-2, 3, (*shape, 3))),
        "16-bit": np.uint16(rng.normal(3000, 5, shape)),
        "bands": np.uint8(100 + np.indices(shape)[0] // 25),
    }
    assert [name for name, picture in flat.items() if network(picture).any()] == []


@pytest.mark.parametrize("network", [EDGES, SEGMENT], ids=["edges", "segment"])
@pytest.mark.parametrize("kind", ["int16", "float32", "DICOM"])
def test_nor_in_the_last_bit_of_a_file_that_has_no_scale(network, kind, tmp_path, rng):
    values = 1000 + (ndimage.gaussian_filter(rng.standard_normal((64, 64)), 1) > 0)
    if kind == "DICOM":
        dicom(tmp_path / "flat", values.astype(np.uint16), "MONOCHROME2", WindowCenter=1000, WindowWidth=80)
    else:
        tifffile.imwrite(tmp_path / "flat", values.astype(kind))
    assert not network(cellular.read_image(tmp_path / "flat")).any()


@pytest.mark.parametrize("name", ["dark_on_white.png", "object_on_transparent.png"])
def test_the_disc_of_a_lab_file(name, command, tmp_path):
    command("segment", DATA / name, "--out", tmp_path / "mask.png")
    assert cellular.read_mask(tmp_path / "mask.png").mean() == pytest.approx(0.12, abs=0.015)


@pytest.mark.parametrize(
    ("ground", "thing"),
    [(1, 0), (0, 1), (0.5, 0.1), (0.8, 0.7), ((0, 0.3, 0), (0.59, 0, 0)), ((1, 1, 1), (1, 1, 0))],
)
@pytest.mark.parametrize(
    "mask", [disc(90, 170, 50), disc(30, 40, 9), disc(190, 20, 120)], ids=["plain", "small", "cut"]
)
def test_an_object_of_any_colour_anywhere(ground, thing, mask, rng):
    picture = np.where(mask[..., None], np.resize(thing, 3), np.resize(ground, 3)) + rng.normal(0, 0.01, (200, 300, 1))
    assert cellular.dice(SEGMENT(picture), mask) > 0.9


@pytest.mark.parametrize("darkening", [0.2, 0.5])
def test_a_small_dark_object_is_not_lost_in_a_lens_vignette(darkening, rng):
    mask = disc(80, 170, 14)
    rows, columns = np.indices(mask.shape)
    light = 1 / (1 + darkening * (np.hypot(rows - 100, columns - 150) / 180) ** 2) ** 2
    picture = light * np.where(mask, 0.5, 0.9) + rng.normal(0, 0.005, mask.shape)
    assert cellular.dice(SEGMENT(picture), mask) > 0.9


def test_a_cut_out_that_is_both_black_and_white(tmp_path):
    mask = disc(100, 150, 60)
    halves = np.indices(mask.shape)[1] < 150
    Image.fromarray(255 * np.dstack([halves, mask]).astype(np.uint8)).save(tmp_path / "a.png")
    assert cellular.dice(SEGMENT(cellular.read_image(tmp_path / "a.png", colour=True)), mask) > 0.95


def objects_in(picture):
    regions, _ = ndimage.label(SEGMENT.with_processing(largest=False)(picture))
    return np.count_nonzero(np.bincount(regions.ravel())[1:] > 400)


def test_coins_stay_apart():
    assert objects_in(data.coins()) == 24
    larger = disc(100, 95, 50)
    assert cellular.dice(SEGMENT(larger | disc(100, 189, 45)), larger) > 0.95


@pytest.mark.parametrize("radius", [18, 30, 45])
@pytest.mark.parametrize("angle", [0, 0.4, 0.8])
def test_so_do_discs_that_touch(radius, angle):
    down, across = (2 * radius - 0.5) * np.array([np.sin(angle), np.cos(angle)]) / 2
    assert objects_in(disc(100 - down, 150 - across, radius) | disc(100 + down, 150 + across, radius)) == 2


def test_the_whole_of_a_skull():
    pydicom = pytest.importorskip("pydicom")
    picture = cellular.read_image(pydicom.data.get_testdata_file("J2K_pixelrep_mismatch.dcm", download=False))
    head = ndimage.binary_opening(ndimage.binary_fill_holes(picture > 0.1), iterations=8)
    assert cellular.dice(SEGMENT(picture), head) > 0.93
