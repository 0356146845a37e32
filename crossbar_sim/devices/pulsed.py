"""A device as learning sees it: how far one pulse moves it, and how that varies."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, InstanceOf

from crossbar_sim.devices import pulsed_presets, pulsed_switching
from crossbar_sim.devices.base import Device
from crossbar_sim.devices.jumps import Jumps, JumpTable
from crossbar_sim.devices.steps import ConstantStep, Floats, Law, PiecewiseStep, StepShape
from crossbar_sim.support import checks
from crossbar_sim.support.settings import Fraction, Negative, NonNegative, Part, Positive, settings

Spread = Annotated[float, Field(ge=0, le=2)]

BISECTIONS = 20
FINEST = 1e-7  # of the range: float32 would lose a smaller step


@settings
class PulsedDevice(Part, kind="PulsedDevice"):
    """A device that identical pulses move up or down. Its state has no unit, and is linear in its conductance.

    A weight is a device's state less that of a fixed reference device. All spreads are standard deviations, drawn per
    chip.

    Parameters
    ----------
    shape
        How the step depends on the state.
    step
        The change of state by one pulse, where the shape is 1.
    w_min, w_max
        The nominal bounds of the state, at which the resistance is ``r_off`` and ``r_on`` ohms.
    asymmetry
        The share by which down steps are weaker or, if negative, up steps.
    step_spread, lognormal
        Of the factor on both steps of a device; or, if ``lognormal``, of its logarithm.
    asymmetry_spread
        Of what is added to that factor for up steps, and taken off it for down steps.
    w_min_spread, w_max_spread
        Of each bound, relative to it. No bound lies below a conductance of 0.
    pulse_noise, additive_noise
        The noise of a step, drawn per pulse. It is relative to that step or, if ``additive_noise``, to the device's
        step where the shape is 1.
    write_noise
        Noise that reads see until the next pulse, and that does not add up. It is in units of ``step``.
    stuck, stuck_range
        The share of devices that never move. Their weights are uniform within +-``stuck_range``.
    lifetime, lifetime_spread
        The mini-batches in which leakage shrinks a weight by the factor e, or None; and its relative spread.
    reference, reference_spread
        Whether the reference is at the state 0 or at each device's own symmetry point, and the error of that.
    assumed_step
        The step that the controller counts on. By default it is the nominal device's mean at its reference.
    volts, seconds
        The amplitude and width of an up pulse and of a down pulse. They set only the energy.

    Examples
    --------
    >>> device = PulsedDevice.preset("reram-sb", pulse_noise=0.3)
    >>> round(device.states), round(device.symmetry_point, 3)
    (1000, 0.0)
    """

    shape: InstanceOf[StepShape] = field(default_factory=ConstantStep)
    _: KW_ONLY
    step: Positive = 0.001
    w_min: Negative = -1.0
    w_max: Positive = 1.0
    asymmetry: Annotated[float, Field(gt=-1, lt=1)] = 0.0
    step_spread: Spread = 0.0
    lognormal: bool = False
    asymmetry_spread: Spread = 0.0
    w_min_spread: Spread = 0.0
    w_max_spread: Spread = 0.0
    pulse_noise: NonNegative = 0.0
    additive_noise: bool = False
    write_noise: NonNegative = 0.0
    stuck: Fraction = 0.0
    stuck_range: NonNegative = 0.1
    lifetime: Annotated[float, Field(ge=1)] | None = None
    lifetime_spread: Spread = 0.0
    reference: Literal["zero", "symmetry-point"] = "zero"
    reference_spread: NonNegative = 0.0
    assumed_step: Positive | None = None
    r_on: Positive = 50e3
    r_off: Positive = 100e3
    volts: tuple[Positive, Positive] = (1.0, 1.0)
    seconds: tuple[Positive, Positive] = (1e-7, 1e-7)

    def __post_init__(self) -> None:
        if self.r_on >= self.r_off:
            raise ValueError(f"r_on = {self.r_on} must be below r_off = {self.r_off}")
        if self.lifetime_spread and self.lifetime is None:
            raise ValueError(f"lifetime_spread = {self.lifetime_spread} needs a lifetime")
        width = self.w_max - self.w_min
        if not FINEST * width <= self.step <= 10 * width:
            raise ValueError(f"step = {self.step} is out of all proportion to the range from w_min to w_max, {width}")
        steps = self.mean_steps(np.linspace(self.w_min, self.w_max, 201))
        for name, sizes in zip(("up", "down"), steps, strict=True):
            if not sizes.max() > 0:
                raise ValueError(
                    f"with this shape, pulses never move the device {name}: learning needs both polarities"
                )
        if not self.nominal_step > 0:
            raise ValueError("with this shape, pulses do not move the device at its reference. Give an assumed_step")

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """A published device by name, in any letter case, with any fields changed."""
        return cls(**pulsed_presets.fields(name) | changes)

    @classmethod
    def from_jumps(cls, up: Jumps, down: Jumps, **changes: Any) -> Self:
        """The device that has these jump tables, with any other fields given."""
        table = JumpTable(up, down)
        low, high = table.window
        if low == 0:
            raise ValueError("the lowest conductance of a jump table must be above 0 S")
        own: dict[str, Any] = {"step": 2 * table.mean_step / (high - low), "r_on": 1 / high, "r_off": 1 / low}
        return cls(table, **own | changes)

    @classmethod
    def from_switching(
        cls,
        device: Device,
        volts: float | tuple[float, float] | None = None,
        seconds: float | tuple[float, float] | None = None,
        **changes: Any,
    ) -> Self:
        """What a ``VTEAM`` or another model of switching does under identical pulses, with any other fields given.

        Parameters
        ----------
        volts
            The size of both pulses, or of the up pulse and the down pulse. By default each is twice its threshold.
        seconds
            The width of both, or of each. By default each moves a device at mid-range by 0.1% of its window.
        """
        found = pulsed_switching.respond(device, volts, seconds)
        step = float(found.steps.mean())
        up, down = (tuple(nodes) for nodes in (found.steps / step).tolist())
        own: dict[str, Any] = {
            "step": step,
            "r_on": device.r_on,
            "r_off": device.r_off,
            "volts": found.volts,
            "seconds": found.seconds,
        }
        return cls(PiecewiseStep(up, down), **own | changes)

    @property
    def siemens_per_weight(self) -> float:
        """The conductance that a unit of state adds."""
        return (1 / self.r_on - 1 / self.r_off) / (self.w_max - self.w_min)

    def conductance(self, states: ArrayLike) -> NDArray[np.float64]:
        """The siemens at each state."""
        return 1 / self.r_off + (np.asarray(states, np.float64) - self.w_min) * self.siemens_per_weight

    @property
    def factors(self) -> tuple[float, float]:
        """What ``asymmetry`` leaves of an up step and of a down step."""
        return 1 + min(self.asymmetry, 0), 1 - max(self.asymmetry, 0)

    @property
    def law(self) -> Law:
        """The shape, as the kernels take it."""
        return self.shape.law(self.w_min, self.w_max)

    def mean_steps(self, states: ArrayLike) -> Floats:
        """(2, ...): how far a pulse moves the nominal device up, and down, from each state. Bounds are left aside."""
        sizes = self.law.sizes(checks.finite("states", states), (self.w_max, self.w_min))
        return np.array([self.step * factor * size for factor, size in zip(self.factors, sizes, strict=True)])

    @property
    def symmetry_point(self) -> float:
        """The state at which random pulses leave the nominal device. It is a bound if one direction always wins."""
        law = self.law
        point = float(symmetry_points(law, np.array(self.factors), np.array([self.w_max, self.w_min]), law.slopes))
        up, down = self.mean_steps(point)
        drifts = law.is_straight and abs(up - down) > 1e-9 * self.step
        return (self.w_max if up > down else self.w_min) if drifts else round(point, 12) + 0.0

    @property
    def has_symmetry_point(self) -> bool:
        """Whether that point lies within the range, so that weights of both signs can be held against it."""
        return 0.01 < (self.symmetry_point - self.w_min) / (self.w_max - self.w_min) < 0.99

    @property
    def states(self) -> float:
        """The range over the mean step at the symmetry point, or at 0 if there is none."""
        point = self.symmetry_point if self.has_symmetry_point else 0.0
        return (self.w_max - self.w_min) / float(self.mean_steps(point).mean())

    @property
    def nominal_step(self) -> float:
        """The change of weight that the controller expects of one pulse."""
        reference = 0.0 if self.reference == "zero" else self.symmetry_point
        return self.assumed_step or float(self.mean_steps(reference).mean())

    def response(self, directions: ArrayLike, start: float = 0.0) -> NDArray[np.float64]:
        """The state of the nominal device without noise, at ``start`` and after each pulse: 1 is up, and -1 down."""
        grid = np.linspace(self.w_min, self.w_max, 2049)
        up, down = self.mean_steps(grid)
        states = [start]
        for direction in np.sign(checks.finite("directions", directions)).ravel():
            moved = states[-1] + direction * np.interp(states[-1], grid, up if direction > 0 else down)
            states.append(min(max(moved, self.w_min), self.w_max))
        return np.array(states)


def symmetry_points(law: Law, steps: Floats, bounds: Floats, slopes: Any, near: float = 0.0) -> Floats:
    """For each device, a state below which up steps are the larger, and above which down steps are.

    The arrays are (2, ...devices), as ``Law.sizes`` takes them. The search starts ``near`` a state, which is also given
    to a device whose steps keep one ratio.
    """
    above, below = bounds
    middle = np.clip(near, below, above)

    def lead(states: Floats) -> Floats:
        up, down = steps * law.sizes(states, tuple(bounds), slopes)
        return up - down

    if law.is_straight:
        first, last = lead(below), lead(above)
        share = np.divide(first, first - last, out=np.zeros_like(first), where=first > last)
        return np.where(first > last, below + np.clip(share, 0, 1) * (above - below), middle)
    for _ in range(BISECTIONS):
        ahead = lead(middle)
        below, above = np.where(ahead >= 0, middle, below), np.where(ahead <= 0, middle, above)
        middle = (below + above) / 2
    return middle
