"""Choosing converter ranges and the output correction from sample inputs, on an array without effects."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim import checks, mapping
from crossbar_sim.convolution import Convolution
from crossbar_sim.hardware import Hardware
from crossbar_sim.reader import IDEAL, Converter, Reader
from crossbar_sim.settings import Part, Positive, settings
from crossbar_sim.streaming import Magnitudes, Regression

Floats = NDArray[np.float32]
Observer = Callable[[NDArray], None]
Outliers = tuple[tuple[Annotated[int, Field(ge=0)], Annotated[float, Field(ge=1)]], ...]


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
    input_outliers
        Pairs of an input channel and a factor. The input is divided by it, and the channel's weights multiplied.
    output_outliers
        Pairs of a column and a factor. Its conductances are divided by it, and its digital sum multiplied.
    """

    dac_range: Positive = 1.0
    adc_range: Positive = 1.0
    gain: float = 1.0
    offset: float = 0.0
    input_outliers: Outliers = ()
    output_outliers: Outliers = ()

    def map(self, weights: Floats, hardware: Hardware, convolution: Convolution) -> mapping.Mapping:
        """``weights`` as they are written."""
        if self.input_outliers:
            weights = convolution.scale_inputs(weights, self.input_factors(convolution.channels(weights.shape)))
        return mapping.normalise(weights, hardware, _factors(self.output_outliers, weights.shape[1]))

    def input_factors(self, channels: int) -> Floats:
        return _factors(self.input_outliers, channels)

    def converters(self, hardware: Hardware, peak: float, channels: int) -> tuple[Converter, Converter]:
        """The DAC, and the ADC for a matrix of weights divided by ``peak``."""
        dac = Converter.of(hardware.dac_bits, self.dac_range)
        if self.input_outliers:
            dac = dac._replace(gains=np.reciprocal(self.input_factors(channels)))
        return dac, Converter.of(hardware.adc_bits, self.adc_range / peak)


def _factors(outliers: Outliers, count: int) -> Floats:
    factors = np.ones(count, np.float32)
    for index, factor in outliers:
        if index >= count:
            raise ValueError(f"the calibration is of another array: it names channel {index}, of {count}")
        factors[index] = factor
    return factors


class Calibrator:
    """Calibrates one array from any amount of data, which it sees three times, or up to five with overflow rates.

    Show every batch of inputs to each observer that ``passes`` yields, in turn. ``result`` is then complete.
    """

    def __init__(self, weights: Floats, hardware: Hardware, convolution: Convolution) -> None:
        self.weights, self.hardware, self.convolution = weights, hardware, convolution
        self.channels = convolution.channels(weights.shape)
        self.result = Calibration()

    def passes(self) -> Iterator[Observer]:
        hardware = self.hardware
        if hardware.dac_bits is None and hardware.adc_bits is None:
            return
        limit, outliers = yield from self._range(self._inputs, hardware.dac_bits, hardware.dac_overflow)
        if limit == 0:
            raise ValueError("calibration holds no input other than zero, so it gives no range")
        self.result = Calibration(limit, input_outliers=outliers)

        if hardware.adc_bits is not None:
            limit, outliers = yield from self._range(self._reader(False).currents, True, hardware.adc_overflow)
            self.result = self.result.replace(adc_range=limit or self.result.dac_range, output_outliers=outliers)

        if hardware.tune:
            fit, chip, exact = (
                Regression(),
                self._reader(True),
                Reader(self.weights, self.convolution, hardware.tile[0]),
            )
            yield lambda x: fit.compare(chip, exact, chip.chunks(x))
            gain, offset = fit.line()
            self.result = self.result.replace(gain=float(gain), offset=float(offset))

    def _inputs(self, x: NDArray) -> Iterable[Floats]:
        self.convolution.split(x.shape, self.channels)
        return [checks.finite("calibration", x, np.float32)]

    def _reader(self, digitised: bool) -> Reader:
        fractions, scales, peak = self.result.map(self.weights, self.hardware, self.convolution)
        dac, adc = self.result.converters(self.hardware, peak, self.channels)
        adc, gains = (adc, scales) if digitised else (IDEAL, peak)
        return Reader(fractions, self.convolution, self.hardware.tile[0], dac, adc, gains=gains)

    def _range(
        self, values: Callable[[NDArray], Iterable[Floats]], bits: int | None, overflow: float
    ) -> Generator[Observer, None, tuple[float, Outliers]]:
        """The range for ``values(x)``, once the channels that are outliers have been scaled down."""
        seen = Magnitudes(overflow if bits else 0)
        yield lambda x: seen.add(values(x))
        ratio, peaks = self.hardware.outlier_ratio, seen.peaks
        if not (bits and ratio and peaks.any()):
            return seen.limit(), ()
        factors = np.maximum(peaks / (ratio * np.median(peaks[peaks > 0])), 1)
        outliers = tuple((int(index), float(factors[index])) for index in np.flatnonzero(factors > 1))
        if outliers and overflow:
            seen = Magnitudes(overflow)
            yield lambda x: seen.add(part / factors for part in values(x))
        return min(seen.limit(), float((peaks / factors).max())), outliers


def calibrate(weights: Floats, hardware: Hardware, convolution: Convolution, samples: NDArray) -> Calibration:
    """Calibrate from one array of inputs."""
    calibrator = Calibrator(weights, hardware, convolution)
    for observe in calibrator.passes():
        observe(samples)
    return calibrator.result
