"""Choosing converter ranges and the output correction from sample inputs, on an array without effects."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim import checks, circuit, mapping
from crossbar_sim.converters import Converter
from crossbar_sim.convolution import Convolution
from crossbar_sim.hardware import Hardware
from crossbar_sim.reader import Reader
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
        ``column_scales``, in those of the column with the largest weight. One for all slices, or one for each.
    gain, offset
        The correction of the digital sum, before the bias is added.
    input_outliers
        Pairs of an input channel and a factor. The input is divided by it, and the channel's weights multiplied.
    output_outliers
        Pairs of a column and a factor. Its conductances are divided by it, and its digital sum multiplied.
    """

    dac_range: Positive = 1.0
    adc_range: Positive | tuple[Positive, ...] = 1.0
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

    def dac(self, hardware: Hardware, channels: int) -> Converter:
        dac = Converter.of(hardware.dac_bits, self.dac_range)._replace(serial=hardware.bit_serial)
        return dac._replace(gains=np.reciprocal(self.input_factors(channels))) if self.input_outliers else dac

    def adcs(self, hardware: Hardware, peak: float) -> list[Converter]:
        """For each slice, the ADC for weights that are divided by ``peak``."""
        ranges = self.adc_range if isinstance(self.adc_range, tuple) else (self.adc_range,) * hardware.slices
        if len(ranges) != hardware.slices:
            raise ValueError(f"adc_range has {len(ranges)} entries, but slices = {hardware.slices}")
        return [Converter.of(hardware.adc_bits, limit / peak) for limit in ranges]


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
        ratio, overflow = (hardware.outlier_ratio, hardware.dac_overflow) if hardware.dac_bits else (None, 0)
        (limit,), outliers = yield from _ranges(self._inputs, 1, overflow, ratio)
        if limit == 0:
            raise ValueError("calibration holds no input other than zero, so it gives no range")
        self.result = Calibration(limit, input_outliers=outliers)

        if hardware.adc_bits is not None:
            # Only these currents shrink in proportion to the weights.
            ratio = hardware.outlier_ratio if hardware.planes == 2 and len(mapping.routes(hardware)) == 1 else None
            currents = self._reader(digitised=False).currents  # with digital subtraction, two terms to a slice
            limits, outliers = yield from _ranges(currents, hardware.slices, hardware.adc_overflow, ratio)
            del currents
            ranges = tuple(one or limit for one in limits)
            self.result = self.result.replace(adc_range=ranges if ranges[1:] else ranges[0], output_outliers=outliers)

        if hardware.tune:
            fit, chip, exact = Regression(), self._reader(digitised=True), Reader.exact(self.weights, self.convolution)
            yield lambda x: fit.compare(chip, exact, chip.chunks(x))
            gain, offset = fit.line()
            self.result = self.result.replace(gain=float(gain), offset=float(offset))

    def _inputs(self, x: NDArray) -> Iterable[tuple[int, Floats]]:
        self.convolution.split(x.shape, self.channels)
        return [(0, checks.finite("calibration", x, np.float32))]

    def _reader(self, digitised: bool) -> Reader:
        hardware = self.hardware
        fractions, scales, peak = self.result.map(self.weights, hardware, self.convolution)
        parts = (
            mapping.targets(fractions, hardware),
            hardware,
            self.convolution,
            self.result.dac(hardware, self.channels),
        )
        if digitised:
            return circuit.connect(*parts, self.result.adcs(hardware, peak), gains=scales)
        return circuit.connect(*parts, gains=peak)


def _ranges(
    values: Callable[[NDArray], Iterable[tuple[int, Floats]]], count: int, overflow: float, ratio: float | None
) -> Generator[Observer, None, tuple[list[float], Outliers]]:
    """Ranges for ``count`` converters, which ``values(x)`` go round by index; and the outliers of a single one."""

    def see(x: NDArray) -> None:
        for index, part in values(x):
            seen[index % count].add(part if factors is None else part / factors)

    seen, factors = [Magnitudes(overflow) for _ in range(count)], None
    yield see
    peaks = seen[0].peaks
    if not (ratio and peaks.any()):
        return [one.limit() for one in seen], ()
    factors = np.maximum(peaks / _fence(peaks[peaks > 0], ratio), 1)
    outliers = tuple((int(index), float(factors[index])) for index in np.flatnonzero(factors > 1))
    if outliers and overflow:
        seen = [Magnitudes(overflow)]
        yield see
    return [min(seen[0].limit(), float((peaks / factors).max()))], outliers


def _fence(peaks: Floats, ratio: float) -> float:
    """The peak beyond which a channel is an outlier.

    Where peaks scatter widely, as after a sparse activation, a quiet channel is only one that has not fired yet, and a
    narrow range would clip it later. So the fence is also 3.2 standard deviations out, were the peaks lognormal.
    """
    median = float(np.median(peaks))
    return median * max(ratio, (float(np.quantile(peaks, 0.9, method="lower")) / median) ** 2.5)


def calibrate(weights: Floats, hardware: Hardware, convolution: Convolution, samples: NDArray) -> Calibration:
    """Calibrate from one array of inputs."""
    calibrator = Calibrator(weights, hardware, convolution)
    for observe in calibrator.passes():
        observe(samples)
    return calibrator.result
