"""Calibrating an array from sample inputs, in the way that its mapping needs."""

from collections.abc import Callable

from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.fencing import MatrixCalibrator
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.profiler import Profiler


def calibrator(product: Product, hardware: Hardware, count_samples: Callable[[], int]) -> Profiler | MatrixCalibrator:
    """Show all inputs to each observer that its ``passes`` yields, in turn. Its ``result`` is then complete."""
    hardware = hardware.as_calibrated()
    if hardware.scaling == "balanced":
        return Profiler(product, hardware, count_samples)
    return MatrixCalibrator(product, hardware)


def calibrate(product: Product, hardware: Hardware, samples: NDArray) -> Calibration:
    """Calibrate from one array of inputs."""
    chosen = calibrator(product, hardware, lambda: len(samples))
    for observe in chosen.passes():
        observe(samples)
    return chosen.result
