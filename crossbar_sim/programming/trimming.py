"""Trimming one chip by reading it: a digital gain for each tile, and an offset for each column.

The programmer knows what each read should give, and sees what it does give through the ADCs, with its noise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.programming.profile import Profile
from crossbar_sim.programming.scales import Scales
from crossbar_sim.reading import tiles
from crossbar_sim.reading.packing import Packing

Floats = NDArray[np.float32]

OFFSET_READS = 16
LEAST_MEAN = 0.2  # in deviations. A smaller mean is chance, or comes from a few giant values, and is typical of nothing
GAIN_DOUBT = 0.1  # how much a tile's gain is expected to differ from the whole array's


class Trims(NamedTuple):
    """What trimming found. Either may be None."""

    gains: Floats | None = None  # (rows of tiles, outputs): factors on each tile's ADC codes
    offsets: Floats | None = None  # (outputs,): added to the output

    def reads(self, columns: int) -> int:
        """How many reads it took to find them, in tiles with so many columns."""
        return gain_reads(columns) * (self.gains is not None) + OFFSET_READS * (self.offsets is not None)


def gain_reads(columns: int) -> int:
    """The reads that measure the gain of a tile with so many columns. A narrow one needs more."""
    return int(np.clip(1024 // columns, 8, 32))


class Trimmer:
    """Reads an array that is meant to hold ``fractions``, as ``packing`` connects it."""

    def __init__(self, packing: Packing, fractions: Floats, tile_columns: int, rng: np.random.Generator) -> None:
        self._packing = packing
        self._fractions = fractions
        self._tile_columns = tile_columns
        self._rng = rng
        self._rows = [slice(first, first + packing.tile_rows) for first in range(0, packing.inputs, packing.tile_rows)]

    def _read(self, codes: Floats, fractions: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Each tile's digitised sum, what that should be, and where no ADC clipped: (tiles, reads, outputs) each."""
        packing = self._packing
        found = np.zeros((packing.tiles, len(codes), packing.outputs), np.float32)
        unclipped = np.ones(found.shape, bool)
        for current in tiles.of_patches(packing, codes, self._rng):
            term = packing.terms[current.term]
            adc = term.adc.of_tile(current.tile)
            noisy = current.values + current.noise
            found[current.tile] += term.weight * current.significance * adc.digitised(noisy)
            if adc.top:
                unclipped[current.tile] &= np.abs(adc.levels(noisy)) < adc.top
        inputs = codes / np.float32(packing.dac.scale)
        offset = np.float32(packing.digital_offset)
        wanted = [tiles.multiply(inputs[..., rows], fractions[rows] + offset) for rows in self._rows]
        return found, np.array(wanted), unclipped

    def _probes(self, count: int, profile: Profile | None) -> NDArray:
        """DAC codes with random signs, (reads, groups, inputs).

        They drive rows at full scale: as many as keep the currents within the ADC's range. But the gain of a curved
        I-V depends on the voltage, so there they have the usual size of the inputs, if that is known.
        """
        packing = self._packing
        dac, adc, convolution = packing.dac, packing.terms[0].adc, packing.convolution
        shape = count, convolution.groups, packing.inputs
        if dac.curve is not None and profile and not dac.per_vector:
            means = profile.mean_patch - convolution.by_row(profile.input_centres)
            sizes = np.hypot(means, convolution.by_row(profile.input_deviations))
            sizes *= convolution.by_row(np.broadcast_to(dac.scales, packing.channels))
            return np.rint(self._rng.normal(0, sizes, shape)).clip(-dac.top, dac.top)
        share = np.ones(shape[1:])
        for tile, rows in enumerate(self._rows) if adc.top else ():
            matrix = packing.terms[0].matrix[rows]
            power = np.einsum("rc,rc->", matrix, matrix) / packing.outputs  # of a column, with every row driven
            room = np.min(adc.of_tile(tile).limit) / (3 * dac.limit)
            share[:, rows] = np.clip(room**2 / max(float(power), 1e-30), 1 / len(share[0, rows]), 1)
        draws = self._rng.uniform(-1, 1, shape)
        return np.sign(draws) * (np.abs(draws) < share) * (dac.top or dac.limit)

    def gains(self, profile: Profile | None) -> Floats:
        """What brings each tile's response back to its targets'."""
        packing, tile_columns = self._packing, self._tile_columns
        groups, width = packing.convolution.groups, packing.outputs // packing.convolution.groups
        codes = self._probes(gain_reads(min(width, tile_columns)), profile)
        found, wanted, unclipped = self._read(codes.astype(np.float32), self._fractions.clip(-1, 1))
        wanted *= unclipped
        found *= unclipped

        first_columns = (np.arange(groups)[:, None] * width + np.arange(0, width, tile_columns)).ravel()

        def total(a: Floats, b: NDArray) -> NDArray[np.float64]:
            return np.add.reduceat(np.einsum("trc,trc->tc", a, b, dtype=np.float64), first_columns, axis=1)

        expected, response, power = total(wanted, wanted), total(wanted, found), total(found, found)
        if not response.sum() > 0:
            return np.ones((packing.tiles, packing.outputs), np.float32)
        # A tile that says little of itself, being small or mostly faulty, goes by the whole array.
        overall = response.sum() / expected.sum()
        misfit = np.maximum(power - 2 * overall * response + overall**2 * expected, 0)
        counts = np.maximum(total(np.ones_like(found), unclipped), 1)
        trust = misfit / counts / (GAIN_DOUBT * overall) ** 2 + 1e-30
        responses = np.clip((response + trust * overall) / (expected + trust), overall / 4, overall * 4)
        return np.repeat(1 / responses, np.diff([*first_columns, packing.outputs]), axis=1).astype(np.float32)

    def offsets(self, gains: Floats | None, scales: Scales, profile: Profile) -> Floats:
        """What cancels each column's error for the mean input.

        The reads lie in pairs to both sides of the mean, so that the converters' rounding averages out.
        """
        dac, convolution = self._packing.dac, self._packing.convolution
        per_row = convolution.by_row(np.broadcast_to(dac.scales, self._packing.channels))
        deviations = convolution.by_row(profile.input_deviations)
        steps = self._rng.uniform(-1, 1, (OFFSET_READS // 2, *per_row.shape)) * deviations
        mean = profile.mean_patch if dac.centres is None else profile.mean_patch - convolution.by_row(dac.centres)
        mean = np.where(np.abs(mean) > LEAST_MEAN * deviations, mean, 0)
        # A vector that is scaled by itself is read at whatever size suits the DAC.
        size = (2 * np.abs(mean * per_row).max() / (dac.limit * dac.scale) or 1) if dac.per_vector else 1
        codes = (mean / size + np.concatenate([steps, -steps])) * per_row
        if dac.top:
            codes = np.floor(codes + self._rng.random(codes.shape)).clip(-dac.top, dac.top)
        found, wanted, _ = self._read(codes.astype(np.float32), self._fractions)
        errors = (wanted - (found if gains is None else gains[:, None] * found)).astype(np.float64)
        by_pair = errors.reshape(len(errors), 2, OFFSET_READS // 2, -1).mean(axis=1)
        return (size * np.sum(_believed_mean(by_pair) * scales.weights, axis=0)).astype(np.float32)


def _believed_mean(errors: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean over (tiles, reads, outputs), less the share of each tile's that the reads' own noise explains."""
    mean = errors.mean(axis=1)
    noise = errors.var(axis=1, ddof=1).sum(axis=1, keepdims=True) / errors.shape[1]
    power = np.square(mean).sum(axis=1, keepdims=True)
    return mean * np.divide(power - noise, power, out=np.zeros_like(power), where=power > noise)
