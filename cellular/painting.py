"""Textures and shapes, from which square scenes are generated."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import draw


def texture(rng: np.random.Generator, size: int, grain: float | NDArray) -> NDArray:
    """Noise of unit variance, smooth over ``grain`` pixels: one number, or one for each axis."""
    spectrum = ndimage.fourier_gaussian(np.fft.rfft2(rng.standard_normal((size, size))), grain, size)
    spectrum[0, 0] = 0
    noise = np.fft.irfft2(spectrum, (size, size))
    return noise / noise.std()


def polygon(size: int, centre: NDArray, radii: NDArray, angles: NDArray, *, squash: float, turn: float) -> NDArray:
    """The mask of a polygon, whose centre and radii are fractions of the picture's side."""
    points = (radii * (np.cos(angles) + 1j * squash * np.sin(angles))) * np.exp(1j * turn)
    return draw.polygon2mask((size, size), size * (np.column_stack([points.real, points.imag]) + centre))


def lobes(rng: np.random.Generator, roughness: float) -> tuple[NDArray, NDArray]:
    """Radii near 1, and their angles."""
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    waves = np.arange(2, 9)[:, None]
    ripples = rng.normal(0, roughness, waves.shape) / waves * np.cos(waves * angles + rng.uniform(0, 7, waves.shape))
    return np.exp(ripples.sum(axis=0)), angles
