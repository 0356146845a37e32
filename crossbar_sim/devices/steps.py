"""How the size of a pulse's step depends on a device's state."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.kernels.pulse_block import EXPONENTIAL, LINEAR, TABULATED
from crossbar_sim.support.settings import NonNegative, Part, settings

Floats = NDArray[np.floating]
Nodes = Annotated[tuple[float, ...], Field(min_length=2, max_length=100_000)]

NO_TABLE = np.zeros((2, 1, 2), np.float32)


class Bounds(NamedTuple):
    """The lowest and the highest state of each device, and of the nominal one."""

    low: Floats
    high: Floats
    w_min: float
    w_max: float


class Law(NamedTuple):
    """A shape for some devices, in one of the forms of ``kernels.pulse_block``. Each pair is for up, then down."""

    kind: int
    slopes: Floats  # (2, ...devices)
    amplitudes: tuple[float, float] = (0.0, 0.0)
    table: NDArray[np.float32] = NO_TABLE

    def sizes(self, states: Floats, low: Floats) -> Floats:
        """The mean shape at each state, (2, ...devices)."""
        if self.kind == LINEAR:
            return np.array([1 + slope * states for slope in self.slopes])
        if self.kind == EXPONENTIAL:
            pairs = zip(self.amplitudes, self.slopes, strict=True)
            return np.array([np.maximum(1 - size * np.exp(np.minimum(slope * states, 80)), 0) for size, slope in pairs])
        means = self.table.mean(axis=1)
        return np.array([np.interp((states - low) * self.slopes[0], np.arange(len(mean)), mean) for mean in means])


class StepShape(Part, ABC):
    """The factor on ``PulsedDevice.step`` at each state, for each direction."""

    @abstractmethod
    def law(self, bounds: Bounds, rng: np.random.Generator | None) -> Law:
        """The shape for devices with these bounds. Without ``rng``, nothing else varies among them."""


@settings
class ConstantStep(StepShape, kind="ConstantStep"):
    """The same step at every state, until a bound stops it."""

    def law(self, bounds: Bounds, rng: np.random.Generator | None) -> Law:
        return Law(LINEAR, np.zeros((2, *bounds.low.shape)))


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

    def law(self, bounds: Bounds, rng: np.random.Generator | None) -> Law:
        ends = (bounds.high, bounds.low) if self.own_bounds else (bounds.w_max, bounds.w_min)
        slopes = np.empty((2, *bounds.low.shape))
        for side, (lost, end) in enumerate(zip((self.up, self.down), ends, strict=True)):
            scatter = self.spread * rng.standard_normal(bounds.low.shape) if rng and self.spread else 0.0
            slopes[side] = -np.copysign(lost + scatter, lost) / end
        return Law(LINEAR, slopes)


@settings
class SoftBounds(StepShape, kind="SoftBounds"):
    """Steps that fall along a line, to 0 at each device's own bounds."""

    def law(self, bounds: Bounds, rng: np.random.Generator | None) -> Law:
        return LinearStep(1.0, 1.0, own_bounds=True).law(bounds, rng)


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

    def law(self, bounds: Bounds, rng: np.random.Generator | None) -> Law:
        rates = np.array([self.up_rate, -self.down_rate])
        up, down = np.array([self.up, self.down]) * np.exp(rates * self.shift)
        return Law(EXPONENTIAL, np.multiply.outer(rates, 2 * self.scale / (bounds.high - bounds.low)), (up, down))


@settings
class PiecewiseStep(StepShape, kind="PiecewiseStep"):
    """Steps that are interpolated between nodes, equally spaced from each device's lowest state to its highest."""

    up: Nodes
    down: Nodes

    def __post_init__(self) -> None:
        if len(self.up) != len(self.down):
            raise ValueError(f"up has {len(self.up)} nodes and down has {len(self.down)}, but they must have as many")

    def law(self, bounds: Bounds, rng: np.random.Generator | None) -> Law:
        return tabulated(np.array([[self.up], [self.down]]), bounds)


def tabulated(table: Floats, bounds: Bounds) -> Law:
    """The law of a table, (2, equally likely rows, nodes), whose nodes are equally spaced between the bounds."""
    per_state = (table.shape[2] - 1) / (bounds.high - bounds.low)
    return Law(TABULATED, np.array([per_state, per_state]), table=np.ascontiguousarray(table, np.float32))
