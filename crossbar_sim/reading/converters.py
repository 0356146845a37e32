"""DACs and ADCs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.support import checks

Floats = NDArray[np.float32]


def top_code(bits: int | None) -> int:
    """The largest code of a signed converter, or 0 for an ideal one."""
    return 0 if bits is None else 2 ** (bits - 1) - 1


@dataclass(frozen=True, eq=False, kw_only=True)
class _Converter:
    """Codes run from ``-top`` to ``top``, and ``top`` stands for ``limit``. With a ``top`` of 0 it is ideal."""

    top: int = 0
    limit: Any = 1.0

    @property
    def scale(self) -> Any:
        """Codes per unit."""
        return self.top / self.limit if self.top else 1.0

    def levels(self, values: NDArray) -> Floats:
        """``values`` in codes, but neither rounded nor clipped."""
        return np.multiply(values, np.float32(self.scale), dtype=np.float32)

    def codes(self, values: NDArray) -> Floats:
        """``values`` in codes, rounded and clipped."""
        levels = self.levels(values)
        return np.rint(np.clip(levels, -self.top, self.top, out=levels), out=levels) if self.top else levels

    def clipped(self, values: NDArray) -> int:
        """How many of ``values`` would round to a code beyond the last."""
        return int(np.count_nonzero(np.abs(self.levels(values)) > self.top + 0.5)) if self.top else 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Adc(_Converter):
    """Converts the current of a tile's column. Its ``limit`` is one number, or (rows of tiles, outputs)."""

    noise: float = 0.0  # the deviation of what is added to the current
    gains: Floats | None = None  # (rows of tiles, outputs)
    offsets: Floats | None = None  # the same, as shares of ``limit``
    inl: Floats | None = None  # in codes, at an odd number of even distances from ``-top`` to ``top``

    def of_tile(self, tile: int) -> "Adc":
        """The ADCs of one row of tiles."""
        tables = {name: getattr(self, name) for name in ("limit", "gains", "offsets")}
        return replace(self, **{name: table[tile] for name, table in tables.items() if np.ndim(table)})

    def levels(self, values: NDArray) -> Floats:
        levels = super().levels(values if self.gains is None else values * self.gains)
        return levels if self.offsets is None else levels + self.offsets * np.float32(self.top)

    def codes(self, values: NDArray) -> Floats:
        if self.inl is None:
            return super().codes(values)
        levels, middle = self.levels(values).clip(-self.top, self.top), len(self.inl) // 2
        levels -= self.inl[np.rint(levels * np.float32(middle / self.top)).astype(np.intp) + middle]
        return np.rint(levels.clip(-self.top, self.top))

    def digitised(self, values: NDArray) -> Floats:
        """``values`` as their codes stand for them."""
        return self.codes(values) / np.float32(self.scale)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dac(_Converter):
    """Converts an input, whose last axis is its channels, and drives the rows with it."""

    centres: Floats | None = None  # what digital logic takes off each channel, before conversion
    gains: Floats | None = None  # and what it then multiplies each by
    overflow: float = 0.0  # the share of inputs that its range was chosen to let clip
    per_vector: bool = False  # whether each vector or image is first scaled to fill the range
    serial: bool = False  # whether it applies the bits of each code's size one at a time, at full scale
    curve: Floats | None = None  # the current that each code drives, from the lowest up, in codes

    @property
    def scales(self) -> Floats | np.float32:
        """Codes per unit of each channel."""
        return np.float32(self.scale) if self.gains is None else self.gains * np.float32(self.scale)

    @property
    def shifts(self) -> Floats | np.float32:
        """The centre of each channel, in codes."""
        return np.float32(0) if self.centres is None else self.centres * self.scales

    @property
    def serial_bits(self) -> int:
        """How many bits are applied one at a time, or 0 if a code is applied at once."""
        return self.top.bit_length() * self.serial

    def levels(self, values: NDArray) -> Floats:
        levels = np.multiply(values, self.scales, dtype=np.float32)
        return levels if self.centres is None else levels - self.shifts

    def filled(self, x: NDArray, axes: int) -> tuple[NDArray, NDArray | None]:
        """``x`` as it is converted, and what each vector or image of its last ``axes`` axes was divided by."""
        if not (self.per_vector and self.top):
            return x, None
        within = tuple(range(-axes, 0))
        sizes = np.abs(self.levels(x)).max(axis=within, keepdims=True, initial=0) / np.float32(self.top)
        if not np.isfinite(sizes).all():
            checks.finite("the input", x, np.float32)
        return np.divide(x, np.where(sizes > 0, sizes, 1), dtype=np.float32), sizes

    def driven(self, codes: Floats) -> Floats:
        """The currents that ``codes`` drive through the devices' I-V curve, in codes."""
        return codes if self.curve is None else self.curve[codes.astype(np.int32) + self.top]

    def drives(self, codes: Floats) -> Iterator[tuple[float, Floats]]:
        """What drives the rows in each pass, in units of the input, and what that pass counts for."""
        if not self.serial:
            yield 1.0, self.driven(codes) / np.float32(self.scale)
            return
        sizes, full = np.abs(codes).astype(np.int32), np.sign(codes) * np.float32(self.limit)
        for bit in range(self.serial_bits):
            yield 2**bit / self.top, np.where((sizes >> bit) & 1, full, np.float32(0))
