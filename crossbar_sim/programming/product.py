"""What an array is asked to compute."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.reader import Reader
from crossbar_sim.support import checks, immutable

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Product:
    """``x @ weights + bias``, for each patch of ``convolution``. Its arrays are immutable.

    ``entries`` are the weights in order, but in any shape. So a convolution's can stay in the memory of its kernel.
    """

    entries: Floats
    shape: tuple[int, int]  # inputs and outputs
    bias: Floats | None
    convolution: Convolution

    @classmethod
    def of(cls, weights: ArrayLike, bias: ArrayLike | None = None, convolution: Convolution | None = None) -> Self:
        """Check a user's arrays, and keep them as they are now."""
        matrix = immutable.snapshot(checks.finite("weights", weights, np.float32))
        if matrix.ndim != 2 or matrix.size == 0:
            raise ValueError(f"weights must have shape (inputs, outputs), got {matrix.shape}")
        vector = None if bias is None else immutable.snapshot(checks.finite("bias", bias, np.float32))
        if vector is not None and vector.shape != matrix.shape[1:]:
            raise ValueError(f"bias must have shape {matrix.shape[1:]}, got {vector.shape}")
        return cls(entries=matrix, shape=matrix.shape, bias=vector, convolution=convolution or Convolution())

    @property
    def weights(self) -> Floats:
        """(inputs, outputs)."""
        matrix = self.entries.reshape(self.shape)
        matrix.flags.writeable = False
        return matrix

    @property
    def channels(self) -> int:
        """The length of an input's last axis."""
        return self.convolution.channels(self.shape)

    def equals(self, other: "Product") -> bool:
        """Whether the two hold the same numbers."""
        return (
            self.convolution == other.convolution
            and np.array_equal(self.bias, other.bias)  # type: ignore[arg-type]
            and self.shape == other.shape
            and np.array_equal(self.entries.reshape(other.entries.shape), other.entries)
        )

    def exact_reader(self) -> Reader:
        """``x @ weights`` in float, without the bias."""
        return Reader.exact(self.weights, self.convolution)

    def without_bias(self, y: NDArray) -> NDArray:
        """Outputs less the bias."""
        return y if self.bias is None else y - self.bias
