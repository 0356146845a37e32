"""The VTEAM memristor (Kvatinsky, Ramadan, Friedman and Kolodny, 2015)."""

import math
from dataclasses import KW_ONLY
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import InstanceOf

from crossbar_sim import checks
from crossbar_sim.device import Device
from crossbar_sim.kernels import vteam as kernels
from crossbar_sim.kernels.threads import launch
from crossbar_sim.settings import Negative, Positive, settings
from crossbar_sim.windows import Window, dose_table

_FIELDS = "alpha_off", "alpha_on", "v_off", "v_on", "r_on", "r_off", "k_off", "k_on", "length"
PRESETS = {
    "pt-hf-ti": (1, 3, 0.5, -0.53, 100, 2.5e3, 4.03e-8, -80, 10e-9),
    "ferroelectric": (5, 5, 1.4, -5.7, 150e3, 50e6, 1e-4, -30, 10e-9),
    "memtorch": (1, 3, 0.02, -0.2, 50, 1e3, 5e-4, -10, 3e-9),
}


class Response(NamedTuple):
    """A device's current (A) and state at the end of each recorded step, shaped (records, ...devices)."""

    current: NDArray[np.float64]
    state: NDArray[np.float64]


@settings
class VTEAM(Device):
    """A voltage-controlled memristor with thresholds. Its state runs from 0 (on) to 1 (off).

    Parameters
    ----------
    r_on, r_off
        Resistance at the two ends, in ohms.
    v_on, v_off
        Thresholds in volts. Nothing moves between them.
    k_on, k_off
        Speeds in m/s, at twice the threshold.
    alpha_on, alpha_off
        Exponents of the overdrive.
    length
        The distance from on to off, in metres.
    resistance
        How resistance depends on the state.
    window
        A ``Window``, or None for a state that stops dead at its bounds.
    """

    _: KW_ONLY
    r_on: Positive
    r_off: Positive
    v_on: Negative
    v_off: Positive
    k_on: Negative
    k_off: Positive
    alpha_on: Positive
    alpha_off: Positive
    length: Positive
    resistance: Literal["linear", "exponential"] = "linear"
    window: InstanceOf[Window] | None = None

    def __post_init__(self) -> None:
        if self.r_on >= self.r_off:
            raise ValueError(f"r_on = {self.r_on} must be below r_off = {self.r_off}")

    @classmethod
    def preset(cls, name: str, **changes: object) -> "VTEAM":
        """A published parameter set, "pt-hf-ti", "ferroelectric" or "memtorch", with any fields changed."""
        if name not in PRESETS:
            raise ValueError(f"unknown preset {name!r}: expected one of {list(PRESETS)}")
        return cls.from_table(dict(zip(_FIELDS, PRESETS[name], strict=True))).replace(**changes)

    @property
    def threshold(self) -> float:
        return min(self.v_off, -self.v_on)

    def kernel_model(self) -> kernels.Model:
        """These parameters as the kernels take them."""
        return kernels.Model(
            self.v_off,
            self.v_on,
            self.k_off / self.length,
            self.k_on / self.length,
            self.alpha_off,
            self.alpha_on,
            self.r_on,
            self.r_off,
            self.resistance == "exponential",
            dose_table(self.window),
        )

    def simulate(self, voltage: ArrayLike, dt: ArrayLike, *, state: ArrayLike = 0.5, every: int = 1) -> Response:
        """Apply a waveform to an array of devices. A step of any length is integrated exactly.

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
        >>> VTEAM.preset("pt-hf-ti").simulate([1.0, 0.3], dt=0.124, state=0.0).state.round(2)
        array([0.5, 0.5])
        """
        volts, seconds, start = (
            checks.finite("voltage", voltage),
            checks.finite("dt", dt),
            checks.finite("state", state),
        )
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
        current, states = np.empty((records, count)), np.empty((records, count))
        arguments = volts, np.full(steps, seconds), every, np.full(shape, start).ravel(), current, states
        launch(kernels.drive, self.kernel_model(), *arguments, parallel=count >= 64)
        return Response(current.reshape(records, *shape), states.reshape(records, *shape))
