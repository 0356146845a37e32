"""What calibration learns of an array's inputs."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, InstanceOf

from crossbar_sim.programming.profile import Profile
from crossbar_sim.support.settings import Part, Positive, settings

Floats = NDArray[np.float32]
Outliers = tuple[tuple[Annotated[int, Field(ge=0)], Annotated[float, Field(ge=1)]], ...]


def _as_profile(given: Any) -> Any:
    return Profile.of(given) if isinstance(given, dict) else given


@settings
class Calibration(Part, kind="Calibration"):
    """The frozen ranges and tuning of one array. Pass one as ``calibration`` to reuse it, or to set ranges by hand.

    Ranges that are set by hand hold for the whole matrix. With a ``profile``, each channel and each tile has its own,
    in proportion to these two.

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
    profile
        What the balanced mapping has learned of the inputs. It uses no gain, offset or outliers.
    """

    dac_range: Positive = 1.0
    adc_range: Positive | tuple[Positive, ...] = 1.0
    gain: float = 1.0
    offset: float = 0.0
    input_outliers: Outliers = ()
    output_outliers: Outliers = ()
    profile: Annotated[InstanceOf[Profile] | None, BeforeValidator(_as_profile)] = None

    def _values(self) -> dict[str, Any]:
        return super()._values() | {"profile": self.profile and self.profile.arrays()}

    def input_factors(self, channels: int) -> Floats:
        """``input_outliers`` as a factor for every channel."""
        return _factors(self.input_outliers, channels)

    def output_factors(self, columns: int) -> Floats:
        """``output_outliers`` as a factor for every column."""
        return _factors(self.output_outliers, columns)

    def adc_ranges(self, slices: int) -> tuple[float, ...]:
        """``adc_range`` for each slice."""
        ranges = self.adc_range if isinstance(self.adc_range, tuple) else (self.adc_range,) * slices
        if len(ranges) != slices:
            raise ValueError(f"adc_range has {len(ranges)} entries, but slices = {slices}")
        return ranges


def _factors(outliers: Outliers, count: int) -> Floats:
    factors = np.ones(count, np.float32)
    for index, factor in outliers:
        if index >= count:
            raise ValueError(f"the calibration is of another array: it names channel {index}, of {count}")
        factors[index] = factor
    return factors
