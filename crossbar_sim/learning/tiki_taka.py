"""Tiki-Taka (Gokmen and Haensch, 2020)."""

from dataclasses import KW_ONLY

import numpy as np

from crossbar_sim.learning.array import Floats, PulsedArray
from crossbar_sim.learning.rule import Memory
from crossbar_sim.learning.transfer import Transfer
from crossbar_sim.support.settings import Count, settings

SWEEP = 64  # transfers in which all rows are visited by default


@settings
class TikiTaka(Transfer, kind="TikiTaka"):
    """Gradients go to a fast array, at the rate ``fast_lr * lr``. It forgets them by its own asymmetry.

    After ``every`` mini-batches its next ``rows`` rows are read, and pulse trains add ``transfer_lr * lr`` times each
    reading to the same row of the weights. By default ``rows`` is one in 64, so that a wide layer learns as fast as a
    narrow one. The other parameters are those of ``learning.transfer.Transfer``.
    """

    _: KW_ONLY
    rows: Count | None = None

    def update(self, array: PulsedArray, memory: Memory, x: Floats, d: Floats, lr: float) -> None:
        fast = memory["fast"]
        fast.update(x, d, self.fast_lr * lr, slots=self.slots, saturate=self.saturate)
        transfers, since = divmod(memory["elapsed"], self.every)
        memory["elapsed"] += 1
        if since == self.every - 1:
            count = min(self.rows or -(-array.shape[0] // SWEEP), array.shape[0])
            rows = np.arange(transfers * count, (transfers + 1) * count) % array.shape[0]
            drives = np.zeros((count, array.shape[0]), np.float32)
            drives[np.arange(count), rows] = -1  # an update goes against its gradient, but this must follow the reading
            # A row of readings has no direction to keep, and one large reading must not hold back the others.
            array.update(drives, fast.read_rows(rows), self.transfer_lr * lr, slots=self.slots, saturate=True)
