"""Generated pictures whose true edges and masks are known."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from crossbar_sim.cellular import still_lifes
from crossbar_sim.cellular.painting import lobes, polygon, texture
from crossbar_sim.cellular.samples import Sample, Task
from crossbar_sim.support import seeds


def generate_scenes(task: Task, count: int, *, size: int = 128, lifelike: bool = False, seed: int = 0) -> list[Sample]:
    """Square scenes: overlapping shapes for "edges", or one bright mass in clutter for "segment".

    They are grey and plain. ``lifelike`` ones are in colour and far more varied, and the shipped networks learn from
    them. A scene depends on the seed and its own number, not on ``count``.
    """
    if task not in _PAINTERS:
        raise ValueError(f"task must be one of {list(_PAINTERS)}, got {task!r}")
    if not 16 <= size <= 4096:
        raise ValueError(f"size must lie from 16 to 4096, got {size}")
    paint = (_LIFELIKE_PAINTERS if lifelike else _PAINTERS)[task]
    scenes = (paint(seeds.stream(seed, task, number), size) for number in range(count))
    return [
        Sample(picture.clip(0, 1).astype(np.float32), gold, f"scene-{number}")
        for number, (picture, gold) in enumerate(scenes)
    ]


def scene_split(task: Task, *, seed: int = 0) -> tuple[list[Sample], list[Sample]]:
    """The 16 training and 24 test scenes that commands use when they are given no folder."""
    scenes = generate_scenes(task, 40, seed=seed)
    return scenes[:16], scenes[16:]


def _shapes(rng: np.random.Generator, size: int) -> tuple[NDArray, NDArray]:
    count = rng.integers(5, 9)
    labels = np.zeros((size, size), int)
    for label in range(1, count):
        corners = rng.integers(3, 7)
        radii, angles = (np.ones(1), np.arange(corners) * 2 * np.pi / corners) if label % 2 else lobes(rng, 0.2)
        radii = radii * rng.uniform(0.12, 0.32)
        centre = rng.uniform(0.1, 0.9, 2)
        labels[polygon(size, centre, radii, angles, squash=rng.uniform(0.5, 1), turn=rng.uniform(0, 7))] = label
    picture = rng.permutation(np.linspace(0.12, 0.88, count))[labels]
    picture += rng.uniform(0, 0.02, count)[labels] * texture(rng, size, 1.2) + 0.04 * texture(rng, size, size / 6)
    picture = ndimage.gaussian_filter(picture, rng.uniform(0.5, 1))
    picture += rng.normal(0, rng.uniform(0.005, 0.025), labels.shape)
    # A boundary runs between two pixels, and both are marked.
    cross = ndimage.generate_binary_structure(2, 1)
    return picture, ndimage.morphological_gradient(labels, footprint=cross) > 0


def _mass(rng: np.random.Generator, size: int) -> tuple[NDArray, NDArray]:
    radii, angles = lobes(rng, 0.25)
    centre = rng.uniform(0.43, 0.57, 2)
    radii = radii * rng.uniform(0.24, 0.36)
    mask = polygon(size, centre, radii, angles, squash=rng.uniform(0.6, 1), turn=rng.uniform(0, 7))
    mass = ndimage.gaussian_filter(mask.astype(float), size * rng.uniform(0.01, 0.05))
    slope = np.tensordot(rng.normal(0, 0.15, 2), np.indices((size, size)) / size - 0.5, 1)
    clutter = 0.05 * texture(rng, size, size / 14) + 0.04 * texture(rng, size, size / 60)
    return 0.35 + rng.uniform(0.15, 0.4) * mass + slope + clutter + rng.normal(0, 0.02, mask.shape), mask


_PAINTERS = {"edges": _shapes, "segment": _mass}
_LIFELIKE_PAINTERS = {"edges": still_lifes.overlapping_things, "segment": still_lifes.things_on_a_ground}
