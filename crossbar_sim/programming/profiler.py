"""Calibration for the balanced mapping: two passes over sample inputs, in memory that does not grow with them."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import balancing, feedback, mapping
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.glitches import Glitches
from crossbar_sim.programming.moments import Moments
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.profile import Profile
from crossbar_sim.reading import circuit, tiles
from crossbar_sim.reading.converters import top_code
from crossbar_sim.support import checks

Floats = NDArray[np.float32]
Observer = Callable[[NDArray], None]

OFF_CENTRE = 2.0  # deviations between a channel's mean and zero, beyond which it is centred
CENTRING_SAMPLES = 100  # fewer say too little of how a channel varies
CENTRED_HEADROOM = 1.3
INPUT_HEADROOM = 2.0  # a range is at most this many times the largest value that it was calibrated on
SUM_HEADROOM = 1.5


class Profiler:
    """Show every batch of inputs to each observer that ``passes`` yields, in turn. ``result`` is then complete.

    ``count_samples`` gives the number of independent samples in all those batches.
    """

    def __init__(self, product: Product, hardware: Hardware, count_samples: Callable[[], int]) -> None:
        self.product = product
        self.hardware = hardware
        self.result = Calibration()
        self._count_samples = count_samples
        self._glitches = Glitches(product)
        self._forget()

    def _forget(self) -> None:
        self._inputs = Moments(self.product.channels)
        self._patch_sums = np.zeros((self.product.convolution.groups, self.product.shape[0]))
        self._patches = 0

    def passes(self) -> Iterator[Observer]:
        hardware = self.hardware
        yield self._see_inputs
        if self._glitches.settle(self._count_samples):
            self._forget()
            yield self._see_inputs
        peak = float(self._inputs.peak().max())
        if peak <= 0:  # there were only zeros, or no inputs at all
            if hardware.dac_bits or hardware.adc_bits or hardware.error_feedback:
                raise ValueError("calibration holds no input other than zero, so it gives no range")
            return
        ranges = self._inputs.least_error_range(balancing.dac_top(hardware), INPUT_HEADROOM)
        centres = self._centres()
        ranges = np.where(centres != 0, CENTRED_HEADROOM * self._inputs.peak(centres), ranges)
        arrays: dict[str, NDArray] = {
            "samples": np.array(self._inputs.count),
            "input_peak": np.array(peak),
            "input_ranges": np.minimum(ranges, peak),
            "input_centres": centres,
            "input_deviations": self._inputs.deviation(),
            "mean_patch": self._patch_sums / self._patches,
        }
        if (common := balancing.common_rows(self.product, hardware)).any():
            arrays["common_rows"] = common
        self.result = Calibration(dac_range=peak, profile=Profile.of(arrays))

        sums = _Sums(self.product, hardware, self.result) if hardware.adc_bits else None
        covariance = feedback.Covariance(self.product, arrays["mean_patch"]) if hardware.error_feedback else None
        meters = [meter for meter in (sums, covariance) if meter]
        if meters:

            def see(x: NDArray) -> None:
                if len(images := self._images(x)):
                    for meter in meters:
                        meter.add(images)

            yield see
        adc_range = 1.0
        if sums:
            adc_range, arrays["sum_ranges"] = sums.ranges(default=peak)
        if covariance:
            arrays["covariance"] = covariance.result()
        self.result = Calibration(dac_range=peak, adc_range=adc_range, profile=Profile.of(arrays))

    def _centres(self) -> NDArray[np.float64]:
        """The mean of each channel that stays far from zero, as a few of a transformer's do, and otherwise 0.

        Digital logic takes it off before the DAC, and adds its exact product to the output. It would otherwise take up
        the converters' ranges, and bring read noise without any signal.
        """
        mean, deviation = self._inputs.mean(), self._inputs.deviation()
        # A convolution's padding is zeros, and a vector that is scaled by itself has no fixed centre.
        possible = not self.product.convolution.kernel and self.hardware.input_scaling == "fixed"
        known = self._inputs.count >= CENTRING_SAMPLES
        return np.where(
            (np.abs(mean) > OFF_CENTRE * deviation) & (deviation > 1e-4 * np.abs(mean)) & possible & known, mean, 0
        )

    def _images(self, x: NDArray) -> Floats:
        """A batch without its glitches, as (images or vectors, *size, channels)."""
        _, size = self.product.convolution.split(x.shape, self.product.channels)
        images = checks.finite("calibration", x, np.float32).reshape(-1, *size, self.product.channels)
        return self._glitches.without(images)

    def _see_inputs(self, x: NDArray) -> None:
        convolution = self.product.convolution
        images = self._images(x)
        if not len(images):
            return
        self._glitches.add(images)
        if self.hardware.input_scaling == "per-vector":  # then only the shape of each vector matters
            within = tuple(range(1, images.ndim))
            sizes = np.sqrt(np.mean(np.square(images, dtype=np.float64), axis=within, keepdims=True))
            self._inputs.add(np.divide(images, np.where(sizes > 0, sizes, 1)).astype(np.float32))
        else:
            self._inputs.add(images)
        for patches in convolution.patches(images.sum(axis=0, dtype=np.float64)):  # far fewer than those of each image
            self._patch_sums += patches.sum(axis=0)
            self._patches += len(patches) * len(images)


class _Sums:
    """What each column of each tile gives its ADC, in the units of ``x @ weights``."""

    def __init__(self, product: Product, hardware: Hardware, calibration: Calibration) -> None:
        self._hardware = hardware
        # Those sums are the same under any balance, or else the hardware's design has only this one.
        fractions, self._scales = balancing.scaled(product, hardware, calibration, noise=0.0)
        targets = mapping.targets(fractions, hardware)
        self._packing = circuit.connect(targets, hardware, product.convolution, dac=self._scales.dac)
        self._moments = [
            [Moments(product.shape[1]) for _ in range(self._packing.tiles)] for _ in range(hardware.slices)
        ]

    def add(self, x: NDArray[np.float32]) -> None:
        for current in tiles.currents(self._packing, x):
            self._moments[current.term % self._hardware.slices][current.tile].add(current.values)

    def ranges(self, default: float) -> tuple[float, NDArray[np.float64]]:
        """The largest sum of all, and each column's range as a share of that."""
        top = top_code(self._hardware.adc_bits)
        peaks = np.array([[one.peak() for one in row] for row in self._moments]) * self._scales.weights
        ranges = (
            np.array([[one.least_error_range(top, SUM_HEADROOM) for one in row] for row in self._moments])
            * self._scales.weights
        )
        largest = float(peaks.max()) or default
        return largest, np.minimum(ranges / largest, 1)
