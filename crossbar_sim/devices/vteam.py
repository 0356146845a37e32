"""The VTEAM memristor (Kvatinsky, Ramadan, Friedman and Kolodny, 2015)."""

from dataclasses import KW_ONLY
from typing import Literal

import numpy as np
from pydantic import InstanceOf

from crossbar_sim.devices.switching import Floats, SwitchingDevice
from crossbar_sim.devices.windows import Window, dose_table
from crossbar_sim.kernels import vteam as kernels
from crossbar_sim.support.settings import Negative, Positive, settings

_FIELDS = "alpha_off", "alpha_on", "v_off", "v_on", "r_on", "r_off", "k_off", "k_on", "length"
PRESETS = {
    "pt-hf-ti": (1, 3, 0.5, -0.53, 100, 2.5e3, 4.03e-8, -80, 10e-9),
    "ferroelectric": (5, 5, 1.4, -5.7, 150e3, 50e6, 1e-4, -30, 10e-9),
    "memtorch": (1, 3, 0.02, -0.2, 50, 1e3, 5e-4, -10, 3e-9),
}


@settings
class VTEAM(SwitchingDevice, kind="VTEAM"):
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
    def erased_share(self) -> float:
        return 0.0 if self.window is None else 1e-4

    def current(self, state: Floats, volts: Floats) -> Floats:
        return volts / kernels.resistance(state, self.r_on, self.r_off, self.resistance == "exponential")

    def pulse(self, state: Floats, volts: Floats, seconds: Floats) -> Floats:
        shape = np.broadcast_shapes(np.shape(state), np.shape(volts), np.shape(seconds))
        state, volts, seconds = (np.full(shape, values, np.float64) for values in (state, volts, seconds))
        kernels.pulse(self.parameters(), state.ravel(), volts.ravel(), seconds.ravel())
        return state

    def kernel_model(self) -> kernels.Model | None:
        unchanged = type(self).current is VTEAM.current and type(self).pulse is VTEAM.pulse
        return self.parameters() if unchanged else None

    def parameters(self) -> kernels.Model:
        """The parameters as the compiled loops take them."""
        return kernels.Model(
            v_off=self.v_off,
            v_on=self.v_on,
            rate_off=self.k_off / self.length,
            rate_on=self.k_on / self.length,
            alpha_off=self.alpha_off,
            alpha_on=self.alpha_on,
            r_on=self.r_on,
            r_off=self.r_off,
            exponential=self.resistance == "exponential",
            window=dose_table(self.window),
        )
