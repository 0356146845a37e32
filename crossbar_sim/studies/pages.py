"""An evaluation as tables of text, for a terminal and for one HTML page that needs no other file."""

import base64
import io
import math
from importlib import resources
from importlib.metadata import version
from typing import NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from crossbar_sim import models
from crossbar_sim.analysis.diagnostics import CAUSES
from crossbar_sim.studies.evaluation import Evaluation

WORST_LAYERS = 5
MOST_PLOTTED_LAYERS = 60
SHARES = "accuracy", "agreement", "wins back"
TIMES = {"year": 365 * 86_400, "day": 86_400, "hour": 3600, "second": 1}
PREFIXES = dict(zip(range(-15, 4, 3), ["f", "p", "n", "µ", "m", "", "k"], strict=True))


class Section(NamedTuple):
    """A table whose cells are all text, and what to know when reading it."""

    title: str
    note: str
    table: pd.DataFrame


def _score(name: str, value: float) -> str:
    return "" if math.isnan(value) else f"{value:.1%}" if name in SHARES else f"{value:.4g}"


def _si(value: float, unit: str) -> str:
    power = min(max(3 * math.floor(math.log10(value) / 3), -15), 3) if value > 0 else 0
    return f"{value / 10**power:.3g} {PREFIXES[power]}{unit}"


def _age(seconds: float) -> str:
    for unit, length in TIMES.items():
        if seconds and seconds % length == 0:
            return f"after {seconds / length:,.0f} {unit}{'' if seconds == length else 's'}"
    return f"after {seconds:g} seconds" if seconds else "fresh"


def _scores(evaluation: Evaluation) -> Section:
    results = evaluation.results
    rows = {"float": {name: _score(name, results.float_scores.get(name, math.nan)) for name in results.scores}}
    for _, chips in results.table.groupby("age"):
        rows[f"chips, {_age(chips['age'].iloc[0])}"] = {
            name: "{} ({} to {})".format(*(_score(name, one) for one in chips[name].agg(["mean", "min", "max"])))
            for name in results.scores
        }
    note = f"The mean of {evaluation.study.chips} chips, and their range."
    return Section("Scores", note, pd.DataFrame.from_dict(rows, orient="index"))


def _layers(evaluation: Evaluation) -> Section:
    worst = evaluation.layers.layers.nsmallest(WORST_LAYERS, "ser_db")
    table = worst[list(CAUSES)].map("{:.0%}".format).rename(columns=lambda cause: cause.replace("_", " "))
    table.insert(0, "error", (10 ** (-worst["ser_db"] / 20)).map("{:.1%}".format))
    note = "Each layer's error, as a share of the signal where the next layers see it; and what it consists of."
    return Section("The layers that cost most", note, table)


def _costs(costs: pd.DataFrame) -> Section:
    parts = models.efficiency(costs)
    table = pd.DataFrame(
        {
            "energy": [_si(joules, "J") for joules in parts["energy"]],
            "area": ["" if math.isnan(area) else f"{float(f'{1e6 * area:.3g}'):,g} mm²" for area in parts["area"]],
        },
        parts.index.str.replace("_", " "),
    )
    whole = parts.loc["all"]
    note = (
        f"{whole['TOPS/W']:.3g} TOPS/W, {whole['TOPS/mm^2']:.3g} TOPS/mm² and {_si(costs['latency'].sum(), 's')}, with "
        f"one array working at a time; {costs.index.name}."
    )
    return Section("Costs of one inference", note, table.rename_axis(None))


def _remedies(evaluation: Evaluation) -> Section:
    found = evaluation.remedies
    numbers = [*evaluation.results.scores, "wins back"]
    table = pd.DataFrame({name: [_score(name, value) for value in found[name]] for name in numbers}, list(found.index))
    note = "Each is tried on that one chip, so a difference within the range of the chips may be chance."
    return Section("Remedies", note, table.assign(needs=found["needs"]))


def sections(evaluation: Evaluation) -> list[Section]:
    """The scores; and then the layers, costs and remedies of one chip."""
    layers = _layers(evaluation)
    layers = layers._replace(note=f"On the first chip, {_age(evaluation.results.axes['age'][-1])}. {layers.note}")
    costs = [] if evaluation.costs is None else [_costs(evaluation.costs)]
    return [_scores(evaluation), layers, *costs, _remedies(evaluation)]


def _embedded(figure: Figure) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def html(evaluation: Evaluation, *, title: str, data: str, command: str) -> str:
    """The page. ``data`` says what was scored, and ``command`` repeats it all."""
    scores, layers, *others = sections(evaluation)
    everything = evaluation.layers.layers
    worst = everything.index.isin(everything.nsmallest(MOST_PLOTTED_LAYERS, "ser_db").index)
    figures = {
        scores.title: _embedded(evaluation.results.plot()),
        layers.title: _embedded(models.Report(everything[worst], evaluation.layers.digital).plot()),
    }
    source = (resources.files(__package__) / "data" / "report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    return template.render(
        title=title,
        data=data,
        sections=[scores, layers, *others],
        figures=figures,
        digital=evaluation.layers.digital,
        command=command,
        settings=evaluation.study.to_toml(),
        version=version("crossbar-sim"),
    )
