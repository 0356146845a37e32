"""Generated pictures whose true edges and masks are known."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import draw

from crossbar_sim.cellular.samples import Sample, Task
from crossbar_sim.support import seeds


def generate_scenes(task: Task, count: int, *, size: int = 128, seed: int = 0) -> list[Sample]:
    """Square scenes: overlapping shapes for "edges", or one bright mass in clutter for "segment".

    A scene depends on the seed and its own number, not on ``count``.
    """
    if task not in _PAINTERS:
        raise ValueError(f"task must be one of {list(_PAINTERS)}, got {task!r}")
    if not 16 <= size <= 4096:
        raise ValueError(f"size must lie from 16 to 4096, got {size}")
    scenes = (_PAINTERS[task](seeds.stream(seed, task, number), size) for number in range(count))
    return [
        Sample(picture.clip(0, 1).astype(np.float32), gold, f"scene-{number}")
        for number, (picture, gold) in enumerate(scenes)
    ]


def scene_split(task: Task, *, seed: int = 0) -> tuple[list[Sample], list[Sample]]:
    """The 16 training and 24 test scenes that commands use when they are given no folder."""
    scenes = generate_scenes(task, 40, seed=seed)
    return scenes[:16], scenes[16:]


def _texture(rng: np.random.Generator, size: int, grain: float) -> NDArray:
    """Noise of unit variance, smooth over ``grain`` pixels."""
    spectrum = ndimage.fourier_gaussian(np.fft.rfft2(rng.standard_normal((size, size))), grain, size)
    spectrum[0, 0] = 0
    noise = np.fft.irfft2(spectrum, (size, size))
    return noise / noise.std()


def _polygon(size: int, centre: NDArray, radii: NDArray, angles: NDArray, squash: float, turn: float) -> NDArray:
    points = (radii * (np.cos(angles) + 1j * squash * np.sin(angles))) * np.exp(1j * turn)
    return draw.polygon2mask((size, size), size * (np.column_stack([points.real, points.imag]) + centre))


def _lobes(rng: np.random.Generator, roughness: float) -> tuple[NDArray, NDArray]:
    """Radii near 1, and their angles."""
    angles, waves = np.linspace(0, 2 * np.pi, 90, endpoint=False), np.arange(2, 9)[:, None]
    ripples = rng.normal(0, roughness, waves.shape) / waves * np.cos(waves * angles + rng.uniform(0, 7, waves.shape))
    return np.exp(ripples.sum(axis=0)), angles


def _shapes(rng: np.random.Generator, size: int) -> tuple[NDArray, NDArray]:
    count = rng.integers(5, 9)
    labels = np.zeros((size, size), int)
    for label in range(1, count):
        corners = rng.integers(3, 7)
        radii, angles = (np.ones(1), np.arange(corners) * 2 * np.pi / corners) if label % 2 else _lobes(rng, 0.2)
        radii = radii * rng.uniform(0.12, 0.32)
        labels[_polygon(size, rng.uniform(0.1, 0.9, 2), radii, angles, rng.uniform(0.5, 1), rng.uniform(0, 7))] = label
    picture = rng.permutation(np.linspace(0.12, 0.88, count))[labels]
    picture += rng.uniform(0, 0.02, count)[labels] * _texture(rng, size, 1.2) + 0.04 * _texture(rng, size, size / 6)
    picture = ndimage.gaussian_filter(picture, rng.uniform(0.5, 1)) + rng.normal(
        0, rng.uniform(0.005, 0.025), labels.shape
    )
    # A boundary runs between two pixels, and both are marked.
    cross = ndimage.generate_binary_structure(2, 1)
    return picture, ndimage.morphological_gradient(labels, footprint=cross) > 0


def _mass(rng: np.random.Generator, size: int) -> tuple[NDArray, NDArray]:
    radii, angles = _lobes(rng, 0.25)
    place = rng.uniform(0.43, 0.57, 2), radii * rng.uniform(0.24, 0.36), angles, rng.uniform(0.6, 1), rng.uniform(0, 7)
    mask = _polygon(size, *place)
    mass = ndimage.gaussian_filter(mask.astype(float), size * rng.uniform(0.01, 0.05))
    slope = np.tensordot(rng.normal(0, 0.15, 2), np.indices((size, size)) / size - 0.5, 1)
    clutter = 0.05 * _texture(rng, size, size / 14) + 0.04 * _texture(rng, size, size / 60)
    return 0.35 + rng.uniform(0.15, 0.4) * mass + slope + clutter + rng.normal(0, 0.02, mask.shape), mask


_PAINTERS = {"edges": _shapes, "segment": _mass}
