"""Window functions, which slow a device's state near its bounds."""

import functools
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.support.settings import Count, Fraction, Part, Positive, settings

Floats = NDArray[np.float64]


class Window(Part, ABC):
    """A factor on the speed of the state, which runs from 0 (on) to 1 (off). Subclass it as a frozen dataclass."""

    @abstractmethod
    def __call__(self, state: Floats, towards_off: bool) -> Floats:
        """The factor at each state."""


@settings
class Joglekar(Window, kind="Joglekar"):
    """``1 - (2s - 1)^2p``. A state that starts on a bound never leaves it."""

    p: Count = 1

    def __call__(self, state: Floats, towards_off: bool) -> Floats:
        return 1 - (2 * state - 1) ** (2 * self.p)


@settings
class Biolek(Window, kind="Biolek"):
    """``1 - (s - step(-v))^2p``: closes only at the bound that the state is moving towards."""

    p: Count = 1

    def __call__(self, state: Floats, towards_off: bool) -> Floats:
        return 1 - (state if towards_off else state - 1) ** (2 * self.p)


@settings
class Prodromakis(Window, kind="Prodromakis"):
    """``j (1 - ((s - 0.5)^2 + 0.75)^p)``. A state that starts on a bound never leaves it."""

    p: Positive = 1.0
    j: Positive = 1.0

    def __call__(self, state: Floats, towards_off: bool) -> Floats:
        return self.j * (1 - ((state - 0.5) ** 2 + 0.75) ** self.p)


@settings
class Kvatinsky(Window, kind="Kvatinsky"):
    """``exp(-exp((s - a_off) / w_c))`` towards off and ``exp(-exp((a_on - s) / w_c))`` towards on.

    All three parameters are fractions of the device's length.
    """

    a_on: Fraction = 0.0
    a_off: Fraction = 1.0
    w_c: Positive = 0.1

    def __call__(self, state: Floats, towards_off: bool) -> Floats:
        past = (state - self.a_off if towards_off else self.a_on - state) / self.w_c
        return np.exp(-np.exp(np.minimum(past, 10)))


@functools.lru_cache(maxsize=16)
def dose_table(window: Window | None) -> Floats:
    """Rows of states and of the integral of ds / f(s) in each direction, for ``kernels.vteam``.

    Nodes crowd towards the bounds, to within 1e-12 of them, where the integral diverges.
    """
    if window is None:
        return np.empty((3, 0))
    states = np.concatenate([[0], 1 / (1 + np.exp(-np.linspace(-27.6, 27.6, 32769))), [1]])
    states = np.unique(states)
    rows = [states]
    for towards_off in (True, False):
        ends, middles = (np.maximum(window(at, towards_off), 1e-100) for at in (states, (states[:-1] + states[1:]) / 2))
        doses = np.diff(states) * (1 / ends[:-1] + 4 / middles + 1 / ends[1:]) / 6  # Simpson's rule
        zero = int(np.argmax(middles))  # count from where the state is fastest, to keep precision there
        row = np.concatenate([-np.cumsum(doses[:zero][::-1])[::-1], [0], np.cumsum(doses[zero:])])
        rows.append(row)
    return np.array(rows)
