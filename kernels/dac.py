"""The DAC: from float images to the zero-padded, channels-last codes that blocks gather their patches from."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from crossbar_sim.kernels.compiling import inner
from crossbar_sim.kernels.lanes import F32, I16, I32, ROUNDER, Lanes, each_vector, each_width, prefetch
from crossbar_sim.kernels.layout import Gather, Packed
from crossbar_sim.kernels.target import LANES

AHEAD = 1024  # inputs, from the one being converted to the one being fetched
RUN = 256  # pixels of a plane converted at a time


@intrinsic
def _codes(typing: Any, x: Any, scales: Any, shifts: Any, codes: Any, places: Any, top: Any) -> Any:
    """Convert a run of inputs. Returns the sum of the squares of what was clipped off, in codes, or NaN for NaN.

    ``places`` is where the run starts in ``x``, in ``scales`` and ``shifts``, and in ``codes``; then the step in
    ``scales`` and ``shifts``, which is 0 or 1; and then its length.
    """

    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        *arrays, places, top = values
        in_x, in_scales, in_codes, step, count = cgutils.unpack_tuple(b, places)
        source, factors, centres, target = (
            b.gep(context.make_array(kind)(context, b, array).data, [start])
            for kind, array, start in zip(signature.args, arrays, (in_x, in_scales, in_scales, in_codes), strict=False)
        )
        excess = cgutils.alloca_once(b, F32)
        ideal = b.fcmp_ordered("==", top, top.type(0))

        for lanes in each_width(b, count):
            high = Lanes(b, b.fptrunc(top, F32)).spread(lanes)
            squares = cgutils.alloca_once_value(b, ir.VectorType(F32, lanes)(None))
            with each_vector(b, count, lanes) as at:
                prefetch(b, b.gep(source, [b.add(at, at.type(AHEAD))]))
                value = Lanes.load(b, b.gep(source, [at]), F32, lanes)
                factor, shift = (Lanes.load(b, b.gep(one, [b.mul(at, step)]), F32, lanes) for one in (factors, centres))
                level = value * factor - shift
                clipped = level.clip(high * -1.0, high)
                if codes.dtype == types.int16:
                    code = b.trunc((clipped + ROUNDER).view(I32).value, ir.VectorType(I16, lanes))
                else:
                    code = b.select(ideal, level.value, clipped.call("rint").value)
                    clipped = Lanes(b, b.select(ideal, level.value, clipped.value))
                lost = level - clipped
                b.store(b.fadd(b.load(squares), (lost * lost).value), squares)
                Lanes(b, code).store(b.gep(target, [at]))
            b.store(Lanes(b, b.load(squares)).total().value, excess)
        return b.load(excess)

    return types.float32(x, scales, shifts, codes, types.UniTuple(types.int64, 5), types.float64), emit


@inner()
def _interleaved(x: NDArray, gather: Gather, packed: Packed, low: int, high: int, codes: NDArray) -> float:
    images, _, lines, length = x.shape
    scales = packed.dac_scales
    excess = 0.0
    if not gather.padded:  # then the codes lie as the input does
        images, lines, length = 1, 1, x.size
    for image in range(low // gather.pitch if gather.padded else 0, min(images, (high - 1) // gather.pitch + 1)):
        for line in range(lines):
            start = image * gather.pitch + gather.lines[line] - low
            at = (image * lines + line) * length
            first, last = max(0, -start), min(length, high - low - start)
            while first < last:
                count = min(len(scales), last - first)
                excess += _codes(
                    x, scales, packed.dac_shifts, codes, (at + first, 0, start + first, 1, count), packed.dac_top
                )
                first += count
    return excess


@inner()
def _planar(x: NDArray, gather: Gather, packed: Packed, low: int, high: int, codes: NDArray) -> float:
    images, planes, lines, length = x.shape
    scales = np.empty(planes * LANES, np.float32)
    shifts = np.zeros(planes * LANES, np.float32)
    run = np.empty(RUN, codes.dtype)
    excess = 0.0
    for i in range(len(scales)):
        scales[i] = packed.dac_scales[i // LANES]
    for image in range(low // gather.pitch, min(images, (high - 1) // gather.pitch + 1)):
        for line in range(lines):
            start = image * gather.pitch + gather.lines[line] - low
            first, last = max(0, -start) // planes, min(length, (high - low - start) // planes)
            while first < last:
                count = min(RUN, last - first)
                for plane in range(planes):
                    at = ((image * planes + plane) * lines + line) * length + first
                    excess += _codes(x, scales, shifts, run, (at, plane * LANES, 0, 0, count), packed.dac_top)
                    for i in range(count):
                        codes[np.uint64(start + (first + i) * planes + plane)] = run[i]
                first += count
    return excess


@inner()
def drive(x: NDArray[np.float32], gather: Gather, packed: Packed, low: int, size: int) -> tuple[NDArray, int, float]:
    """The codes of ``size`` places of the padded images from ``low`` on, the length of a plane, and what was clipped.

    The last plane holds the DAC's codes. Before it come their bits, if they are serial, or their points on the curve.
    """
    plane = size + LANES  # an unpaired row's step, or a part-filled vector of channels, reads further
    codes = np.empty(plane * (packed.code_plane + 1), packed.weights.dtype)
    dac_codes = codes[plane * packed.code_plane :]
    for i in range(0 if gather.padded else size, plane):
        dac_codes[np.uint64(i)] = 0
    if x.shape[1] == 1:
        excess = _interleaved(x, gather, packed, low, low + size, dac_codes)
    else:
        excess = _planar(x, gather, packed, low, low + size, dac_codes)
    for bit in range(packed.serial_bits):
        for i in range(size):
            code = np.int32(dac_codes[i])
            codes[np.uint64(bit * plane + i)] = (abs(code) >> bit & 1) * (1 if code > 0 else -1)
    if codes.itemsize == 4 and len(packed.curve):
        curve, top = packed.curve, np.int32(packed.dac_top)
        for i in range(size):
            codes[i] = curve[np.uint32(np.int32(dac_codes[i]) + top)]
    return codes, plane, excess
