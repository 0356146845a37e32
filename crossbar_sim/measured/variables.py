"""Each switching model as the variables that a fit moves, anchored to what was measured.

The variables are of like size, and most are logarithms of a parameter over the measured figure that it stands for.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from crossbar_sim.devices import VTEAM, Memdiode, Window
from crossbar_sim.devices.memdiode import STATES
from crossbar_sim.kernels import memdiode, vteam
from crossbar_sim.measured.sweeps import Floats

LENGTH = 10e-9  # m. A sweep fixes only VTEAM's k / length
SIDES = "on", "off"
DISTANCES = np.concatenate([[0], special.expit(np.linspace(-12, 12, 63)), [1]])  # of a state from one end


class Side(NamedTuple):
    """What was measured of the switching towards one end."""

    ohms: float  # at that end
    volts: float  # at which it switches, with their sign
    sharp: bool  # whether ``volts`` is known to 10%
    peak: float  # V, without sign
    ramp: float  # V/s


class Anchors(NamedTuple):
    """The measured figures that hold a fit in place."""

    on: Side
    off: Side
    v_read: float  # with its sign
    least_ohms: float  # the lowest V / I of the sweep


class Variable(NamedTuple):
    """A variable's bounds, and the range that its starting values are drawn from."""

    low: float
    high: float
    first: float
    last: float

    @classmethod
    def log(cls, low: float, high: float, first: float, last: float) -> "Variable":
        """The logarithm of a value with these limits."""
        return cls(math.log(low), math.log(high), math.log(first), math.log(last))


@dataclass(frozen=True)
class Form(ABC):
    """A model as variables. ``r_on``, ``r_off``, ``v_on`` and ``v_off`` are 0 at their measured values."""

    anchors: Anchors

    @property
    @abstractmethod
    def polarity(self) -> int:
        """-1 if the device's terminals are those of the sweep swapped, and otherwise 1."""

    @abstractmethod
    def variables(self) -> dict[str, Variable]:
        """The model's own variables, beside the four anchored ones and the first state."""

    @abstractmethod
    def fields(self, values: dict[str, float]) -> dict[str, float]:
        """The device's fitted parameters at these values of the variables."""

    @abstractmethod
    def device(self, values: dict[str, float]) -> VTEAM | Memdiode:
        """The device at these values."""

    def model(self, values: dict[str, float]) -> vteam.Model | memdiode.Model:
        """The same, as the compiled loops take it."""
        return self.device(values).parameters()

    def penalty(self, model: vteam.Model | memdiode.Model) -> float:
        """How far ``model`` is from being a valid device, or 0."""
        return 0.0

    def _ends(self, values: dict[str, float], name: str) -> tuple[Side, float, float]:
        """The measured side called ``name``, with the model's resistance and switching voltage there."""
        side: Side = getattr(self.anchors, name)
        ohms = side.ohms * math.exp(values[f"r_{name}"])
        volts = self.polarity * side.volts * math.exp(values[f"v_{name}"])
        return side, ohms, volts


@dataclass(frozen=True)
class VTEAMForm(Form):
    """``k_on`` and ``k_off`` stand for the overdrive by which the measured ramp has moved the state all the way."""

    resistance: Literal["linear", "exponential"]
    window: Window | None

    @property
    def polarity(self) -> int:
        return 1 if self.anchors.off.volts > 0 else -1

    def variables(self) -> dict[str, Variable]:
        overdrives = {f"k_{name}": Variable.log(1e-4, 30, 0.05, 1) for name in SIDES}
        exponents = {f"alpha_{name}": Variable.log(0.2, 12, 0.7, 4) for name in SIDES}
        return overdrives | exponents

    def fields(self, values: dict[str, float]) -> dict[str, float]:
        fields = {}
        for name in SIDES:
            side, ohms, volts = self._ends(values, name)
            alpha = math.exp(values[f"alpha_{name}"])
            fields[f"r_{name}"] = ohms
            fields[f"v_{name}"] = volts
            fields[f"k_{name}"] = (
                LENGTH * side.ramp * (alpha + 1) / (volts * math.exp(values[f"k_{name}"] * (alpha + 1)))
            )
            fields[f"alpha_{name}"] = alpha
        return fields

    def device(self, values: dict[str, float]) -> VTEAM:
        return VTEAM(**self.fields(values), length=LENGTH, resistance=self.resistance, window=self.window)


