"""A matrix programmed onto tiles of memristor pairs."""

import os
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import checks, circuit, mapping, programming, seeds, storage
from crossbar_sim.calibration import Calibration, calibrate
from crossbar_sim.converters import Converter
from crossbar_sim.convolution import Convolution
from crossbar_sim.effects import Nonlinearity
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import Programmed, WriteSummary
from crossbar_sim.reader import Reader
from crossbar_sim.streaming import Regression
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
    correction
        (2, outputs): the gains and offsets that ``retune`` fitted, or None.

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
        self.weights, self.bias = _operands(weights, bias)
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
        self.correction: Floats | None = None
        self.reads = 0
        self._program()
        self._connect()
        warn_unconverged(self.writes)

    def _program(self) -> None:
        fractions, self._scales, self._peak = self.calibration.map(self.weights, self.hardware, self.convolution)
        targets = mapping.targets(fractions, self.hardware)
        del fractions
        self._programmed = programming.program(targets, self.hardware, self.seed, self.convolution.groups)

    def _wired(self) -> Floats:
        conductances = self._programmed.conductances
        return programming.through_wires(conductances, self.hardware, self.seed, self.convolution.groups)

    def _line(self) -> tuple[NDArray, NDArray]:
        """From each column's sum of fractions times inputs to its output, less the bias: gains and offsets."""
        gains, offsets = np.array([[1.0], [0.0]]) if self.correction is None else self.correction
        tuned = self._scales * (self.calibration.gain * self._programmed.gain)
        return gains * tuned, gains * self.calibration.offset + offsets

    def _connect(self) -> None:
        """Pack the conductances for reading."""
        self._programmed.conductances.flags.writeable = False
        gains, offsets = self._line()
        self._reader = circuit.connect(
            self._wired(),
            self.hardware,
            self.convolution,
            self.dac,
            self.adcs,
            gains=gains,
            offsets=offsets if self.bias is None else offsets + self.bias,
            noise=(self._programmed, self.seed),
        )
        self._noise_seed, self._counting = seeds.derive(self.seed, "reads"), threading.Lock()

    def __call__(self, x: ArrayLike) -> NDArray:
        """Read ``x``, (..., inputs). The arithmetic is float32; a float input keeps its type."""
        x = checks.real("the input", x)
        reader, seed, first = self.claim_reads(x.shape)
        y = reader(x, seed, first)
        return y.astype(x.dtype, copy=False) if x.dtype.kind == "f" else y

    def claim_reads(self, shape: tuple[int, ...]) -> tuple[Reader, int, int]:
        """Count the reads of an input. Returns the reader, the seed of its noise, and the number of the first."""
        count = self._reader.count(shape)
        with self._counting:
            first, self.reads = self.reads, self.reads + count
        return self._reader, self._noise_seed, first

    def copy(self) -> "Crossbar":
        """The same array with a read counter of its own. It shares this one's memory."""
        twin = object.__new__(Crossbar)
        vars(twin).update(vars(self))
        return twin

    def reprogram(self, hardware: Hardware | None = None, *, seed: int | None = None) -> "Crossbar":
        """A new array with the same weights and calibration, and another seed or other devices, effects or age.

        It starts from the targets, so nothing compounds. With the same seed it is the same physical chip, and keeps
        what ``retune`` fitted.
        """
        twin = self.copy()
        twin.hardware, twin.seed, twin.reads = hardware or self.hardware, self.seed if seed is None else seed, 0
        self.hardware.check_same_calibration(twin.hardware)
        if twin.seed != self.seed:
            twin.correction = None
        twin._program()
        twin._connect()
        warn_unconverged(twin.writes)
        return twin

    def aged(self, seconds: float) -> "Crossbar":
        """The same chip, ``seconds`` after it was programmed."""
        return self.reprogram(self.hardware.replace(age=seconds))

    def retune(self, samples: ArrayLike, *, per_column: bool = False) -> "Crossbar":
        """The same chip, with a gain and an offset fitted to it as it is now. The converters' ranges stay."""
        retuner = Retuner(self, per_column)
        retuner.add(checks.real("samples", samples))
        return retuner.result()

    def corrected(self, gains: ArrayLike, offsets: ArrayLike) -> "Crossbar":
        """The same chip, giving ``gains * (y - bias) + offsets + bias`` where it gave ``y`` before any correction."""
        twin = self.copy()
        twin.correction = np.array(
            [np.broadcast_to(row, self.weights.shape[1]) for row in (gains, offsets)], np.float32
        )
        twin._connect()
        return twin

    def exact_reader(self) -> Reader:
        """``x @ weights`` in float."""
        return Reader.exact(self.weights, self.convolution)

    def analog_reader(self) -> Reader:
        """What reaches the ADCs, before read noise."""
        return circuit.connect(self._wired(), self.hardware, self.convolution, self.dac)

    @property
    def dac(self) -> Converter:
        """The DAC, with the devices' I-V curve. A serial input is always at 0 or full scale, where no curve shows."""
        dac = self.calibration.dac(self.hardware, self.convolution.channels(self.weights.shape))
        for effect in self.hardware.all_effects:
            if isinstance(effect, Nonlinearity) and not dac.serial:
                dac = dac._replace(curve=effect.curve(dac.top, self.hardware.v_read))
        return dac

    @property
    def adcs(self) -> list[Converter]:
        """The ADC of each slice."""
        return self.calibration.adcs(self.hardware, self._peak)

    @property
    def conductances(self) -> tuple[Floats, ...]:
        """The positive and the negative devices, in siemens, each shaped like ``weights``.

        With slices, all the positive planes come first, from the most significant. Offset mapping has no negative ones.
        """
        return tuple(self._programmed.conductances)

    @property
    def targets(self) -> tuple[Floats, ...]:
        """The conductances that the weights map to, before any effect."""
        fractions = self.calibration.map(self.weights, self.hardware, self.convolution).fractions
        return tuple(mapping.targets(fractions, self.hardware))

    @property
    def effective_weights(self) -> Floats:
        """The matrix that the chip multiplies by, apart from its converters and read noise."""
        matrix, input_gains = mapping.fractions(self._wired(), self.hardware), self.dac.gains
        matrix *= self._line()[0].astype(np.float32)
        return matrix if input_gains is None else self.convolution.scale_inputs(matrix, input_gains)

    @property
    def stuck(self) -> NDArray[np.bool_]:
        """Which devices are stuck, shaped like ``conductances``."""
        return np.resize(np.unpackbits(self._programmed.stuck), self._programmed.conductances.shape).view(np.bool_)

    @property
    def writes(self) -> WriteSummary:
        """Totals of programming by pulses."""
        return self._programmed.writes

    @property
    def devices(self) -> int:
        """The number of devices that hold weights."""
        return self._programmed.conductances.size

    @property
    def tiles(self) -> int:
        """The number of tiles in each plane: by default, of tile pairs."""
        (inputs, outputs), (rows, columns), groups = self.weights.shape, self.hardware.tile, self.convolution.groups
        return -(-inputs // rows) * -(-(outputs // groups) // columns) * groups

    @property
    def utilisation(self) -> float:
        """The fraction of its tiles' devices that hold weights."""
        return self.weights.size / (self.tiles * self.hardware.tile[0] * self.hardware.tile[1])

    @property
    def adc_full_scale(self) -> float | None:
        """The current in amperes at the largest code of the first slice's ADC, or None for an ideal one."""
        if self.hardware.adc_bits is None:
            return None
        device, volts = self.hardware.device, self.hardware.v_read / self.calibration.dac_range
        return self.adcs[0].limit * volts * (device.g_on - device.g_off)

    def state(self) -> storage.Arrays:
        """The whole array, as NumPy arrays."""
        held = self._programmed
        fields = {name: getattr(self, name).to_table() for name in ("hardware", "convolution", "calibration")}
        fields |= {"seed": int(self.seed), "reads": int(self.reads), "gain": held.gain, "writes": held.writes}
        arrays: dict[str, Any] = {"weights": self.weights, "bias": self.bias, "correction": self.correction}
        arrays |= {"conductances": held.conductances, "stuck": held.stuck, "read_variance": held.read_variance}
        if held.traps.size:
            arrays |= {"traps": held.traps, "trap_depths": held.trap_depths}
        present = {name: array for name, array in arrays.items() if array is not None}
        return {"description": storage.describe("crossbar", fields), **present}

    @classmethod
    def from_state(cls, state: Mapping[str, NDArray]) -> "Crossbar":
        """The inverse of ``state``."""
        self = object.__new__(cls)
        with storage.description("crossbar", state) as fields:
            self.weights, self.bias = _operands(state["weights"], state.get("bias"))
            self.hardware = Hardware.from_table(fields["hardware"])
            self.convolution = Convolution.from_table(fields["convolution"])
            self.calibration = Calibration.from_table(fields["calibration"])
            self.seed, self.reads = fields["seed"], int(fields["reads"])
            shape, traps = (self.hardware.planes, *self.weights.shape), _traps(state, self.hardware, self.weights.size)
            self.correction = _part(state, "correction", (2, shape[2])) if "correction" in state else None
            self._programmed = Programmed(
                _part(state, "conductances", shape),
                _part(state, "stuck", (0,), (-(-shape[0] * self.weights.size // 8),), dtype=np.uint8),
                _part(state, "read_variance", (), shape),
                *traps,
                float(fields["gain"]),
                WriteSummary(*fields["writes"]),
            )
        _, self._scales, self._peak = self.calibration.map(self.weights, self.hardware, self.convolution)
        self._connect()
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole array to a safetensors file."""
        storage.write(path, self.state())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Crossbar":
        """Read what ``save`` wrote. It goes on where the saved array stopped, read noise included."""
        with storage.reading(path) as state:
            return cls.from_state(state)

    def __repr__(self) -> str:
        return f"Crossbar({self.weights.shape[0]}x{self.weights.shape[1]}, tiles={self.tiles}, seed={self.seed})"

    def __getstate__(self) -> dict[str, Any]:
        # The packed form suits one processor only, so a copy packs again.
        return {name: value for name, value in vars(self).items() if name not in ("_reader", "_counting")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()


class Retuner:
    """``Crossbar.retune`` for inputs that arrive in batches."""

    def __init__(self, array: Crossbar, per_column: bool) -> None:
        self.array, self.plain, self.exact = array, array.corrected(1, 0), array.exact_reader()
        self.fit = Regression(per_column)

    def add(self, x: NDArray) -> None:
        bias = 0 if self.array.bias is None else self.array.bias
        self.fit.compare(lambda chunk: self.plain(chunk) - bias, self.exact, self.exact.chunks(x))

    def result(self) -> Crossbar:
        if not self.fit.count:
            raise ValueError("retuning needs some inputs, but got none")
        return self.array.corrected(*self.fit.line())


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


def _operands(weights: ArrayLike, bias: ArrayLike | None) -> tuple[Floats, Floats | None]:
    matrix = _frozen(checks.finite("weights", weights, np.float32))
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"weights must have shape (inputs, outputs), got {matrix.shape}")
    vector = None if bias is None else _frozen(checks.finite("bias", bias, np.float32))
    if vector is not None and vector.shape != matrix.shape[1:]:
        raise ValueError(f"bias must have shape {matrix.shape[1:]}, got {vector.shape}")
    return matrix, vector


def _part(state: Mapping[str, NDArray], name: str, *shapes: tuple[int, ...], dtype: type = np.float32) -> NDArray:
    if state[name].shape not in shapes:
        raise ValueError(f"{name} has shape {state[name].shape}, but the weights need {shapes[-1]}")
    return _frozen(checks.finite(name, state[name], dtype))


def _traps(state: Mapping[str, NDArray], hardware: Hardware, weights: int) -> tuple[NDArray[np.int64], Floats]:
    if "traps" not in state:
        return np.zeros(0, np.int64), np.zeros(0, np.float32)
    traps = _part(state, "traps", (state["traps"].size,), dtype=np.int64)
    if ((traps < 0) | (traps >= hardware.planes * weights)).any():
        raise ValueError("traps names a device that the array does not have")
    return traps, _part(state, "trap_depths", traps.shape)
