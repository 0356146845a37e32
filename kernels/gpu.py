"""The fused read in Triton. It follows ``block.py`` operation for operation, and must be launched without FMA fusion.

A 16-bit conductance is two int8 planes, so tensor cores give the very integers that the CPU sums.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from crossbar_sim.kernels import noise
from crossbar_sim.kernels import read as cpu

GOLDEN, SHIFT = tl.constexpr(noise.GOLDEN), tl.constexpr(noise.SHIFT)
MIXERS, LOG2, QUANTILE = tl.constexpr(noise.MIXERS), tl.constexpr(noise.LOG2), tl.constexpr(noise.QUANTILE)
SPLITMIX = tl.constexpr(noise.SPLITMIX)
NOT_FINITE = tl.constexpr(float(cpu.NOT_FINITE))

Tensor: TypeAlias = tl.tensor  # noqa: UP040, as Triton reads its annotations itself


@triton.jit
def _rint(x: Tensor, SMALL: tl.constexpr) -> Tensor:
    """Round half to even, by adding and removing a number whose last bit is worth 1."""
    if SMALL:
        return (x + 12582912.0) - 12582912.0
    else:
        big = tl.where(x < 0, -8388608.0, 8388608.0)
        return (x + big) - big


@triton.jit(do_not_specialize=["count"])
def convert(
    x: Tensor,
    codes: Tensor,
    excess: Tensor,
    scales: Tensor,
    shifts: Tensor,
    count: int,
    channels: int,
    top: float,
    BLOCK: tl.constexpr,
) -> None:
    """The DAC, or a copy if ``top`` is 0. ``excess`` gains what ``read.read`` returns."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < count, 0.0)
    finite = tl.abs(values) <= 3.4028234663852886e38
    first = (tl.program_id(0).to(tl.int64) * BLOCK % channels).to(tl.int32)
    channel = (first + tl.arange(0, BLOCK)) % channels
    levels = tl.where(finite, values, 0.0) * tl.load(scales + channel) - tl.load(shifts + channel, at < count, 0.0)
    clipped = tl.clamp(levels, -top, top)
    lost = tl.where(top > 0, levels - clipped, 0.0)
    total = tl.sum(tl.where(finite, lost * lost, NOT_FINITE))
    tl.atomic_add(excess, total, total > 0)
    rounded = _rint(clipped, False)
    tl.store(codes + at, tl.where(top > 0, rounded, levels).to(codes.dtype.element_ty), at < count)


@triton.jit
def _long_key(seed: Tensor, index: Tensor) -> Tensor:
    z = seed.to(tl.uint64) + (index + 1).to(tl.uint64) * SPLITMIX[0]
    z = (z ^ (z >> 30)) * SPLITMIX[1]
    z = (z ^ (z >> 27)) * SPLITMIX[2]
    return z ^ (z >> 31)


@triton.jit
def _polynomial(x: Tensor, COEFFICIENTS: tl.constexpr) -> Tensor:
    total = x * COEFFICIENTS[5] + COEFFICIENTS[4]
    for power in tl.static_range(4):
        total = total * x + COEFFICIENTS[3 - power]
    return total


@triton.jit
def _normal(key: Tensor, counter: Tensor) -> Tensor:
    bits = (key >> 32).to(tl.uint32) ^ (counter.to(tl.uint32) * GOLDEN)
    bits = (bits ^ (bits >> 16)) * MIXERS[0]
    bits = (bits ^ (bits >> 15) ^ key.to(tl.uint32)) * MIXERS[1]
    bits = bits ^ (bits >> 16)
    tail = ((bits & 0x7FFFFFFF) | 1).to(tl.float32).to(tl.int32, bitcast=True)
    mantissa = ((tail & 0x7FFFFF) | 0x3F800000).to(tl.float32, bitcast=True)
    exponent = -(tail >> 23).to(tl.float32) + (127 + 31 + SHIFT)
    size = _polynomial(tl.sqrt_rn(exponent - _polynomial(mantissa, LOG2)), QUANTILE)
    return tl.where(bits >> 31 == 0, size, -size)


@triton.jit
def _add_products(total: Tensor, x: Tensor, high: Tensor, low: Tensor) -> Tensor:
    return total + tl.dot(x, low, tl.dot(x, high, out_dtype=tl.int32) << 8, out_dtype=tl.int32)


@triton.jit
def _patches(codes: Tensor, starts: Tensor, places: Tensor, k: Tensor, used: Tensor, RUN: tl.constexpr) -> Tensor:
    place = k if places is None else tl.max_contiguous(tl.multiple_of(tl.load(places + k, used, 0), RUN), RUN)
    return tl.load(codes + starts[:, None] + place[None, :], used[None, :], 0)


@triton.jit
def _deviation(variance: Tensor, sigmas: Tensor, output_sigmas: Tensor, at: Tensor) -> Tensor:
    if sigmas is None:
        return tl.load(output_sigmas + at)[None, :]
    elif output_sigmas is None:
        return tl.sqrt_rn(variance) * tl.load(sigmas + at)[None, :]
    else:
        devices, outputs = tl.load(sigmas + at)[None, :], tl.load(output_sigmas + at)[None, :]
        return tl.sqrt_rn(variance * devices * devices + outputs * outputs)


