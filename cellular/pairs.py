"""A template on differential memristor pairs: one crossbar column of 19 rows, read by every cell at every step."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular.integrators import Boundary, pad
from crossbar_sim.cellular.template import ENTRIES
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels.cells import gather
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.reading.convolution import Convolution

CHUNK = 1 << 13  # patches gathered at a time, so that they stay in cache
MOST_CELLS = 2048 * 2048  # with pairs of their own: each takes about 1 kB


def full_range(entries: NDArray[np.float64]) -> Calibration:
    """Ranges that never clip while inputs stay within +-1. They depend on the template alone, not on any image."""
    return Calibration(dac_range=1.0, adc_range=float(np.abs(entries).sum()) or 1.0)


class Pairs:
    """The weighted sum of one cell array, as its hardware computes it. The bias row is driven by a constant 1."""

    def __init__(
        self,
        entries: NDArray[np.float64],
        image: NDArray[np.float32],
        boundary: Boundary,
        hardware: Hardware,
        calibration: Calibration | None,
        per_cell: bool,
        seed: int,
    ) -> None:
        if per_cell and image.size > MOST_CELLS:
            raise ValueError(f"per_cell takes at most {MOST_CELLS:,} cells, got {image.size:,}")
        self.boundary, self.columns, self.inputs = boundary, image.size if per_cell else 1, pad(image, boundary)
        if calibration is None:
            if hardware.dac_bits and (peak := np.abs(self.inputs).max()) > 1:
                raise ValueError(f"an input of {peak:g} would clip in the DAC: keep within +-1, or pass a calibration")
            calibration = full_range(entries)
        self.crossbar = Crossbar(
            np.repeat(entries[:, None], self.columns, axis=1),
            hardware,
            calibration=calibration,
            seed=seed,
            convolution=Convolution(groups=self.columns),
        )
        height, width = image.shape
        self.patches = np.ones((height if per_cell else min(height, CHUNK // width + 1), width, ENTRIES), np.float32)

    def __call__(self, y: NDArray[np.float32]) -> NDArray[np.float32]:
        total, outputs, rows = np.empty_like(y), pad(y, self.boundary), len(self.patches)
        for first in range(0, len(y), rows):
            part = total[first : first + rows]
            patches = self.patches[: len(part)]
            gather(outputs, self.inputs, first, patches)
            part[:] = self.crossbar(patches.reshape(-1, ENTRIES * self.columns)).reshape(part.shape)
        return total
