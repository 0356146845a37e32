"""Packing matrices, their converters and their noise into the tables of the read kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.converters import IDEAL, Converter
from crossbar_sim.convolution import Convolution
from crossbar_sim.kernels import layout
from crossbar_sim.kernels.target import LANES
from crossbar_sim.kernels.telegraph import Traps

Floats = NDArray[np.float32]

FIXED_POINT = 127 * 256 + 127  # the largest weight code: it also splits into two signed bytes
INT32 = 2**31 - 1
RUN = 1024  # inputs that the DAC converts in one loop, at least


class Term(NamedTuple):
    """A matrix whose tile columns each have an ADC, and the weight of their codes in the digital sum."""

    matrix: Floats
    adc: Converter = IDEAL
    weight: float = 1.0
    variances: Floats | None = None  # of the entries, from read to read
    traps: tuple[NDArray[np.int64], Floats] | None = None  # flat indices of entries, and what a filled trap adds


class Packing:
    """The tables for ``gains * (sum over terms and tiles of weight * adc(dac(x) @ matrix + noise)) + offsets``."""

    def __init__(self, terms: Sequence[Term], convolution: Convolution, tile_rows: int, dac: Converter) -> None:
        self.terms, self.convolution, self.dac = terms, convolution, dac
        inputs, self.outputs = shape = terms[0].matrix.shape
        self.tile_rows, self.channels = min(tile_rows, inputs), convolution.channels(shape)
        self.drive = 1 if dac.serial else dac.top  # the largest code on a row
        self.integer = (
            0 < dac.top < 2**14
            and dac.curve is None
            and (terms[0].variances is None or self.drive < 128)  # noise needs the squares of the codes in int16 too
            and 0 < terms[0].adc.top < 2**11
            and self.tile_rows * self.drive * FIXED_POINT <= INT32
        )
        self.plan = layout.plan(
            (inputs, self.outputs),
            tile_rows=self.tile_rows,
            run=convolution.run(self.channels),
            groups=convolution.groups,
            group_channels=self.channels // convolution.groups,
            pair=2 if self.integer else 1,
        )
        self.units = [_peak(term.matrix) / FIXED_POINT if self.integer else 1.0 for term in terms]
        self.shape = len(terms), len(self.plan.tile_steps) - 1, dac.serial_bits or 1  # of the passes

    def packed(self, gains: ArrayLike, offsets: ArrayLike, less: float) -> layout.Packed:
        """``less`` is taken off every entry of the summed terms, digitally."""
        terms, dac, plan = self.terms, self.dac, self.plan
        weights = layout.pack([self._entries(t.matrix, unit) for t, unit in zip(terms, self.units, strict=True)], plan)
        term, tile, bit = np.indices(self.shape).reshape(3, -1)
        passes = plan.tile_steps[tile], plan.tile_steps[tile + 1], term * (weights.size // len(terms)), bit

        adc_scales = np.array([one.adc.scale for one in terms])
        per_product = adc_scales / (1 / dac.limit if dac.serial else dac.scale)
        significance = np.array([one.weight for one in terms]) * adc_scales[0] / adc_scales
        scales = (per_product * self.units)[term], significance[term] * (2.0**bit / dac.top if dac.serial else 1)

        variances, sigmas = weights[:0], np.zeros((1, 1))
        if noises := [self._variances(one.variances) for one in terms if one.variances is not None]:
            variances = layout.pack([entries for entries, _ in noises], plan)
            sigmas = np.sqrt([units for _, units in noises])[term, tile] * per_product[term, None]
        ones = np.broadcast_to(plan.rows[:, None] >= 0, (len(plan.rows), LANES, plan.rows.shape[1]))
        return layout.Packed(
            weights,
            variances,
            self._by_column(sigmas, len(sigmas)),
            self._by_column(np.divide(gains, adc_scales[0], dtype=np.float64)),
            self._by_column(offsets),
            np.stack(passes, 1, dtype=np.int64),
            np.stack(scales, 1, dtype=np.float32),
            plan.vectors,
            plan.panels,
            np.full((-(-RUN // self.channels), self.channels), dac.scales).ravel(),
            np.zeros(0, np.float32) if dac.curve is None else dac.curve,
            ones.astype(weights.dtype).ravel() if less else None,
            plan.tile_steps,
            -less * float(adc_scales[0]) / dac.scale,
            dac.serial_bits or int(dac.curve is not None),
            float(dac.top),
            float(terms[0].adc.top),
            dac.serial_bits,
            plan.diagonal or None,
        )

    def traps(self, seed: int, rate: float, duty: float) -> Traps:
        """The terms' traps, for events at ``rate`` a read that leave each filled with probability ``duty``."""
        groups, (inputs, outputs), (_, tiles, bits) = self.convolution.groups, self.terms[0].matrix.shape, self.shape
        found = [(index, *term.traps) for index, term in enumerate(self.terms) if term.traps]
        rows, columns = np.divmod(np.concatenate([places for _, places, _ in found]), outputs)
        terms = np.concatenate([np.full(len(places), index) for index, places, _ in found])
        depths = np.concatenate([depths / np.float32(self.units[index]) for index, _, depths in found])
        cells = ((terms * tiles + rows // self.tile_rows) * bits) * outputs + columns
        order = np.argsort(cells, kind="stable")
        used, counts = np.unique(cells, return_counts=True)

        step, place = np.nonzero(self.plan.rows >= 0)
        beyond = place + np.arange(groups)[:, None] * (self.channels // groups)
        sources, chosen = np.unique((columns // (outputs // groups) * inputs + rows)[order], return_inverse=True)
        return Traps(
            np.stack(np.broadcast_arrays(step, beyond), -1).reshape(-1, 2)[sources],
            np.stack([*np.divmod(used, outputs), np.cumsum(counts)], 1),
            chosen,
            depths[order],
            np.zeros((len(order), 2), np.int64),
            seed,
            rate,
            duty,
        )

    def _by_column(self, values: ArrayLike, rows: int = 1) -> Floats:
        padded = np.zeros((rows, self.outputs + LANES), np.float32)
        padded[:, : self.outputs] = values
        return padded.ravel()

    def _entries(self, values: Floats, unit: float | Floats) -> NDArray:
        if not self.integer:
            return values
        scaled = values * np.float32(1 / unit)
        return np.rint(scaled, out=scaled).astype(np.int16)

    def _variances(self, variances: Floats) -> tuple[NDArray, NDArray[np.float64]]:
        """The entries, and a unit for each tile column: in fixed point, the finest at which its sum cannot overflow."""
        if not self.integer:
            return variances, np.ones((self.shape[1], self.outputs))
        codes, units = np.empty(variances.shape, np.int16), []
        budget = INT32 // self.drive**2 - self.tile_rows  # less what rounding can add
        for first in range(0, len(variances), self.tile_rows):
            tile = variances[first : first + self.tile_rows]
            unit = np.maximum(tile.sum(axis=0, dtype=np.float64) / budget, tile.max(axis=0) / FIXED_POINT)
            units.append(np.maximum(unit, 1e-30))
            codes[first : first + self.tile_rows] = self._entries(tile, units[-1])
        return codes, np.array(units)


def _peak(matrix: Floats) -> float:
    return max(float(matrix.max()), -float(matrix.min())) or 1.0
