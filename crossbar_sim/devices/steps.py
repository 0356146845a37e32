"""How the size of a pulse's step depends on a device's state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from crossbar_sim.kernels.pulse_block import EXPONENTIAL, LINEAR, SOFT, TABULATED
from crossbar_sim.support.settings import NonNegative, Part, settings

Floats = NDArray[np.floating]
Nodes = Annotated[tuple[float, ...], Field(min_length=2, max_length=100_000)]

NO_TABLE = np.zeros((2, 1, 2), np.float32)


class Law(NamedTuple):
    """A shape in one of the forms of ``kernels.pulse_block``. Each pair is for up, then down."""

    kind: int
    slopes: tuple[float, float] = (0.0, 0.0)
    slope_spreads: tuple[float, float] = (0.0, 0.0)  # from device to device
    amplitudes: tuple[float, float] = (0.0, 0.0)
    table: NDArray[np.float32] = NO_TABLE

    @property
    def is_straight(self) -> bool:
        """Whether steps are linear in the state."""
        return self.kind in (LINEAR, SOFT)

    def sizes(self, states: ArrayLike, bounds: Sequence[Any], slopes: Sequence[Any] | None = None) -> Floats:
        """The mean shape at each state, (2, ...), for devices whose ``bounds`` are the highest state and the lowest.

        ``slopes`` are the devices' own, if they differ.
        """
        states = np.asarray(states)
        high, low = bounds
        sizes = []
        for side, slope in enumerate(self.slopes if slopes is None else slopes):
            if self.is_straight:
                sizes.append(1 + slope * states / (bounds[side] if self.kind == SOFT else 1))
            elif self.kind == EXPONENTIAL:
                power = np.minimum(slope * states / (high - low), 80)
                sizes.append(np.maximum(1 - self.amplitudes[side] * np.exp(power), 0))
            else:
                means = self.table[side].mean(axis=0, dtype=np.float64)
                sizes.append(np.interp((states - low) / (high - low), np.linspace(0, 1, len(means)), means))
        return np.array(sizes)


class StepShape(Part, ABC):
    """The factor on ``PulsedDevice.step`` at each state, for each direction."""

    @abstractmethod
    def law(self, w_min: float, w_max: float) -> Law:
        """The shape, for a device with these nominal bounds."""


@settings
class ConstantStep(StepShape, kind="ConstantStep"):
    """The same step at every state, until a bound stops it."""

    def law(self, w_min: float, w_max: float) -> Law:
        return Law(LINEAR)


@settings
class LinearStep(StepShape, kind="LinearStep"):
    """Steps of ``1 - up * w / w_max`` and ``1 - down * w / w_min``. Curves are then exponential in the pulse number.

    Parameters
    ----------
    up, down
        The share of the step at 0 that is lost at the bound. A negative one makes steps grow.
    spread
        Standard deviation of each, drawn per chip. No draw changes its sign.
    own_bounds
        Whether each device's own bounds stand for ``w_max`` and ``w_min``.
    """

    up: float
    down: float
    _: KW_ONLY
    spread: NonNegative = 0.0
    own_bounds: bool = False

    def law(self, w_min: float, w_max: float) -> Law:
        high, low = (1.0, 1.0) if self.own_bounds else (w_max, w_min)
        return Law(
            kind=SOFT if self.own_bounds else LINEAR,
            slopes=(-self.up / high, -self.down / low),
            slope_spreads=(self.spread / high, self.spread / abs(low)),
        )


@settings
class SoftBounds(StepShape, kind="SoftBounds"):
    """Steps that fall along a line, to 0 at each device's own bounds."""

    def law(self, w_min: float, w_max: float) -> Law:
        return LinearStep(1.0, 1.0, own_bounds=True).law(w_min, w_max)


@settings
class ExponentialStep(StepShape, kind="ExponentialStep"):
    """Steps of ``1 - up * exp(up_rate * z)`` and ``1 - down * exp(-down_rate * z)``, and never below 0.

    Here ``z = 2 * scale * w / (high - low) + shift``, with each device's own bounds. The defaults are AIHWKit's.
    """

    _: KW_ONLY
    up: float = 0.00081
    down: float = 0.36833
    up_rate: Annotated[float, Field(ge=-50, le=50)] = 12.44625
    down_rate: Annotated[float, Field(ge=-50, le=50)] = 12.78785
    scale: float = 0.244
    shift: Annotated[float, Field(ge=-1, le=1)] = 0.2425

    def law(self, w_min: float, w_max: float) -> Law:
        rates = np.array([self.up_rate, -self.down_rate])
        up, down = np.array([self.up, self.down]) * np.exp(rates * self.shift)
        up_slope, down_slope = 2 * self.scale * rates
        return Law(EXPONENTIAL, slopes=(up_slope, down_slope), amplitudes=(up, down))


@settings
class PiecewiseStep(StepShape, kind="PiecewiseStep"):
    """Steps that are interpolated between nodes, equally spaced from each device's lowest state to its highest."""

    up: Nodes
    down: Nodes

    def __post_init__(self) -> None:
        if len(self.up) != len(self.down):
            raise ValueError(f"up has {len(self.up)} nodes and down has {len(self.down)}, but they must have as many")

    def law(self, w_min: float, w_max: float) -> Law:
        return Law(TABULATED, table=np.array([[self.up], [self.down]], np.float32))
