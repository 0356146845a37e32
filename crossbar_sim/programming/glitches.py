"""Leaving faulty samples out of calibration."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.programming import balancing
from crossbar_sim.programming.product import Product

Floats = NDArray[np.float32]

GLITCH_SHARE = 1 / 200  # of the samples, which may be left out as glitches
GLITCH_SAMPLES = 32  # fewer cannot show that anything is rare
GLITCH_GAP = 5.0  # how many times louder a glitch is than any other input
MOST_GLITCHES = 64


class Glitches:
    """Finds the very few inputs that are far louder than all others, such as one with a sensor's error code in it.

    Ranges that held those would cost every other input its precision. They must be rare among the *samples*: the giant
    activations of a language model fall on one token in thousands, but in every text, and it cannot do without them.
    """

    def __init__(self, product: Product) -> None:
        self._product = product
        self._sizes = balancing.weight_sizes(product.weights, product).astype(np.float32)
        self._loudest = np.zeros(0, np.float32)
        self._seen = 0
        self._limit = np.inf

    def _loudness(self, images: Floats) -> Floats:
        """The most that any one value of each image gives the outputs."""
        by_position = images.reshape(len(images), -1, self._product.channels)
        return np.max(np.maximum(by_position.max(axis=1), -by_position.min(axis=1)) * self._sizes, axis=1)

    def add(self, images: Floats) -> None:
        self._seen += len(images)
        self._loudest = np.sort(np.append(self._loudest, self._loudness(images)))[-MOST_GLITCHES - 1 :]

    def settle(self, count_samples: Callable[[], int]) -> bool:
        """Say whether the inputs so far held any glitches. ``without`` then leaves those out."""
        loudest = self._loudest[::-1]
        (gaps,) = np.nonzero((loudest[:-1] > GLITCH_GAP * loudest[1:]) & (loudest[1:] > 0))
        if not len(gaps) or (samples := min(count_samples(), self._seen)) < GLITCH_SAMPLES:
            return False
        gaps = gaps[gaps < max(1, int(samples * GLITCH_SHARE))]
        if len(gaps):
            self._limit = loudest[gaps[-1]]
        return len(gaps) > 0

    def without(self, images: Floats) -> Floats:
        return images if self._limit == np.inf else images[self._loudness(images) < self._limit]
