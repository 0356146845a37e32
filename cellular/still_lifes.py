"""Generated colour pictures with much of what real ones have: texture, shading, blur, noise and clutter.

The shipped networks learn from these, so that they owe nothing to any data set.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from crossbar_sim.cellular.painting import lobes, polygon, texture
from crossbar_sim.cellular.processing import LUMA
from crossbar_sim.cellular.samples import between_regions

Rng = np.random.Generator
Mask = NDArray[np.bool_]

CROSS = ndimage.generate_binary_structure(2, 1)
EMPTY = 0.06  # the fraction of scenes that hold nothing but noise
SOFT = 0.15  # and of those with a mask that hold one soft mass
GAP = 4  # pixels of ground that a mask leaves between things that touch
VISIBLE = 0.05  # a boundary is an edge where the colours on its two sides differ by this much


def overlapping_things(rng: Rng, size: int) -> tuple[NDArray, Mask]:
    """Things of all sizes that hide one another, and the visible boundaries between them."""
    if rng.random() < EMPTY:
        return _nothing(rng, size)
    count = int(_log_uniform(rng, 2, 30))
    labels = np.zeros((size, size), int)
    roughness = _log_uniform(rng, 0.008, 0.12)
    plain, textured = _surface(rng, size, rng.random(3), roughness)
    radii = np.sort([_log_uniform(rng, 0.025, 0.6) for _ in range(count)])[::-1]
    for label, radius in enumerate(radii, 1):
        thing = _stroke(rng, size) if rng.random() < 0.35 else _shape(rng, size, rng.random(2), radius)
        its_plain, its_textured = _surface(rng, size, _colour(rng), roughness)
        labels[thing], plain[thing], textured[thing] = label, its_plain[thing], its_textured[thing]
    if rng.random() < 0.3:
        plain, textured = _grey(plain), _grey(textured)
    contrast = ndimage.morphological_gradient(plain, footprint=CROSS[..., None]).max(axis=-1)
    boundaries = ndimage.morphological_gradient(labels, footprint=CROSS) > 0  # the pixels on both sides are marked
    return _photographed(rng, textured), boundaries & (contrast > VISIBLE)


def things_on_a_ground(rng: Rng, size: int) -> tuple[NDArray, Mask]:
    """Things lighter, darker or of another colour than their ground, and their mask, in which no two of them touch."""
    if rng.random() < EMPTY:
        return _nothing(rng, size)
    if rng.random() < SOFT:
        return _mass_in_clutter(rng, size)
    in_colour = rng.random() < 0.4
    ground = _colour(rng) if in_colour else np.full(3, rng.choice([0, 1, rng.random(), rng.random()]))
    usual = ground
    while np.abs(usual - ground).max() < 0.25:
        usual = _colour(rng) if in_colour else np.full(3, rng.random())
    contrast = np.abs(usual - ground).max()
    picture = ground + contrast * _unevenness(rng, size)[..., None]
    labels = _arranged(rng, size)
    for label in range(1, labels.max() + 1):
        thing = labels == label
        strength = rng.uniform(0.7, 1.1) * _markings(rng, size, thing)
        colours = ground + strength[..., None] * (usual - ground)
        if rng.random() < 0.35:  # a part of quite another colour, even one on the far side of the ground's
            other = rng.random(3) if in_colour else np.full(3, rng.random())
            if np.abs(other - ground).max() > 0.3 * contrast:
                colours[texture(rng, size, size / 8) > 0.3] = other
        elif in_colour and rng.random() < 0.3:  # hues that blend into one another
            colours += 0.3 * contrast * np.dstack([texture(rng, size, size / 8) for _ in range(3)])
        picture[thing] = colours[thing]
    return _photographed(rng, picture, contrast), (labels > 0) & ~between_regions(labels, GAP // 2)


def _nothing(rng: Rng, size: int) -> tuple[NDArray, Mask]:
    """A flat picture, with any amount of noise."""
    noise = _log_uniform(rng, 0.005, 0.3) * rng.standard_normal((size, size, rng.choice([1, 3])))
    return _colour(rng) + ndimage.gaussian_filter(noise, rng.uniform(0, 0.7), axes=(0, 1)), np.zeros((size, size), bool)


def _mass_in_clutter(rng: Rng, size: int) -> tuple[NDArray, Mask]:
    """One large thing with a soft edge, among strands and blotches that show through it, as in a radiograph."""
    radii, angles = lobes(rng, 0.25)
    radii *= rng.uniform(0.2, 0.36)
    mask = polygon(size, rng.uniform(0.38, 0.62, 2), radii, angles, squash=rng.uniform(0.6, 1), turn=rng.uniform(0, 7))
    body = ndimage.gaussian_filter(1.0 * mask, rng.uniform(1, 8))
    strands = np.exp(-4 * np.abs(texture(rng, size, rng.uniform(1.5, 5))))
    clutter = sum(rng.uniform(0.02, 0.13) * texture(rng, size, grain) for grain in (1, 3, 8, 16))
    picture = 0.3 + 0.35 * (body + clutter + rng.uniform(0, 0.4) * strands + _unevenness(rng, size))
    return _photographed(rng, np.dstack([picture] * 3), 0.3), mask


def _arranged(rng: Rng, size: int) -> NDArray[np.int64]:
    """Labels of one large thing, of a few scattered ones, or of round ones that touch or nearly do."""
    labels = np.zeros((size, size), int)
    kind = rng.choice(["single", "scattered", "packed"], p=[0.4, 0.15, 0.45])
    if kind == "single":
        radius = rng.uniform(0.08, 0.45)
        centre = 0.5 + rng.uniform(-1, 1, 2) * (0.52 - radius)
        body = _shape(rng, size, centre, radius)
        for _ in range(rng.choice([0, 0, 2, 5])):
            body |= _stroke(rng, size, start=centre, widths=(2, 7))
        labels[body] = 1
    elif kind == "scattered":
        discs = _discs(rng, _log_uniform(rng, 0.04, 0.22), spacing=(1.1, 3))
        for label, (centre, radius) in enumerate(discs, 1):
            labels[_shape(rng, size, centre, radius)] = label
    else:
        discs = _discs(rng, rng.uniform(0.05, 0.25), spacing=(0.96, 1.03))
        for label, (centre, radius) in enumerate(discs, 1):
            radii, angles = lobes(rng, 0.02)
            labels[polygon(size, centre, radius * radii, angles, squash=1, turn=0)] = label
    return labels


def _discs(rng: Rng, usual_radius: float, spacing: tuple[float, float]) -> list[tuple[NDArray, float]]:
    """Centres and radii. Each disc is laid beside an earlier one, ``spacing`` times the sum of their radii away."""
    placed = [(rng.uniform(0.25, 0.75, 2), usual_radius)]
    for _ in range(int(_log_uniform(rng, 8, 50))):
        radius = usual_radius * rng.uniform(0.7, 1.2)
        beside, its_radius = placed[rng.integers(len(placed))]
        angle = rng.uniform(0, 2 * np.pi)
        centre = beside + (radius + its_radius) * rng.uniform(*spacing) * np.array([np.cos(angle), np.sin(angle)])
        in_picture = (np.abs(centre - 0.5) < 0.53 - radius).all()
        if in_picture and all(np.hypot(*centre - other) > 0.95 * (radius + theirs) for other, theirs in placed):
            placed.append((centre, radius))
    return placed


def _markings(rng: Rng, size: int, thing: Mask) -> NDArray:
    """How far each pixel of a thing is from the ground's colour: a relief, dull patches, or a shell like a skull's."""
    strength = np.exp(_log_uniform(rng, 0.01, 0.3) * texture(rng, size, _log_uniform(rng, 0.5, 10)))
    if rng.random() < 0.3:
        strength[texture(rng, size, rng.uniform(2, 12)) > rng.uniform(0, 1.5)] *= rng.uniform(0.25, 0.7)
    if rng.random() < 0.25:
        depth = ndimage.distance_transform_edt(thing) * np.exp(0.3 * texture(rng, size, size / 10))
        skin = rng.choice([0, rng.uniform(1, 4)])
        strength[(depth < skin) | (depth > skin + rng.uniform(1.5, 6))] *= rng.uniform(0.2, 0.6)
    return strength


def _unevenness(rng: Rng, size: int) -> NDArray:
    """The ground's slope, blotches and grain, as a fraction of the contrast of the things on it."""
    slope = np.tensordot(rng.normal(0, 0.2, 2), np.indices((size, size)) / size - 0.5, 1)
    blotches = _log_uniform(rng, 0.01, 0.1) * texture(rng, size, size / rng.uniform(4, 12))
    grain = _log_uniform(rng, 0.005, 0.08) * texture(rng, size, _log_uniform(rng, 0.5, 4))
    return (rng.random() < 0.75) * (slope + blotches + grain)


