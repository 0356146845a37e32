"""What a model of switching must give, and all that follows from that."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.devices.base import Device
from crossbar_sim.kernels import vteam
from crossbar_sim.kernels.threads import launch
from crossbar_sim.support import checks

Floats = NDArray[np.float64]

SHORTEST, LONGEST = 1e-18, 1e9  # s: pulse widths are looked for between these
BISECTIONS = 24
EDGE = 1e-4  # a state may take for ever to reach its bound, so pulses aim this far inside


class Response(NamedTuple):
    """A device's current (A) and state at the end of each recorded step, shaped (records, ...devices)."""

    current: NDArray[np.float64]
    state: NDArray[np.float64]


class SwitchingDevice(Device, ABC):
    """A device that pulses can move. Its state runs from 0 (on) to 1 (off).

    To write one, subclass this as a frozen dataclass and define ``current`` and ``pulse``. Give it ``r_on`` and
    ``r_off`` in ohms, and ``v_on`` and ``v_off``: the volts, of opposite signs, beyond which it moves each way.
    ``simulate``, ``WriteVerify`` and the plots of ``crossbar-sim device`` then work with it.
    """

    if TYPE_CHECKING:

        @property
        def v_on(self) -> float: ...
        @property
        def v_off(self) -> float: ...

    @abstractmethod
    def current(self, state: Floats, volts: Floats) -> Floats:
        """The amperes that flow in each state at each voltage. The two arrays broadcast."""

    @abstractmethod
    def pulse(self, state: Floats, volts: Floats, seconds: Floats) -> Floats:
        """Each state after a constant voltage for any length of time. The three arrays broadcast."""

    def kernel_model(self) -> vteam.Model | None:
        """Parameters for the compiled loops, if they compute just what ``current`` and ``pulse`` do."""
        return None

    @property
    def threshold(self) -> float:
        return min(abs(self.v_off), abs(self.v_on))

    @property
    def erased_share(self) -> float:
        """How far a write starts from R_off, as a share of the window. A state that can lock there needs a gap."""
        return 0.0

    def resistance_share(self, state: Floats) -> Floats:
        """Where the resistance of each state lies in the window, from 0 at R_on to 1 at R_off."""
        volts = np.array(self.window_voltage or self.threshold / 2)
        on, off = volts / self.current(np.array([0.0, 1.0]), volts)
        return (volts / self.current(state, volts) - on) / (off - on)

    def within_reach(self, state: Floats, goal: Floats, volts: Floats) -> Floats:
        """Each goal, or a state just short of where ``volts`` would leave the device for good, if that comes first."""
        farthest = state + (1 - EDGE) * (self.pulse(state, volts, np.array(LONGEST)) - state)
        return np.where(goal > state, np.clip(farthest, state, goal), np.clip(farthest, goal, state))

    def width_to_reach(self, state: Floats, goal: Floats, volts: Floats) -> Floats:
        """The seconds in which ``volts`` take each state to its goal, or ``LONGEST`` if they never do."""
        low, high = (np.full(np.shape(goal), math.log(end)) for end in (SHORTEST, LONGEST))
        return np.exp(_least(lambda log: self._reaches(state, goal, volts, np.exp(log)), low, high))

    def amplitude_to_reach(self, state: Floats, goal: Floats, seconds: Floats, most: Floats) -> Floats:
        """The volts that take each state to its goal in ``seconds``, or ``most`` if even those fall short."""
        return _least(lambda volts: self._reaches(state, goal, volts, seconds), np.zeros(np.shape(goal)), most)

    def _reaches(self, state: Floats, goal: Floats, volts: Floats, seconds: Floats) -> NDArray[np.bool_]:
        return (self.pulse(state, volts, seconds) - goal) * (goal - state) >= 0

    def simulate(self, voltage: ArrayLike, dt: ArrayLike, *, state: ArrayLike = 0.5, every: int = 1) -> Response:
        """Apply a waveform to an array of devices. Each step is one ``pulse``.

        Parameters
        ----------
        voltage
            Volts, held during each step: (steps,) for all devices, or (steps, ...devices).
        dt
            Seconds: one length for all steps, or (steps,).
        state
            The starting states, of any shape that broadcasts with the devices of ``voltage``.
        every
            Record one step in this many, and the last.

        Examples
        --------
        >>> from crossbar_sim import VTEAM
        >>> VTEAM.preset("pt-hf-ti").simulate([1.0, 0.3], dt=0.124, state=0.0).state.round(2)
        array([0.5, 0.5])
        """
        volts = checks.finite("voltage", voltage)
        seconds = checks.finite("dt", dt)
        start = checks.finite("state", state)
        if volts.ndim == 0 or seconds.shape not in ((), volts.shape[:1]):
            raise ValueError(
                f"voltage must be (steps, ...) and dt () or (steps,), got {volts.shape} and {seconds.shape}"
            )
        if (seconds < 0).any():
            raise ValueError(f"dt must not be negative, got {seconds.min()}")
        if ((start < 0) | (start > 1)).any():
            raise ValueError(f"state must lie in [0, 1], got {start.min()} to {start.max()}")
        if not isinstance(every, int | np.integer) or every < 1:
            raise ValueError(f"every must be a whole number of at least 1, got {every!r}")
        try:
            shape = np.broadcast_shapes(volts.shape[1:], start.shape)
        except ValueError:
            raise ValueError(f"state has shape {start.shape}, but voltage drives devices {volts.shape[1:]}") from None

        steps, count = len(volts), math.prod(shape)
        if math.prod(volts.shape[1:]) == 1:
            volts = volts.reshape(steps, 1)
        elif volts.shape[1:] != shape:
            volts = np.moveaxis(np.broadcast_to(np.moveaxis(volts, 0, -1), (*shape, steps)), -1, 0)
        volts = np.require(volts.reshape(steps, math.prod(volts.shape[1:])), requirements=["C", "W"])
        records = -(-steps // every)
        response = Response(np.empty((records, count)), np.empty((records, count)))
        self._drive(volts, np.full(steps, seconds), every, np.full(shape, start).ravel(), response)
        return Response(*(part.reshape(records, *shape) for part in response))

    def _drive(self, volts: Floats, seconds: Floats, every: int, state: Floats, out: Response) -> None:
        """Fill ``out``, (records, devices), for ``volts`` of shape (steps, devices or 1)."""
        if model := self.kernel_model():
            launch(vteam.drive, model, volts, seconds, every, state, *out, parallel=len(state) >= 64)
            return
        for step, (applied, width) in enumerate(zip(volts, seconds, strict=True)):
            state = self.pulse(state, applied, width)
            if (step + 1) % every == 0 or step + 1 == len(volts):
                out.current[step // every] = self.current(state, applied)
                out.state[step // every] = state


def _least(enough: Callable[[Floats], NDArray[np.bool_]], low: Floats, high: Floats) -> Floats:
    """For each element, the value nearest to ``low`` that is ``enough``, by bisection. ``high`` if none is."""
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        reached = enough(middle)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high
