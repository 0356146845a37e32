"""Pictures with their gold masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from crossbar_sim.cellular.processing import grey, resized, scaled

Task = Literal["edges", "segment"]


@dataclass(frozen=True, eq=False)
class Sample:
    """A grey or RGB picture, and the edges or region that should be found in it."""

    picture: NDArray
    gold: NDArray
    """Boolean, or marked where positive."""
    name: str = "sample"

    def __post_init__(self) -> None:
        object.__setattr__(self, "picture", np.asarray(self.picture))
        object.__setattr__(self, "gold", np.asarray(self.gold) > 0)
        if self.gold.ndim != 2 or self.picture.shape[:2] != self.gold.shape:
            raise ValueError(f"{self.name}: the picture has shape {self.picture.shape}, but its mask {self.gold.shape}")

    @property
    def has_colour(self) -> bool:
        """Whether the picture is RGB, and not merely grey stored as RGB."""
        return self.picture.ndim == 3 and bool((self.picture != self.picture[..., :1]).any())


def shaded(picture: NDArray, strength: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """A copy under smooth random shading, ``strength`` times as strong as the picture's standard deviation."""
    values = scaled(picture)
    shade = strength * grey(values).std() * resized(rng.standard_normal((4, 4)), values.shape, Image.Resampling.BICUBIC)
    return values + (shade[..., None] if values.ndim == 3 else shade)


def evenly(samples: Sequence[Sample], most: int) -> Sequence[Sample]:
    """At most ``most`` of the samples, evenly spaced."""
    return samples[:: math.ceil(len(samples) / most) or 1]


def off_centre_crop(sample: Sample, rng: np.random.Generator) -> Sample:
    """``sample`` with its object moved off centre. On one side of each axis, half to all of the margin is cut away."""
    spans = []
    for marked in sample.gold.max(axis=1), sample.gold.max(axis=0):
        before, after = marked.argmax(), marked[::-1].argmax()
        cut = rng.uniform(0.5, 1)
        spans.append(slice(int(cut * before), None) if rng.random() < 0.5 else slice(len(marked) - int(cut * after)))
    return Sample(sample.picture[*spans], sample.gold[*spans], sample.name)


def between_regions(labels: NDArray[np.integer], reach: int) -> NDArray[np.bool_]:
    """The pixels that lie within ``reach`` of two different regions. The ground is labelled 0."""
    highest = ndimage.maximum_filter(labels, 2 * reach + 1)
    lowest = ndimage.minimum_filter(np.where(labels, labels, labels.max()), 2 * reach + 1)
    return lowest < highest


def outline(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The pixels of ``mask`` that touch its outside. Thin lines are their own outline."""
    return mask & ~ndimage.binary_erosion(mask, border_value=1)
