"""The fused read: DAC, tile products, read noise, ADC, digital sum and rescale, shared among threads.

A sample is one patch of one image. Each thread converts the stretch of input that a run of its samples needs, and
blocks gather their patches straight from those codes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels.block import read_block
from crossbar_sim.kernels.compiling import inner, kernel
from crossbar_sim.kernels.dac import drive
from crossbar_sim.kernels.layout import Gather, Packed
from crossbar_sim.kernels.noise import long_key
from crossbar_sim.kernels.target import SAMPLES, VECTORS
from crossbar_sim.kernels.telegraph import Traps, own_states, shifts
from crossbar_sim.kernels.threads import shared

STRETCH = 1 << 16  # codes converted at a time: they stay in the second-level cache
BATCH = 16 * SAMPLES  # samples that pass through a panel before the next panel is loaded
NOT_FINITE = 1 << 50  # the least that ``read`` returns for an input that holds NaN or infinity


class Job(NamedTuple):
    """A run of samples, converted and ready for ``read_block``."""

    codes: NDArray
    squares: NDArray  # of the codes, for read noise
    plane: int  # from the codes of one bit of a serial input to those of the next
    shifts: NDArray[np.float32] | None  # (samples, passes, columns + LANES): telegraph noise in the summed products
    starts: NDArray[np.int64]  # where each sample's patch starts in the codes
    seed: int | None  # None leaves read noise out of the compiled block
    keys: NDArray[np.uint64]  # each sample's noise stream
    steps: NDArray[np.int64]
    out: NDArray[np.float32]


@inner()
def _multiply(job: Job, packed: Packed, first_panel: int, last_panel: int) -> None:
    for first in range(0, len(job.starts), BATCH):
        last = min(first + BATCH, len(job.starts))
        whole = last - (last - first) % SAMPLES
        for panel in range(first_panel, last_panel):
            vector, size = packed.panels[panel]["vector"], packed.panels[panel]["count"]
            for sample in range(first, whole, SAMPLES):
                if VECTORS == 4 and size == 4:
                    read_block(SAMPLES, VECTORS, sample, vector, job, packed)
                elif size == 2:
                    read_block(SAMPLES, 2, sample, vector, job, packed)
                else:
                    read_block(SAMPLES, 1, sample, vector, job, packed)
            for sample in range(whole, last):
                for pair in range(vector, vector + size - 1, 2):
                    read_block(1, 2, sample, pair, job, packed)
                if size == 1:
                    read_block(1, 1, sample, vector, job, packed)


@inner()
def _read_share(
    thread: int,
    threads: int,
    x: NDArray[np.float32],
    gather: Gather,
    packed: Packed,
    seed: int | None,
    traps: Traps | None,
    reads: int,
    order: NDArray[np.int64],
    out: NDArray[np.float32],
) -> int:
    samples, patches, panels = len(out), len(gather.patches), len(packed.panels)
    across = 1  # threads that share the same samples and split the columns
    while traps is None and threads % (2 * across) == 0 and samples * across < BATCH * threads and panels >= 4 * across:
        across *= 2
    down = threads // across
    part = thread % across  # of the columns
    blocks = (samples + SAMPLES - 1) // SAMPLES
    begin = blocks * (thread // across) // down * SAMPLES
    end = min(samples, blocks * (thread // across + 1) // down * SAMPLES)
    stride = BATCH * min(64, 1 + max(STRETCH, 2 * gather.reach * (patches > 1)) * patches // (gather.pitch * BATCH))

    excess = 0.0
    states = own_states(traps)
    for first in range(begin, end, stride):
        count = min(stride, end - first)
        starts = np.empty(count + 1, np.int64)
        image, patch = first // patches, first % patches
        low = image * gather.pitch + gather.patches[patch]
        for i in range(count + 1):
            starts[i] = image * gather.pitch + gather.patches[patch] - low
            image, patch = (image, patch + 1) if patch + 1 < patches else (image + 1, 0)
        # Reaching the next sample's start checks even those inputs that no patch reads.
        size = max(starts[count - 1] + gather.reach, starts[count])
        codes, plane, clipped = drive(x, gather, packed, low, size)
        excess += clipped

        squares = codes
        keys = np.empty(count, np.uint64)
        if seed is not None:
            if len(packed.variances):
                squares = np.empty(len(codes), codes.dtype)
                for i in range(len(codes)):
                    squares[i] = codes[i] * codes[i]
            for i in range(count):
                keys[i] = long_key(seed, reads + (order[first + i] if len(order) else first + i))
        clock = (reads if len(order) else reads + first), order[first : first + count]
        moved = shifts(traps, states, codes, plane, starts[:count], gather.steps, packed, clock)
        job = Job(
            codes=codes,
            squares=squares,
            plane=plane,
            shifts=moved,
            starts=starts[:count],
            seed=seed,
            keys=keys,
            steps=gather.steps,
            out=out[first:],
        )
        _multiply(job, packed, panels * part // across, panels * (part + 1) // across)
    return int(excess) if excess < NOT_FINITE else NOT_FINITE


_read = shared(_read_share)


@kernel()
def read(threads: int, *arguments: Any) -> int:
    """``read(threads, x, gather, packed, seed, traps, reads, order, out)`` fills ``out``.

    ``x`` is (images, 1, lines, pixels * channels) or (images, channels, lines, pixels), and ``out`` is
    (images * patches, columns). Sample ``i`` draws its noise as read ``reads + order[i]``, or as ``reads + i`` if
    ``order`` is empty. A ``seed`` of None means no noise.

    It returns about the sum of the squares of what the DAC clipped off, in codes; or else ``NOT_FINITE`` or more.
    """
    return _read(threads, arguments)
