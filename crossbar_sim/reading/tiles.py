"""The currents of single tiles, in plain NumPy.

The read kernel gives only their digital sum. Calibrating, trimming and counting what clips need each one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.reading.packing import Packing, Term

Floats = NDArray[np.float32]

VALUES = 1 << 21  # of patches, or of one row of tiles' currents, that are held at a time


class Current(NamedTuple):
    """What one row of tiles gives its ADCs in one pass, in units of input times conductance range."""

    term: int
    tile: int
    significance: float  # of this bit of a serial input, or 1
    values: Floats  # (samples, outputs)
    noise: Floats | float = 0.0  # of this read, which is not in the values


def multiply(patches: Floats, matrix: Floats) -> Floats:
    """(samples, groups, rows) times (rows, outputs), where each group drives its own run of the outputs."""
    samples, groups, rows = patches.shape
    if groups == 1:
        return patches[:, 0] @ matrix
    by_group = np.matmul(patches.transpose(1, 0, 2), matrix.reshape(rows, groups, -1).transpose(1, 0, 2))
    return by_group.transpose(1, 0, 2).reshape(samples, -1)


def _variance(term: Term, drive: Floats, rows: slice, tile: int) -> Floats | float:
    """Of the currents of one row of tiles, from the devices' noise."""
    if term.variances is None:
        return 0.0
    variance = multiply(np.square(drive), term.variances[rows])
    if term.cancelling is None:
        return variance
    return np.maximum(variance - term.cancelling[tile] * np.square(multiply(drive, term.variances[rows])), 0)


def of_patches(packing: Packing, codes: Floats, rng: np.random.Generator | None = None) -> Iterator[Current]:
    """The currents for DAC ``codes``, (samples, groups, inputs). Given ``rng``, their read noise is drawn."""
    for significance, drive in packing.dac.drives(codes):
        for tile in range(packing.tiles):
            rows = slice(tile * packing.tile_rows, (tile + 1) * packing.tile_rows)
            for number, term in enumerate(packing.terms):
                values = multiply(drive[..., rows], term.matrix[rows])
                noise: Floats | float = 0.0
                if rng is not None and packing.noisy:
                    variance = _variance(term, drive[..., rows], rows, tile) + np.float32(term.adc.noise**2)
                    noise = np.sqrt(variance) * rng.standard_normal(values.shape, np.float32)
                yield Current(number, tile, significance, values, noise)


def patches(packing: Packing, x: NDArray) -> Iterator[Floats]:
    """The DAC's codes for an input that it has ``filled``, a part at a time, as ``of_patches`` takes them."""
    samples = max(64, VALUES // max(packing.outputs, packing.inputs * packing.convolution.groups))
    return packing.convolution.patches(packing.dac.codes(x), samples)


def currents(packing: Packing, x: NDArray) -> Iterator[Current]:
    """The currents for an input, without read noise, a part of it at a time."""
    x, _ = packing.dac.filled(x, len(packing.convolution.kernel) + 1)
    for codes in patches(packing, x):
        yield from of_patches(packing, codes)
