"""Measuring a programmed array against its float weights, and finding where its error comes from."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.programming import writing
from crossbar_sim.reading import circuit, tiles
from crossbar_sim.reading.reader import Reader
from crossbar_sim.support import seeds

Floats = NDArray[np.float32]

CAUSES = "clipping", "rounding", "write_error", "read_noise"


def decibels(signal: float, error: float) -> float:
    """The ratio of two powers. NaN if both are 0."""
    with np.errstate(all="ignore"):
        return float(10 * np.log10(np.divide(signal, error)))


class Probe:
    """Clipping and error of one array, over all the inputs that it is given. The array's own reads stay uncounted.

    Write error is all that makes the array's matrix another than the weights: levels, variation, faults, age and wires.
    Rounding is that of both converters, with their static errors and the bend of the devices' I-V curve. Read noise
    includes the ADCs' own.
    """

    def __init__(self, array: Crossbar) -> None:
        self.array = array.copy()
        programmed = array.programmed
        product, self._digital, self._dac = programmed.product, programmed.digital(), array.reader.dac
        self._exact = product.exact_reader()
        effective = programmed.effective_weights()
        self._write_error = Reader.exact(effective - product.weights, product.convolution)
        self._write_offset = self._digital.offsets
        if self._dac.centres is not None:
            centres = product.convolution.by_row(self._dac.centres)[None]
            self._write_offset = self._write_offset - tiles.multiply(centres, effective)[0]
        wired, variance = writing.as_read(programmed.wired, programmed.written.noise, array.hardware, array.seed)
        self._analog = programmed.packing((wired, circuit.DeviceNoise(variance)))
        self._rng = seeds.stream(array.seed, "probe")
        self._inputs = self._clipped_inputs = 0
        self._currents = self._clipped_currents = 0
        self._signal = self._error = 0.0

    def add(self, x: NDArray) -> None:
        for _ in self.errors(x):
            pass

    def errors(self, x: NDArray) -> Iterator[Floats]:
        """Take in ``x``, a few vectors or images at a time. Yields their error, stacked on that from each cause."""
        reader = self.array.reader
        for chunk in self._exact.chunks(x):
            wanted = self._exact(chunk)
            # The reader gives no warning of clipping, which is what is being measured.
            found = reader(chunk, self.array.claim_reads(reader.count(chunk.shape)))
            error = self.array.programmed.product.without_bias(found - wanted)
            self._signal += np.square(wanted, dtype=np.float64).sum()
            self._error += np.square(error, dtype=np.float64).sum()

            filled, sizes = self._dac.filled(chunk, chunk.ndim - 1)
            errors = self._of_tiles(filled).reshape(3, *error.shape)
            errors[:2] += self._of_dac(filled)
            clipping, rounding, read_noise = errors if sizes is None else errors * sizes
            write_error = self._write_error(chunk) + self._write_offset
            yield np.array([error, clipping, rounding, write_error, read_noise], np.float32)

    def _of_dac(self, x: NDArray) -> Floats:
        """What the DAC's clipping and its rounding do to the outputs."""
        dac = self._dac
        self._inputs += x.size
        self._clipped_inputs += dac.clipped(x)
        levels = dac.levels(x)
        within = levels.clip(-dac.top, dac.top) if dac.top else levels
        driven = dac.driven(dac.codes(x))
        return np.array([self._exact(change / dac.scales) for change in (within - levels, driven - within)])

    def _of_tiles(self, x: NDArray) -> Floats:
        """What the ADCs' clipping, their rounding and read noise do to the outputs: (3, patches, outputs)."""
        analog, digital = self._analog, self._digital
        factors = np.broadcast_to(digital.gains * digital.scales * digital.trims, (analog.tiles, analog.outputs))
        parts = []
        for codes in tiles.patches(analog, x):
            errors = np.zeros((3, len(codes), analog.outputs), np.float32)
            for current in tiles.of_patches(analog, codes, self._rng):
                term = analog.terms[current.term]
                adc = term.adc.of_tile(current.tile)
                self._currents += current.values.size
                self._clipped_currents += adc.clipped(current.values)
                factor = (term.weight * current.significance * factors[current.tile]).astype(np.float32)
                if adc.top:
                    noisy = current.values + current.noise
                    within = noisy.clip(-adc.limit, adc.limit)
                    errors[0] += factor * (within - noisy)
                    errors[1] += factor * (adc.digitised(noisy) - within)
                errors[2] += factor * current.noise
            parts.append(errors)
        return np.concatenate(parts, axis=1)

    @property
    def dac_clipped(self) -> float:
        """The fraction of inputs beyond the DAC's last code."""
        return self._clipped_inputs / max(self._inputs, 1)

    @property
    def adc_clipped(self) -> float:
        """The fraction of tile currents, before read noise, beyond the ADC's last code."""
        return self._clipped_currents / max(self._currents, 1)

    @property
    def signal_to_error(self) -> float:
        """The power of the float product over that of the array's error, in decibels. NaN before any input."""
        return decibels(self._signal, self._error)
