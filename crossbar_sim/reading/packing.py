"""Packing matrices, their converters and their noise into the tables of the read kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.kernels import layout, telegraph
from crossbar_sim.kernels.layout import records
from crossbar_sim.kernels.target import LANES
from crossbar_sim.reading.converters import Adc, Dac
from crossbar_sim.reading.convolution import Convolution

Floats = NDArray[np.float32]

FIXED_POINT = 127 * 256 + 127  # the largest weight code: it also splits into two signed bytes
INT32 = 2**31 - 1
RUN = 1024  # inputs that the DAC converts in one loop, at least


class TrapDepths(NamedTuple):
    """The entries of a matrix that have a trap."""

    places: NDArray[np.int64]  # flat indices
    depths: Floats  # what each trap adds to its entry while it is filled
    shared: Floats  # and what it then adds for each unit of the mean of its tile's inputs, through the wires


class TrapClock(NamedTuple):
    """When traps fill and empty."""

    seed: int
    filled: float  # the mean number of reads that a trap stays so
    empty: float


class CommonWeights(NamedTuple):
    """The matrix ``outer(rows, columns)``, which digital logic applies to the DAC's codes, beside the devices' own."""

    rows: Floats
    columns: Floats


class Digital(NamedTuple):
    """What digital logic does with the ADCs' codes. Each may be one number."""

    gains: Any = 1.0  # (outputs,)
    offsets: Any = 0.0  # (outputs,)
    scales: Any = 1.0  # (rows of tiles, outputs)
    trims: Any = 1.0  # (rows of tiles, outputs)
    common: CommonWeights | None = None


class Term(NamedTuple):
    """A matrix whose tile columns each have an ADC, and the weight of their codes in the digital sum."""

    matrix: Floats
    adc: Adc = Adc()
    weight: float = 1.0
    variances: Floats | None = None  # of the entries, from read to read
    cancelling: Floats | None = None  # (rows of tiles, outputs): with wires, as ``circuit.cancelling`` gives it
    traps: TrapDepths | None = None


