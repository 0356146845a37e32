"""Packs a matrix with its converters for the read kernel, and feeds it inputs."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import checks
from crossbar_sim.convolution import Convolution
from crossbar_sim.kernels import layout
from crossbar_sim.kernels.read import read
from crossbar_sim.kernels.target import LANES
from crossbar_sim.kernels.threads import launch

Floats = NDArray[np.float32]

FIXED_POINT = 127 * 256 + 127  # the largest weight code: it also splits into two signed bytes
INT32 = 2**31 - 1
CHUNK = 1 << 20  # outputs held at a time while measuring
PARALLEL_PRODUCTS = 1 << 17  # below this, waking a thread costs more than it saves


class Converter(NamedTuple):
    """A signed converter with codes from ``-top`` to ``top``, where ``top`` stands for ``limit``. 0 codes is ideal."""

    top: int = 0
    limit: float = 1.0
    gains: Floats | None = None  # digital factors on the channels, before conversion

    @classmethod
    def of(cls, bits: int | None, limit: float) -> "Converter":
        return cls() if bits is None else cls(2 ** (bits - 1) - 1, limit)

    @property
    def scale(self) -> float:
        """Codes per unit."""
        return self.top / self.limit if self.top else 1.0

    def clipped(self, values: NDArray) -> int:
        """How many of ``values``, (..., channels), would round to a code beyond the last."""
        scaled = values if self.gains is None else values * self.gains
        return int(np.count_nonzero(np.abs(scaled) > (self.top + 0.5) / self.scale)) if self.top else 0


IDEAL = Converter()


class Reader:
    """``gains * (sum over tiles of adc(dac(x) @ matrix + noise)) + offsets``.

    ``variances`` are those of the matrix's entries from read to read.
    """

    def __init__(
        self,
        matrix: Floats,
        convolution: Convolution,
        tile_rows: int,
        dac: Converter = IDEAL,
        adc: Converter = IDEAL,
        *,
        gains: ArrayLike = 1.0,
        offsets: ArrayLike = 0.0,
        variances: Floats | None = None,
    ) -> None:
        inputs, self.outputs = matrix.shape
        self.convolution, self.channels, self.products = convolution, convolution.channels(matrix.shape), matrix.size
        self.noisy, self.input_gains = variances is not None, dac.gains
        tile_rows = min(tile_rows, inputs)
        integer = (
            0 < dac.top < (128 if self.noisy else 2**15)  # noise needs the squares of the codes in int16 too
            and 0 < adc.top < 2**11
            and tile_rows * dac.top * FIXED_POINT <= INT32
        )
        plan = layout.plan(
            (inputs, self.outputs),
            tile_rows=tile_rows,
            run=convolution.run(self.channels),
            groups=convolution.groups,
            group_channels=self.channels // convolution.groups,
            pair=2 if integer else 1,
        )
        unit = (max(float(matrix.max()), -float(matrix.min())) or 1.0) / FIXED_POINT if integer else 1.0
        weights = layout.pack(_fixed(matrix * np.float32(1 / unit)) if integer else matrix, plan)
        packed_variances, sigmas = weights[:0], np.zeros((1, self.outputs))
        if variances is not None:
            ones = np.ones((len(plan.tile_steps) - 1, self.outputs))
            entries, units = _fixed_variances(variances, tile_rows, dac.top) if integer else (variances, ones)
            packed_variances, sigmas = layout.pack(entries, plan), np.sqrt(units) * adc.scale / dac.scale

        def by_column(values: ArrayLike, rows: int = 1) -> Floats:
            padded = np.zeros((rows, self.outputs + LANES), np.float32)
            padded[:, : self.outputs] = values
            return padded.ravel()

        self.rows = plan.rows[:, 0]
        self.packed = layout.Packed(
            weights,
            packed_variances,
            by_column(sigmas, len(sigmas)),
            by_column(np.divide(gains, adc.scale, dtype=np.float64)),
            by_column(offsets),
            plan.tile_steps,
            plan.vectors,
            plan.panels,
            dac.scale,
            float(dac.top),
            unit * adc.scale / dac.scale,
            float(adc.top),
        )
        self._gathers: dict[tuple[int, ...], tuple[layout.Gather, tuple[int, ...]]] = {}

    def chunks(self, x: NDArray) -> Iterator[NDArray]:
        """``x`` in parts whose outputs are small."""
        outputs = self.count(x) * self.outputs
        if outputs:
            images = x.reshape(-1, *x.shape[-len(self.convolution.kernel) - 1 :])
            yield from np.array_split(images, min(len(images), 1 + outputs // CHUNK))

    def currents(self, x: NDArray) -> Iterator[Floats]:
        """The output of each row of tiles alone, for each part of ``x``."""
        single = copy.copy(self)
        for chunk in self.chunks(x):
            for tile in range(len(self.packed.tile_steps) - 1):
                single.packed = self.packed._replace(tile_steps=self.packed.tile_steps[tile : tile + 2])
                yield single(chunk)

    def count(self, x: NDArray) -> int:
        """The reads that ``x`` takes: one for each patch."""
        batch, size = self.convolution.split(x.shape, self.channels)
        return math.prod(batch) * len(self._gather(size)[0].patches)

    def __call__(self, x: NDArray, seed: int = 0, reads: int = 0) -> Floats:
        """Read ``x``, (..., *size, channels). Its first patch draws its noise as read number ``reads``."""
        batch, size = self.convolution.split(x.shape, self.channels)
        gather, output = self._gather(size)
        images, lines = math.prod(batch), len(gather.lines)
        out = np.empty((images * len(gather.patches), self.outputs), np.float32)
        if images:
            if self.input_gains is not None:
                x = x * self.input_gains
            if size and not x.flags.c_contiguous and (planar := np.moveaxis(x, -1, len(batch))).flags.c_contiguous:
                flat = _floats(planar).reshape(images, self.channels, lines, -1)
            else:
                flat = _floats(x).reshape(images, 1, lines, -1)
            parallel = (len(out) + 3) * self.products > PARALLEL_PRODUCTS
            if launch(read, flat, gather, self.packed, seed if self.noisy else None, reads, out, parallel=parallel):
                checks.finite("the input", x, np.float32)
        return out.reshape(*batch, *output, self.outputs)

    def _gather(self, size: tuple[int, ...]) -> tuple[layout.Gather, tuple[int, ...]]:
        found = self._gathers.get(size)
        if found is None:
            found = self.convolution.gather(size, self.channels, self.rows)
            self._gathers = {size: found}
        return found


def _floats(x: NDArray) -> Floats:
    """``x`` as the one kind of array that the kernel is compiled for."""
    if x.dtype == np.float32 and x.flags.carray:
        return x
    with np.errstate(over="ignore"):
        return x.astype(np.float32, order="C")


def _fixed(scaled: Floats) -> NDArray[np.int16]:
    return np.rint(scaled, out=scaled).astype(np.int16)


def _fixed_variances(variances: Floats, tile_rows: int, top: int) -> tuple[NDArray[np.int16], NDArray[np.float64]]:
    """Variances in fixed point, with the finest unit for each tile column at which its sum cannot overflow."""
    codes, units = np.empty(variances.shape, np.int16), []
    budget = INT32 // top**2 - tile_rows  # less what rounding can add
    for first in range(0, len(variances), tile_rows):
        tile = variances[first : first + tile_rows]
        unit = np.maximum(tile.sum(axis=0, dtype=np.float64) / budget, tile.max(axis=0) / FIXED_POINT)
        units.append(np.maximum(unit, 1e-30))
        codes[first : first + tile_rows] = _fixed(tile / units[-1].astype(np.float32))
    return codes, np.array(units)
