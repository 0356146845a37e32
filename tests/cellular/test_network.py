import json
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, stats
from skimage import exposure

from crossbar_sim import cellular
from crossbar_sim.cellular import LIBRARY, Layout, Network, Processing, Template

FORMAT_1 = Path(__file__).parent / "data" / "format-1.json"
PICTURE = np.random.default_rng(0).random((30, 50)) ** 3
SQUARE = np.ones((3, 3))


def test_contrast():
    stretched = exposure.rescale_intensity(PICTURE, tuple(np.percentile(PICTURE, [1, 99])), (-1, 1))
    ranks = stats.rankdata(PICTURE.round(2)).reshape(PICTURE.shape)
    np.testing.assert_allclose(Processing().prepare(1000 * PICTURE - 70), stretched, atol=1e-5)
    np.testing.assert_allclose(
        Processing(contrast="equalise").prepare(PICTURE.round(2)), (ranks - 0.5) / 750 - 1, atol=1e-5
    )
    np.testing.assert_allclose(Processing(contrast=None).prepare(np.uint8([[0, 51, 255]])), [[-1, -0.6, 1]], atol=1e-6)


def test_a_sparse_drawing_keeps_its_ink():
    page = np.ones((100, 100))
    page[50, 40:60] = 0
    np.testing.assert_array_equal(Processing().prepare(page), 2 * page - 1)


@pytest.mark.parametrize("contrast", ["stretch", "equalise"])
def test_noise_is_not_stretched_but_a_faint_clean_picture_is(contrast, rng):
    prepare = Processing(contrast=contrast).prepare
    assert prepare(np.uint8(128 + rng.integers(0, 2, (50, 50)))).max() < -0.9
    assert prepare(np.uint8(rng.random((50, 50)) < 0.1)).max() < -0.9
    assert prepare(0.5 + rng.normal(0, 1e-4, (50, 50))).std() < 0.1
    assert np.ptp(prepare(np.uint16(30000 + 4 * np.indices((50, 50))[0]))) > 1.9
    assert np.ptp(prepare(np.uint8(np.indices((50, 50))[0] > 24))) >= 1


@pytest.mark.parametrize("tones", [(40, 200), (255, 0), (10, 60, 110), (1000, 3000), (30000, 30100)])
@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
def test_a_deep_picture_in_a_few_tones_is_stretched_in_full(tones, dtype):
    assert np.ptp(Processing().prepare(np.tile(np.repeat(np.array(tones, dtype), 10), (20, 1)))) > 1.9


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_specks_in_the_last_bit_are_not_stretched(bits, rng):
    counts = 2 ** (bits - 1) + (rng.random((50, 50)) < 0.05)
    for picture in counts / (2**bits - 1), np.uint16(counts << (16 - bits)), counts:
        assert Processing().prepare(picture).max() < -0.8


