"""A sweep's table, and what is made of it."""

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crossbar_sim.runs import journal
from crossbar_sim.runs.failure import Failure
from crossbar_sim.runs.folder import Folder
from crossbar_sim.studies import points
from crossbar_sim.support import statistics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COSTS = "energy", "latency", "area"
WRITES = "pulses per device", "unconverged"
OVERVIEW = "overview.json"
RESERVED = "chip", "error"  # columns of every table
Z = 1.959964  # the normal quantile of a 95% interval


def lower_is_better(metric: str) -> bool:
    """Whether a metric's name says that it is a loss."""
    return any(word in metric.lower() for word in ("perplexity", "loss", "error"))


def read_overview(folder: Path) -> dict[str, Any]:
    """What ``Study.overview`` gave for the latest run in ``folder``. It is empty if that was killed as it began."""
    return json.loads((folder / OVERVIEW).read_bytes()) if (folder / OVERVIEW).exists() else {}


def _unbeaten(merit: pd.Series, energy: pd.Series) -> pd.Series:
    """Where no other point is as good in both, and better in one."""
    by_energy = merit.groupby(energy).max()
    best_of_cheaper = by_energy.cummax().shift(fill_value=-math.inf)
    return (merit == energy.map(by_energy)) & (merit > energy.map(best_of_cheaper))


def _of_format_1(axes: dict[str, list[Any]], outcomes: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[Any, Any]]:
    """Its journal numbers the points, and holds only their scores."""
    keys = [points.key(dict(zip(axes, values, strict=True))) for values in product(*axes.values())]
    return {"axes": axes}, {
        (keys[point], chip): outcome if isinstance(outcome, Failure) else {"scores": outcome}
        for (point, chip), outcome in outcomes.items()
    }


