"""Errors of the circuits around an array: its drivers, sense amplifiers and ADCs."""

from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np
from pydantic import Field

from crossbar_sim.effects.base import Effect, ReadPath, Stage
from crossbar_sim.support.settings import Fraction, NonNegative, settings

CUBIC_POINTS = 257


@settings
class OutputNoise(Effect, kind="OutputNoise"):
    """Gaussian noise at the input of each ADC, drawn per conversion.

    ``sigma`` is in units of the current that one full-scale input drives through one full-scale weight.
    """

    sigma: NonNegative
    stage = Stage.CONVERT

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        path.output_noise = self.sigma


@settings
class AdcMismatch(Effect, kind="AdcMismatch"):
    """Each ADC's own gain and offset, both Gaussian and drawn per chip.

    ``gain`` is the standard deviation of the gain about 1, and ``offset`` that of the offset, as a share of the ADC's
    full scale.
    """

    _: KW_ONLY
    gain: Annotated[float, Field(ge=0, le=0.25)] = 0.0
    offset: Fraction = 0.0
    stage = Stage.CONVERT

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        gains, offsets = rng.standard_normal((2, *path.adcs))
        if self.gain:
            path.adc_gain = np.maximum(1 + self.gain * gains, 0)
        if self.offset:
            path.adc_offset = self.offset * offsets


@settings
class AdcNonlinearity(Effect, kind="AdcNonlinearity"):
    """The integral nonlinearity (INL) that all ADCs share. Nothing is drawn at random.

    INL is how far above its ideal place a code's step lies, in steps of the ADC (LSB).

    Parameters
    ----------
    inl
        One number, for the peak of a cubic that is 0 in the middle and at both ends. A negative peak is an ADC that
        saturates. Or a table of your own, at even distances from the lowest code to the highest, which is interpolated.
    """

    inl: float | Annotated[tuple[float, ...], Field(min_length=2, max_length=2**16)]
    stage = Stage.CONVERT

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        if isinstance(self.inl, tuple):
            path.adc_inl = np.array(self.inl)
        else:
            place = np.linspace(-1, 1, CUBIC_POINTS)
            path.adc_inl = self.inl * place * (1 - place**2) / (2 / 27**0.5)


@settings
class InputAsymmetry(Effect, kind="InputAsymmetry"):
    """Drivers whose negative voltages are ``negative_gain`` times what they should be. Nothing is drawn at random."""

    negative_gain: Annotated[float, Field(ge=0, le=2)]
    stage = Stage.CONVERT

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        path.negative_gain = self.negative_gain
