"""Stochastic pulse trains for the lines of an array, and the largest size in each vector, which they start from."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.noise import long_key, stream_key, uniform
from crossbar_sim.kernels.pulse_block import SLOTS, WIDTH
from crossbar_sim.kernels.threads import shared

Floats = NDArray[np.float32]

FIRES = np.uint32(2**SLOTS - 1)  # the bits of a train that are its slots
NOT_FINITE = 1 << 32  # the least that ``draw`` returns if a sample holds NaN or infinity
TINY = np.float32(1e-30)  # a vector that is smaller counts as 0, since its reciprocal could overflow


class Trains(NamedTuple):
    """A train for each line in each sample. Columns are padded to whole blocks, and rows by any amount."""

    rows: NDArray[np.uint32]  # (samples, rows)
    columns: NDArray[np.uint32]  # (samples, columns)
    blocks: NDArray[np.int32]  # (samples, 1 + blocks): how many blocks have a column that fires, and then which


@inner(_nrt=False)
def _peak(values: Floats, sample: int) -> np.float32:
    """The largest size in a row, or NaN if it has one. Compared as integers, sizes keep their order and NaN wins."""
    largest = np.int32(0)
    for i in range(values.shape[1]):
        largest = max(largest, np.int32(np.float32(values[sample, i]).view(np.int32) & np.int32(0x7FFFFFFF)))
    return np.int32(largest).view(np.float32)


@kernel()
def peaks(values: Floats) -> Floats:
    """The largest size in each row."""
    found = np.empty(len(values), np.float32)
    for sample in range(len(values)):
        found[sample] = _peak(values, sample)
    return found


@kernel()
def normalised(values: Floats) -> tuple[Floats, Floats]:
    """Each row over its largest size, and those sizes."""
    sizes = peaks(values)
    scaled = np.empty(values.shape, np.float32)
    for sample in range(len(values)):
        factor = np.float32(0) if sizes[sample] < TINY else np.float32(1) / sizes[sample]
        for i in range(values.shape[1]):
            scaled[sample, i] = values[sample, i] * factor
    return scaled, sizes


@kernel()
def rescale(values: Floats, sizes: Floats, gain: float) -> None:
    """Multiply each row by its size and by ``gain``."""
    for sample in range(len(values)):
        factor = np.float32(sizes[sample] * gain)
        for i in range(values.shape[1]):
            values[sample, i] *= factor


@inner(_nrt=False)
def _fire(values: Floats, sample: int, chance: np.float32, slots: int, seed: np.uint64, out: NDArray) -> None:
    """Let each line fire in each slot, with a probability of ``chance`` times its size."""
    lines = values.shape[1]
    for i in range(lines):
        out[sample, i] = np.float32(values[sample, i]).view(np.uint32) & ~FIRES
    for slot in range(slots):
        key, bit = stream_key(seed, slot), np.uint32(1 << slot)
        for i in range(lines):
            out[sample, i] |= bit if uniform(key, i) < abs(values[sample, i]) * chance else np.uint32(0)


@inner(_nrt=False)
def _list_blocks(trains: Trains, sample: int) -> int:
    count = 0
    for block in range(trains.columns.shape[1] // WIDTH):
        fired = np.uint32(0)
        for lane in range(WIDTH):
            fired |= trains.columns[sample, np.uint64(block * WIDTH + lane)]
        trains.blocks[sample, 1 + count] = block
        count += fired & FIRES != 0
    trains.blocks[sample, 0] = count
    return count


@inner(_nrt=False)
def _draw_share(
    thread: int, threads: int, x: Floats, d: Floats, gain: float, most: int, saturate: bool, seed: int, trains: Trains
) -> int:
    clipped = 0
    for sample in range(len(x) * thread // threads, len(x) * (thread + 1) // threads):
        top_x, top_d = _peak(x, sample), _peak(d, sample)
        if not (math.isfinite(top_x) and math.isfinite(top_d)):
            return NOT_FINITE
        wanted = float(gain * top_x * top_d)  # pulses, for the device that is to move most
        if wanted > 0 and min(top_x, top_d) >= TINY:
            clipped += wanted > most
            slots = math.ceil(min(wanted, most))
            chance = math.sqrt(min(wanted / slots, 1.0))
            excess = min(wanted / slots, 1e6) if saturate and wanted > slots else 1.0
            _fire(d, sample, np.float32(excess * chance / top_d), slots, long_key(seed, 2 * sample), trains.columns)
            if _list_blocks(trains, sample):
                _fire(x, sample, np.float32(chance / top_x), slots, long_key(seed, 2 * sample + 1), trains.rows)
    return clipped


draw = shared(_draw_share)
"""``draw(threads, (x, d, gain, most, saturate, seed, trains))``, in a kernel, fills ``trains``, which must be zeros.

Row i and column j then fire together ``gain * |x[i] * d[j]|`` times on average, in as few slots as that needs. It
returns how many samples would have needed over ``most`` slots, or else ``NOT_FINITE`` or more.
Such a sample is scaled down as a whole or, with ``saturate``, only in the columns that would fire too often.
"""
