"""What training by gradient is shown: an endless supply of cropped, mirrored and recoloured pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from crossbar_sim.cellular import metrics
from crossbar_sim.cellular.contrast import Floats
from crossbar_sim.cellular.processing import resized, scaled
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample, between_regions, shaded

DETAIL = 2  # gold pixels along a cell's side, so that outputs learn to place an edge between cells
ZOOM = 0.8, 1.05  # the range of factors on the number of cells along a side
GREYED = 0.1  # of recoloured pictures
NECK = 3  # cells: the ground this near to two objects is what keeps them apart
NECK_EMPHASIS = 25  # it is only a few pixels, but marking them would merge the objects
SHADED = 0.75  # of the pictures, if the recipe has shading


class Lesson(NamedTuple):
    """Pictures of one shape. Arrays are (pictures, rows, columns, planes), and the gold has finer rows and columns."""

    inputs: Floats
    gold: Floats
    """The marked fraction of each pixel."""
    credit: Floats
    """What marking each pixel earns: its closeness to an edge for the figure of merit, and otherwise its gold."""
    emphasis: Floats
    """How much each pixel counts in the cross-entropy."""


class _Source(NamedTuple):
    """A sample, shrunk to the detail that training needs."""

    picture: Floats
    answers: Floats  # gold, credit and emphasis, as three planes


class Lessons:
    """Makes lessons of ``batch`` pictures. Each begins with a given one, and adds others of its shape."""

    def __init__(self, samples: Sequence[Sample], recipe: Recipe) -> None:
        self._recipe = recipe
        self._processing = recipe.layout.processing
        self._sources = [self._source(sample) for sample in samples]
        self._alike = defaultdict(list)
        for source in self._sources:
            self._alike[_rough_shape(source)].append(source)

    def order(self, rng: np.random.Generator) -> Iterator[int]:
        """The numbers of the samples, shuffled afresh for each epoch."""
        while True:
            yield from rng.permutation(len(self._sources))

    def make(self, first: int, zoom: float, rng: np.random.Generator) -> Lesson:
        """A lesson that starts with sample number ``first``, on ``zoom`` times the usual number of cells a side."""
        descent = self._recipe.descent
        alike = self._alike[_rough_shape(self._sources[first])]
        sources = [
            self._sources[first],
            *(alike[number] for number in rng.integers(len(alike), size=descent.batch - 1)),
        ]
        kept = 1 - descent.crop * rng.random(2)
        windows = [_window(source, kept, rng) for source in sources]
        pixels = windows[0].picture.shape[:2]
        cells = self._processing.shape(pixels)
        if cells != pixels:
            cells = max(round(cells[0] * zoom), 1), max(round(cells[1] * zoom), 1)
        detail = tuple(np.minimum(pixels, np.multiply(cells, DETAIL)).tolist())
        inputs = np.stack([self._inputs(window.picture, cells, rng) for window in windows])
        answers = np.stack([resized(window.answers, detail, Image.Resampling.BILINEAR) for window in windows])
        if descent.mirror and rng.random() < 0.5:
            inputs, answers = inputs.swapaxes(1, 2), answers.swapaxes(1, 2)
        if descent.mirror:
            axes = 1 + np.flatnonzero(rng.random(2) < 0.5)
            inputs, answers = np.flip(inputs, tuple(axes)), np.flip(answers, tuple(axes))
        gold, credit, emphasis = (plane.copy() for plane in np.split(answers, 3, axis=-1))
        return Lesson(inputs=inputs.copy(), gold=gold, credit=credit, emphasis=emphasis)

    def _source(self, sample: Sample) -> _Source:
        credit = metrics.closeness(sample.gold) if self._recipe.cost == "fom" else sample.gold
        emphasis = np.ones(sample.gold.shape)
        if self._recipe.task == "segment":
            pixels_per_cell = len(sample.gold) / self._processing.shape(sample.gold.shape)[0]
            regions, _ = ndimage.label(sample.gold)
            emphasis[between_regions(regions, round(NECK * pixels_per_cell)) & ~sample.gold] = NECK_EMPHASIS
        size = self._processing.size
        shape = self._processing.replace(size=size and DETAIL * size).shape(sample.gold.shape)
        picture = scaled(sample.picture)
        return _Source(
            picture=resized(picture, shape, Image.Resampling.BICUBIC).clip(picture.min(), picture.max()),
            answers=resized(np.dstack([sample.gold, credit, emphasis]), shape, Image.Resampling.BOX),
        )

    def _inputs(self, picture: Floats, cells: tuple[int, int], rng: np.random.Generator) -> Floats:
        if self._recipe.shading and rng.random() < SHADED:
            picture = shaded(picture, self._recipe.shading, rng)
        inputs = np.atleast_3d(self._processing.prepare(picture, cells))
        if self._recipe.descent.recolour:
            factors = np.ones(inputs.shape[-1])
            if rng.random() < 0.5:
                factors *= rng.choice([-1, 1], len(factors))
            factors[1:] *= rng.random() >= GREYED
            inputs *= factors
        return inputs


def _rough_shape(source: _Source) -> tuple[int, ...]:
    """The same for pictures that can be given one shape with little distortion."""
    return tuple(round(3 * np.log2(side)) for side in source.picture.shape[:2])


def _window(source: _Source, kept: NDArray, rng: np.random.Generator) -> _Source:
    """A random part of ``source``, with the fractions ``kept`` of its height and width."""
    spans = []
    for side, fraction in zip(source.picture.shape, kept, strict=False):
        length = max(round(side * fraction), 1)
        start = rng.integers(side - length + 1)
        spans.append(slice(start, start + length))
    return _Source(picture=source.picture[*spans], answers=source.answers[*spans])
