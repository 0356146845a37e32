"""The memristive cell array: many runs shared among threads, or one large run cut into bands of rows.

A *pass* takes up to ``DEPTH`` steps in one sweep down a band, each step a row behind the one before, so that rows stay
in cache. A band holds ``DEPTH`` rows of its neighbours on each side and steps them too, so threads meet once a pass.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.cell_row import ADVANCE, CHECK, FEED, FLUX, MARGIN, PLANES, STATE, sweep_row
from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float32]

DEPTH = 8
FIXED, ZERO_FLUX, PERIODIC = 0, 1, 2
BAND_CELLS = 1 << 14  # a smaller band is not worth a thread
_LOAD, _STORE = -1, -2


class Runs(NamedTuple):
    """Arrays of one size, each with its own template. The last four fields are changed in place."""

    images: Floats  # (images, rows, columns)
    image_of: NDArray[np.int64]  # (runs,)
    constants: Floats  # (runs, CONSTANTS)
    boundary: int
    outside: float  # input and output beyond a FIXED boundary
    until_settled: bool
    state: Floats  # (runs, rows, columns)
    flux: Floats
    steps: NDArray[np.int64]  # (runs,): the most to take, then those taken
    moving: NDArray[np.int64]  # (runs,): cells that had not settled at the last step


@inner(forceinline=True, _nrt=False)
def _close_row(sheet: Floats, row: int, plane: int, width: int, boundary: int, outside: float) -> None:
    left = right = np.float32(outside)
    if boundary != FIXED:
        left, right = sheet[row, plane, MARGIN], sheet[row, plane, MARGIN + width - 1]
    if boundary == PERIODIC:
        left, right = right, left
    sheet[row, plane, MARGIN - 1], sheet[row, plane, MARGIN + width] = left, right


@inner(forceinline=True, _nrt=False)
def _neighbours(row: int, top: int, bottom: int) -> tuple[int, int, int]:
    return max(row - 1, top), row, min(row + 1, bottom)


@inner(_nrt=False)
def _load(sheet: Floats, runs: Runs, run: int, first: int, count: int, top: int, bottom: int) -> None:
    """Fill sheet rows ``top`` to ``bottom``, where row ``DEPTH`` is row ``first`` of the array."""
    _, height, width = runs.state.shape
    image = runs.images[runs.image_of[run]]
    for row in range(top, bottom + 1):
        source = first + row - DEPTH
        beyond = runs.boundary == FIXED and not 0 <= source < height
        source %= height
        for plane in range(PLANES):
            for j in range(0 if beyond else MARGIN + width, sheet.shape[2]):
                sheet[row, plane, np.uint64(j)] = runs.outside
        if not beyond:
            x, flux, u = runs.state[run, source], runs.flux[run, source], image[source]
            for j in range(width):
                sheet[row, STATE, np.uint64(MARGIN + j)] = x[j]
                sheet[row, 0, np.uint64(MARGIN + j)] = min(max(x[j], np.float32(-1)), np.float32(1))
            for j in range(width):
                sheet[row, FLUX, np.uint64(MARGIN + j)] = flux[j]
                sheet[row, 1, np.uint64(MARGIN + j)] = u[j]
            for j in range(MARGIN + width, sheet.shape[2]):
                sheet[row, FLUX, np.uint64(j)] = 0
            for plane in range(2):
                _close_row(sheet, row, plane, width, runs.boundary, runs.outside)
    for row in range(min(top + 1, DEPTH), max(bottom, DEPTH + count)):
        sweep_row(FEED, sheet, runs.constants[run], _neighbours(row, top, bottom), 1, width)


@inner(_nrt=False)
def _store(sheet: Floats, runs: Runs, run: int, first: int, count: int) -> None:
    for row in range(count):
        x, flux = runs.state[run, first + row], runs.flux[run, first + row]
        for j in range(len(x)):
            x[j] = sheet[DEPTH + row, STATE, np.uint64(MARGIN + j)]
            flux[j] = sheet[DEPTH + row, FLUX, np.uint64(MARGIN + j)]


@inner(_nrt=False)
def _work_on_band(band: int, bands: int, sheets: Floats, runs: Runs, run: int, steps: int) -> int:
    """Load a band, store it, or take a pass of ``steps`` and count the cells that still move."""
    _, height, width = runs.state.shape
    sheet, constants, boundary = sheets[band], runs.constants[run], runs.boundary
    first = height * band // bands
    count = height * (band + 1) // bands - first
    open_above, open_below = boundary == PERIODIC or band > 0, boundary == PERIODIC or band < bands - 1
    top = 0 if open_above else DEPTH - (boundary == FIXED)
    bottom = DEPTH + count - 1 + (DEPTH if open_below else boundary == FIXED)
    moving = 0
    if steps == _LOAD:
        _load(sheet, runs, run, first, count, top, bottom)
    elif steps == _STORE:
        _store(sheet, runs, run, first, count)
    else:
        for front in range(1, DEPTH + count + steps - 1):
            for step in range(steps):
                row, later, plane = front - step, steps - 1 - step, step & 1
                if DEPTH - later * open_above <= row < DEPTH + count + later * open_below:
                    if later:
                        sweep_row(ADVANCE, sheet, constants, _neighbours(row, top, bottom), plane, width)
                    else:
                        moving += sweep_row(CHECK, sheet, constants, _neighbours(row, top, bottom), plane, width)
                    _close_row(sheet, row, plane ^ 1, width, boundary, runs.outside)
    return moving


_work_on_bands = shared(_work_on_band)


@inner(_nrt=False)
def _exchange(sheets: Floats, height: int, periodic: bool) -> None:
    """Renew each band's copies of its neighbours' rows."""
    bands = len(sheets)
    for band in range(bands):
        first, last = height * band // bands, height * (band + 1) // bands
        for halo in range(2 * DEPTH):
            row = halo if halo < DEPTH else halo + last - first
            source = first + row - DEPTH
            if periodic or 0 <= source < height:
                source %= height
                owner = ((source + 1) * bands - 1) // height
                for plane in (0, STATE, FLUX):
                    own, copy = sheets[owner, source - height * owner // bands + DEPTH, plane], sheets[band, row, plane]
                    for j in range(len(own)):
                        copy[j] = own[j]


@inner()
def _simulate_share(thread: int, threads: int, bands: int, runs: Runs) -> int:
    total, height, width = runs.state.shape
    pitch = (width + 3 * MARGIN - 1) // MARGIN * MARGIN
    shape = bands, (height + bands - 1) // bands + 2 * DEPTH, PLANES, pitch
    size = shape[0] * shape[1] * PLANES * pitch
    memory = np.empty(size + MARGIN, np.float32)
    aligned = -np.int64(memory.ctypes.data // 4) % MARGIN
    sheets = memory[aligned : aligned + size].reshape(shape)
    for run in range(thread, total, threads):
        _work_on_bands(bands, (sheets, runs, run, np.int64(_LOAD)))
        taken = 0
        while taken < runs.steps[run]:
            if taken:
                _exchange(sheets, height, runs.boundary == PERIODIC)
            steps = min(DEPTH, runs.steps[run] - taken)
            runs.moving[run] = _work_on_bands(bands, (sheets, runs, run, steps))
            taken += steps
            if runs.until_settled and runs.moving[run] == 0:
                break
        runs.steps[run] = taken
        _work_on_bands(bands, (sheets, runs, run, np.int64(_STORE)))
    return 0


_simulate = shared(_simulate_share)


@kernel()
def simulate(threads: int, runs: Any) -> int:
    """Advance every run. Settling is checked each ``DEPTH`` steps, and at the last. Threads never change a bit."""
    total, height, width = runs.state.shape
    bands = max(1, min(threads, height // (2 * DEPTH), height * width // BAND_CELLS))
    if bands > 1 and (total < 2 * threads or height * width > 64 * BAND_CELLS):
        return _simulate(1, (bands, runs))
    return _simulate(min(threads, total), (np.int64(1), runs))


@kernel()
def gather(outputs: Floats, inputs: Floats, first: int, patches: Floats) -> None:
    """Fill the first 18 places of ``patches`` with the neighbourhoods of rows ``first`` on, from padded images."""
    for i in range(len(patches)):
        for j in range(patches.shape[1]):
            for tap in range(9):
                row, column = np.uint64(first + i + tap // 3), np.uint64(j + tap % 3)
                patches[i, j, tap], patches[i, j, 9 + tap] = outputs[row, column], inputs[row, column]
