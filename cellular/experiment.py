"""The supplement's experiments for one task: its comparison table, its variation table, and a table of hardware."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from crossbar_sim.cellular.baselines import METHODS, tune_baseline
from crossbar_sim.cellular.network import Network
from crossbar_sim.cellular.processing import Processing
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample
from crossbar_sim.cellular.scoring import Method, Scorer
from crossbar_sim.cellular.training import Report, Training, train
from crossbar_sim.effects import ReadNoise, Variation
from crossbar_sim.hardware import Hardware
from crossbar_sim.runs.journal import Run
from crossbar_sim.support import seeds

SIGMAS = 0.025, 0.1  # the paper calls them 5% and 15%
ADC_BITS = 8, 7, 6, 5, 4, 3
NANOFARADS = 10, 100, 1000, 10000
LATE = 50  # time constants: a layer read so late has given its memristors time to move
UNPROCESSED = Processing(size=512, contrast=None)


class Experiment:
    """Tunes the baselines and trains the networks on ``training``. Its tables are scored on ``test``.

    Given a ``run``, it keeps each training there, and takes up those that are kept already.

    Attributes
    ----------
    methods
        Every method of the comparison, by name.
    trainings
        By family: "PSO mCNN" is not quantised, "Quantised CNN" has no memristor, and "QA-mCNN" has both.
        For edges, "B2" marks the paper's own form: one layer with the symmetry of its equation B2.
    """

    def __init__(
        self,
        training: Sequence[Sample],
        test: Sequence[Sample],
        recipe: Recipe,
        *,
        seed: int = 0,
        report: Report = lambda stage, done, total: None,
        run: Run | None = None,
    ) -> None:
        if recipe.quantiser is None:
            raise ValueError("the experiment measures quantisation, so its recipe needs a quantiser")
        if not test:
            raise ValueError("the experiment needs at least one test sample")
        self.recipe = recipe
        self.seed = seed
        self.score = Scorer(test, recipe.task)
        self._run = run
        self._report: Report = lambda stage, done, total: report(f"{recipe.task}: {stage}", done, total)
        layout, recipes = recipe.layout, {}
        if recipe.task == "edges":
            single = recipe.replace(layers=1, turns=1, symmetry="paper")
            recipes = {"B2 PSO mCNN": single.replace(quantiser=None), "B2 QA-mCNN": single}
        recipes["PSO mCNN"] = recipe.replace(quantiser=None)
        if recipe.task == "segment":
            recipes["Quantised CNN"] = recipe.replace(layout=layout.replace(cell=layout.cell.replace(memristive=False)))
        recipes["QA-mCNN"] = recipe
        self.trainings = {family: self._train(family, training, its) for family, its in recipes.items()}

        baselines = {name: (name, layout.processing) for name in METHODS[recipe.task]}
        if recipe.task == "edges":
            baselines = {"Canny, unprocessed": ("Canny", UNPROCESSED)} | baselines
        self.methods: dict[str, Method] = {}
        for done, (label, (name, processing)) in enumerate(baselines.items(), 1):
            self.methods[label] = tune_baseline(recipe.task, name, training, processing)
            self._report("baselines", done, len(baselines))
        for family, result in self.trainings.items():
            self.methods |= {f"{family}, S = {len(network.templates)}": network for network in result.networks}

    def _train(self, family: str, samples: Sequence[Sample], recipe: Recipe) -> Training:
        def learn() -> Training:
            return train(samples, recipe, seed=self.seed, report=lambda _, *steps: self._report(family, *steps))

        if self._run is None:
            return learn()
        return Training.from_table(self._run.result((recipe.task, family), lambda: learn().to_table()))

    @property
    def network(self) -> Network:
        """The finished QA-mCNN."""
        return self.trainings["QA-mCNN"].network

    def comparison(self) -> pd.DataFrame:
        """Table C1 or C2. The margin is over the test pictures."""
        rows = [{"method": name} | self.score.summary(self.score(method)) for name, method in self.methods.items()]
        return pd.DataFrame(rows)

    def variation(self, draws: int = 30) -> pd.DataFrame:
        """Table D1 or D2. Each draw is one set of templates for all test pictures, and the margin is over draws."""
        if draws < 1:
            raise ValueError(f"draws must be at least 1, got {draws}")
        headline, exact = self.score.headline, self.score.summary(self.score(self.network))
        rows: list[dict[str, Any]] = [{"sigma": 0.0, "by layer": ""} | exact | {"margin": np.nan}]
        for case, (sigma, same) in enumerate(cases := list(product(SIGMAS, (True, False)))):
            means = []
            for draw in range(draws):
                varied = self.network.varied(sigma, same=same, seed=seeds.derive(self.seed, "variation", draw))
                means.append(self.score(varied).mean())
                self._report("variation", case * draws + draw + 1, len(cases) * draws)
            table, label = pd.DataFrame(means), {"sigma": sigma, "by layer": "same" if same else "different"}
            rows.append(label | self.score.summary(table) | {"worst draw": table[headline].min()})
        return _with_change(rows, headline)

    def hardware(self) -> pd.DataFrame:
        """The finished network, not retrained, with a finer step, larger capacitors, a later read, and on pairs."""
        cell = self.recipe.layout.cell
        cases: dict[str, dict[str, Any]] = {"as trained": {}, "step 1/100": {"step": 0.01}}
        cases |= {f"C = {size:,} nF": {"cell": cell.replace(capacitance=size * 1e-9)} for size in NANOFARADS}
        cases |= {
            f"C = {size} nF, read at {LATE}": {"cell": cell.replace(capacitance=size * 1e-9), "duration": LATE}
            for size in (1, 10, 100)
        }
        cases |= {f"{bits}-bit ADC": {"hardware": Hardware(adc_bits=bits)} for bits in ADC_BITS}
        faulty = Hardware(effects=[Variation(0.1), ReadNoise(0.01)])
        cases["8-bit, noisy pairs, shared"] = {"hardware": faulty}
        cases["8-bit, noisy pairs, per cell"] = {"hardware": faulty, "per_cell": True}
        headline, rows = self.score.headline, []
        for name, options in cases.items():
            score = self.score(self.network, seed=self.seed, **options)[headline].mean()
            moved = np.nan if "hardware" in options else self._memristance_change(options)
            rows.append({"setting": name, headline: score, "most change of M, %": 100 * moved})
            self._report("hardware", len(rows), len(cases))
        return _with_change(rows, headline)

    def _memristance_change(self, options: dict[str, Any]) -> float:
        initial, inputs = self.recipe.layout.cell.memristor.initial, self.score.inputs(self.network.processing)
        results = (result for u in inputs for result in self.network.layers(u, **options))
        return max(float(np.abs(result.memristance / initial - 1).max()) for result in results)

    def convergence(self) -> pd.DataFrame:
        """The cost at every iteration of every swarm."""
        return pd.concat(
            pd.DataFrame({"family": family, "layer": search.layer, "stage": search.stage, "cost": search.history})
            for family, result in self.trainings.items()
            for search in result.searches
        )


def _with_change(rows: list[dict[str, Any]], headline: str) -> pd.DataFrame:
    """A table with each row's change from the first, as a percentage of it."""
    table = pd.DataFrame(rows)
    table["change, %"] = 100 * (table[headline] / table[headline].iloc[0] - 1)
    return table