def test_colour_adds_two_planes_that_grey_leaves_at_zero():
    prepare = Processing(colour=True).prepare
    for picture in PICTURE, np.dstack([PICTURE] * 3):
        np.testing.assert_allclose(prepare(picture)[..., 0], Processing().prepare(PICTURE), atol=1e-5)
        np.testing.assert_allclose(prepare(picture)[..., 1:], 0, atol=1e-5)
    equally_bright = prepare([[[0.587, 0, 0], [0, 0.299, 0]]])
    np.testing.assert_allclose(equally_bright[0], [[-1, 1, -0.166], [-1, -1, 0.166]], atol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_ground_becomes_zero_and_the_object_positive(sign):
    rows, columns = np.indices((40, 60))
    thing = np.hypot(rows - 30, columns - 20) < 15  # it reaches the border
    sloping = 0.5 + sign * (0.3 * thing + 0.002 * columns)
    np.testing.assert_allclose(Processing(ground="border").prepare(sloping), thing, atol=1e-3)
    mostly_object = 0.5 + sign * 0.3 * ~thing
    np.testing.assert_allclose(Processing(ground="dark" if sign > 0 else "light").prepare(mostly_object), ~thing)


def test_pictures_shrink_but_never_grow_and_come_back_at_their_own_size():
    assert Processing(size=10).prepare(PICTURE).shape == (6, 10)
    assert Processing(size=99).prepare(PICTURE).shape == (30, 50)
    assert Processing(size=10).finish(np.ones((6, 10)), (30, 50, 3)).shape == (30, 50)


def test_the_largest_region_is_kept_and_filled():
    output = -np.ones((9, 9))
    output[:5, :5], output[2, 2], output[7:, 7:] = 1, -1, 1
    np.testing.assert_array_equal(Processing(largest=True).finish(output, (9, 9)), np.pad(np.ones((5, 5)), (0, 4)))


def test_layers_linked_by_input_compose():
    image, templates = PICTURE > 0.5, [LIBRARY[name].template for name in ("dilate", "erode")]
    np.testing.assert_array_equal(
        Network(templates, Layout(link="input"))(image), ndimage.binary_closing(image, SQUARE)
    )


def test_layers_linked_by_state_accumulate():
    bright, dark = Template(2, 1, 0.5), Template(2, -1, 0.5)  # each sets a latch where its input exceeds 0.5
    u = np.linspace(-0.9, 0.9, 10)[None]
    np.testing.assert_array_equal(Network([bright, dark], Layout(initial=-1)).output(u) > 0, np.abs(u) > 0.5 + 1e-3)


@pytest.mark.parametrize("same", [True, False])
def test_variation_is_relative_and_the_same_or_different_by_layer(same):
    network = Network([Template.from_parameters(np.full(19, size)) for size in (2, -8)])
    draws = np.array([[one.entries for one in network.varied(0.1, same=same, seed=i).templates] for i in range(100)])
    errors = draws / [[2], [-8]] - 1
    assert errors.std() == pytest.approx(0.1, rel=0.05)
    assert np.corrcoef(errors[:, 0].ravel(), errors[:, 1].ravel())[0, 1] == pytest.approx(float(same), abs=0.07)


def test_json_round_trip(tmp_path):
    layout = Layout(link="input", boundary="periodic", cell=cellular.Cell(1e-7), processing=Processing(contrast=None))
    network = Network([Template.from_parameters(np.arange(19) / 7)] * 2, layout, 'a "quoted" café')
    network.save(tmp_path / "a.json")
    assert Network.load(tmp_path / "a.json") == network
    assert Network.load(tmp_path / "a.json").description == network.description


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_still_loads(tmp_path, encoding):
    (tmp_path / "a.json").write_text(FORMAT_1.read_text(), encoding, newline="\r\n")
    network = Network.load(tmp_path / "a.json")
    assert network.templates == (LIBRARY["edge"].template,)
    assert network.layout == Layout(duration=4, boundary="zero-flux", processing=Processing(size=64, largest=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format = 3"),
        ({"templates": [{"a": np.zeros((2, 2, 3, 3)).tolist(), "b": 0}]}, "b must have shape"),
        ({"layout": {"processing": {"colour": True}}}, "takes 1 inputs, but the layout gives it 3"),
        ({"templates": []}, "one or more"),
        ({"templates": [{"a": [1, 2], "b": 0}]}, "a must be 3x3"),
        ({"templates": [{"a": 1, "b": "x"}]}, "b must hold real numbers"),
        ({"templates": [{"a": 1}]}, "'b'"),
        ({"layout": {"duration": -1}}, "duration = -1"),
        ({"layout": {"kind": "os.system"}}, "unknown kind"),
        ({"layuot": {}}, "no such field: layuot"),
    ],
)
def test_bad_json_names_the_file_and_the_cause(tmp_path, change, message):
    (tmp_path / "a.json").write_text(json.dumps(json.loads(FORMAT_1.read_text()) | change))
    with pytest.raises(ValueError, match=rf"a\.json.*{message}"):
        Network.load(tmp_path / "a.json")
