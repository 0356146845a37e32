"""The supplement's panels of results, and the convergence of training."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from crossbar_sim.cellular.experiment import SIGMAS
from crossbar_sim.cellular.network import Network
from crossbar_sim.cellular.samples import Sample

Finder = Callable[[NDArray], NDArray]


def panels(rows: Sequence[Mapping[str, NDArray]]) -> Figure:
    """Grey or RGB pictures in rows, under the titles of the first row."""
    figure = Figure(figsize=(1.6 * len(rows[0]), 1.6 * len(rows) + 0.4), layout="compressed")
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    for number, (row, places) in enumerate(zip(rows, grid, strict=True)):
        for (title, picture), axes in zip(row.items(), places, strict=True):
            axes.imshow(picture, cmap="gray", **({"vmin": 0, "vmax": 1} if picture.dtype == bool else {}))
            axes.set_axis_off()
            if number == 0:
                axes.set_title(title.replace(", ", "\n"), fontsize=9)
    return figure


def comparison_figure(samples: Sequence[Sample], methods: Mapping[str, Finder]) -> Figure:
    """Figures C1 to C5: each method on each sample."""
    return panels(
        [
            {"Picture": one.picture, "Gold": one.gold} | {name: find(one.picture) for name, find in methods.items()}
            for one in samples
        ]
    )


def variation_figure(samples: Sequence[Sample], network: Network, seed: int) -> Figure:
    """Figures D1 and D2: one draw of each kind of variation."""
    varied = {
        f"sigma = {sigma}, {'same' if same else 'different'} by layer": network.varied(sigma, same=same, seed=seed)
        for sigma, same in product(SIGMAS, (True, False))
    }
    return comparison_figure(samples, {"Exact": network, **varied})


def convergence_figure(history: pd.DataFrame) -> Figure:
    """The cost through training, from ``Experiment.convergence``."""
    layers = history.groupby("layer")
    figure = Figure(figsize=(1 + 3 * len(layers), 3.2), layout="constrained")
    grid = figure.subplots(1, len(layers), squeeze=False)[0]
    for axes, (layer, rows) in zip(grid, layers, strict=True):
        for family, its in rows.groupby("family", sort=False):
            # Each step of descent sees other pictures, so only a running mean shows where it is going.
            cost = its["cost"] if layer else its["cost"].rolling(1 + len(its) // 30).mean()
            (line,) = axes.plot(np.arange(1, len(its) + 1), cost, label=family)
            rounds = np.flatnonzero(its["stage"].str.startswith("round") & (its["stage"] != its["stage"].shift()))
            axes.plot(rounds + 1, cost.iloc[rounds], ".", color=line.get_color())
        axes.set(title=f"Swarm, layer {layer!s}" if layer else "Descent", xlabel="Iteration")
        axes.legend(title="A dot starts a round of quantisation", fontsize=8, title_fontsize=8)
        axes.grid(alpha=0.3)
    grid[0].set_ylabel("Training cost")
    return figure
