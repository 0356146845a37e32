"""The supplement's experiments for one task: its comparison table, its variation table, and a table of hardware."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from crossbar_sim.cellular.baselines import METHODS, Baseline, tune_baseline
from crossbar_sim.cellular.network import Network
from crossbar_sim.cellular.outcome import Report, Training, silent
from crossbar_sim.cellular.processing import Processing
from crossbar_sim.cellular.recipe import Recipe
from crossbar_sim.cellular.samples import Sample, evenly
from crossbar_sim.cellular.scoring import Method, Scorer
from crossbar_sim.cellular.training import train
from crossbar_sim.effects import ReadNoise, Variation
from crossbar_sim.hardware import Hardware
from crossbar_sim.runs.journal import Run
from crossbar_sim.support import seeds, statistics

SIGMAS = 0.025, 0.1  # the paper calls them 5% and 15%
ADC_BITS = 8, 7, 6, 5, 4, 3
NANOFARADS = 10, 100, 1000, 10000
LATE = 50  # time constants: a layer read so late has given its memristors time to move
UNPROCESSED = Processing(size=512, contrast=None)
PAPER_PICTURES = 20  # are plenty for the paper's forms, which have a dozen parameters to a layer
COUPLED = "Coupled QA-mCNN"


class Experiment:
    """Tunes the baselines and trains the networks on ``training``. Its tables are scored on ``test``.

    Given a ``run``, it keeps each training there, and takes up those that are kept already.

    Attributes
    ----------
    methods
        Every method of the comparison, by name.
    trainings
        By family: "PSO mCNN" is not quantised, "Quantised CNN" has no memristor, and "QA-mCNN" has both.
        For edges, "B2" marks the paper's own form: one layer with the symmetry of its equation B2. A recipe for descent
        gives "Coupled QA-mCNN", and the others then follow the swarm's default recipe.
    network
        The network of ``recipe``.
    """

    def __init__(
        self,
        training: Sequence[Sample],
        test: Sequence[Sample],
        recipe: Recipe,
        *,
        seed: int = 0,
        report: Report = silent,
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

        by_swarm = recipe.method == "swarm"
        paper_recipe = recipe if by_swarm else Recipe.default(recipe.task, "swarm")
        paper_samples = training if by_swarm else evenly(training, PAPER_PICTURES)
        families = _paper_families(paper_recipe)
        self.trainings = {family: self._train(family, paper_samples, its) for family, its in families.items()}
        networks = {
            f"{family}, S = {len(network.templates)}": network
            for family, result in self.trainings.items()
            for network in result.networks
        }
        if not by_swarm:
            self.trainings[COUPLED] = self._train(COUPLED, training, recipe)
            networks["Coupled mCNN"], networks[COUPLED] = self.trainings[COUPLED].networks
        self.network = self.trainings["QA-mCNN" if by_swarm else COUPLED].network
        self.methods: dict[str, Method] = {**self._tune_baselines(training), **networks}

    def _train(self, family: str, samples: Sequence[Sample], recipe: Recipe) -> Training:
        def report(stage: str, done: int, total: int) -> None:
            self._report(f"{family}, {stage.lower()}", done, total)

        def learn() -> Training:
            return train(samples, recipe, seed=self.seed, report=report)

        if self._run is None:
            return learn()
        return Training.from_table(self._run.result((recipe.task, family), lambda: learn().to_table()))

    def _tune_baselines(self, samples: Sequence[Sample]) -> dict[str, Baseline]:
        """They see what the network sees. Beside coupled planes, edge operators also choose their own size and blur."""
        task = self.recipe.task
        rescale = task == "edges" and self.recipe.method == "gradient"
        tuned = {"Canny, unprocessed": tune_baseline(task, "Canny", samples, UNPROCESSED)} if task == "edges" else {}
        for done, name in enumerate(METHODS[task], 1):
            tuned[name] = tune_baseline(task, name, samples, self.network.processing, rescale=rescale)
            self._report("baselines", done, len(METHODS[task]))
        return tuned

    def comparison(self) -> pd.DataFrame:
        """Table C1 or C2. The lead is over the best baseline, picture by picture. Margins are over the pictures."""
        scores = {name: self.score(method) for name, method in self.methods.items()}
        headline = self.score.headline
        baselines = (scores[name][headline] for name, method in self.methods.items() if isinstance(method, Baseline))
        best = max(baselines, key=np.mean)
        rows = []
        for name, table in scores.items():
            leads = table[headline] - best
            paired = {"lead": leads.mean(), "margin of lead": statistics.margin(leads)}
            rows.append({"method": name} | self.score.summary(table) | paired)
        return pd.DataFrame(rows)

    def variation(self, draws: int = 30) -> pd.DataFrame:
        """Table D1 or D2. Each draw is one set of templates for all test pictures, and the margin is over draws."""
        if draws < 1:
            raise ValueError(f"draws must be at least 1, got {draws}")
        headline = self.score.headline
        exact = self.score.summary(self.score(self.network))
        rows: list[dict[str, Any]] = [{"sigma": 0.0, "by layer": ""} | exact | {"margin": np.nan}]
        cases = list(product(SIGMAS, (True, False)))
        for case, (sigma, same) in enumerate(cases):
            means = []
            for draw in range(draws):
                varied = self.network.varied(sigma, same=same, seed=seeds.derive(self.seed, "variation", draw))
                means.append(self.score(varied).mean())
                self._report("variation", case * draws + draw + 1, len(cases) * draws)
            table = pd.DataFrame(means)
            label = {"sigma": sigma, "by layer": "same" if same else "different"}
            rows.append(label | self.score.summary(table) | {"worst draw": table[headline].min()})
        return _with_change(rows, headline)

    def hardware(self) -> pd.DataFrame:
        """The finished network, not retrained, with a finer step, larger capacitors, a later read, and on pairs."""
        cases = circuit_cases(self.network) | chip_cases(self.network)
        return score_cases(self.network, self.score, cases, seed=self.seed, report=self._report)

    def convergence(self) -> pd.DataFrame:
        """The cost at every iteration of every swarm, and at every step of descent."""
        return pd.concat(
            pd.DataFrame({"family": family, "layer": search.layer, "stage": search.stage, "cost": search.history})
            for family, result in self.trainings.items()
            for search in result.searches
        )


def _paper_families(recipe: Recipe) -> dict[str, Recipe]:
    """The variants of a swarm's recipe that the paper compares."""
    families = {}
    if recipe.task == "edges":
        single = recipe.replace(layers=1, turns=1, symmetry="paper")
        families = {"B2 PSO mCNN": single.replace(quantiser=None), "B2 QA-mCNN": single}
    families["PSO mCNN"] = recipe.replace(quantiser=None)
    if recipe.task == "segment":
        standard = recipe.layout.cell.replace(memristive=False)
        families["Quantised CNN"] = recipe.replace(layout=recipe.layout.replace(cell=standard))
    return families | {"QA-mCNN": recipe}


