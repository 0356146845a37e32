"""Telling an array that is still making progress from one that oscillates."""

import numpy as np
from numpy.typing import NDArray

LOOKS = 16  # in each spell of watching
MOST_REVERSALS = 4  # a cell that has turned back more often than this is going round in circles
DAMPING = 0.9  # an oscillation is dying away if it falls below this fraction of the least that it has been


class Watch:
    """Looks at the outputs of some arrays from time to time, and judges them after each spell of ``LOOKS`` looks.

    An array makes progress while cells move that have seldom turned back, as at the front of a wave, or while its
    movement dies away. Neither can go on for ever.
    """

    def __init__(self, state: NDArray, tolerance: NDArray[np.float64]) -> None:
        self._tolerance = tolerance[:, None]
        self._outputs = self._outputs_of(state)
        self._directions = np.zeros(self._outputs.shape, np.int8)
        self._reversals = np.zeros(self._outputs.shape, np.int32)
        self._advancing = np.zeros(len(state), bool)
        self._movement = np.zeros(len(state))
        self._least_movement = np.full(len(state), np.inf)

    def look(self, state: NDArray) -> None:
        """Note how each cell has moved since the last look."""
        outputs = self._outputs_of(state)
        change = outputs - self._outputs
        moved = np.abs(change) > self._tolerance
        directions = np.sign(change).astype(np.int8)
        self._reversals += moved & (directions == -self._directions)
        self._advancing |= (moved & (self._reversals <= MOST_REVERSALS)).any(axis=1)
        self._movement += np.abs(change).sum(axis=1)
        np.copyto(self._directions, directions, where=moved)
        self._outputs = outputs

    def progressing(self) -> NDArray[np.bool_]:
        """End a spell, and say which arrays made progress in it."""
        progress = self._advancing | (self._movement < DAMPING * self._least_movement)
        self._least_movement = np.minimum(self._least_movement, self._movement)
        self._advancing[:] = False
        self._movement[:] = 0
        return progress

    @staticmethod
    def _outputs_of(state: NDArray) -> NDArray:
        return state.reshape(len(state), -1).clip(-1, 1)