def _shape(rng: Rng, size: int, centre: NDArray, radius: float) -> Mask:
    if rng.random() < 0.35:
        corners = rng.choice([3, 4, 4, 4, 5, 6])
        radii, angles = np.ones(1), (np.arange(corners) + 0.5) * 2 * np.pi / corners
    else:
        radii, angles = lobes(rng, rng.uniform(0, 0.3))
    turn = rng.choice([0, rng.uniform(0, 7), rng.uniform(0, 7)])
    return polygon(size, centre, radius * radii, angles, squash=rng.uniform(0.5, 1), turn=float(turn))


def _stroke(rng: Rng, size: int, start: NDArray | None = None, widths: tuple[float, float] = (1, 5)) -> Mask:
    """A bent line, such as a leg, a twig or a letter's stem."""
    headings = rng.uniform(0, 7) + rng.normal(0, 0.02) * np.arange(int(size * rng.uniform(0.2, 0.5)))
    points = np.cumsum([np.cos(headings), np.sin(headings)], axis=1).T + size * (
        rng.random(2) if start is None else start
    )
    elsewhere = np.ones((size, size), bool)
    elsewhere[*points.clip(0, size - 1).astype(int).T] = False
    return ndimage.distance_transform_edt(elsewhere) <= rng.uniform(*widths) / 2