Cases = dict[str, dict[str, Any]]  # options of ``run``, by name


def circuit_cases(network: Network) -> Cases:
    """A finer step and larger capacitors. A network of one plane is also read late, which is cheap for it."""
    cell = network.layout.cell
    cases: Cases = {"step 1/100": {"step": 0.01}}
    cases |= {f"C = {size:,} nF": {"cell": cell.replace(capacitance=size * 1e-9)} for size in NANOFARADS}
    if network.planes == 1:
        for size in 1, 10, 100:
            cases[f"C = {size} nF, read at {LATE}"] = {"cell": cell.replace(capacitance=size * 1e-9), "duration": LATE}
    return cases


def chip_cases(network: Network) -> Cases:
    """Coarser ADCs, and noisy pairs. Only in a network of one plane would each cell have pairs of its own."""
    noisy = Hardware(effects=[Variation(0.1), ReadNoise(0.01)])
    cases: Cases = {f"{bits}-bit ADC": {"hardware": Hardware(adc_bits=bits)} for bits in ADC_BITS}
    cases["8-bit, noisy pairs, shared"] = {"hardware": noisy}
    if network.planes == 1:
        cases["8-bit, noisy pairs, per cell"] = {"hardware": noisy, "per_cell": True}
    return cases


def score_cases(
    network: Network, score: Scorer, cases: Cases, *, seed: int = 0, report: Report = silent
) -> pd.DataFrame:
    """The network's score as it was trained and in each case, with how far its memristors moved."""
    rows = []
    cases = {"as trained": {}, **cases}
    for name, options in cases.items():
        mean = score(network, seed=seed, **options)[score.headline].mean()
        moved = np.nan if "hardware" in options or "step" in options else _memristance_change(network, score, options)
        rows.append({"setting": name, score.headline: mean, "most change of M, %": 100 * moved})
        report("hardware", len(rows), len(cases))
    return _with_change(rows, score.headline)


def _memristance_change(network: Network, score: Scorer, options: dict[str, Any]) -> float:
    initial = network.layout.cell.memristor.initial
    results = (result for u in score.inputs(network.processing) for result in network.layers(u, **options))
    return max(float(np.abs(result.memristance / initial - 1).max()) for result in results)


def _with_change(rows: list[dict[str, Any]], headline: str) -> pd.DataFrame:
    """A table with each row's change from the first, as a percentage of it."""
    table = pd.DataFrame(rows)
    table["change, %"] = 100 * (table[headline] / table[headline].iloc[0] - 1)
    return table
