"""What a sweep varies, and over how many chips."""

import math
from dataclasses import KW_ONLY, field
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from crossbar_sim.analysis.unit_costs import UnitCosts
from crossbar_sim.hardware import Hardware
from crossbar_sim.studies import grid
from crossbar_sim.support import seeds
from crossbar_sim.support.settings import Count, Part, explain, settings

MOST_CHIPS = 1_000_000  # over all points


@settings
class Network(Part, kind="Network"):
    """One of the ensemble experiment's five LeNets, scored by its accuracy on the test set.

    Parameters
    ----------
    number
        Which of the five.
    images
        How many test images to use, or None for all.
    """

    _: KW_ONLY
    dataset: Literal["mnist-sample", "mnist", "fashion-mnist"] = "mnist-sample"
    number: Annotated[int, Field(ge=1, le=5)] = 1
    epochs: Count = 3
    images: Count | None = None


@settings
class Study(Part, kind="Study"):
    """A grid of hardware, times a number of chips.

    Parameters
    ----------
    hardware
        What all points share.
    grid
        Each axis's name and values. A name is a field of ``Hardware``, a field within one such as "device.r_off" or
        "tile.rows", or an effect's such as "StuckAt.on". Names joined by commas take each value together.
    chips
        Chips at each point. Chip k has the same random draws at all of them.
    costs
        Whether to add each chip's energy (J per inference), latency (s) and area (m^2): True for the default unit
        costs, or a ``UnitCosts`` of your own.
    threshold
        The score at which a chip passes, for the yield. Changing it runs nothing again.
    network
        What ``crossbar-sim sweep`` runs, unless it is given a workload.

    Examples
    --------
    >>> study = Study(grid={"adc_bits": [4, 8], "Variation.sigma": [0.1, 0.2]})
    >>> study.points()[1].adc_bits, study.points()[1].effects
    (4, (Variation(sigma=0.2),))
    """

    _: KW_ONLY
    hardware: Hardware = field(default_factory=Hardware)
    grid: dict[str, Any] = field(default_factory=dict)
    chips: Count = 10
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    costs: bool | UnitCosts = False
    threshold: float | None = None
    network: Network | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "grid", grid.axes(self.grid))
        points = math.prod(map(len, self.grid.values()))
        if points > grid.MOST_POINTS or points * self.chips > MOST_CHIPS:
            raise ValueError(
                f"{points:,} points of {self.chips:,} chips are too many: "
                f"the limits are {grid.MOST_POINTS:,} points and {MOST_CHIPS:,} chips in all"
            )
        for point in self.points():
            if self.costs and None in (point.dac_bits, point.adc_bits):
                raise ValueError("costs needs dac_bits and adc_bits at every point: an ideal converter has no cost")

    def points(self) -> list[Hardware]:
        """The hardware at each point. The last axis varies fastest."""
        found = []
        for values in product(*self.grid.values()):
            point = dict(zip(self.grid, values, strict=True))
            try:
                found.append(grid.hardware_at(self.hardware, point))
            except ValueError as error:
                where = ", ".join(f"{name} = {grid.label(value)}" for name, value in point.items())
                raise ValueError(f"grid: at {where}: {explain(error)}") from error
        return found

    @property
    def unit_costs(self) -> UnitCosts:
        """Those that ``costs`` stands for."""
        return self.costs if isinstance(self.costs, UnitCosts) else UnitCosts()

    def chip_seed(self, chip: int) -> int:
        """The seed with which ``convert`` makes chip number ``chip``, from 0, at any point."""
        return seeds.derive(self.seed, "chip", chip)

    @classmethod
    def from_format_1(cls, table: dict[str, Any]) -> dict[str, Any]:
        table = {"hardware": {}} | table
        for name, kind in ("hardware", Hardware), ("costs", UnitCosts):
            if isinstance(table.get(name), dict):
                table = table | {name: kind.from_format_1(table[name])}
        return table

    @classmethod
    def _with_files(cls, table: dict[str, Any], folder: Path) -> dict[str, Any]:
        name = table.get("hardware")
        return table | {"hardware": Hardware.named(name, folder)} if isinstance(name, str) else table

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        for name, kind in ("hardware", Hardware), ("costs", UnitCosts), ("network", Network):
            if isinstance(table.get(name), dict):
                table = table | {name: kind.from_table(table[name])}
        return super().from_table(table)