class Packing:
    """Lays terms out for the kernel, which computes:

        gains * sum over tiles of scale * (trim * sum over terms of weight * adc(dac(x) @ matrix + noise)
                                           - digital_offset * sum of dac(x))
        + gains * dac(x) @ common + offsets

    Where the converters allow it, matrices are held in 16-bit fixed point, and otherwise in float32.
    """

    def __init__(
        self, terms: Sequence[Term], convolution: Convolution, *, tile_rows: int, dac: Dac, digital_offset: float = 0.0
    ) -> None:
        self.terms = terms
        self.convolution = convolution
        self.dac = dac
        self.digital_offset = digital_offset
        self.inputs, self.outputs = terms[0].matrix.shape
        self.channels = convolution.channels((self.inputs, self.outputs))
        self.tile_rows = min(tile_rows, self.inputs)
        self.tiles = -(-self.inputs // self.tile_rows)  # down the matrix
        self.bits = dac.serial_bits or 1  # passes that one input takes
        self.noisy = terms[0].variances is not None or terms[0].adc.noise > 0
        self.drive = 1 if dac.serial else dac.top  # the largest code on a row
        self.integer = (
            0 < dac.top < 2**14
            and dac.curve is None
            and (terms[0].variances is None or self.drive < 128)  # noise needs the squares of the codes in int16 too
            and 0 < terms[0].adc.top < 2**11
            and self.tile_rows * self.drive * FIXED_POINT <= INT32
        )
        self.plan = layout.plan(
            (self.inputs, self.outputs),
            tile_rows=self.tile_rows,
            run=convolution.run(self.channels),
            groups=convolution.groups,
            group_channels=self.channels // convolution.groups,
            pair=2 if self.integer else 1,
        )
        self.units = [_peak(term.matrix) / FIXED_POINT if self.integer else 1.0 for term in terms]

    def packed(self, digital: Digital) -> layout.Packed:
        """All the tables but those of the traps."""
        terms, dac, plan = self.terms, self.dac, self.plan
        weights = layout.pack([self._entries(t.matrix, unit) for t, unit in zip(terms, self.units, strict=True)], plan)

        # Each of these is (terms, tiles, outputs). The digital sum counts in codes of the first term's finest ADC.
        shape = self.tiles, self.outputs
        adc_scales = np.array([np.broadcast_to(one.adc.scale, shape) for one in terms], np.float64)
        finest = adc_scales[0].max()
        sensed = adc_scales * np.array([np.broadcast_to(_or(one.adc.gains, 1), shape) for one in terms])
        codes_per_product = sensed / (1 / dac.limit if dac.serial else dac.scale)
        term_weights = np.array([one.weight for one in terms])[:, None, None]
        significance = term_weights * finest / adc_scales * digital.scales * digital.trims

        term, tile, bit = np.indices((len(terms), self.tiles, self.bits)).reshape(3, -1)  # of each pass
        passes = records(
            layout.PASS,
            first_step=plan.tile_steps[tile],
            end_step=plan.tile_steps[tile + 1],
            matrix_start=term * (weights.size // len(terms)),
            bit=bit,
        )
        codes_per_unit = codes_per_product[term, tile] * np.array(self.units)[term, None]
        code_weights = significance[term, tile] * (2.0 ** bit[:, None] / dac.top if dac.serial else 1)
        row_weights, sum_weights = self._digital_sum(digital, finest / dac.scale)

        def by_pass(values: list[NDArray | None]) -> Floats | None:
            """From a table (tiles, outputs) for each term, or from None for each."""
            return None if values[0] is None else self._by_column(np.array(values)[term, tile], len(passes))

        variances = weights[:0]
        sigmas = cancelling = None
        if noises := [self._variances(one.variances) for one in terms if one.variances is not None]:
            variances = layout.pack([entries for entries, _ in noises], plan)
            units = np.array([units for _, units in noises])
            sigmas = by_pass(list(np.sqrt(units) * codes_per_product))
            if terms[0].cancelling is not None:
                cancelling = by_pass([one.cancelling * unit for one, unit in zip(terms, units, strict=True)])
        adc = terms[0].adc
        run = -(-RUN // self.channels), self.channels
        return layout.Packed(
            weights=weights,
            variances=variances,
            sigmas=sigmas,
            cancelling=cancelling,
            output_sigmas=by_pass(list(sensed * adc.noise)) if adc.noise else None,
            adc_offsets=by_pass([None if one.adc.offsets is None else one.adc.offsets * adc.top for one in terms]),
            inl=adc.inl,
            scales=self._by_column(codes_per_unit, len(passes)),
            code_weights=self._by_column(code_weights, len(passes)),
            gains=self._by_column(np.divide(digital.gains, finest, dtype=np.float64)),
            offsets=self._by_column(digital.offsets),
            passes=passes,
            vectors=plan.vectors,
            panels=plan.panels,
            dac_scales=np.full(run, dac.scales).ravel(),
            dac_shifts=np.full(run, dac.shifts).ravel(),
            curve=np.zeros(0, np.float32) if dac.curve is None else dac.curve,
            row_weights=row_weights,
            tile_steps=plan.tile_steps,
            sum_weights=sum_weights,
            code_plane=dac.serial_bits or int(dac.curve is not None),
            dac_top=float(dac.top),
            adc_top=float(adc.top),
            serial_bits=dac.serial_bits,
            diagonal=plan.diagonal or None,
        )

    def _digital_sum(self, digital: Digital, per_code: float) -> tuple[NDArray | None, Floats | None]:
        """The tables for what digital logic computes from the DAC's codes alone, if anything."""
        if digital.common:
            unit = _peak(digital.common.rows) / FIXED_POINT if self.integer else 1.0
            rows, weights = self._entries(digital.common.rows, unit), unit * digital.common.columns
        elif self.digital_offset:
            rows, weights = np.ones(self.inputs), -self.digital_offset * digital.scales
        else:
            return None, None
        by_step = np.where(self.plan.rows >= 0, rows[self.plan.rows], 0).astype(
            np.int16 if self.integer else np.float32
        )
        return np.repeat(by_step[:, None], LANES, axis=1).ravel(), self._by_column(weights * per_code, self.tiles)

    def traps(self, clock: TrapClock) -> telegraph.Traps:
        """The terms' traps, sorted by the tile column that they add to."""
        found = {index: term.traps for index, term in enumerate(self.terms) if term.traps}
        rows, columns = np.divmod(np.concatenate([traps.places for traps in found.values()]), self.outputs)
        terms = np.concatenate([np.full(len(traps.places), index) for index, traps in found.items()])
        depths = np.concatenate([traps.depths / np.float32(self.units[index]) for index, traps in found.items()])
        shared = np.concatenate([traps.shared / np.float32(self.units[index]) for index, traps in found.items()])
        first_passes = (terms * self.tiles + rows // self.tile_rows) * self.bits
        tile_columns = first_passes * self.outputs + columns
        order = np.argsort(tile_columns, kind="stable")
        used, counts = np.unique(tile_columns, return_counts=True)

        groups = self.convolution.groups
        step, place = np.nonzero(self.plan.rows >= 0)
        beyond = place + np.arange(groups)[:, None] * (self.channels // groups)
        patch_inputs = columns // (self.outputs // groups) * self.inputs + rows
        sources = np.arange(groups * self.inputs) if shared.any() else np.unique(patch_inputs)  # a mean needs them all
        drives = np.arange(groups)[:, None] * self.tiles + np.arange(self.inputs) // self.tile_rows
        rate = 1 / clock.filled + 1 / clock.empty
        return telegraph.Traps(
            sources=records(telegraph.SOURCE, step=step, beyond=beyond, drive=drives)[sources],
            columns=records(
                telegraph.COLUMN, first_pass=used // self.outputs, column=used % self.outputs, end=np.cumsum(counts)
            ),
            inputs=np.searchsorted(sources, patch_inputs[order]),
            depths=depths[order],
            shared=(shared / np.bincount(drives[0])[rows // self.tile_rows])[order].astype(np.float32)
            if shared.any()
            else shared[:0],
            known=np.zeros(len(order), telegraph.STATE),
            seed=clock.seed,
            rate=rate,
            duty=1 / clock.empty / rate,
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
            return variances, np.ones((self.tiles, self.outputs))
        codes = np.empty(variances.shape, np.int16)
        units = []
        budget = INT32 // self.drive**2 - self.tile_rows  # less what rounding can add
        for first in range(0, len(variances), self.tile_rows):
            tile = variances[first : first + self.tile_rows]
            unit = np.maximum(tile.sum(axis=0, dtype=np.float64) / budget, tile.max(axis=0) / FIXED_POINT)
            units.append(np.maximum(unit, 1e-30))
            codes[first : first + self.tile_rows] = self._entries(tile, units[-1])
        return codes, np.array(units)


def _or(table: NDArray | None, default: float) -> NDArray | float:
    return default if table is None else table


def _peak(matrix: Floats) -> float:
    return max(float(matrix.max()), -float(matrix.min())) or 1.0
