"""Programming an array from start to finish: scales, targets, devices and trims."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import balancing, characterisation, feedback, mapping, writing
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.product import Product
from crossbar_sim.programming.programmed import Programmed
from crossbar_sim.programming.scales import Scales
from crossbar_sim.programming.trimming import Trimmer, Trims
from crossbar_sim.reading.packing import Packing
from crossbar_sim.reading.reader import Reader
from crossbar_sim.support import immutable, seeds

Floats = NDArray[np.float32]


def scaled(product: Product, hardware: Hardware, calibration: Calibration) -> tuple[Floats, Scales]:
    """The weights as fractions of the conductance range, and the scales that lead back from those."""
    profile = calibration.profile
    # An ADC range that is not the profile's holds for the whole matrix, and so needs one scale for it.
    one_range = hardware.adc_bits and not hardware.adc_bound and (profile is None or profile.sum_ranges is None)
    if hardware.scaling == "matrix" or one_range:
        return mapping.scaled(product, hardware, calibration)
    noise = characterisation.additive_noise(hardware) if profile else 0.0
    return balancing.scaled(product, hardware, calibration, noise)


def program(
    product: Product, hardware: Hardware, calibration: Calibration, seed: int, younger: Programmed | None = None
) -> tuple[Programmed, Reader]:
    """Program an array, and pack it for reading.

    ``younger`` is the same chip at another age. Its scales and targets are kept, so that it stays the same chip.
    """
    if younger:
        scales, aims = younger.scales, younger.aims
        fractions = younger.fractions()
    else:
        fractions, scales = scaled(product, hardware, calibration)
        aims = None
        if hardware.error_feedback:
            if calibration.profile is None or calibration.profile.covariance is None:
                raise ValueError("error_feedback needs the covariance of the inputs: calibrate on some typical ones")
            aims, fractions, scales = feedback.aims(fractions, scales, product, hardware, calibration.profile, seed)
            aims = immutable.sealed(aims)

    def written_at(age: float) -> Programmed:
        then = hardware if age == hardware.age else hardware.replace(age=age)
        targets = mapping.targets(fractions if aims is None else aims, then)
        written = writing.write(targets, then, seed, product.convolution.groups)
        return Programmed.of(product, then, calibration, seed, scales=scales, aims=aims, written=written)

    programmed = written_at(hardware.age)
    packing = programmed.packing()
    if hardware.scaling != "matrix":
        programmed = _trimmed(programmed, packing, fractions, lambda: written_at(0))
    return programmed, programmed.reader(packing)


def _trimmed(chip: Programmed, packing: Packing, fractions: Floats, when_fresh: Callable[[], Programmed]) -> Programmed:
    """``chip`` with the trims that were found when it was fresh or, if it compensates drift, are found now."""
    hardware, profile = chip.hardware, chip.calibration.profile
    tunes = hardware.tune and profile is not None and bool(hardware.all_effects or hardware.write)
    compensates = hardware.age > 0 and hardware.compensates_drift
    if not (tunes or compensates):
        return chip

    def trimmer(packing: Packing) -> Trimmer:
        return Trimmer(packing, fractions, hardware.tile[1], seeds.stream(chip.seed, "trimming"))

    reads = trimmer(packing if compensates or not hardware.age else when_fresh().packing())
    gains = None
    curved = packing.dac.curve is not None
    if tunes and (curved or not hardware.error_feedback):  # which has made up for any other loss of gain already
        gains = reads.gains(profile)
    elif compensates:  # then only what has changed since the write is undone
        gains = reads.gains(profile) / trimmer(when_fresh().packing()).gains(profile)
    offsets = reads.offsets(gains, chip.scales, profile) if tunes and profile else None
    # What effects ask for is an idealised compensation, which the chip's own reads replace.
    written = chip.written._replace(gain=1.0) if compensates else chip.written
    return replace(chip, trims=Trims(gains, offsets), written=written)
