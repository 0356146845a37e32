"""Scoring networks and baselines on a set of samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crossbar_sim.cellular import metrics
from crossbar_sim.cellular.baselines import Baseline
from crossbar_sim.cellular.network import Network
from crossbar_sim.cellular.processing import Processing
from crossbar_sim.cellular.samples import Sample, Task
from crossbar_sim.support import seeds, statistics

Method = Network | Baseline


class Scorer:
    """Scores methods at the pictures' own size. What does not depend on the method is computed once."""

    def __init__(self, samples: Sequence[Sample], task: Task) -> None:
        self.samples = samples
        self.task = task
        self.headline = "FOM" if task == "edges" else "Dice"
        self._closeness = [metrics.closeness(sample.gold).astype(np.float32) for sample in samples if task == "edges"]
        self._inputs: dict[Processing, list[NDArray]] = {}

    def inputs(self, processing: Processing) -> list[NDArray]:
        """The prepared pictures."""
        if processing not in self._inputs:
            self._inputs[processing] = [processing.prepare(sample.picture) for sample in self.samples]
        return self._inputs[processing]

    def __call__(self, method: Method, *, seed: int = 0, **options: Any) -> pd.DataFrame:
        """A row of scores for each picture. With ``hardware``, each picture meets another chip."""
        rows = []
        for number, (sample, u) in enumerate(zip(self.samples, self.inputs(method.processing), strict=True)):
            chip = {"seed": seeds.derive(seed, "picture", number)} if options.get("hardware") else {}
            mask = method.processing.finish(method.output(u, **options, **chip), sample.gold.shape)
            if self.task == "edges":
                credit = self._closeness[number][mask]
                rows.append([float(metrics.merit(credit.sum(), credit.size, np.count_nonzero(sample.gold)))])
            else:
                rows.append(list(metrics.overlap(mask, sample.gold)))
        return pd.DataFrame(rows, columns=["FOM"] if self.task == "edges" else ["Dice", "GT", "OS", "US", "PA"])

    def summary(self, rows: pd.DataFrame) -> dict[str, float]:
        """Means, with the 95% margin of the headline score."""
        means = {str(name): float(mean) for name, mean in rows.mean().items()}
        return {self.headline: means[self.headline], "margin": statistics.margin(rows[self.headline])} | means
