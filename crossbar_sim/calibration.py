"""Choosing converter ranges and the output correction from sample inputs, on an array without effects."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from crossbar_sim import checks, programming
from crossbar_sim.convolution import Convolution
from crossbar_sim.hardware import Hardware
from crossbar_sim.reader import Converter, Reader
from crossbar_sim.settings import Part, Positive, settings

Floats = NDArray[np.float32]
Observer = Callable[[NDArray], None]

CHUNK = 1 << 20  # outputs held at a time


@settings
class Calibration(Part):
    """The frozen ranges and tuning of one array. Pass one as ``calibration`` to reuse it, or to set ranges by hand.

    Parameters
    ----------
    dac_range
        The input that is applied as ``v_read``. Larger ones clip.
    adc_range
        The largest sum over one tile's rows that the ADC takes, in the units of ``x @ weights``. With
        ``column_scales``, in those of the column with the largest weight.
    gain, offset
        The correction of the digital sum, before the bias is added.
    """

    dac_range: Positive = 1.0
    adc_range: Positive = 1.0
    gain: float = 1.0
    offset: float = 0.0

    def converters(self, hardware: Hardware, scales: Floats) -> tuple[Converter, Converter]:
        """The DAC, and the ADC for a matrix of weights divided by ``scales``."""
        adc_range = self.adc_range / (float(scales.max()) or 1.0)
        return Converter.of(hardware.dac_bits, self.dac_range), Converter.of(hardware.adc_bits, adc_range)


class Magnitudes:
    """An upper quantile of absolute values, in constant memory: exact for no overflow, else at most 0.4% high."""

    def __init__(self, overflow: float) -> None:
        self.overflow, self.peak = overflow, 0.0
        self.counts = np.zeros(1 << 16 if overflow else 0, np.int64)  # by exponent and 8 leading bits

    def add(self, values: Floats) -> None:
        self.peak = max(self.peak, float(values.max(initial=0)), -float(values.min(initial=0)))
        if self.overflow:
            self.counts += np.bincount((values.ravel("K").view(np.uint32) >> 15).astype(np.uint16), minlength=1 << 16)

    def limit(self) -> float:
        if not self.overflow:
            return self.peak
        below = np.cumsum(self.counts)
        # Where nearly all values are zero, the limit is the smallest of the others.
        cell = np.searchsorted(below, max((1 - self.overflow) * below[-1], below[0] + 1))
        return min(float(np.uint32(min(cell + 1, 0xFF00) << 15).view(np.float32)), self.peak)


class Regression:
    """A least-squares line through pairs that arrive in batches."""

    def __init__(self) -> None:
        self.sums = np.zeros(5)

    def add(self, x: Floats, y: Floats) -> None:
        a, b = x.astype(np.float64).ravel(), y.astype(np.float64).ravel()
        self.sums += a.size, a.sum(), b.sum(), (a * a).sum(), (a * b).sum()

    def line(self) -> tuple[float, float]:
        """Gain and offset. Outputs that are all alike say nothing, and are left as they are."""
        _, x, y, xx, xy = self.sums / self.sums[0]
        if xx - x * x <= 1e-9 * xx:
            return 1.0, 0.0
        gain = (xy - x * y) / (xx - x * x)
        return float(gain), float(y - gain * x)


class Calibrator:
    """Calibrates one array from any amount of data, which it sees up to three times.

    Show every batch of inputs to each observer that ``passes`` yields, in turn. ``result`` is then complete.
    """

    def __init__(self, weights: Floats, hardware: Hardware, convolution: Convolution) -> None:
        self.weights, self.hardware, self.convolution = weights, hardware, convolution
        self.result = Calibration()

    def passes(self) -> Iterator[Observer]:
        hardware, weights = self.hardware, self.weights
        if hardware.dac_bits is None and hardware.adc_bits is None:
            return
        inputs = Magnitudes(hardware.dac_overflow if hardware.dac_bits else 0)
        yield lambda x: inputs.add(checks.finite("calibration", x, np.float32))
        if inputs.peak == 0:
            raise ValueError("calibration holds no input other than zero, so it gives no range")
        self.result = Calibration(inputs.limit())

        scales, shape = programming.weight_scales(weights, hardware), (self.convolution, hardware.tile[0])

        def reader(*converters: Converter, gains: Floats | float) -> Reader:
            return Reader(programming.normalise(weights, scales), *shape, *converters, gains=gains)

        if hardware.adc_bits is not None:
            currents = Magnitudes(hardware.adc_overflow)
            analog = reader(self.result.converters(hardware, scales)[0], gains=float(scales.max()))
            yield lambda x: self._measure(analog, x, currents)
            del analog
            self.result = self.result.replace(adc_range=currents.limit() or self.result.dac_range)

        if hardware.tune:
            fit, chip = Regression(), reader(*self.result.converters(hardware, scales), gains=scales)
            exact = Reader(weights, *shape)
            yield lambda x: self._compare(chip, exact, x, fit)
            gain, offset = fit.line()
            self.result = self.result.replace(gain=gain, offset=offset)

    @staticmethod
    def _measure(analog: Reader, x: NDArray, currents: Magnitudes) -> None:
        for chunk in chunks(analog, x):
            for tile in analog.tiles():
                currents.add(tile(chunk))

    @staticmethod
    def _compare(chip: Reader, exact: Reader, x: NDArray, fit: Regression) -> None:
        for chunk in chunks(chip, x):
            fit.add(chip(chunk), exact(chunk))


def chunks(reader: Reader, x: NDArray) -> Iterator[NDArray]:
    """``x`` in parts whose outputs are small."""
    outputs = reader.count(x) * reader.outputs
    if outputs:
        images = x.reshape(-1, *x.shape[-len(reader.convolution.kernel) - 1 :])
        yield from np.array_split(images, min(len(images), 1 + outputs // CHUNK))


def calibrate(weights: Floats, hardware: Hardware, convolution: Convolution, samples: NDArray) -> Calibration:
    """Calibrate from one array of inputs."""
    calibrator = Calibrator(weights, hardware, convolution)
    for observe in calibrator.passes():
        observe(samples)
    return calibrator.result
