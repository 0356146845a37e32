"""TTv2 (Gokmen, 2021), and its chopped forms c-TTv2 and AGAD (Rasch et al., 2024)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.kernels import buffers, trains
from crossbar_sim.learning.array import Floats, PulsedArray, refuse_non_finite
from crossbar_sim.learning.rule import Memory
from crossbar_sim.learning.transfer import Transfer
from crossbar_sim.support import seeds
from crossbar_sim.support.settings import Fraction, Positive, settings

Indices = NDArray[np.int64]

PEAK_RATE = 0.01  # the weight of a mini-batch in the running means of the largest input and gradient
TAIL = 5  # AGAD's running mean spans about one in so many of the reads between two flips


class Transfers(NamedTuple):
    """The reads of the fast array during one mini-batch."""

    samples: Indices  # after which each comes
    rows: Indices
    sweeps: Indices  # how often that row was read before


@settings
class TTv2(Transfer, kind="TTv2"):
    """Readings of a fast array are summed in a digital buffer, which sends a weight one pulse whenever it reaches 1.

    The next row is read after ``every`` samples, of which a convolution has one for each patch. The other parameters
    are those of ``learning.transfer.Transfer``.

    Parameters
    ----------
    fast_lr, auto_scale
        With ``auto_scale``, a typical sample takes the share ``fast_lr`` of its slots. Without, ``fast_lr`` is the fast
        array's learning rate. Either way ``lr`` sets only that of the transfer.
    granularity
        In so many samples, a reading of one step adds ``transfer_lr * lr`` to the buffer.
    chop
        The chance that an input's sign flips after its row is read, which cancels any offset. Above 0, this is c-TTv2.
    """

    _: KW_ONLY
    fast_lr: Positive = 0.5
    auto_scale: bool = True
    granularity: Positive = 1000.0
    chop: Fraction = 0.0

    def start(self, array: PulsedArray) -> Memory:
        return super().start(array) | {
            "buffer": np.zeros(array.shape, np.float32),
            "signs": np.ones(array.shape[0], np.float32),
            "peaks": np.zeros(2),
        }

    def update(self, array: PulsedArray, memory: Memory, x: Floats, d: Floats, lr: float) -> None:
        fast = memory["fast"]
        fast_rate = self._fast_rate(memory, x, d)
        first = memory["elapsed"]
        numbers = np.arange(first // self.every, (first + len(x)) // self.every)
        sweeps, rows = np.divmod(numbers, array.shape[0])
        transfers = Transfers(samples=(numbers + 1) * self.every - 1 - first, rows=rows, sweeps=sweeps)
        watched = np.full(len(x), -1)
        watched[transfers.samples] = rows

        signs = np.ones(len(rows), np.float32)
        if self.chop:
            x, signs = buffers.chopped(x, memory["signs"], watched, self._flips(array, transfers, first))
        readings = fast.update_and_read(x, d, fast_rate, watched, slots=self.slots, saturate=self.saturate)
        memory["elapsed"] += len(x)

        per_reading = self.transfer_lr * lr * array.shape[0] * self.every / (self.granularity * fast.nominal_step)
        gains = signs * np.float32(per_reading)
        self._correct(memory, transfers, readings, gains)
        counts = array.blank_counts(len(rows))
        buffers.integrate(memory["buffer"], rows, readings, gains, counts)
        array.send(counts, rows)

    def _fast_rate(self, memory: Memory, x: Floats, d: Floats) -> float:
        peaks = np.array([trains.peaks(x), trains.peaks(d)], np.float64)
        if not math.isfinite(peaks.sum()):
            refuse_non_finite(x, d)
        if not self.auto_scale:
            return self.fast_lr
        means, moving = memory["peaks"], peaks.all(axis=0)
        if count := np.count_nonzero(moving):
            means += (PEAK_RATE if means[0] else 1) * ((peaks * moving).sum(axis=1) / count - means)
        return self.fast_lr * self.slots * memory["fast"].nominal_step / (means[0] * means[1]) if means[0] else 0.0

    def _flips(self, array: PulsedArray, transfers: Transfers, elapsed: int) -> NDArray[np.bool_]:
        """After which reads the row's sign flips."""
        return seeds.stream(array.seed, "chop", elapsed).random(len(transfers.rows)) < self.chop

    def _correct(self, memory: Memory, transfers: Transfers, readings: Floats, gains: Floats) -> None:
        """Change the readings or their gains in place, before they reach the buffer."""


@settings
class AGAD(TTv2, kind="AGAD"):
    """``TTv2`` that finds the fast array's zero digitally, and so needs no reference at the symmetry point.

    Each input's sign flips after every ``1 / chop`` reads of its row. Readings count from their running mean at the
    last flip. The weights are left alone until the first.
    """

    _: KW_ONLY
    chop: Annotated[float, Field(ge=1e-6, le=1)] = 0.02

    @property
    def period(self) -> int:
        """The reads of a row between two flips."""
        return max(2, math.ceil(1 / self.chop))

    def start(self, array: PulsedArray) -> Memory:
        return super().start(array) | {name: np.zeros(array.shape, np.float32) for name in ("means", "past_means")}

    def _flips(self, array: PulsedArray, transfers: Transfers, elapsed: int) -> NDArray[np.bool_]:
        return (transfers.sweeps + 1) % self.period == 0

    def _correct(self, memory: Memory, transfers: Transfers, readings: Floats, gains: Floats) -> None:
        flipped = transfers.sweeps % self.period == 0
        rate = np.float32(min(1, TAIL / self.period))
        buffers.take_off_references(readings, transfers.rows, flipped, rate, memory["means"], memory["past_means"])
        gains *= transfers.sweeps >= self.period
