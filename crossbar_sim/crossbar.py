"""A matrix programmed onto tiles of memristor pairs."""

import threading
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import checks, programming, seeds
from crossbar_sim.calibration import Calibration, calibrate
from crossbar_sim.convolution import Convolution
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import WriteSummary
from crossbar_sim.reader import Reader
from crossbar_sim.writing import WriteWarning

Floats = NDArray[np.float32]


class Crossbar:
    """``x @ weights + bias``, as a chip would compute it.

    Parameters
    ----------
    weights
        (inputs, outputs), of any size.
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

    Attributes
    ----------
    reads
        Input vectors read so far. Read noise depends on it, so setting it back repeats the noise.
    writes
        Totals of programming by pulses.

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
        self.weights: Floats = _frozen(checks.finite("weights", weights, np.float32))
        if self.weights.ndim != 2 or self.weights.size == 0:
            raise ValueError(f"weights must have shape (inputs, outputs), got {self.weights.shape}")
        self.bias: Floats | None = None if bias is None else _frozen(checks.finite("bias", bias, np.float32))
        if self.bias is not None and self.bias.shape != self.weights.shape[1:]:
            raise ValueError(f"bias must have shape {self.weights.shape[1:]}, got {self.bias.shape}")
        if not isinstance(hardware, Hardware | None):
            raise TypeError(f"hardware must be a Hardware, got {type(hardware).__name__}")
        self.hardware, self.convolution, self.seed = hardware or Hardware(), convolution or Convolution(), seed

        if calibration is None:
            if self.hardware.dac_bits or self.hardware.adc_bits:
                raise ValueError("calibration is needed to set the converters' ranges: pass some typical inputs")
            calibration = Calibration()
        elif not isinstance(calibration, Calibration):
            calibration = calibrate(
                self.weights, self.hardware, self.convolution, checks.real("calibration", calibration)
            )
        self.calibration: Calibration = calibration

        devices, self.writes = programming.program(self.weights, self.hardware, seed, self.convolution.groups)
        self._scales = programming.weight_scales(self.weights, self.hardware)
        self._conductances, self._read_variance = devices.conductance, devices.read_variance
        self._gain = devices.gain
        self._stuck = np.packbits(devices.stuck != 0) if devices.stuck.ndim else np.uint8([255] * bool(devices.stuck))
        self.reads = 0
        self._connect()
        warn_unconverged(self.writes)

    def _connect(self) -> None:
        """Pack the conductances for reading."""
        self._conductances.flags.writeable = False
        wired = programming.through_wires(self._conductances, self.hardware, self.seed, self.convolution.groups)
        device, (positive, negative) = self.hardware.device, wired
        per_siemens = np.float32(1 / (device.g_on - device.g_off))
        matrix = positive - negative
        matrix *= per_siemens
        variances = None
        if self._read_variance.any():
            each = np.square(wired * per_siemens)
            each *= self._read_variance
            variances = each[0] + each[1]
        self._reader = Reader(
            matrix,
            self.convolution,
            self.hardware.tile[0],
            *self.calibration.converters(self.hardware, self._scales),
            gains=self._scales * (self.calibration.gain * self._gain),
            offsets=self.calibration.offset + (0 if self.bias is None else self.bias),
            variances=variances,
        )
        self._noise_seed, self._counting = seeds.derive(self.seed, "reads"), threading.Lock()

    def __call__(self, x: ArrayLike) -> NDArray:
        """Read ``x``, (..., inputs). The arithmetic is float32; a float input keeps its type."""
        x = checks.real("the input", x)
        count = self._reader.count(x)
        with self._counting:
            first, self.reads = self.reads, self.reads + count
        y = self._reader(x, self._noise_seed, first)
        return y.astype(x.dtype, copy=False) if x.dtype.kind == "f" else y

    def reprogram(self, hardware: Hardware | None = None, *, seed: int | None = None) -> "Crossbar":
        """A new array with the same weights and calibration, and another seed or other devices, effects or age.

        It starts from the targets, so nothing compounds: with the same seed, it is the same physical chip.
        """
        if hardware is not None:
            self.hardware.check_same_calibration(hardware)
        return Crossbar(
            self.weights,
            hardware or self.hardware,
            calibration=self.calibration,
            seed=self.seed if seed is None else seed,
            bias=self.bias,
            convolution=self.convolution,
        )

    @property
    def conductances(self) -> tuple[Floats, Floats]:
        """The positive and the negative devices, in siemens, each shaped like ``weights``."""
        return self._conductances[0], self._conductances[1]

    @property
    def targets(self) -> tuple[Floats, Floats]:
        """The conductances that the weights map to, before any effect."""
        positive, negative = programming.targets(self.weights, self.hardware)
        return positive, negative

    @property
    def stuck(self) -> NDArray[np.bool_]:
        """(2, inputs, outputs): which positive and negative devices are stuck."""
        return np.resize(np.unpackbits(self._stuck), self._conductances.shape).view(np.bool_)

    @property
    def tiles(self) -> int:
        """The number of tile pairs."""
        (inputs, outputs), (rows, columns), groups = self.weights.shape, self.hardware.tile, self.convolution.groups
        return -(-inputs // rows) * -(-(outputs // groups) // columns) * groups

    @property
    def adc_full_scale(self) -> float | None:
        """The current in amperes at the ADC's largest code, or None for an ideal one."""
        if self.hardware.adc_bits is None:
            return None
        dac_range, device = self.calibration.dac_range, self.hardware.device
        _, adc = self.calibration.converters(self.hardware, self._scales)
        return adc.limit / dac_range * self.hardware.v_read * (device.g_on - device.g_off)

    def __repr__(self) -> str:
        return f"Crossbar({self.weights.shape[0]}x{self.weights.shape[1]}, tiles={self.tiles}, seed={self.seed})"

    def __getstate__(self) -> dict[str, Any]:
        # The packed form suits one processor only, so a copy packs again.
        return {name: value for name, value in vars(self).items() if name not in ("_reader", "_counting")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()


def warn_unconverged(writes: WriteSummary) -> None:
    if writes.unconverged:
        message = f"{writes.unconverged:,} of {writes.devices:,} devices did not reach their targets"
        warnings.warn(message, WriteWarning, stacklevel=3)


def _frozen(array: NDArray) -> NDArray:
    """``array`` if it is read-only, else a read-only copy."""
    if array.flags.writeable:
        array = array.copy("K")
        array.flags.writeable = False
    return array
