"""One array as it was programmed: all that fixes its outputs, but for the number of the read."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import mapping, writing
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.mapping import Scales
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.writing import Written
from crossbar_sim.reading import circuit, path, routes
from crossbar_sim.reading.converters import Dac
from crossbar_sim.reading.packing import TrapClock
from crossbar_sim.reading.reader import Reader
from crossbar_sim.support import immutable, seeds

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False, kw_only=True)
class Programmed:
    """Nothing in it ever changes, so copies of a crossbar share it."""

    product: Product
    hardware: Hardware
    calibration: Calibration
    seed: int
    scales: Scales
    written: Written
    wired: Floats  # the conductances as the converters see them through the wires
    correction: Floats | None = None  # (2, outputs): the gains and the offsets that retuning fitted

    @classmethod
    def of(
        cls, product: Product, hardware: Hardware, calibration: Calibration, seed: int, written: Written | None = None
    ) -> Self:
        """Program an array, unless its devices are given as they were ``written`` earlier."""
        groups = product.convolution.groups
        fractions, scales = mapping.scaled(product, hardware, calibration)
        if written is None:
            targets = mapping.targets(fractions, hardware)
            del fractions  # lowers the peak of memory
            written = writing.write(targets, hardware, seed, groups)
        return cls(
            product=product,
            hardware=hardware,
            calibration=calibration,
            seed=seed,
            scales=scales,
            written=written,
            wired=writing.through_wires(written.conductances, hardware, seed, groups),
        )

    def corrected(self, correction: ArrayLike | None) -> Self:
        """The same array with another ``correction``."""
        return replace(
            self, correction=None if correction is None else immutable.sealed(np.array(correction, np.float32))
        )

    def targets(self) -> Floats:
        """The conductances that the weights map to, before any effect."""
        fractions, _ = mapping.scaled(self.product, self.hardware, self.calibration)
        return mapping.targets(fractions, self.hardware)

    def gain_and_offset(self) -> tuple[NDArray, NDArray]:
        """What takes each column's sum of fractions times inputs to its output, before the bias."""
        gains, offsets = np.array([[1.0], [0.0]]) if self.correction is None else self.correction
        tuned = self.scales.columns * (self.calibration.gain * self.written.gain)
        return gains * tuned, gains * self.calibration.offset + offsets

    def effective_weights(self) -> Floats:
        """The matrix that the array multiplies by, apart from its converters and read noise."""
        matrix = routes.fractions(self.wired, self.hardware)
        gains, _ = self.gain_and_offset()
        matrix *= gains.astype(np.float32)
        input_gains = self.scales.dac.gains
        return matrix if input_gains is None else self.product.convolution.scale_inputs(matrix, input_gains)

    def dac(self) -> Dac:
        """The DAC, with the devices' I-V curve. A serial input is always at 0 or full scale, where no curve shows."""
        dac = self.scales.dac
        current = path.read_path(self.hardware, self.seed).current
        if current is None or dac.serial:
            return dac
        return replace(dac, curve=path.tabulated(current, dac.top, self.hardware.v_read))

    def reader(self) -> Reader:
        """Pack the array for reading."""
        packing = circuit.connect(
            self.wired,
            self.hardware,
            self.product.convolution,
            dac=self.dac(),
            adcs=self.scales.adcs,
            noise=self.written.noise,
        )
        gains, offsets = self.gain_and_offset()
        if self.product.bias is not None:
            offsets = offsets + self.product.bias
        return Reader(packing, gains=gains, offsets=offsets, clock=self._trap_clock())

    def analog_reader(self) -> Reader:
        """What reaches the ADCs, before read noise."""
        return Reader(circuit.connect(self.wired, self.hardware, self.product.convolution, dac=self.dac()))

    def _trap_clock(self) -> TrapClock | None:
        if not self.written.noise.traps.size:
            return None
        dwell = path.read_path(self.hardware, self.seed).dwell
        if dwell is None:
            raise ValueError("an effect that sets trap_depth must also set path.dwell in apply_to_reads")
        return TrapClock(seeds.derive(self.seed, "telegraph"), *dwell)
