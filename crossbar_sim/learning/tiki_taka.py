"""Tiki-Taka (Gokmen and Haensch, 2020)."""

import numpy as np

from crossbar_sim.learning.array import Floats, PulsedArray
from crossbar_sim.learning.rule import Memory
from crossbar_sim.learning.transfer import Transfer
from crossbar_sim.support.settings import settings


@settings
class TikiTaka(Transfer, kind="TikiTaka"):
    """Gradients go to a fast array, at the rate ``fast_lr * lr``. It forgets them by its own asymmetry.

    After ``every`` mini-batches its next row is read, and pulse trains add ``transfer_lr * lr`` times that reading to
    the same row of the weights. The parameters are those of ``learning.transfer.Transfer``.
    """

    def update(self, array: PulsedArray, memory: Memory, x: Floats, d: Floats, lr: float) -> None:
        fast = memory["fast"]
        fast.update(x, d, self.fast_lr * lr, slots=self.slots)
        transfers, since = divmod(memory["elapsed"], self.every)
        memory["elapsed"] += 1
        if since == self.every - 1:
            row = transfers % array.shape[0]
            drive = np.zeros((1, array.shape[0]), np.float32)
            drive[0, row] = -1  # an update goes against its gradient, but this one must follow the reading
            array.update(drive, fast.read_rows([row]), self.transfer_lr * lr, slots=self.slots)