@triton.jit(do_not_specialize=["samples", "patch_count", "pitch", "inl_middle", "seed", "reads"])
def read(
    codes: Tensor,  # zero-padded, channels-last images: int8, int16 or float32
    patches: Tensor,  # where each patch starts in an image
    places: Tensor,  # where each row lies in a patch, or None if the rows lie in order
    curve: Tensor,  # what each code drives its row with, or None
    high: Tensor,  # (terms, columns, rows): the upper bytes, or the whole float matrix
    low: Tensor,  # the lower bytes, or None
    variances: Tensor,  # like ``high``, or None
    row_weights: Tensor,  # (rows,): of the digital sum of the codes, or None
    scales: Tensor,  # this and the next nine are as in ``layout.Packed``
    sigmas: Tensor,
    cancelling: Tensor,
    output_sigmas: Tensor,
    adc_offsets: Tensor,
    inl: Tensor,
    code_weights: Tensor,
    sum_weights: Tensor,
    gains: Tensor,
    offsets: Tensor,
    order: Tensor,  # how many reads after ``reads`` each sample comes, or None if they come in turn
    out: Tensor,  # (samples, columns)
    samples: int,
    patch_count: int,
    pitch: int,
    rows: int,
    columns: int,
    width: int,  # columns of a group
    channels: int,  # of a group
    passes: int,
    table_pitch: int,  # of the tables that have a row for each pass or tile
    top: float,
    inl_middle: int,  # the entry of ``inl`` for code 0
    entries_per_code: float,
    dac_top: int,
    seed: int,
    reads: int,
    TILE: tl.constexpr,  # rows of a tile
    BITS: tl.constexpr,  # of a serial input, or 0
    RUN: tl.constexpr,  # rows come in aligned runs of this many neighbours in memory
    M: tl.constexpr,
    N: tl.constexpr,
    K: tl.constexpr,
) -> None:
    """Read ``M`` samples through ``N`` columns of one group."""
    across = tl.cdiv(width, N)
    block, part = tl.program_id(0) // (across * (columns // width)), tl.program_id(0) % (across * (columns // width))
    group, inside = part // across, part % across * N + tl.arange(0, N)
    sample = block.to(tl.int64) * M + tl.arange(0, M)
    # Lanes beyond the edges repeat the last sample or column, so that only the rows need a mask.
    m, n = tl.minimum(sample, samples - 1), group * width + tl.minimum(inside, width - 1)
    starts = tl.multiple_of(m // patch_count * pitch + tl.load(patches + m % patch_count) + group * channels, RUN)
    serial: tl.constexpr = BITS if BITS else 1
    tiles = tl.cdiv(rows, TILE)

    total = tl.zeros((M, N), tl.float32)
    for number in range(passes):
        first = number // serial % tiles * TILE
        end = tl.multiple_of(tl.minimum(first + TILE, rows), RUN)
        lines = (number // serial // tiles * columns + n).to(tl.int64) * rows
        current = tl.zeros((M, N), tl.float32 if low is None else tl.int32)
        variance = tl.zeros((M, N), tl.float32)
        linear = tl.zeros((M, N), tl.float32)
        for step in range(0, TILE, K):
            k = first + step + tl.arange(0, K)
            used, entries = k < end, lines[None, :] + k[:, None]
            x = _patches(codes, starts, places, k, used, RUN)
            if curve is not None:
                x = tl.load(curve + x.to(tl.int32) + dac_top)
            if BITS:
                x = (((tl.abs(x.to(tl.int32)) >> number % serial) & 1) * tl.where(x > 0, 1, -1)).to(x.dtype)
            g = tl.load(high + entries, used[:, None], 0)
            if low is None:
                current = tl.dot(x, g, current, input_precision="ieee")
            else:
                g_low, x_low = tl.load(low + entries, used[:, None], 0), x.to(tl.int8)
                current = _add_products(current, x_low, g, g_low)
                if x.dtype == tl.int16:
                    current += _add_products(tl.zeros((M, N), tl.int32), ((x - x_low) >> 8).to(tl.int8), g, g_low) << 8
            if variances is not None:
                each = tl.load(variances + entries, used[:, None], 0)
                variance = tl.dot(x.to(each.dtype) * x.to(each.dtype), each, variance, input_precision="ieee")
                if cancelling is not None:
                    linear = tl.dot(x.to(each.dtype), each, linear, input_precision="ieee")

        at = number * table_pitch + n
        level = current.to(tl.float32) * tl.load(scales + at)[None, :]
        if cancelling is not None:
            variance = tl.maximum(variance - linear * tl.load(cancelling + at)[None, :] * linear, 0.0)
        if sigmas is not None or output_sigmas is not None:
            turn = m if order is None else tl.load(order + m)
            draws = _normal(_long_key(seed, reads + turn)[:, None], (number * columns + n)[None, :])
            level += _deviation(variance, sigmas, output_sigmas, at) * draws
        if adc_offsets is not None:
            level += tl.load(adc_offsets + at)[None, :]
        if inl is not None:
            level = tl.clamp(level, -top, top)
            level -= tl.load(inl + inl_middle + _rint(level * entries_per_code, True).to(tl.int32))
        code = _rint(tl.clamp(level, -top, top), low is not None)
        if low is None:
            code = tl.where(top > 0, code, level)
        total += code * tl.load(code_weights + at)[None, :]

    if sum_weights is not None:
        for top_row in range(0, rows, TILE):
            summed = tl.zeros((M,), tl.float32 if low is None else tl.int32)
            for part_row in range(0, TILE, K):
                row = top_row + part_row + tl.arange(0, K)
                in_tile = row < tl.minimum(top_row + TILE, rows)
                plain = _patches(codes, starts, places, row, in_tile, RUN).to(summed.dtype)
                summed += tl.sum(plain * tl.load(row_weights + row, in_tile, 0).to(summed.dtype)[None, :], 1)
            total += summed.to(tl.float32)[:, None] * tl.load(sum_weights + top_row // TILE * table_pitch + n)[None, :]

    result = total * tl.load(gains + n)[None, :] + tl.load(offsets + n)[None, :]
    column = group * width + inside
    tl.store(out + sample[:, None] * columns + column[None, :], result, (sample < samples)[:, None] & (inside < width))
