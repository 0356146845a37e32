"""What is done digitally before and after the cell array. Baselines go through the same steps."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from pydantic import Field
from scipy import ndimage

from crossbar_sim.cellular import contrast
from crossbar_sim.cellular.contrast import Floats, Ground
from crossbar_sim.support import checks
from crossbar_sim.support.settings import Part, settings

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
OPPONENTS = np.array([LUMA, [1, -1, 0], [-0.5, -0.5, 1]], np.float32)  # brightness, red - green and blue - yellow


@settings
class Processing(Part, kind="Processing"):
    """From a picture to the cells' inputs, and from their outputs to a mask.

    Parameters
    ----------
    size
        The longer side of the cell array. Larger pictures are shrunk to it. None gives every pixel a cell.
    blur
        The standard deviation, in cells, of a Gaussian blur after shrinking.
    contrast
        "stretch" spreads the middle 98% of the grey values from -1 to 1. "equalise" flattens their histogram. None
        maps black to -1 and white to 1. A faint picture is stretched only as far as its noise allows.
    largest
        Keep only the largest connected region, with its holes filled.
    colour
        Give the cells three inputs: brightness, red minus green, and blue minus yellow. Otherwise they see brightness.
    ground
        Measure each input from the background, which becomes 0, so that a dark object looks like a light one. The
        background is what lies along the picture's "border", or its "dark" or its "light" part.
    """

    _: KW_ONLY
    size: Annotated[int, Field(ge=3)] | None = None
    blur: Annotated[float, Field(ge=0, le=100)] = 0.0
    contrast: Literal["stretch", "equalise"] | None = "stretch"
    largest: bool = False
    colour: bool = False
    ground: Ground | None = None

    def __post_init__(self) -> None:
        if self.ground and self.contrast != "stretch":
            raise ValueError(f"ground = {self.ground!r} needs contrast = 'stretch', got {self.contrast!r}")

    @property
    def inputs(self) -> int:
        """The planes of input that each cell gets."""
        return len(OPPONENTS) if self.colour else 1

    def shape(self, picture: tuple[int, ...]) -> tuple[int, int]:
        """The rows and columns of cells for a picture of this shape."""
        scale = min(self.size / max(picture[:2]), 1) if self.size else 1
        return max(round(picture[0] * scale), 1), max(round(picture[1] * scale), 1)

    def prepare(self, picture: ArrayLike, cells: tuple[int, int] | None = None) -> Floats:
        """The input u, from -1 to 1, for a grey or RGB picture: (rows, columns), and with ``colour`` 3 planes.

        ``cells`` gives other rows and columns than ``shape`` does.
        """
        values = scaled(picture)
        cells = cells or self.shape(values.shape)
        planes = resized(values if self.colour else grey(values), cells, Image.Resampling.BILINEAR)
        planes = planes @ OPPONENTS.T if planes.ndim == 3 else planes[..., None]
        inputs = self._spread(planes, contrast.least_span(values, planes, self.blur))
        if not self.colour:
            return inputs[..., 0]
        return inputs if values.ndim == 3 else np.pad(inputs, ((0, 0), (0, 0), (0, self.inputs - 1)))

    def _spread(self, planes: Floats, least_span: float) -> Floats:
        if self.blur:
            planes = ndimage.gaussian_filter(planes, self.blur, axes=(0, 1))
        if self.ground:
            return contrast.from_ground(planes, least_span, self.ground)
        if self.contrast is None:
            return contrast.as_given(planes)
        return (contrast.stretched if self.contrast == "stretch" else contrast.equalised)(planes, least_span)

    def finish(self, output: NDArray, picture: tuple[int, ...]) -> NDArray[np.bool_]:
        """The mask, for a picture of this shape, where ``output`` (from -1 to 1) is positive."""
        mask = resized(output, picture, Image.Resampling.LANCZOS) > 0  # Lanczos keeps the area of lone cells best
        if self.largest and mask.any():
            regions, _ = ndimage.label(mask)
            mask = ndimage.binary_fill_holes(regions == np.bincount(regions[mask]).argmax())
        return mask


def scaled(picture: ArrayLike) -> Floats:
    """A grey or RGB array as floats. Unsigned integers are scaled so that their largest value is 1."""
    given = np.asarray(picture)
    if given.size == 0 or given.ndim < 2 or given.shape[2:] not in ((), (3,)):
        raise ValueError(f"a picture must have shape (rows, columns) or (rows, columns, 3), got {given.shape}")
    if given.dtype.kind == "u":
        return np.divide(given, np.iinfo(given.dtype).max, dtype=np.float32)
    return checks.finite("the picture", given, np.float32)


def grey(picture: ArrayLike) -> Floats:
    """A grey or RGB array as ``scaled`` grey values."""
    values = scaled(picture)
    return values @ LUMA if values.ndim == 3 else values


def off_centre(shape: tuple[int, ...]) -> Floats:
    """Each cell's distance from the middle of an array (rows, columns, ...) whose sides count as 1."""
    rows, columns = ((np.arange(side, dtype=np.float32) + 0.5) / side - 0.5 for side in shape[:2])
    return np.hypot(rows[:, None], columns)


def resized(values: NDArray, shape: tuple[int, ...], method: Image.Resampling) -> Floats:
    """``values``, with or without a last axis of planes, resampled to ``shape`` without aliasing."""
    floats = values.astype(np.float32, copy=False)
    if floats.shape[:2] == shape[:2]:
        return floats
    if floats.ndim == 3:
        return np.dstack([resized(plane, shape, method) for plane in np.moveaxis(floats, -1, 0)])
    return np.array(Image.fromarray(np.ascontiguousarray(floats)).resize((shape[1], shape[0]), method))
