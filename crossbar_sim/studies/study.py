"""What a sweep varies, and over how many chips."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from crossbar_sim.analysis.unit_costs import UnitCosts
from crossbar_sim.hardware import Hardware
from crossbar_sim.runs.failure import Failure
from crossbar_sim.studies import grid
from crossbar_sim.studies.points import Points
from crossbar_sim.studies.points import of as points_of
from crossbar_sim.support import seeds
from crossbar_sim.support.settings import Count, Part, settings

MOST_CHIPS = 1_000_000  # over all points


def anchored(model: str, folder: Path) -> str:
    """A model's name or, if that is a path from ``folder``, its whole path."""
    path = folder / Path(model).expanduser()
    return str(path.absolute()) if path.exists() else model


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
        "tile.rows", or an effect's such as "StuckAt.on". Names joined by commas take each value together. It may also
        be "remedy", or "digital" or "fold_batchnorm" of ``convert``. Values that make no sense together are skipped.
    chips
        Chips at each point. Chip k has the same random draws at all of them.
    costs
        Whether to add each chip's energy (J per inference), latency (s) and area (m^2): True for the default unit
        costs, or a ``UnitCosts`` of your own.
    threshold
        The score at which a chip passes, for the yield. Changing it runs nothing again.
    network
        What ``crossbar-sim sweep`` runs, unless it is given a workload or a ``model``.
    model, data, samples
        What it runs instead, as ``crossbar-sim evaluate`` takes them.
    digital
        Names or patterns of modules to leave in float.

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
    model: str | None = None
    data: str | None = None
    samples: int | None = None
    digital: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "grid", grid.axes(self.grid))
        count = math.prod(map(len, self.grid.values()))
        if count > grid.MOST_POINTS or count * self.chips > MOST_CHIPS:
            raise ValueError(
                f"{count:,} points of {self.chips:,} chips are too many: "
                f"the limits are {grid.MOST_POINTS:,} points and {MOST_CHIPS:,} chips in all"
            )
        if self.model and self.network:
            raise ValueError("give a model or a [network], not both")
        if not self.model and (self.data or self.samples):
            raise ValueError("data and samples need a model")
        self.plan()

    def plan(self) -> Points:
        """The points to run, and those that are skipped."""
        return points_of(self.hardware, self.grid, bool(self.costs))

    def points(self) -> list[Hardware]:
        """The hardware at each point that is not skipped. The last axis varies fastest."""
        return [point.hardware for point in self.plan().valid]

    def overview(self, in_float: Any) -> dict[str, Any]:
        """What ``Results`` needs besides the chips' outcomes, given the float model's."""
        return {
            "axes": {name: [grid.label(value) for value in values] for name, values in self.grid.items()},
            "chips": self.chips,
            "skipped": self.plan().skipped,
            "unit costs": self.unit_costs.describe() if self.costs else "",
            "float": None if isinstance(in_float, Failure) else in_float,
        }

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
        readers: dict[str, Callable[[str], Any]] = {
            "hardware": lambda name: Hardware.named(name, folder),
            "model": lambda name: anchored(name, folder),
            "data": lambda path: str((folder / Path(path).expanduser()).absolute()),
        }
        given = [key for key in readers if isinstance(table.get(key), str) and table[key] != "none"]
        return table | {key: readers[key](table[key]) for key in given}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        for name, kind in ("hardware", Hardware), ("costs", UnitCosts), ("network", Network):
            if isinstance(table.get(name), dict):
                table = table | {name: kind.from_table(table[name])}
        return super().from_table(table)
