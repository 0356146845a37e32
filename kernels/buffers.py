"""The digital buffers of learning rules, which gather small changes until they amount to a pulse.

The ``counts`` that these fill have a line for each row that is to be pulsed, padded to whole blocks.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.pulses import run_length
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float32]
Counts = NDArray[np.int32]


@inner()
def _accumulate_share(
    thread: int, threads: int, buffer: Floats, x: Floats, d: Floats, gain: np.float32, most: np.float32, counts: Counts
) -> int:
    rows, columns = buffer.shape
    run = run_length(rows, threads)
    busy = np.zeros(len(x) + 4, np.uint64)
    factors = np.zeros(len(x) + 4, np.float32)
    for start in range(thread * run, rows, threads * run):
        for row in range(start, min(start + run, rows)):
            count = 0
            for sample in range(len(x)):
                busy[count], factors[count] = sample, x[sample, row] * gain
                count += x[sample, row] != 0
            for spare in range(count, count + 4):
                factors[spare] = 0
            for turn in range(0, count, 4):  # four samples for each load and store of the row
                f0, f1, f2, f3 = factors[turn], factors[turn + 1], factors[turn + 2], factors[turn + 3]
                s0, s1, s2, s3 = busy[turn], busy[turn + 1], busy[turn + 2], busy[turn + 3]
                for j in range(columns):
                    buffer[row, j] += (f0 * d[s0, j] + f1 * d[s1, j]) + (f2 * d[s2, j] + f3 * d[s3, j])
            for j in range(columns):
                whole = np.int32(min(max(buffer[row, j], -most), most))
                buffer[row, j] -= np.float32(whole)
                counts[row, j] = whole
    return 0


_accumulate = shared(_accumulate_share)


@kernel()
def accumulate(threads: int, *arguments: Any) -> int:
    """``accumulate(threads, buffer, x, d, gain, most, counts)`` adds ``gain * x.T @ d`` to ``buffer``.

    It then moves the whole part of each entry, up to ``most``, to ``counts``. Sums keep one order on any threads.
    """
    return _accumulate(threads, arguments)


@kernel()
def integrate(buffer: Floats, rows: NDArray[np.int64], readings: Floats, gains: Floats, counts: Counts) -> None:
    """Add each reading, times its gain, to its row. An entry that reaches +-1 is cleared, and asks for one pulse."""
    for line in range(len(rows)):
        row, gain = rows[line], gains[line]
        for j in range(buffer.shape[1]):
            total = buffer[row, j] + gain * readings[line, j]
            counts[line, j] = np.int32(total >= 1) - np.int32(total <= -1)
            buffer[row, j] = total if abs(total) < 1 else np.float32(0)


@kernel()
def take_off_references(
    readings: Floats, rows: NDArray[np.int64], flipped: NDArray[np.bool_], rate: np.float32, means: Floats, past: Floats
) -> None:
    """Take off each reading the running mean that its row had when its sign last ``flipped``, and update that mean."""
    for line in range(len(rows)):
        row = rows[line]
        if flipped[line]:
            past[row] = means[row]
        for j in range(means.shape[1]):
            reading = readings[line, j]
            readings[line, j] = reading - past[row, j]
            means[row, j] += rate * (reading - means[row, j])


@kernel()
def chopped(x: Floats, signs: Floats, watched: NDArray[np.int64], flips: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """``x`` with each input times its sign at the time, and the sign of each row that is read.

    ``watched`` has the row that is read after each sample, or -1. ``flips`` says after which reads its sign changes.
    """
    signed = np.empty(x.shape, np.float32)
    at_reads = np.empty(len(flips), np.float32)
    reads = 0
    for sample in range(len(x)):
        for i in range(len(signs)):
            signed[sample, i] = x[sample, i] * signs[i]
        row = watched[sample]
        if row >= 0:
            at_reads[reads] = signs[row]
            if flips[reads]:
                signs[row] = -signs[row]
            reads += 1
    return signed, at_reads
