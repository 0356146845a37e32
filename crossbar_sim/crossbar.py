"""The public face of one array: a matrix programmed onto tiles of memristor pairs."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import pickles
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import assembly, given, stored
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.calibrator import calibrate
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.programmed import Programmed
from crossbar_sim.programming.retuning import Retuner
from crossbar_sim.programming.writing import WriteSummary
from crossbar_sim.reading.clipping import ClippingAlarm
from crossbar_sim.reading.clock import NoiseClock, worker_offset
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.reader import Reader, Reads
from crossbar_sim.support import checks, seeds, storage

Floats = NDArray[np.float32]


class Crossbar:
    """``x @ weights + bias``, as a chip would compute it.

    Parameters
    ----------
    weights
        (inputs, outputs), of any size. The array keeps a copy.
    hardware
        By default ``Hardware()``.
    calibration
        Typical inputs, from which the converters' ranges are set once; or a ``Calibration``. Needed unless both
        converters are ideal.
    seed
        Fixes every random draw of this array.
    bias
        (outputs,), added digitally.
    convolution
        Makes the array slide over channels-last images.

    Examples
    --------
    >>> array = Crossbar([[1.0, -2.0], [0.5, 0.0]], Hardware.ideal())
    >>> array([2.0, 4.0]).round(5)
    array([ 4., -4.])
    """

    def __init__(
        self,
        weights: ArrayLike,
        hardware: Hardware | None = None,
        *,
        calibration: ArrayLike | Calibration | None = None,
        seed: int = 0,
        bias: ArrayLike | None = None,
        convolution: Convolution | None = None,
    ) -> None:
        if not isinstance(hardware, Hardware | None):
            raise TypeError(f"hardware must be a Hardware, got {type(hardware).__name__}")
        hardware = hardware or Hardware()
        product = Product.of(weights, bias, convolution)
        if calibration is None:
            if hardware.dac_bits or hardware.adc_bits:
                raise ValueError("calibration is needed to set the converters' ranges: pass some typical inputs")
            calibration = Calibration()
        elif not isinstance(calibration, Calibration):
            calibration = calibrate(product, hardware, checks.real("calibration", calibration))
        programmed, reader = assembly.program(product, hardware, calibration, seed)
        self._assemble(programmed, 0, reader)
        self.writes.warn()

    @classmethod
    def from_conductances(
        cls, positive: ArrayLike, negative: ArrayLike | None = None, *, hardware: Hardware | None = None, seed: int = 0
    ) -> Self:
        """An array with measured conductances, (rows, columns) in siemens. It takes volts, and gives amperes.

        The currents of the ``negative`` devices are subtracted, if there are any. ``hardware`` is ideal by default. It
        may add wires, ageing, read noise and converters, whose ranges are ``v_read`` and ``adc_bound``.
        """
        return cls._of(given.program(given.planes(positive, negative), hardware or Hardware.ideal(), seed), reads=0)

    @classmethod
    def program(cls, product: Product, hardware: Hardware, calibration: Calibration, seed: int, reads: int = 0) -> Self:
        """An array for this package's layers, whose weights are in a ``Product`` already."""
        return cls._corrected(*assembly.program(product, hardware, calibration, seed), None, reads)

    def _assemble(self, programmed: Programmed, reads: int, reader: Reader | None = None) -> None:
        """An array is these three: what was programmed, how that is read, and how often it has been."""
        self._programmed = programmed
        self._reader = reader or programmed.reader()
        self._clock = NoiseClock(reads)
        self._noise_seed = seeds.derive(programmed.seed, "reads")
        self._alarm = ClippingAlarm()

    @classmethod
    def _of(cls, programmed: Programmed, reads: int, reader: Reader | None = None) -> Self:
        array = object.__new__(cls)
        array._assemble(programmed, reads, reader)
        return array

    @classmethod
    def _corrected(cls, programmed: Programmed, reader: Reader, correction: Floats | None, reads: int) -> Self:
        """A newly written array, with what retuning fitted earlier."""
        programmed.written.writes.warn()
        return (
            cls._of(programmed, reads, reader)
            if correction is None
            else cls._of(programmed.corrected(correction), reads)
        )

    def __call__(self, x: ArrayLike) -> NDArray:
        """Read ``x``, (..., inputs). The arithmetic is float32; a float input keeps its type."""
        x = checks.real("the input", x)
        y = self._reader(x, self.claim_reads(self._reader.count(x.shape), self._alarm))
        return y.astype(x.dtype, copy=False) if x.dtype.kind == "f" else y

    @property
    def reader(self) -> Reader:
        """The array as the kernel reads it, for this package's layers."""
        return self._reader

    def claim_reads(self, count: int, alarm: ClippingAlarm | None = None) -> Reads:
        """Count the next reads, to be made through ``reader``."""
        first = self._clock.claim(count)
        return Reads(self._noise_seed, first if self._reader.repeats else first + worker_offset(), alarm=alarm)

    @property
    def reads(self) -> int:
        """Input vectors read so far. Read noise depends on it, so setting it back repeats the noise."""
        return self._clock.reads

    @reads.setter
    def reads(self, reads: int) -> None:
        self._clock.reads = reads

    # Other arrays from this one

    def copy(self) -> Self:
        """The same array with a read counter of its own. It shares this one's memory."""
        return self._of(self._programmed, self.reads, self._reader)

    def reprogram(self, hardware: Hardware | None = None, *, seed: int | None = None) -> Self:
        """A new array with the same weights and calibration, and another seed or other devices, effects or age.

        It starts from the targets, so nothing compounds. With the same seed it is the same physical chip, and keeps
        what ``retune`` fitted.
        """
        hardware = hardware or self.hardware
        seed = self.seed if seed is None else seed
        old = self._programmed
        if old.measured is not None:
            return self._of(given.program(old.measured, hardware, seed).corrected(old.correction), reads=0)
        self.hardware.check_same_calibration(hardware)
        same_chip = seed == old.seed and hardware.differs_only_in_age(old.hardware)
        written = assembly.program(old.product, hardware, old.calibration, seed, old if same_chip else None)
        return self._corrected(*written, old.correction if seed == old.seed else None, reads=0)

    def holding(self, product: Product) -> Self:
        """The same physical chip, going on from the same read, with the weights of ``product``.

        If it holds those already, that is this very array, which then keeps them in the memory of ``product``.
        """
        old = self._programmed
        if product.equals(old.product):
            self._programmed = replace(old, product=product)
            return self
        written = assembly.program(product, old.hardware, old.calibration, old.seed)
        return self._corrected(*written, old.correction, self.reads)

    def aged(self, seconds: float) -> Self:
        """The same chip, ``seconds`` after it was programmed."""
        return self.reprogram(self.hardware.replace(age=seconds))

    def retune(self, samples: ArrayLike, *, per_column: bool = False) -> Self:
        """The same chip, with a gain and an offset fitted to it as it is now. The converters' ranges stay."""
        retuner = Retuner(self._programmed, self.reads, per_column=per_column)
        retuner.add(checks.real("samples", samples))
        return self.corrected(*retuner.gains_and_offsets())

    def corrected(self, gains: ArrayLike, offsets: ArrayLike) -> Self:
        """The same chip, giving ``gains * (y - bias) + offsets + bias`` where it gave ``y`` before any correction."""
        correction = [np.broadcast_to(row, self._programmed.product.shape[1]) for row in (gains, offsets)]
        return self._of(self._programmed.corrected(correction), self.reads)

    # What it was given

    @property
    def programmed(self) -> Programmed:
        """All that was programmed, for this package's own analyses."""
        return self._programmed

    @property
    def weights(self) -> Floats:
        """(inputs, outputs), as they were given."""
        return self._programmed.product.weights

    @property
    def bias(self) -> Floats | None:
        return self._programmed.product.bias

    @property
    def convolution(self) -> Convolution:
        return self._programmed.product.convolution

    @property
    def hardware(self) -> Hardware:
        return self._programmed.hardware

    @property
    def calibration(self) -> Calibration:
        return self._programmed.calibration

    @property
    def seed(self) -> int:
        return self._programmed.seed

    # What it holds

    @property
    def correction(self) -> Floats | None:
        """(2, outputs): the gains and offsets that ``retune`` fitted, or None."""
        return self._programmed.correction

    @property
    def conductances(self) -> tuple[Floats, ...]:
        """The positive and the negative devices, in siemens, each shaped like ``weights``.

        With slices, all the positive planes come first, from the most significant. Offset mapping has no negative ones.
        """
        return tuple(self._programmed.written.conductances)

    @property
    def targets(self) -> tuple[Floats, ...]:
        """The conductances that the devices are written towards, before any effect."""
        return tuple(self._programmed.targets())

    @property
    def effective_weights(self) -> Floats:
        """The matrix that the chip multiplies by, apart from its converters and read noise."""
        return self._programmed.effective_weights()

    @property
    def stuck(self) -> NDArray[np.bool_]:
        """Which devices are stuck, shaped like ``conductances``."""
        written = self._programmed.written
        return np.resize(np.unpackbits(written.stuck), written.conductances.shape).view(np.bool_)

    @property
    def writes(self) -> WriteSummary:
        """Totals of programming by pulses."""
        return self._programmed.written.writes

    @property
    def devices(self) -> int:
        """The number of devices that hold weights."""
        return self._programmed.written.conductances.size

    @property
    def tiles(self) -> int:
        """The number of tiles in each plane: by default, of tile pairs."""
        inputs, outputs = self._programmed.product.shape
        rows, columns = self.hardware.tile
        groups = self.convolution.groups
        return -(-inputs // rows) * -(-(outputs // groups) // columns) * groups

    @property
    def utilisation(self) -> float:
        """The fraction of its tiles' devices that hold weights."""
        return math.prod(self._programmed.product.shape) / (self.tiles * self.hardware.tile[0] * self.hardware.tile[1])

    @property
    def adc_full_scale(self) -> float | None:
        """The current in amperes at the largest code of the first slice's widest ADC, or None for an ideal one."""
        if self.hardware.adc_bits is None:
            return None
        device = self.hardware.device
        volts_per_input = self.hardware.v_read / self.calibration.dac_range
        return float(np.max(self._programmed.scales.adcs[0].limit)) * volts_per_input * (device.g_on - device.g_off)

    def __repr__(self) -> str:
        inputs, outputs = self._programmed.product.shape
        return f"Crossbar({inputs}x{outputs}, tiles={self.tiles}, seed={self.seed})"

    # Storage

    def state(self) -> storage.Arrays:
        """The whole array, as NumPy arrays."""
        return stored.to_arrays(self._programmed, self.reads)

    @classmethod
    def from_state(cls, state: Mapping[str, NDArray]) -> Self:
        """The inverse of ``state``."""
        return cls._of(*stored.from_arrays(state))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole array to a safetensors file."""
        storage.write(path, self.state())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what ``save`` wrote. It goes on where the saved array stopped, read noise included."""
        with storage.reading(path) as state:
            return cls.from_state(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.restore, ("crossbar", storage.FORMAT, *stored.take_apart(self._programmed, self.reads))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self._assemble(*stored.from_old_pickle(attributes))


def unpickle(version: int, fields: stored.Fields, arrays: storage.Arrays) -> Crossbar:
    """The inverse of ``Crossbar.__reduce__``."""
    storage.check_format(version)
    return Crossbar._of(*stored.put_together(fields, arrays))
