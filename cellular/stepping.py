"""Taking cell arrays from their initial state to the end of their runs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular.integrators import Advance, Arrays, Steps
from crossbar_sim.cellular.settling import LOOKS, Watch
from crossbar_sim.kernels.cells import DEPTH

CALL_STEPS = 1 << 32  # cell steps between returns to Python, where Ctrl-C is heard
MOST_STEPS = 10**8
MOST_RECORDED = 1 << 28  # cell states in a trajectory


class Frame(NamedTuple):
    """All arrays at one moment of their runs."""

    time: NDArray[np.float64]
    state: NDArray
    flux: NDArray


class Stepper:
    """Advances ``arrays`` in place, and keeps a frame after every ``record`` steps if that is given.

    Attributes
    ----------
    oscillating
        Which arrays ``run_on`` gave up on.
    """

    def __init__(self, arrays: Arrays, advance: Advance, record: int | None) -> None:
        self.arrays = arrays
        self.frames: list[Frame] = []
        self.oscillating = np.zeros(len(arrays.state), bool)
        self._advance = advance
        self._record = record
        self._taken = np.zeros(len(arrays.state), np.int64)
        self._keep_frame()

    @property
    def time(self) -> NDArray[np.float64]:
        """How long each array has run."""
        return self._taken * self.arrays.step

    def run_for(self, steps: Steps) -> None:
        """Take so many more steps in each array, or fewer in one that may stop because it has settled."""
        stride = self._record or DEPTH * max(8, CALL_STEPS // (DEPTH * self.arrays.state.size))
        ends = self._taken + steps
        while (left := (ends - self._taken) * self._running()).any():
            self._taken += self._advance(self.arrays, np.minimum(left, stride))
            self._keep_frame()

    def run_on(self) -> None:
        """Go on with the arrays that have not settled, for as long as they make progress."""
        if not self._running().any():
            return
        watch = Watch(self.arrays.state, self.arrays.tolerance)
        unit = self._record or DEPTH
        interval = unit * (self._taken // (2 * LOOKS * unit) + 1)  # a spell takes about half of the run so far
        while (watched := self._running() & (self._taken < MOST_STEPS)).any():
            for look in range(LOOKS):
                self.run_for(watched * (interval + look * unit))  # no period can hide between uneven looks
                watch.look(self.arrays.state)
            self.oscillating |= watched & self._running() & ~watch.progressing()

    def _running(self) -> NDArray[np.bool_]:
        return ~self.oscillating & ((self.arrays.moving > 0) | (not self.arrays.until_settled))

    def _keep_frame(self) -> None:
        if not self._record:
            return
        if (len(self.frames) - 1) * self.arrays.state.size > MOST_RECORDED:
            raise ValueError(f"record = {self._record} keeps over {MOST_RECORDED:,} states: raise it, or run for less")
        self.frames.append(Frame(time=self.time, state=self.arrays.state.copy(), flux=self.arrays.flux.copy()))
