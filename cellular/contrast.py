"""Spreading a picture's values over the cells' input range, without blowing its noise up into features.

Planes are (rows, columns, planes), with brightness first.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ground = Literal["border", "dark", "light"]

SATURATED = 0.01  # of the pixels, at each end of a stretch
SATURATED_FROM_GROUND = 0.002  # fewer, because the object may be small
NOISE_SPAN = 24  # the least span that is stretched in full, in standard deviations of the noise
LEVEL_SPAN = 32  # and in grey levels
AMPLE_SPAN = 0.25  # of the way from black to white: a picture that spans this much is always stretched in full
DEEP_LEVELS = 1 / (2.0 ** np.array([10, 12, 14, 16]) - 1)  # a grey level at each of the usual depths beyond 8 bits
VIGNETTE_ERROR = 0.5  # a curved ground is believed if it leaves under this fraction of a flat one's error
SAMPLED = 1 << 16  # pixels from which the noise and the grey level are estimated


def least_span(picture: Floats, planes: Floats, blur: float) -> float:
    """The narrowest range of values that may fill the input range, for ``planes`` shrunk from ``picture``."""
    black, white = float(planes[..., 0].min()), float(planes[..., 0].max())
    full_scale = max(1.0, abs(black), abs(white))
    noise = _noise(planes) / max(1.0, 2 * np.sqrt(np.pi) * blur)
    level = _grey_level(picture, full_scale)
    if black == 0 and white < LEVEL_SPAN * level and _is_drawing(picture):
        level = 0.0  # on pure black the faintest ink is meant: a mask of 0 and 1 is one level deep
    return min(max(NOISE_SPAN * noise, LEVEL_SPAN * level), AMPLE_SPAN * full_scale)


def as_given(planes: Floats) -> Floats:
    """Black as -1 and white as 1."""
    black, white = planes[..., 0].min(), planes[..., 0].max()
    if black < -1e-6 or white > 1 + 1e-6:
        raise ValueError(f"with contrast = None, grey values must lie from 0 to 1, got {black:g} to {white:g}")
    inputs = 2 * planes
    inputs[..., 0] -= 1
    return inputs.clip(-1, 1, out=inputs)


def stretched(planes: Floats, least: float) -> Floats:
    """The middle 98% of the widest plane's values spread from -1 to 1, and the others on the same scale.

    Brightness starts at -1, so a flat picture is all -1. Colours are centred on 0.
    """
    lows, highs = np.transpose([_ends(plane, SATURATED) for plane in np.moveaxis(planes, -1, 0)])
    span = _divisor((highs - lows).max(), least, planes)
    middles = (lows + highs) / 2
    middles[0] = lows[0] + span / 2
    inputs = planes - middles.astype(np.float32)
    inputs /= np.float32(span / 2)
    return inputs.clip(-1, 1, out=inputs)


def equalised(planes: Floats, least: float) -> Floats:
    """As ``stretched``, but with a flat histogram of brightness, if that spans more than its noise."""
    inputs = stretched(planes, least)
    brightness = planes[..., 0]
    if np.ptp(brightness) >= _divisor(0, least, planes):
        _, level, counts = np.unique(brightness, return_inverse=True, return_counts=True)
        inputs[..., 0] = (2 * counts.cumsum() - counts)[level] / brightness.size - 1
    return inputs


def from_ground(planes: Floats, least: float, ground: Ground) -> Floats:
    """Each plane's difference from the ground, at most 1 in size.

    Brightness has the sign that makes the object light, so that shadows stay dark. Any change of colour is positive.
    """
    differences = planes - (_border_fit(planes) if ground == "border" else _extreme_colour(planes, ground))
    brightness = differences[..., 0]
    if ground == "light" or (ground == "border" and (brightness * np.abs(brightness)).sum() < 0):
        brightness *= -1
    differences[..., 1:] = np.abs(differences[..., 1:])
    _, reach = _ends(np.abs(differences).max(axis=-1), SATURATED_FROM_GROUND)
    differences /= np.float32(_divisor(reach, least, planes))
    return differences.clip(-1, 1, out=differences)


def _ends(plane: Floats, saturated: float) -> tuple[float, float]:
    """The range of all but a few values. Those few count too in a sparse drawing, where they are the ink."""
    lowest, low, high, highest = np.quantile(plane, [0, saturated, 1 - saturated, 1]).tolist()
    return (low, high) if high - low > 1e-3 * (highest - lowest) else (lowest, highest)


def _divisor(span: float, least: float, planes: Floats) -> float:
    """``span``, but at least ``least``, and well above the errors of rounding."""
    return max(float(span), least, 1e-5 * float(np.abs(planes[0, 0]).max()), 1e-30)


def _noise(planes: Floats) -> float:
    """The standard deviation of white noise in the noisiest plane. The median ignores edges, and slopes cancel."""
    if min(planes.shape[:2]) < 2:
        return 0.0
    stride = 1 + int(np.sqrt(planes[..., 0].size / (SAMPLED // 16)))
    top, bottom = planes[:-1:stride], planes[1::stride]
    diagonals = top[:, :-1:stride] - top[:, 1::stride] - bottom[:, :-1:stride] + bottom[:, 1::stride]
    return float(np.median(np.abs(diagonals), axis=(0, 1)).max()) / (2 * 0.6745)  # 0.6745 is the median of |N(0, 1)|


def _grey_level(picture: Floats, full_scale: float) -> float:
    """The step to which the picture's values were rounded, or 0 if they show none.

    The least gap between two values is not always that step: a clean picture in two tones has only one gap.
    """
    values = np.unique(picture.flat[:: 1 + picture.size // SAMPLED])
    if len(values) == 1:
        values = np.unique([picture.min(), *values, picture.max()])
    gap = float(np.diff(values).min(initial=full_scale))
    in_8_bits = 255 * gap
    if abs(in_8_bits - max(round(in_8_bits), 1)) < 0.005:
        return min(gap, full_scale / 255)
    return gap if np.isclose(gap, DEEP_LEVELS, rtol=0.005).any() else 0.0


def _is_drawing(picture: Floats) -> bool:
    """Whether the pixels above zero lie side by side far more often than specks of noise would."""
    ink = picture > 0
    by_chance = ink.mean()
    neighbours = np.count_nonzero(ink[1:] & ink[:-1]) + np.count_nonzero(ink[:, 1:] & ink[:, :-1])
    return bool(neighbours > 2 * np.count_nonzero(ink) * (by_chance + 0.3 * (1 - by_chance)))


def _extreme_colour(planes: Floats, ground: Ground) -> Floats:
    """The typical colour of the darkest or the lightest tenth of the picture."""
    likeness = planes[..., 0] if ground == "light" else -planes[..., 0]
    return np.median(planes[likeness >= np.quantile(likeness, 0.9)], axis=0)


def _border_fit(planes: Floats) -> Floats:
    """The ground that fits the border: an even slope, and a lens's vignette where there clearly is one."""
    height, width = planes.shape[:2]
    rows, columns = np.meshgrid(
        *(np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width)), indexing="ij"
    )
    slopes = [np.ones_like(rows), rows, columns]
    squared_radii = ((height * rows) ** 2 + (width * columns) ** 2) / (height**2 + width**2)
    border = np.ones((height, width), bool)
    border[1:-1, 1:-1] = False
    typical = np.broadcast_to(np.median(planes[border], axis=0), planes.shape)
    flat = _refitted(typical, planes, slopes, where=border)
    curved = _refitted(typical, planes, [*slopes, squared_radii], where=border)
    # The border alone says little about a curve, so the inside of the picture has to bear it out, and then refines it.
    flat_error, curved_error = (np.median(np.abs(planes - ground).sum(axis=-1)) for ground in (flat, curved))
    if curved_error >= VIGNETTE_ERROR * flat_error:
        return flat
    return _refitted(curved, planes, [*slopes, squared_radii, squared_radii**2], where=np.ones_like(border))


def _refitted(ground: Floats, planes: Floats, shapes: list[Floats], where: NDArray[np.bool_]) -> Floats:
    """``ground`` plus the weighted sum of ``shapes`` that fits the pixels ``where``, leaving out those of objects."""
    terms = np.dstack(shapes)
    places = terms[where]
    differences = planes[where] - ground[where]
    errors = np.abs(differences).sum(axis=1)
    for _ in range(4):
        is_ground = errors <= 2 * np.median(errors)
        weights = np.linalg.lstsq(places[is_ground], differences[is_ground])[0]
        errors = np.abs(differences - places @ weights).sum(axis=1)
    return ground + terms @ weights