@dataclass(frozen=True, eq=False)
class Results:
    """What a sweep found. Where a method takes a ``metric``, the default is the first.

    Attributes
    ----------
    table
        A row for each chip at each point: the axes, "chip", the metrics, and "error", which is empty unless it failed.
    axes
        Each axis's values, as the table gives them.
    folder
        Where the sweep is saved, or None.
    unit_costs
        Which unit costs gave its energy, latency and area, if it has those.
    float_scores
        What the metric gave for the float model. It is empty if the metric needs a chip.
    skipped
        Why each point that makes no sense was left out.
    """

    table: pd.DataFrame
    axes: dict[str, list[Any]]
    folder: Path | None = None
    unit_costs: str = ""
    float_scores: dict[str, float] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, overview: Mapping[str, Any], outcomes: Mapping[Any, Any], folder: Path | None) -> "Results":
        """From ``Study.overview``, and the outcome for each (point, chip), in any order. Others are left out."""
        axes = overview["axes"]
        labels = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        places = {points.key(point): place for place, point in enumerate(labels)}
        chips = overview.get("chips", math.inf)
        tasks = sorted((places[key], chip, key) for key, chip in outcomes if key in places and chip < chips)
        table = pd.DataFrame(labels, columns=list(axes)).iloc[[place for place, _, _ in tasks]].reset_index(drop=True)
        found = [outcomes[key, chip] for _, chip, key in tasks]
        scores = pd.DataFrame([{} if isinstance(one, Failure) else one["scores"] for one in found], dtype=float)
        table = table.assign(chip=[chip for _, chip, _ in tasks]).join(scores)
        return cls(
            table=table.assign(error=[one.error if isinstance(one, Failure) else "" for one in found]),
            axes=axes,
            folder=folder,
            unit_costs=overview.get("unit costs", ""),
            float_scores=overview["float"]["scores"] if overview.get("float") else {},
            skipped=overview.get("skipped", {}),
        )

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Results":
        """What a sweep has saved in ``folder``, even if it is still running or was stopped."""
        folder = Path(folder)
        manifest, outcomes = journal.read_manifest(folder), journal.read_outcomes(folder)
        if "study" not in manifest:
            raise ValueError(f"{folder} holds other results than a sweep's")
        if manifest["format"] == 1:
            return cls.of(*_of_format_1(manifest["axes"], outcomes), folder)
        return cls.of(read_overview(folder) or {"axes": {}}, outcomes, folder)

    @property
    def metrics(self) -> list[str]:
        """The names of the measured columns."""
        return list(self.table.columns[len(self.axes) + 1 : -1])

    @property
    def scores(self) -> list[str]:
        """Those of ``metrics`` that the metric gave."""
        return [name for name in self.metrics if name not in (*WRITES, *COSTS * bool(self.unit_costs))]

    @property
    def failures(self) -> pd.DataFrame:
        """The rows that have an error."""
        return self.table[self.table["error"] != ""]

    def metric(self, name: str | None = None) -> str:
        """``name`` if it was measured, or by default the first metric."""
        if name is None and self.metrics:
            return self.metrics[0]
        if name not in self.metrics:
            raise ValueError(f"{name!r} is not among the metrics {self.metrics}" if name else "no chip has a score")
        return str(name)

    def summary(
        self, metric: str | None = None, *, threshold: float | None = None, below: bool | None = None
    ) -> pd.DataFrame:
        """A row for each point: its scored and failed chips, and their mean, its 95% margin, std, min and max.

        With a ``threshold`` it adds the yield, the share of scored chips at or above it (or at or ``below`` it), and
        the ends of Wilson's 95% interval. ``below`` is by default whether the metric is named as a loss. The score of
        the ``float`` model follows. Costs are given as means, and a point is ``unbeaten`` if no other has both a better
        score and less energy.
        """
        metric = self.metric(metric)
        below = lower_is_better(metric) if below is None else below
        costs = [name for name in COSTS if name in self.metrics]
        table = self.table
        scores = table[metric]
        by = [table[name] for name in self.axes] or np.zeros(len(table))
        points = scores.groupby(by, sort=False)
        columns: dict[str, Any] = {
            "chips": points.count(),
            "failed": (table["error"] != "").groupby(by, sort=False).sum(),
        }
        columns |= {"mean": points.mean(), "margin": points.agg(lambda values: statistics.margin(values.dropna()))}
        columns |= {"std": points.std(), "min": points.min(), "max": points.max()}
        if threshold is not None:
            n = columns["chips"].where(columns["chips"] > 0)
            share = (scores <= threshold if below else scores >= threshold).groupby(by, sort=False).sum() / n
            centre = share + Z**2 / (2 * n)
            half = Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5
            low, high = (((centre + sign * half) / (1 + Z**2 / n)).clip(0, 1) for sign in (-1, 1))
            columns |= {"yield": share, "yield low": low.clip(upper=share), "yield high": high.clip(lower=share)}
        if metric in self.float_scores:
            columns["float"] = self.float_scores[metric]
        columns |= {name: table[name].groupby(by, sort=False).mean() for name in costs}
        if "energy" in costs:
            columns["unbeaten"] = _unbeaten(-columns["mean"] if below else columns["mean"], columns["energy"])
        columns |= self._named_costs()
        return pd.DataFrame(columns).reset_index(drop=not self.axes)

    def _named_costs(self) -> dict[str, str]:
        return {"unit costs": self.unit_costs} if self.unit_costs else {}

    def plot(self, metric: str | None = None, *, x: str | None = None) -> "Figure":
        """Means with 95% intervals against the axis ``x``, by default the longest. Other axes give the curves."""
        from crossbar_sim.studies import plots

        summary = self.summary(metric)
        name = f"Mean {self.metric(metric)}, with 95% interval"
        bounds = summary["mean"] - summary["margin"], summary["mean"] + summary["margin"]
        return plots.curves(
            summary, self._led_by(x), summary["mean"], *bounds, name, self.float_scores.get(self.metric(metric))
        )

    def plot_yield(
        self, threshold: float, metric: str | None = None, *, below: bool | None = None, x: str | None = None
    ) -> "Figure":
        """As ``plot``, for the share of chips that pass."""
        from crossbar_sim.studies import plots

        below = lower_is_better(self.metric(metric)) if below is None else below
        summary = self.summary(metric, threshold=threshold, below=below)
        name = (
            f"Yield: share with {self.metric(metric)} {'≤' if below else '≥'} {threshold:g}{self._float_note(metric)}"
        )
        return plots.curves(
            summary, self._led_by(x), summary["yield"], summary["yield low"], summary["yield high"], name
        )

    def plot_heat_map(self, metric: str | None = None, *, x: str | None = None, y: str | None = None) -> "Figure":
        """Means over two axes, with a panel for each setting of any others."""
        from crossbar_sim.studies import plots

        if len(self.axes) < 2 or (x is not None and x == y):
            raise ValueError(f"a heat map needs two different axes, and the sweep has {list(self.axes)}")
        axes = self._led_by(x or next(name for name in self._led_by() if name != y), y)
        return plots.heat_maps(self.summary(metric), axes, f"Mean {self.metric(metric)}{self._float_note(metric)}")

    def plot_energy(self, metric: str | None = None, *, below: bool | None = None) -> "Figure":
        """Each point's mean against its energy for one inference. It needs a study with ``costs``."""
        from crossbar_sim.studies import plots

        if "energy" not in self.metrics:
            raise ValueError("the sweep measured no energy: set costs in the study")
        return plots.against_energy(
            self.summary(metric, below=below), self._led_by(), f"Mean {self.metric(metric)}", self.unit_costs
        )

    def _float_note(self, metric: str | None) -> str:
        score = self.float_scores.get(self.metric(metric))
        return "" if score is None else f" (float: {score:.4g})"

    def _led_by(self, *first: str | None) -> dict[str, list[Any]]:
        """The axes named ``first``, and then the others from the longest down."""
        if unknown := [name for name in first if name is not None and name not in self.axes]:
            raise ValueError(f"{unknown[0]!r} is not among the axes {list(self.axes)}")
        names = [*filter(None, first), *sorted(self.axes, key=lambda name: -len(self.axes[name]))]
        return {name: self.axes[name] for name in names}

    def save(self, folder: str | os.PathLike[str], threshold: float | None = None) -> None:
        """Write results.csv and, if any chip has a score, summary.csv."""
        target = Folder(Path(folder))
        target.save_table("results.csv", self.table.assign(**self._named_costs()))
        if self.metrics:
            target.save_table("summary.csv", self.summary(threshold=threshold))

    def save_figures(self, folder: str | os.PathLike[str], threshold: float | None = None) -> list[str]:
        """Draw each figure that suits the sweep. Returns a sentence for each that has too many curves to draw."""
        figures: dict[str, Callable[[], Figure]] = {}
        if self.axes:
            figures["means.png"] = self.plot
        if len(self.axes) > 1:
            figures["heat-map.png"] = self.plot_heat_map
        if self.axes and threshold is not None:
            figures["yield.png"] = partial(self.plot_yield, threshold)
        if "energy" in self.metrics:
            figures["energy.png"] = self.plot_energy
        left_out = []
        for name, draw in figures.items():
            try:
                Folder(Path(folder)).save_figure(name, draw())
            except ValueError as error:
                left_out.append(f"{name} is left out: {error}")
        return left_out
