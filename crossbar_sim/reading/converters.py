"""DACs and ADCs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def top_code(bits: int | None) -> int:
    """The largest code of a signed converter, or 0 for an ideal one."""
    return 0 if bits is None else 2 ** (bits - 1) - 1


@dataclass(frozen=True, eq=False, kw_only=True)
class _Converter:
    """Codes run from ``-top`` to ``top``, and ``top`` stands for ``limit``. With a ``top`` of 0 it is ideal."""

    top: int = 0
    limit: float = 1.0

    @property
    def scale(self) -> float:
        """Codes per unit."""
        return self.top / self.limit if self.top else 1.0

    def levels(self, values: NDArray) -> Floats:
        """``values`` in codes, but neither rounded nor clipped."""
        return np.multiply(values, np.float32(self.scale), dtype=np.float32)

    def clipped(self, values: NDArray) -> int:
        """How many of ``values`` would round to a code beyond the last."""
        return int(np.count_nonzero(np.abs(self.levels(values)) > self.top + 0.5)) if self.top else 0


class Adc(_Converter):
    """Converts the current of a tile's column."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Dac(_Converter):
    """Converts an input, whose last axis is its channels, and drives the rows with it."""

    gains: Floats | None = None  # digital factors on the channels, before conversion
    overflow: float = 0.0  # the share of inputs that its range was chosen to let clip
    serial: bool = False  # whether it applies the bits of each code's size one at a time, at full scale
    curve: Floats | None = None  # the current that each code drives, from the lowest up, in codes

    @property
    def scales(self) -> Floats | np.float32:
        """Codes per unit of each channel."""
        return np.float32(self.scale) if self.gains is None else self.gains * np.float32(self.scale)

    @property
    def serial_bits(self) -> int:
        """How many bits are applied one at a time, or 0 if a code is applied at once."""
        return self.top.bit_length() * self.serial

    def levels(self, values: NDArray) -> Floats:
        return np.multiply(values, self.scales, dtype=np.float32)

    def codes(self, values: NDArray) -> Floats:
        """``values`` in codes, rounded and clipped."""
        levels = self.levels(values)
        return np.rint(np.clip(levels, -self.top, self.top, out=levels), out=levels) if self.top else levels
