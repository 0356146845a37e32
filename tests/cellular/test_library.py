import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from crossbar_sim import cellular

SQUARE = np.ones((3, 3), bool)
SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=20)


def neighbours(image):
    return ndimage.correlate(image.astype(int), SQUARE, mode="constant") - image


def packed_runs(image):
    """One pixel for each run of a row, in every other column from the right."""
    runs = np.count_nonzero(np.diff(image.astype(int), axis=1, prepend=0) == 1, axis=1)
    from_right = np.arange(image.shape[1])[::-1]
    return (from_right % 2 == 0) & (from_right // 2 < runs[:, None])


REFERENCES = {
    "edge": lambda image: image & ~ndimage.binary_erosion(image, SQUARE),
    "corner": lambda image: image & (neighbours(image) <= 3),
    "dilate": lambda image: ndimage.binary_dilation(image, SQUARE),
    "erode": lambda image: ndimage.binary_erosion(image, SQUARE),
    "remove-isolated": lambda image: image & (neighbours(image) > 0),
    "majority": lambda image: ndimage.median_filter(image, 3, mode="constant"),
    "fill-holes": ndimage.binary_fill_holes,
    "shadow": lambda image: np.maximum.accumulate(image[:, ::-1], axis=1)[:, ::-1],
    "components": packed_runs,
    "threshold": lambda image: image,
}


def check(result, expected):
    assert result.settled
    np.testing.assert_allclose(result.output, np.where(expected, 1, -1), atol=1e-3)


@pytest.mark.parametrize("name", cellular.LIBRARY)
@given(image=arrays(bool, SHAPES, fill=st.nothing()))
def test_template_equals_its_reference(name, image):
    check(cellular.LIBRARY[name](image), REFERENCES[name](image))


@pytest.mark.parametrize("name", cellular.LIBRARY)
def test_template_equals_its_reference_on_a_large_image(name):
    rng = np.random.default_rng(0)
    image = (ndimage.gaussian_filter(rng.standard_normal((512, 512)), 3) > 0.02) ^ (rng.random((512, 512)) < 0.02)
    check(cellular.LIBRARY[name](image), REFERENCES[name](image))


@given(image=arrays(int, SHAPES, elements=st.integers(0, 255)), level=st.integers(0, 254))
def test_threshold_of_a_grey_image(image, level):
    check(cellular.threshold((level + 0.5) / 127.5 - 1)(image / 127.5 - 1), image > level)


def maze(side):
    """Walls around one winding corridor, which is open to the outside and so is no hole."""
    walls = np.ones((side, side), bool)
    walls[1:-1:2, 1:-1] = walls[2:-1:4, -2] = walls[4:-1:4, 1] = walls[1, 0] = False
    return walls


@pytest.mark.parametrize("side", [41, 121])
def test_a_wave_runs_on_to_the_end_of_a_maze(side):
    check(cellular.LIBRARY["fill-holes"](maze(side)), maze(side))


def test_a_maze_reports_a_time_limit_and_memristors_that_drift():
    fill_holes = cellular.LIBRARY["fill-holes"]
    with pytest.warns(cellular.SettlingWarning, match="had not settled after 500"):
        assert not fill_holes(maze(41), max_time=500).settled
    with pytest.warns(cellular.SettlingWarning, match="memristors fell to"):
        fill_holes(maze(61), cell=cellular.Cell(10e-9))
