"""Calibration without balancing: two converter ranges, a fence for outliers, a gain and an offset."""

from collections.abc import Callable, Generator, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import mapping
from crossbar_sim.programming.calibration import Calibration, Outliers
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.scales import Scales
from crossbar_sim.reading import circuit, tiles
from crossbar_sim.reading.packing import Digital, Packing
from crossbar_sim.reading.reader import Reader
from crossbar_sim.support import checks
from crossbar_sim.support.streaming import Magnitudes, Regression

Floats = NDArray[np.float32]
Observer = Callable[[NDArray], None]


class MatrixCalibrator:
    """Calibrates one array from any amount of data, which it sees three times, or up to five with overflow rates.

    Show every batch of inputs to each observer that ``passes`` yields, in turn. ``result`` is then complete.
    """

    def __init__(self, product: Product, hardware: Hardware) -> None:
        self.product = product
        self.hardware = hardware
        self.result = Calibration()

    def passes(self) -> Iterator[Observer]:
        hardware = self.hardware
        if hardware.dac_bits is None and hardware.adc_bits is None:
            return
        ratio = hardware.outlier_ratio if hardware.dac_bits and hardware.scaling == "matrix" else None
        overflow = hardware.dac_overflow if hardware.dac_bits else 0
        (limit,), outliers = yield from _ranges(self._inputs, 1, overflow, ratio)
        if limit == 0:
            raise ValueError("calibration holds no input other than zero, so it gives no range")
        self.result = Calibration(limit, input_outliers=outliers)

        if hardware.adc_bits and not hardware.adc_bound:
            # Only these currents shrink in proportion to the weights.
            one_pair = hardware.mapping == "differential" and hardware.subtraction == "analog" and hardware.slices == 1
            ratio = hardware.outlier_ratio if one_pair else None
            packing, scales = self._packed(digitised=False)
            peak = scales.columns.max() or np.float32(1)

            def currents(x: NDArray) -> Iterator[tuple[int, Floats]]:
                """In the units of ``adc_range``. With digital subtraction, two terms go to a slice."""
                return ((one.term, one.values * peak) for one in tiles.currents(packing, x))

            limits, outliers = yield from _ranges(currents, hardware.slices, hardware.adc_overflow, ratio)
            ranges = tuple(one or limit for one in limits)
            self.result = self.result.replace(adc_range=ranges if ranges[1:] else ranges[0], output_outliers=outliers)

        if hardware.tune and hardware.scaling == "matrix":
            fit = Regression()
            packing, scales = self._packed(digitised=True)
            chip, exact = Reader(packing, Digital(gains=scales.columns)), self.product.exact_reader()
            yield lambda x: fit.compare(chip, exact, chip.chunks(x))
            gain, offset = fit.gain_and_offset()
            self.result = self.result.replace(gain=float(gain), offset=float(offset))

    def _inputs(self, x: NDArray) -> Iterable[tuple[int, Floats]]:
        self.product.convolution.split(x.shape, self.product.channels)
        return [(0, checks.finite("calibration", x, np.float32))]

    def _packed(self, *, digitised: bool) -> tuple[Packing, Scales]:
        """The array without effects, as calibrated so far."""
        fractions, scales = mapping.scaled(self.product, self.hardware, self.result)
        targets = mapping.targets(fractions, self.hardware)
        adcs = scales.adcs if digitised else ()
        packing = circuit.connect(targets, self.hardware, self.product.convolution, dac=scales.dac, adcs=adcs)
        return packing, scales


def _ranges(
    values: Callable[[NDArray], Iterable[tuple[int, Floats]]], count: int, overflow: float, ratio: float | None
) -> Generator[Observer, None, tuple[list[float], Outliers]]:
    """Ranges for ``count`` converters, which ``values(x)`` go round by index; and the outliers of a single one."""

    def see(x: NDArray) -> None:
        for index, part in values(x):
            seen[index % count].add(part if factors is None else part / factors)

    seen = [Magnitudes(overflow) for _ in range(count)]
    factors = None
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