def _surface(rng: Rng, size: int, colour: NDArray, roughness: float) -> tuple[NDArray, NDArray]:
    """A shaded colour over the whole picture, without and with its texture."""
    plain = colour * np.exp(rng.uniform(0, 0.25) * texture(rng, size, size / rng.uniform(4, 16)))[..., None]
    grains = _log_uniform(rng, 0.4, 2) * rng.permutation([1, int(rng.choice([1, 1, 3]))])
    pattern = texture(rng, size, grains) + rng.uniform(0, 0.5) * texture(rng, size, 4)
    if rng.random() < 0.3:
        pattern = pattern * np.abs(pattern) / 2  # sparse specks and streaks, as of gravel, grass or fur
    tint = 1 + rng.normal(0, 0.2, 3)
    return plain.clip(0, 1), plain + roughness * _log_uniform(rng, 0.2, 2) * pattern[..., None] * tint


def _photographed(rng: Rng, picture: NDArray, contrast: float = 1.0) -> NDArray:
    """Blurred by a lens, and with a sensor's noise."""
    blur = rng.choice([0, rng.uniform(0.4, 0.8), rng.uniform(0.4, 0.8), rng.uniform(0.8, 1.8)])
    noise = contrast * _log_uniform(rng, 0.002, 0.06) * rng.standard_normal(picture.shape)
    if np.ptp(picture, axis=-1).max() < 1e-6 or rng.random() < 0.5:
        noise = noise[..., :1]
    return ndimage.gaussian_filter(picture, blur, axes=(0, 1)) + noise


def _colour(rng: Rng) -> NDArray:
    """Most are dull, as in photographs, and a few are vivid."""
    return (rng.random() + rng.normal(0, _log_uniform(rng, 0.02, 0.4), 3)).clip(0, 1)


def _grey(picture: NDArray) -> NDArray:
    return np.repeat((picture @ LUMA)[..., None], 3, axis=-1)


def _log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
