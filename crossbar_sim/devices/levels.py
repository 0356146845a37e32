"""A device that is a set of measured cells."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crossbar_sim.devices import empirical
from crossbar_sim.devices.base import Device
from crossbar_sim.effects import Devices, Effect, Stage
from crossbar_sim.support.settings import NonNegative, Positive, settings

Cells = tuple[Annotated[tuple[NonNegative, ...], Field(min_length=1)], ...]

Factors = tuple[NonNegative, ...]

DEAD = 2  # in ``Devices.stuck``, with the sign of its end: a device that holds what a dead cell measured


@settings
class MeasuredLevels(Device, kind="MeasuredLevels"):
    """Uneven levels with their real spread. ``crossbar-sim levels`` makes one from files.

    A target snaps to the level with the nearest mean. The device then becomes one of the cells measured at that level,
    drawn per write, and ages as that cell did. No distribution is assumed, so tails and skew are kept.

    Parameters
    ----------
    fresh
        For each level, in any order, the conductances of its cells just after programming, in siemens.
    aged
        The same after ageing. A cell ages to the value at the same relative place in its level's list. So list the
        same cells in the same order, or else sort both lists.
    age
        Seconds of ageing between the two. ``Hardware.age`` must be 0 or this.
    retention
        In place of ``aged``: for each level, one or more traces. A trace is the factor on a cell's fresh conductance at
        each of ``times``. Cells and traces are matched by their places, as for ``aged``.
    times
        The rising seconds of those traces, from 0. ``Hardware.age`` may be any time up to the last.
    dead
        The conductances of the cells that were open or shorted, in siemens. The same share of devices is stuck at
        these values, drawn per chip.

    Examples
    --------
    >>> MeasuredLevels([[1e-6, 3e-6], [48e-6, 52e-6]]).r_on
    20000.0
    """

    fresh: Annotated[Cells, Field(min_length=2)]
    _: KW_ONLY
    aged: Cells | None = None
    age: Positive | None = None
    retention: tuple[Annotated[tuple[Factors, ...], Field(min_length=1)], ...] | None = None
    times: tuple[NonNegative, ...] | None = None
    dead: tuple[NonNegative, ...] = ()

    def __post_init__(self) -> None:
        if (self.aged is None) != (self.age is None):
            raise ValueError("aged and age go together: the conductances after ageing, and how many seconds it took")
        if self.aged is not None and len(self.aged) != len(self.fresh):
            raise ValueError(f"fresh has {len(self.fresh)} levels, but aged has {len(self.aged)}")
        if not 0 < min(self.means) < max(self.means):
            raise ValueError(
                f"the levels' means must be above 0 and differ, got {min(self.means)} to {max(self.means)}"
            )
        if self.retention is not None or self.times is not None:
            self._check_retention()

    def _check_retention(self) -> None:
        if self.retention is None or self.times is None or self.aged is not None:
            raise ValueError("retention and times go together, in place of aged and age")
        if len(self.retention) != len(self.fresh):
            raise ValueError(f"fresh has {len(self.fresh)} levels, but retention has {len(self.retention)}")
        if len(self.times) < 2 or self.times[0] != 0 or (np.diff(self.times) <= 0).any():
            raise ValueError(f"times must rise from 0, got {self.times[:5]}")
        if any(len(trace) != len(self.times) for traces in self.retention for trace in traces):
            raise ValueError(f"each trace of retention needs a factor for each of the {len(self.times)} times")

    @cached_property
    def means(self) -> tuple[float, ...]:
        """Each level's mean conductance when fresh, in siemens."""
        return tuple(float(np.mean(cells)) for cells in self.fresh)

    @property
    def r_on(self) -> float:
        return 1 / max(self.means)

    @property
    def r_off(self) -> float:
        return 1 / min(self.means)

    @property
    def dead_share(self) -> float:
        """The share of all measured cells that were dead."""
        return len(self.dead) / (len(self.dead) + sum(map(len, self.fresh)))

    def own_effects(self) -> tuple[Effect, ...]:
        cells = MeasuredHistory(self) if self.aged or self.retention else MeasuredWrite(self)
        return (cells, DeadCells(self), DeadConductance(self)) if self.dead else (cells,)

    def measured_stages(self) -> dict[Stage, str]:
        stages = {Stage.WINDOW: "spread and wear", Stage.LEVELS: "the levels", Stage.WRITE: "the write error"}
        return stages | ({Stage.AGE: "ageing"} if self.aged or self.retention else {})

    def measured_ages(self) -> tuple[float, ...] | None:
        return None if self.age is None else (0.0, self.age)

    def longest_age(self) -> float:
        return self.times[-1] if self.times else math.inf

    def sample(self, target: NDArray[np.float32], rng: np.random.Generator, *, age: float) -> NDArray[np.float32]:
        """The conductance of a random cell at the level nearest to each target, ``age`` seconds after the write."""
        order = np.argsort(self.means)
        means = np.take(self.means, order)
        nearest = np.searchsorted(((means[1:] + means[:-1]) / 2).astype(np.float32), target)
        place = rng.random(target.shape)

        def picked(levels: Sequence[Sequence[float]]) -> NDArray[np.float32]:
            counts = np.array([len(levels[level]) for level in order])
            values = np.concatenate([levels[level] for level in order], dtype=np.float32)
            return values[(np.cumsum(counts) - counts)[nearest] + (place * counts[nearest]).astype(np.intp)]

        cells = picked(self.aged if age and self.aged else self.fresh)
        if self.retention and self.times:
            cells *= picked([[np.interp(age, self.times, trace) for trace in traces] for traces in self.retention])
        return cells


@settings
class MeasuredWrite(Effect, kind="MeasuredWrite"):
    """The levels and write error of ``MeasuredLevels``."""

    device: MeasuredLevels = field(repr=False)
    stage = Stage.WRITE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        empirical.write_unclipped(devices, self.device.sample(devices.conductance, rng, age=0))


@settings
class MeasuredHistory(Effect, kind="MeasuredHistory"):
    """The levels, write error and ageing of ``MeasuredLevels``: one effect, because a device stays the same cell."""

    device: MeasuredLevels = field(repr=False)
    stage = Stage.AGE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        devices.conductance = self.device.sample(devices.conductance, rng, age=devices.age)


@settings
class DeadCells(Effect, kind="DeadCells"):
    """Makes devices stuck, as often as cells of ``MeasuredLevels`` were dead."""

    device: MeasuredLevels = field(repr=False)
    stage = Stage.FAULTS

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        shorted = np.mean(np.array(self.device.dead) > self.device.g_on)
        draw = devices.uniform(rng) / self.device.dead_share
        devices.stuck = np.select([draw < shorted, draw < 1], [DEAD, -DEAD], devices.stuck).astype(np.int8)


@settings
class DeadConductance(Effect, kind="DeadConductance"):
    """Gives the devices of ``DeadCells`` their measured conductances.

    Other stuck devices hold an end of the window. An open cell lies far below a narrow window, and does far more harm.
    """

    device: MeasuredLevels = field(repr=False)
    stage = Stage.READ  # the first after stuck devices are set to the ends

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        dead = np.array(self.device.dead, np.float32)
        for mark, measured in (DEAD, dead[dead > self.device.g_on]), (-DEAD, dead[dead <= self.device.g_on]):
            if len(where := np.flatnonzero(devices.stuck == mark)):
                devices.conductance.put(where, np.maximum(rng.choice(measured, len(where)), empirical.OPEN))
