"""Templates on differential memristor pairs, which every cell reads at every step."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular.bank import TAPS, split
from crossbar_sim.cellular.boundaries import Boundary, pad, padded_outputs
from crossbar_sim.cellular.drives import NEIGHBOURHOOD, Drive, as_matrix, neighbourhoods
from crossbar_sim.cellular.template import ENTRIES
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels.cells import gather
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.reading.convolution import Convolution

CHUNK = 1 << 13  # patches gathered at a time, so that they stay in cache
MOST_PAIRS = 2048 * 2048 * ENTRIES  # where each cell has its own: a pair takes about 50 bytes
SPREAD = 2  # the ADC range of a bank, in standard deviations of a sum of independent full-scale inputs


class Chip(NamedTuple):
    """The fields of ``Options`` that describe one layer's pairs."""

    hardware: Hardware
    seed: int
    calibration: Calibration | None = None
    per_cell: bool = False


def on_pairs(entries: NDArray, image: NDArray[np.float32], boundary: Boundary, chip: Chip) -> Drive:
    """The weighted sum as ``chip`` computes it. The bias is the weight of an input that is held at 1."""
    inputs = pad(image, boundary)
    if chip.calibration is None and chip.hardware.dac_bits and (peak := np.abs(inputs).max()) > 1:
        raise ValueError(f"an input of {peak:g} would clip in the DAC: keep within +-1, or pass a calibration")
    read = _one_column(entries, inputs, chip) if entries.size == ENTRIES else _convolution(entries, inputs, chip)
    return lambda state: read(padded_outputs(state, boundary))


def _one_column(entries: NDArray, inputs: NDArray[np.float32], chip: Chip) -> Drive:
    """One template is a column of 19 pairs, whose ADC never clips."""
    weights = entries.T
    rows, columns = np.subtract(inputs.shape[:2], 2)
    crossbar = _programmed(weights, np.abs(weights).sum(), rows * columns, chip, Convolution())
    rows_at_once = rows if chip.per_cell else min(rows, CHUNK // columns + 1)
    patches = np.ones((rows_at_once, columns, ENTRIES), np.float32)
    read_width = patches.size if chip.per_cell else ENTRIES

    def read(outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        total = np.empty((rows, columns, 1), np.float32)
        for first in range(0, rows, rows_at_once):
            part = total[first : first + rows_at_once]
            gather(outputs[..., 0], inputs[..., 0], first, patches[: len(part)])
            part[:] = crossbar(patches[: len(part)].reshape(-1, read_width)).reshape(part.shape)
        return total

    return read


def _convolution(entries: NDArray, inputs: NDArray[np.float32], chip: Chip) -> Drive:
    """A bank is a convolution with a column for each plane. Each bias is shared among the nine taps of its input.

    Hundreds of products never all have one sign, so an ADC that could take their largest sum would waste most codes.
    """
    a, b, bias = split(entries)
    shared_bias = np.repeat(bias / TAPS, TAPS).reshape(-1, 1, 3, 3)
    weights = as_matrix(np.concatenate([a, b, shared_bias], axis=1))
    largest_sums = np.abs(weights).sum(axis=0)
    likely_sums = SPREAD * np.linalg.norm(weights, axis=0) + np.abs(bias)
    rows, columns = np.subtract(inputs.shape[:2], 2)
    crossbar = _programmed(weights, np.minimum(largest_sums, likely_sums).max(), rows * columns, chip, NEIGHBOURHOOD)
    ones = np.ones_like(inputs[..., :1])

    def read(outputs: NDArray[np.float32]) -> NDArray[np.float32]:
        sources = np.concatenate([outputs, inputs, ones], axis=-1)
        return crossbar(neighbourhoods(sources).ravel() if chip.per_cell else sources).reshape(rows, columns, -1)

    return read


def _programmed(weights: NDArray, adc_range: float, cells: int, chip: Chip, shared: Convolution) -> Crossbar:
    """One crossbar that all cells read through ``shared``, or a group of columns for each cell."""
    if chip.per_cell and cells * weights.size > MOST_PAIRS:
        raise ValueError(f"`per_cell` takes at most {MOST_PAIRS // weights.size:,} such cells, got {cells:,}")
    return Crossbar(
        np.tile(weights, cells) if chip.per_cell else weights,
        chip.hardware,
        calibration=chip.calibration or Calibration(dac_range=1.0, adc_range=float(adc_range) or 1.0),
        seed=chip.seed,
        convolution=Convolution(groups=int(cells)) if chip.per_cell else shared,
    )
