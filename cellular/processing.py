"""What is done digitally before and after the cell array. Baselines go through the same steps."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from pydantic import Field
from scipy import ndimage

from crossbar_sim.support import checks
from crossbar_sim.support.settings import Part, settings

Floats = NDArray[np.float32]

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
SATURATED = 0.01  # of the pixels, at each end of a stretch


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
        maps black to -1 and white to 1.
    largest
        Keep only the largest connected region, with its holes filled.
    """

    _: KW_ONLY
    size: Annotated[int, Field(ge=3)] | None = None
    blur: Annotated[float, Field(ge=0, le=100)] = 0.0
    contrast: Literal["stretch", "equalise"] | None = "stretch"
    largest: bool = False

    def shape(self, picture: tuple[int, ...]) -> tuple[int, int]:
        """The rows and columns of cells for a picture of this shape."""
        scale = min(self.size / max(picture[:2]), 1) if self.size else 1
        return max(round(picture[0] * scale), 1), max(round(picture[1] * scale), 1)

    def prepare(self, picture: ArrayLike) -> Floats:
        """The input u, from -1 to 1, for a grey or RGB picture."""
        values = grey(picture)
        values = resized(values, self.shape(values.shape), Image.Resampling.BILINEAR)
        if self.blur:
            values = ndimage.gaussian_filter(values, self.blur)
        low, high = float(values.min()), float(values.max())
        if self.contrast is None:
            if low < -1e-6 or high > 1 + 1e-6:
                raise ValueError(f"with contrast = None, grey values must lie from 0 to 1, got {low:g} to {high:g}")
            low, high = 0, 1
        elif high - low <= 1e-6 * abs(high):
            return np.full_like(values, -1)
        elif self.contrast == "equalise":
            _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
            values, low, high = (counts.cumsum() - counts / 2).astype(np.float32)[level], 0, values.size
        elif np.ptp(ends := np.quantile(values, [SATURATED, 1 - SATURATED])) > 1e-3 * (high - low):
            low, high = ends.tolist()  # otherwise the picture is a sparse drawing, whose ink must not be clipped away
        u = values - (low + high) / 2
        u /= (high - low) / 2
        return u.clip(-1, 1, out=u)

    def finish(self, output: NDArray, picture: tuple[int, ...]) -> NDArray[np.bool_]:
        """The mask, for a picture of this shape, where ``output`` (from -1 to 1) is positive."""
        mask = resized(output, picture, Image.Resampling.LANCZOS) > 0  # Lanczos keeps the area of lone cells best
        if self.largest and mask.any():
            regions, _ = ndimage.label(mask)
            mask = ndimage.binary_fill_holes(regions == np.bincount(regions[mask]).argmax())
        return mask


def grey(picture: ArrayLike) -> Floats:
    """A grey or RGB array as grey values. Unsigned integers are scaled so that their largest value is 1."""
    given = np.asarray(picture)
    if given.size == 0 or given.ndim < 2 or given.shape[2:] not in ((), (3,)):
        raise ValueError(f"a picture must have shape (rows, columns) or (rows, columns, 3), got {given.shape}")
    values = checks.finite("the picture", given, np.float32)
    if given.dtype.kind == "u":
        values /= np.iinfo(given.dtype).max
    return values @ LUMA if values.ndim == 3 else values


def off_centre(shape: tuple[int, ...]) -> Floats:
    """Each cell's distance from the middle of an array (..., rows, columns) whose sides count as 1."""
    rows, columns = ((np.arange(side, dtype=np.float32) + 0.5) / side - 0.5 for side in shape[-2:])
    return np.hypot(rows[:, None], columns)


def resized(values: NDArray, shape: tuple[int, ...], method: Image.Resampling) -> Floats:
    """``values`` resampled to ``shape``, without aliasing."""
    floats = values.astype(np.float32, copy=False)
    return floats if floats.shape == shape[:2] else np.array(Image.fromarray(floats).resize(shape[1::-1], method))  # type: ignore[arg-type]
