"""What the balanced mapping keeps of the calibration inputs. With it, no later chip needs any data."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.support import checks, immutable

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile:
    """Statistics of an array's inputs, and of the sums that its ADCs convert. Its arrays are immutable.

    Attributes
    ----------
    samples, input_peak
        (): how many values each channel had, and the largest size of any.
    input_centres, input_ranges, input_deviations
        (channels,): what is taken off each channel before the DAC, the range that would then suit it alone, and its
        standard deviation.
    mean_patch
        (groups, inputs): the mean of what each row is given.
    common_rows
        (inputs,): 1 for each row whose mean weight is applied digitally. None if there is no such row.
    sum_ranges
        (slices, rows of tiles, outputs): the ADC range that would suit each column of each tile alone, as a share of
        ``Calibration.adc_range``. None for ideal ADCs.
    covariance
        (groups, blocks, rows of a block, the same): of the rows of each of ``feedback.blocks``. None without feedback.
    """

    samples: Floats
    input_peak: Floats
    input_ranges: Floats
    input_centres: Floats
    input_deviations: Floats
    mean_patch: Floats
    common_rows: Floats | None = None
    sum_ranges: Floats | None = None
    covariance: Floats | None = None

    @classmethod
    def of(cls, arrays: Mapping[str, ArrayLike]) -> Self:
        """The inverse of ``arrays``, which also takes nested lists."""
        return cls(**{name: immutable.snapshot(checks.finite(name, one, np.float32)) for name, one in arrays.items()})

    def arrays(self) -> dict[str, Floats]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: array for name, array in values.items() if array is not None}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Profile):
            return NotImplemented
        ours, theirs = self.arrays(), other.arrays()
        return ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)

    def __hash__(self) -> int:
        return hash(self.input_ranges.tobytes())

    def __repr__(self) -> str:
        return f"Profile({len(self.input_ranges)} channels)"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
