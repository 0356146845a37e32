"""Mixed precision (Nandakumar et al., 2020)."""

import math
from dataclasses import KW_ONLY

import numpy as np

from crossbar_sim.kernels import buffers, trains
from crossbar_sim.kernels.pulse_block import SLOTS
from crossbar_sim.kernels.threads import launch
from crossbar_sim.learning.array import Floats, PulsedArray, refuse_non_finite
from crossbar_sim.learning.rule import Memory, Rule, Slots
from crossbar_sim.support.settings import settings

PARALLEL_PRODUCTS = 1 << 17  # below this, waking a thread costs more than it saves


@settings
class MixedPrecision(Rule, kind="MixedPrecision"):
    """Updates are summed in a float matrix. After each mini-batch, every whole step in it is sent as a pulse.

    Parameters
    ----------
    slots
        The most pulses that a device is sent after one mini-batch. The rest wait.
    """

    _: KW_ONLY
    slots: Slots = SLOTS

    def start(self, array: PulsedArray) -> Memory:
        return {"buffer": np.zeros(array.shape, np.float32)}  # in steps

    def update(self, array: PulsedArray, memory: Memory, x: Floats, d: Floats, lr: float) -> None:
        if not math.isfinite(trains.peaks(x).sum(dtype=float) + trains.peaks(d).sum(dtype=float)):
            refuse_non_finite(x, d)
        rows = array.shape[0]
        counts = array.blank_counts(rows)
        gain, most = np.float32(-lr / array.nominal_step), np.float32(self.slots)
        parallel = rows * d.size > PARALLEL_PRODUCTS
        launch(buffers.accumulate, memory["buffer"], x, d, gain, most, counts, parallel=parallel)
        array.send(counts, np.arange(rows))
