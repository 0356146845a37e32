"""Applying pulses to an array. The work follows the coincidences: a block that takes no pulse is never touched.

Devices are independent, so each thread takes whole rows through the samples in order. A draw depends on its sample and
its device, and so not on the threads.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.noise import long_key
from crossbar_sim.kernels.pulse_block import WIDTH, Cells, Response, apply, coincide, fetch
from crossbar_sim.kernels.threads import shared
from crossbar_sim.kernels.trains import FIRES, NOT_FINITE, Trains, draw, peaks

Floats = NDArray[np.float32]

FEW = 2  # samples in which a row fires. With more, it is quicker to fetch the whole row
SAMPLES = 256  # that a row goes through at a time, so that their trains stay in cache
TRAINS_HELD = 1 << 17  # at a time. Fresh memory for all patches of a convolution would take longer than their pulses


@inner()
def run_length(rows: int, threads: int) -> int:
    """Threads take turns at runs of this many rows, since some parts of an input are far busier than others."""
    return max(1, min(16, rows // (4 * threads)))


@inner(_nrt=False)
def _cleared(sent: NDArray[np.int32]) -> int:
    total = 0
    for lane in range(WIDTH):
        total += sent[lane]
        sent[lane] = 0
    return total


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
    rows, columns = cells.weights.shape
    run = run_length(rows, threads)
    sent = np.zeros(WIDTH, np.int32)
    active = np.empty(SAMPLES + 1, np.uint64)
    busy = np.empty(SAMPLES + 1, np.uint64)
    of_rows, of_columns, fired = trains
    weights = cells.weights
    total = 0
    for first in range(0, len(watched), SAMPLES):
        samples = 0  # in which a column fires or a row is watched. Most patches of a convolution have neither
        for sample in range(first, min(first + SAMPLES, len(watched))):
            active[np.uint64(samples)] = sample
            samples += (fired[np.uint64(sample), 0] > 0) | (watched[np.uint64(sample)] >= 0)
        for start in range(thread * run, rows, threads * run):
            for row in range(start, min(start + run, rows)):
                count = 0
                for turn in range(samples):
                    at = active[turn]
                    busy[np.uint64(count)] = at
                    count += (of_rows[at, np.uint64(row)] & FIRES != 0) | (watched[at] == row)
                if count > FEW:
                    for block in range(columns // WIDTH):
                        fetch(cells, row, block)
                for turn in range(count if count <= FEW else 0):
                    for place in range(fired[busy[turn], 0]):
                        fetch(cells, row, fired[busy[turn], 1 + place])
                for turn in range(count):
                    at = busy[turn]
                    train = of_rows[at, np.uint64(row)]
                    key = long_key(seed, np.int64(at))  # type: ignore[arg-type]
                    for place in range(fired[at, 0] if train & FIRES else 0):
                        coincide(response, cells, sent, of_columns, at, row, fired[at, 1 + place], key, train)
                    if watched[at] == row:
                        for column in range(columns):
                            seen[at, column] = weights[np.uint64(row), column]
                total += _cleared(sent)
    return total


_update = shared(_update_share)


@kernel()
def update(
    threads: int,
    response: Response,
    cells: Cells,
    x: Floats,
    d: Floats,
    gain: float,
    slots: int,
    saturate: bool,
    seed: int,
    watched: NDArray[np.int64],
) -> tuple[int, int, Floats]:
    """Apply the trains that ``trains.draw`` gives for ``x`` and ``d``, sample by sample.

    ``watched`` has a row or -1 for each sample. It returns what ``draw`` does, the number of pulses, and for each
    sample its row's weights just after it. If a sample is not finite, no device is pulsed.
    """
    rows, columns = cells.weights.shape
    at_once = max(1, min(len(x), max(SAMPLES, TRAINS_HELD // (rows + columns))))
    seen = np.empty((len(x), columns), np.float32)
    if len(x) > at_once and not (np.isfinite(peaks(x)).all() and np.isfinite(peaks(d)).all()):
        return NOT_FINITE, 0, seen
    trains = Trains(
        rows=np.empty((at_once, rows + WIDTH), np.uint32),  # a pitch of a power of two would thrash the cache
        columns=np.empty((at_once, columns), np.uint32),
        blocks=np.empty((at_once, 1 + columns // WIDTH), np.int32),
    )
    clipped = sent = 0
    for first in range(0, len(x), at_once):
        part = slice(first, first + at_once)
        trains.rows.fill(0)
        trains.columns.fill(0)
        trains.blocks.fill(0)
        clipped += draw(threads, (x[part], d[part], gain, slots, saturate, seed + first, trains))
        if clipped >= NOT_FINITE:
            break
        sent += _update(threads, (response, cells, trains, ~(seed + first), watched[part], seen[part]))
    return clipped, sent, seen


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
    sent = np.zeros(WIDTH, np.int32)
    total = 0
    for line in range(len(rows)):
        row = rows[line]
        if row // run % threads == thread:
            key = long_key(seed, line)
            for block in range(blocks):
                apply(response, cells, sent, counts, line, row, block, key)
            total += _cleared(sent)
    return total


_send = shared(_send_share)


@kernel()
def send(threads: int, *arguments: Any) -> int:
    """``send(threads, response, cells, rows, counts, seed)`` gives each of ``rows`` its line of signed ``counts``.

    It returns the number of pulses.
    """
    return _send(threads, arguments)