@dataclass(frozen=True)
class MemdiodeForm(Form):
    """``v_on`` and ``v_off`` are where the measured ramp has taken the current a tenth of its way. That fixes tau."""

    @property
    def polarity(self) -> int:
        return 1 if self.anchors.v_read > 0 else -1

    def variables(self) -> dict[str, Variable]:
        variables = {"beta": Variable(0.01, 0.99, 0.15, 0.85)}
        for name in SIDES:
            most = 0.999 * getattr(self.anchors, name).ohms / self.anchors.least_ohms
            variables[f"slope_{name}"] = Variable.log(0.002, 1, 0.015, 0.3)  # over the measured voltage
            variables[f"alpha_{name}"] = Variable.log(0.02, 400, 0.7, 40)  # times the peak voltage
            variables[f"rs_{name}"] = Variable.log(1e-4 * min(most, 1), most, 0.05 * min(most, 1), 0.9 * min(most, 1))
        return variables

    def fields(self, values: dict[str, float]) -> dict[str, float]:
        beta = values["beta"]
        v_read = abs(self.anchors.v_read)
        fields = {"beta": beta}
        for name in SIDES:
            side, ohms, volts = self._ends(values, name)
            alpha = math.exp(values[f"alpha_{name}"]) / max(self.anchors.on.peak, self.anchors.off.peak)
            rs = min(self.anchors.least_ohms * math.exp(values[f"rs_{name}"]), 0.999 * ohms)
            exponent = alpha * v_read * (1 - rs / ohms)
            fields[f"i0_{name}"] = v_read / ohms / (math.exp(beta * exponent) * -math.expm1(-exponent))
            fields[f"alpha_{name}"] = alpha
            fields[f"rs_{name}"] = rs
            fields[f"v_{name}"] = volts
            fields[f"slope_{name}"] = abs(side.volts) * math.exp(values[f"slope_{name}"])

        curves = memdiode.Model(**fields, tau_on=1.0, tau_off=1.0)
        for name, states in ("on", 1 - DISTANCES), ("off", DISTANCES):
            volts = fields[f"v_{name}"]
            slope = fields[f"slope_{name}"]
            amperes = memdiode.currents(curves, states, np.full(len(states), volts))
            progress = np.maximum.accumulate(np.abs(amperes - amperes[0]))
            distance = float(np.interp(0.1 * progress[-1], progress, DISTANCES))
            # The seconds at ``volts`` that would move the state as far as the whole ramp up to them does.
            seconds = slope * -math.expm1(-abs(volts) / slope) / getattr(self.anchors, name).ramp
            fields[f"tau_{name}"] = seconds / -math.log1p(-min(max(distance, 1e-9), 1 - 1e-9))
        return fields

    def device(self, values: dict[str, float]) -> Memdiode:
        return Memdiode(**self.fields(values), v_read=abs(self.anchors.v_read), curved_reads=True)

    def model(self, values: dict[str, float]) -> memdiode.Model:
        return memdiode.Model(**self.fields(values))

    def penalty(self, model: vteam.Model | memdiode.Model) -> float:
        """Write-verify needs a current at ``v_read`` that falls all the way from on to off. It must do so clearly."""
        assert isinstance(model, memdiode.Model)
        amperes: Floats = memdiode.currents(model, STATES, np.full(len(STATES), abs(self.anchors.v_read)))
        falls = -np.diff(np.log(amperes + 1e-300)) / np.diff(STATES)
        return float(np.maximum(0.02 - falls, 0).max())
