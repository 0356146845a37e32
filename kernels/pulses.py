"""Applying pulses to an array. The work follows the coincidences: a block that takes no pulse is never touched.

Devices are independent, so each thread takes whole rows through the samples in order. A draw depends on its sample and
its device, and so not on the threads.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.noise import stream_key
from crossbar_sim.kernels.pulse_block import WIDTH, Cells, Response, apply, coincide, settle
from crossbar_sim.kernels.threads import shared
from crossbar_sim.kernels.trains import FIRES, Trains

Floats = NDArray[np.float32]

CHANGED = 255
SAMPLES = 256  # that a row goes through at a time, so that their trains stay in cache


@inner()
def run_length(rows: int, threads: int) -> int:
    """Threads take turns at runs of this many rows, since some parts of an input are far busier than others."""
    return max(1, min(16, rows // (4 * threads)))


@inner(_nrt=False)
def _settle_row(response: Response, cells: Cells, tally: Floats, pending: NDArray[np.uint8], row: int) -> int:
    sent = 0
    for block in range(len(pending)):
        if pending[block]:
            sent += settle(response, cells, tally, row, block)
            cells.changed[row, block] = CHANGED
            pending[block] = 0
    return sent


@inner()
def _update_share(
    thread: int,
    threads: int,
    response: Response,
    cells: Cells,
    trains: Trains,
    seed: int,
    watched: NDArray[np.int64],
    seen: Floats,
) -> int:
    rows, blocks = cells.changed.shape
    run = run_length(rows, threads)
    tally = np.zeros((blocks, 2, WIDTH), np.float32)
    pending = np.zeros(blocks, np.uint8)
    busy = np.empty(SAMPLES + 1, np.int64)
    of_rows, of_columns, fired = trains
    sent = 0
    for first in range(0, len(watched), SAMPLES):
        for start in range(thread * run, rows, threads * run):
            for row in range(start, min(start + run, rows)):
                count = 0
                for sample in range(first, min(first + SAMPLES, len(watched))):
                    at = np.uint64(sample)
                    busy[np.uint64(count)] = sample
                    count += (of_rows[at, np.uint64(row)] & FIRES != 0) | (watched[at] == row)
                for turn in range(count):
                    at = np.uint64(busy[turn])
                    train, key = of_rows[at, row], stream_key(seed, busy[turn])
                    for place in range(fired[at, 0] if train & FIRES else 0):
                        block = fired[at, 1 + place]
                        coincide(response, cells, tally, row, block, train, of_columns, at, key)
                        pending[np.uint32(block)] = 1
                    if watched[at] == row:
                        sent += _settle_row(response, cells, tally, pending, row)
                        for column in range(blocks * WIDTH):
                            seen[at, column] = cells.weights[row, column]
                if count:
                    sent += _settle_row(response, cells, tally, pending, row)
    return sent


_update = shared(_update_share)


@kernel()
def update(threads: int, *arguments: Any) -> int:
    """``update(threads, response, cells, trains, seed, watched, seen)`` applies the trains, sample by sample.

    ``watched`` has a row or -1 for each sample. That row's weights just after that sample go to its line of ``seen``.
    It returns the number of pulses.
    """
    return _update(threads, arguments)


@inner()
def _send_share(
    thread: int,
    threads: int,
    response: Response,
    cells: Cells,
    rows: NDArray[np.int64],
    counts: NDArray[np.int32],
    seed: int,
) -> int:
    run, blocks = run_length(len(cells.changed), threads), cells.changed.shape[1]
    tally = np.zeros((blocks, 2, WIDTH), np.float32)
    sent = 0
    for line in range(len(rows)):
        row = rows[line]
        if row // run % threads == thread:
            key = stream_key(seed, line)
            for block in range(blocks):
                if apply(response, cells, tally, row, block, counts, line, key):
                    sent += settle(response, cells, tally, row, block)
                    cells.changed[row, block] = CHANGED
    return sent


_send = shared(_send_share)


@kernel()
def send(threads: int, *arguments: Any) -> int:
    """``send(threads, response, cells, rows, counts, seed)`` gives each of ``rows`` its line of signed ``counts``.

    It returns the number of pulses.
    """
    return _send(threads, arguments)


@kernel()
def refresh(response: Response, cells: Cells) -> None:
    """Work out all weights again, after something other than pulses has changed the states."""
    rows, blocks = cells.changed.shape
    tally = np.zeros((blocks, 2, WIDTH), np.float32)
    pending = np.empty(blocks, np.uint8)
    for row in range(rows):
        pending[:] = 1
        _settle_row(response, cells, tally, pending, row)
