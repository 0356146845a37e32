"""The dynamic memdiode (DOI 10.3390/mi13020330), whose current is not ohmic."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import cached_property, lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from crossbar_sim.devices.switching import Floats, SwitchingDevice
from crossbar_sim.effects import Effect, ReadPath, Stage
from crossbar_sim.kernels import memdiode as kernels
from crossbar_sim.support.settings import NonNegative, Positive, settings

STATES = 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, 65))  # these crowd towards the ends, where currents change fastest


@settings
class Memdiode(SwitchingDevice, kind="Memdiode"):
    """Two opposed diodes behind a resistance. Its state runs from 0 (on) to 1 (off).

    The current is ``i0 (exp(beta alpha U) - exp(-(1 - beta) alpha U))``, where ``U = V - I rs``. The defaults are a
    published set for an RRAM cell.

    Parameters
    ----------
    i0_on, i0_off
        The diodes' scale of current at the two ends, in amperes. Like the next two, it is linear in the state.
    alpha_on, alpha_off
        The steepness of the diodes, in 1/V.
    rs_on, rs_off
        The device's own series resistance, in ohms.
    beta
        The share of that steepness which positive voltages get. With 0.5 the curve is symmetric.
    v_on, v_off
        The switching voltages, of opposite signs. The state also moves below them, only more slowly.
    tau_on, tau_off
        The state's time constants at those voltages, in seconds.
    slope_on, slope_off
        The further volts that make switching e times as fast.
    v_read
        The volts at which ``r_on`` and ``r_off`` are V / I. ``Hardware.v_read`` must be the same.
    curved_reads
        Whether a crossbar's reads follow the I-V curve. ``Wires`` and an ideal DAC need False, which is Ohm's law.

    Examples
    --------
    >>> round(Memdiode().r_on), round(Memdiode().r_off)
    (491, 212964)
    """

    _: KW_ONLY
    i0_on: Positive = 1.23e-3
    i0_off: Positive = 1.8e-6
    alpha_on: Positive = 3.8
    alpha_off: Positive = 3.0
    rs_on: NonNegative = 256.0
    rs_off: NonNegative = 117.0
    beta: Annotated[float, Field(gt=0, lt=1)] = 0.308
    v_on: float = 0.0899 * math.log(1.796e6)
    v_off: float = -0.1905 * math.log(132)
    tau_on: Positive = 1.0
    tau_off: Positive = 1.0
    slope_on: Positive = 0.0899
    slope_off: Positive = 0.1905
    v_read: Positive = 0.3
    curved_reads: bool = True

    def __post_init__(self) -> None:
        if self.v_on * self.v_off >= 0:
            raise ValueError(f"v_on = {self.v_on} and v_off = {self.v_off} must have opposite signs")
        amperes = self.current(STATES, np.array(self.v_read))
        if (np.diff(amperes) >= 0).any():
            raise ValueError(
                f"the current at v_read = {self.v_read} V must fall all the way from on to off, but it is "
                f"{amperes[0]:.3g} A when on, {amperes[-1]:.3g} A when off, and {amperes.max():.3g} A at its highest"
            )

    @cached_property
    def r_on(self) -> float:
        return float(self.v_read / self.current(np.array(0.0), np.array(self.v_read)))

    @cached_property
    def r_off(self) -> float:
        return float(self.v_read / self.current(np.array(1.0), np.array(self.v_read)))

    @property
    def window_voltage(self) -> float:
        return self.v_read

    def current(self, state: Floats, volts: Floats) -> Floats:
        return self._each(kernels.currents, state, volts)

    def pulse(self, state: Floats, volts: Floats, seconds: Floats) -> Floats:
        return self._each(kernels.states_after, state, volts, seconds)

    def own_effects(self) -> tuple[Effect, ...]:
        return (MemdiodeCurve(self),) if self.curved_reads else ()

    def parameters(self) -> kernels.Model:
        """The parameters as the compiled loops take them."""
        return kernels.Model(**{name: getattr(self, name) for name in kernels.Model._fields})

    def _each(self, loop: Callable[..., Floats], *arrays: Floats) -> Floats:
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        return loop(self.parameters(), *(np.full(shape, array, np.float64).ravel() for array in arrays)).reshape(shape)


@settings
class MemdiodeCurve(Effect, kind="MemdiodeCurve"):
    """The I-V curve of a ``Memdiode``, as a crossbar reads it.

    A crossbar has one shape of curve for all of its devices. A weight is the current of a device less that of one
    which is off, so the shape is that of the on current less the off current. Those are also the two curves that a
    sweep measures.
    """

    device: Memdiode
    stage = Stage.CURVE

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        path.current = _on_less_off(self.device)


@lru_cache(maxsize=16)
def _on_less_off(device: Memdiode) -> Callable[[Floats], Floats]:
    """The same function for the same device, so that all arrays share one table of it."""
    return lambda volts: device.current(np.array(0.0), volts) - device.current(np.array(1.0), volts)
