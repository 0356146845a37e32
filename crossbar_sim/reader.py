"""Feeds inputs to the read kernel."""

import copy
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import checks
from crossbar_sim.converters import IDEAL, Converter
from crossbar_sim.convolution import Convolution
from crossbar_sim.kernels import layout
from crossbar_sim.kernels.read import read
from crossbar_sim.kernels.threads import launch
from crossbar_sim.packing import Packing, Term

Floats = NDArray[np.float32]

CHUNK = 1 << 20  # outputs held at a time while measuring
PARALLEL_PRODUCTS = 1 << 17  # below this, waking a thread costs more than it saves


class Reader:
    """``gains * (sum over terms and tiles of weight * adc(dac(x) @ matrix + noise) - less * sum of dac(x)) + offsets``.

    ``telegraph`` is the seed, rate and duty of the terms' traps.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        convolution: Convolution,
        tile_rows: int,
        dac: Converter = IDEAL,
        *,
        gains: ArrayLike = 1.0,
        offsets: ArrayLike = 0.0,
        less: float = 0.0,
        telegraph: tuple[int, float, float] | None = None,
    ) -> None:
        packing = Packing(terms, convolution, tile_rows, IDEAL if dac.curve else dac)  # a curve is applied beforehand
        self.convolution, self.channels, self.outputs, self.dac = convolution, packing.channels, packing.outputs, dac
        self.packed, self.traps = packing.packed(gains, offsets), packing.traps(*telegraph) if telegraph else None
        self.terms, self.rows, self.noisy = len(terms), packing.plan.rows, terms[0].variances is not None
        self.tile_rows = packing.tile_rows
        self.products = terms[0].matrix.size * len(terms) * packing.shape[2]
        self.sums: tuple[Reader, Floats] | None = None
        if less:
            ones = Term(np.ones((len(terms[0].matrix), convolution.groups), np.float32))
            factors = np.full(self.outputs, np.multiply(gains, less), np.float32).reshape(convolution.groups, -1)
            self.sums = Reader([ones], convolution, tile_rows, dac._replace(serial=False, curve=None)), factors
        self._gathers: dict[tuple[int, ...], tuple[layout.Gather, tuple[int, ...]]] = {}

    @classmethod
    def exact(cls, matrix: Floats, convolution: Convolution) -> "Reader":
        """``x @ matrix`` in float."""
        return cls([Term(matrix)], convolution, 128)  # short sums keep float32 accurate

    def chunks(self, x: NDArray) -> Iterator[NDArray]:
        """``x`` in parts whose outputs are small."""
        outputs = self.count(x.shape) * self.outputs
        if outputs:
            images = x.reshape(-1, *x.shape[-len(self.convolution.kernel) - 1 :])
            yield from np.array_split(images, min(len(images), 1 + outputs // CHUNK))

    def currents(self, x: NDArray) -> Iterator[tuple[int, Floats]]:
        """For each part of ``x`` and each pass: the index of its term, and its output alone, unweighted."""
        single, passes, scales = copy.copy(self), self.packed.passes, self.packed.scales.copy()
        single.sums, scales[:, 1] = None, 1
        for chunk in self.chunks(x):
            for at in range(len(passes)):
                single.packed = self.packed._replace(passes=passes[at : at + 1], scales=scales[at : at + 1])
                yield at * self.terms // len(passes), single(chunk)

    def count(self, shape: tuple[int, ...]) -> int:
        """The reads that an input of ``shape`` takes: one for each patch."""
        batch, size = self.convolution.split(shape, self.channels)
        return math.prod(batch) * len(self.gather(size)[0].patches)

    def gather(self, size: tuple[int, ...]) -> tuple[layout.Gather, tuple[int, ...]]:
        """Where the patches of an input of ``size`` lie, and the size of the output."""
        found = self._gathers.get(size)
        if found is None:
            found = self.convolution.gather(size, self.channels, self.rows[:, 0])
            self._gathers = {size: found}
        return found

    def __call__(self, x: NDArray, seed: int = 0, reads: int = 0) -> Floats:
        """Read ``x``, (..., *size, channels). Its first patch draws its noise as read number ``reads``."""
        batch, size = self.convolution.split(x.shape, self.channels)
        gather, output = self.gather(size)
        images, lines = math.prod(batch), len(gather.lines)
        out = np.empty((images * len(gather.patches), self.outputs), np.float32)
        if images:
            drive = self._drive(x)
            planar = np.moveaxis(drive, -1, len(batch)) if size and not drive.flags.c_contiguous else None
            if planar is not None and planar.flags.c_contiguous:
                flat = _floats(planar).reshape(images, self.channels, lines, -1)
            else:
                flat = _floats(drive).reshape(images, 1, lines, -1)
            arguments = flat, gather, self.packed, seed if self.noisy else None, self.traps, reads, out
            if launch(read, *arguments, parallel=(len(out) + 3) * self.products > PARALLEL_PRODUCTS):
                checks.finite("the input", x, np.float32)
            if self.sums:
                summing, factors = self.sums
                out.reshape(len(out), *factors.shape)[:] -= summing(x).reshape(len(out), -1, 1) * factors
        return out.reshape(*batch, *output, self.outputs)

    def _drive(self, x: NDArray) -> NDArray:
        dac = self.dac
        if dac.curve:
            return dac.curve(dac.codes(checks.finite("the input", x, np.float32)) / np.float32(dac.top)) * dac.limit
        return x if dac.gains is None else x * dac.gains


def _floats(x: NDArray) -> Floats:
    """``x`` as the one kind of array that the kernel is compiled for."""
    if x.dtype == np.float32 and x.flags.carray:
        return x
    with np.errstate(over="ignore"):
        return x.astype(np.float32, order="C")
