"""DACs and ADCs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Converter(NamedTuple):
    """A signed converter with codes from ``-top`` to ``top``, where ``top`` stands for ``limit``. 0 codes is ideal."""

    top: int = 0
    limit: float = 1.0
    gains: Floats | None = None  # digital factors on the channels, before conversion
    serial: bool = False  # whether a DAC applies the bits of each code's size one at a time, at full scale
    curve: Floats | None = None  # the current that each of a DAC's codes drives, from the lowest up, in codes

    @classmethod
    def of(cls, bits: int | None, limit: float) -> "Converter":
        return cls() if bits is None else cls(2 ** (bits - 1) - 1, limit)

    @property
    def scale(self) -> float:
        """Codes per unit."""
        return self.top / self.limit if self.top else 1.0

    @property
    def scales(self) -> Floats | np.float32:
        """Codes per unit of each channel."""
        return np.float32(self.scale) if self.gains is None else self.gains * np.float32(self.scale)

    @property
    def serial_bits(self) -> int:
        return self.top.bit_length() * self.serial

    def levels(self, values: NDArray) -> Floats:
        """``values``, (..., channels), in codes, but neither rounded nor clipped."""
        return np.multiply(values, self.scales, dtype=np.float32)

    def codes(self, values: NDArray) -> Floats:
        levels = self.levels(values)
        return np.rint(np.clip(levels, -self.top, self.top, out=levels), out=levels) if self.top else levels

    def clipped(self, values: NDArray) -> int:
        """How many of ``values`` would round to a code beyond the last."""
        return int(np.count_nonzero(np.abs(self.levels(values)) > self.top + 0.5)) if self.top else 0


IDEAL = Converter()
