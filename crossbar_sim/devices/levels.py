"""A device that is a set of measured cells."""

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

    Examples
    --------
    >>> MeasuredLevels([[1e-6, 3e-6], [48e-6, 52e-6]]).r_on
    20000.0
    """

    fresh: Annotated[Cells, Field(min_length=2)]
    _: KW_ONLY
    aged: Cells | None = None
    age: Positive | None = None

    def __post_init__(self) -> None:
        if (self.aged is None) != (self.age is None):
            raise ValueError("aged and age go together: the conductances after ageing, and how many seconds it took")
        if self.aged is not None and len(self.aged) != len(self.fresh):
            raise ValueError(f"fresh has {len(self.fresh)} levels, but aged has {len(self.aged)}")
        if not 0 < min(self.means) < max(self.means):
            raise ValueError(
                f"the levels' means must be above 0 and differ, got {min(self.means)} to {max(self.means)}"
            )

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

    def own_effects(self) -> tuple[Effect, ...]:
        return (MeasuredWrite(self) if self.aged is None else MeasuredHistory(self),)

    def measured_stages(self) -> dict[Stage, str]:
        stages = {Stage.WINDOW: "spread and wear", Stage.LEVELS: "the levels", Stage.WRITE: "the write error"}
        return stages | ({Stage.AGE: "ageing"} if self.aged else {})

    def measured_ages(self) -> tuple[float, ...] | None:
        return None if self.age is None else (0.0, self.age)

    def sample(self, target: NDArray[np.float32], rng: np.random.Generator, *, aged: bool) -> NDArray[np.float32]:
        """The conductance of a random cell at the level nearest to each target."""
        order = np.argsort(self.means)
        means = np.take(self.means, order)
        measured = self.aged if aged and self.aged else self.fresh
        counts = np.array([len(measured[level]) for level in order])
        cells = np.concatenate([measured[level] for level in order], dtype=np.float32)
        nearest = np.searchsorted(((means[1:] + means[:-1]) / 2).astype(np.float32), target)
        place = (rng.random(target.shape) * counts[nearest]).astype(np.intp)
        return cells[(np.cumsum(counts) - counts)[nearest] + place]


@settings
class MeasuredWrite(Effect, kind="MeasuredWrite"):
    """The levels and write error of ``MeasuredLevels``."""

    device: MeasuredLevels = field(repr=False)
    stage = Stage.WRITE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        empirical.write_unclipped(devices, self.device.sample(devices.conductance, rng, aged=False))


@settings
class MeasuredHistory(Effect, kind="MeasuredHistory"):
    """The levels, write error and ageing of ``MeasuredLevels``: one effect, because a device stays the same cell."""

    device: MeasuredLevels = field(repr=False)
    stage = Stage.AGE

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        devices.conductance = self.device.sample(devices.conductance, rng, aged=devices.age > 0)
