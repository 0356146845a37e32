"""One array as it was programmed: all that fixes its outputs, but for the number of the read."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.effects.wires import Coupling
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import balancing, mapping, writing
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.scales import Scales, by_tile_row
from crossbar_sim.programming.trimming import Trims
from crossbar_sim.programming.writing import Written
from crossbar_sim.reading import circuit, path, routes, tiles
from crossbar_sim.reading.packing import CommonWeights, Digital, Packing, TrapClock
from crossbar_sim.reading.reader import Reader
from crossbar_sim.support import immutable, seeds

Floats = NDArray[np.float32]

UNTRIMMED = Trims()


@dataclass(frozen=True, eq=False, kw_only=True)
class Programmed:
    """Nothing in it ever changes, so copies of a crossbar share it."""

    product: Product
    hardware: Hardware
    calibration: Calibration
    seed: int
    scales: Scales
    aims: Floats | None  # the fractions that error feedback has the devices aim at
    measured: Floats | None = None  # the conductances, if they were given and not written
    written: Written
    wired: Floats  # the conductances as the converters see them through the wires
    trims: Trims = UNTRIMMED
    correction: Floats | None = None  # (2, outputs): the gains and the offsets that retuning fitted

    @classmethod
    def of(
        cls,
        product: Product,
        hardware: Hardware,
        calibration: Calibration,
        seed: int,
        *,
        scales: Scales,
        aims: Floats | None,
        written: Written,
    ) -> Self:
        """The array with these devices, whose wires are solved now."""
        return cls(
            product=product,
            hardware=hardware,
            calibration=calibration,
            seed=seed,
            scales=scales,
            aims=aims,
            written=written,
            wired=writing.through_wires(written.conductances, hardware, seed, product.convolution.groups),
        )

    def corrected(self, correction: ArrayLike | None) -> Self:
        """The same array with another ``correction``."""
        return replace(
            self, correction=None if correction is None else immutable.sealed(np.array(correction, np.float32))
        )

    def fractions(self) -> Floats:
        """The weights as fractions of the conductance range."""
        if self.scales.tiles is None:
            return mapping.scaled(self.product, self.hardware, self.calibration)[0]
        return balancing.fractions(self.product, self.scales, self.hardware.tile[0])

    def targets(self) -> Floats:
        """The conductances that the devices are written towards, before any effect."""
        if self.measured is not None:
            return self.measured
        return mapping.targets(self.fractions() if self.aims is None else self.aims, self.hardware)

    def digital(self) -> Digital:
        """What takes the sums of fractions times inputs to the output, before the bias."""
        gains, offsets = np.array([[1.0], [0.0]]) if self.correction is None else self.correction
        trimmed = self.calibration.offset + (0 if self.trims.offsets is None else self.trims.offsets)
        centres = self.scales.dac.centres
        if centres is not None:
            by_row = self.product.convolution.by_row(centres)[None]
            trimmed = trimmed + tiles.multiply(by_row, self.product.weights)[0]
        common = None
        if self.scales.common is not None:
            assert self.scales.dac.gains is not None
            common = CommonWeights(self.scales.common / self.scales.dac.gains, np.reciprocal(self.scales.columns))
        return Digital(
            common=common,
            gains=gains * (self.scales.columns * (self.calibration.gain * self.written.gain)),
            offsets=gains * trimmed + offsets,
            scales=1.0 if self.scales.tiles is None else self.scales.tiles,
            trims=1.0 if self.trims.gains is None else self.trims.gains,
        )

    def effective_weights(self) -> Floats:
        """The matrix that the array multiplies by, apart from its converters and read noise."""
        matrix = routes.fractions(self.wired, self.hardware)
        digital = self.digital()
        scales = np.atleast_2d(digital.gains * digital.scales)
        factors = (scales * digital.trims).astype(np.float32)
        # Trims act on the ADCs' codes, before digital logic takes its offset off.
        shifts = (scales * (digital.trims - 1) * routes.digital_offset(self.hardware)).astype(np.float32)
        for (rows, factor), shift in zip(by_tile_row(len(matrix), self.hardware.tile[0], factors), shifts, strict=True):
            matrix[rows] *= factor
            if shift.any():
                matrix[rows] += shift
        if digital.common:
            matrix += np.outer(digital.common.rows, digital.common.columns * digital.gains)
        input_gains = self.scales.dac.gains
        return matrix if input_gains is None else self.product.convolution.scale_inputs(matrix, input_gains)

    def packing(self, devices: tuple[Floats, circuit.DeviceNoise] | None = None) -> Packing:
        """The devices, connected to their converters. Other wired conductances and noise may stand in for theirs."""
        wired, noise = devices or (self.wired, self.written.noise)
        convolution, coupling = self.product.convolution, None
        if noise.variance.any() or noise.traps.size:
            coupling = writing.coupling(self.written.conductances, self.hardware, convolution.groups, to_outputs=True)
        means, variance = circuit.kept_positive(wired, noise.variance)
        return circuit.connect(
            means,
            self.hardware,
            convolution,
            dac=self.scales.dac,
            adcs=self.scales.adcs,
            noise=noise._replace(variance=variance),
            coupling=coupling or Coupling(alone=wired, together=wired),
            seed=self.seed,
        )

    def reader(self, packing: Packing | None = None) -> Reader:
        """Pack the array for reading."""
        digital = self.digital()
        if self.product.bias is not None:
            digital = digital._replace(offsets=digital.offsets + self.product.bias)
        return Reader(packing or self.packing(), digital, self._trap_clock())

    def _trap_clock(self) -> TrapClock | None:
        if not self.written.noise.traps.size:
            return None
        dwell = path.read_path(self.hardware, self.seed).dwell
        if dwell is None:
            raise ValueError("an effect that sets trap_depth must also set path.dwell in apply_to_reads")
        return TrapClock(seeds.derive(self.seed, "telegraph"), *dwell)
