"""The three plots of the ensemble paper's Figure 3, and that of the remedies beyond it."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from crossbar_sim.ensembles.rules import RULES
from crossbar_sim.support import statistics

ACCURACY = "Test accuracy (%)"


def sweep_figure(sweep: pd.DataFrame) -> Figure:
    """(a) Accuracy against each non-ideality's parameter."""
    groups = sweep.assign(accuracy=100 * sweep["accuracy"]).groupby("parameter", sort=False)
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (name, rows) in zip(figure.subplots(1, len(groups), sharey=True, squeeze=False)[0], groups, strict=True):
        axes.plot(rows["value"], rows["accuracy"], ".", color="0.6", label="one chip")
        axes.plot(rows.groupby("value")["accuracy"].mean(), "o-", label="mean")
        axes.set(xlabel=str(name).capitalize().replace("473 k", "473 K"), xscale="log")
        if (values := rows["value"].unique()).max() < 1000:  # longer labels would overlap
            axes.set_xticks(values, [f"{value:g}" for value in values])
            axes.minorticks_off()
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel(ACCURACY)
    figure.axes[0].legend(loc="lower left")
    figure.suptitle("Single chips under each non-ideality alone")
    return figure


def distribution_figure(trials: pd.DataFrame) -> Figure:
    """(b) The spread of accuracy over trials."""
    columns = {"single chips": trials.filter(regex=r"^chip \d").to_numpy().ravel()}
    columns |= {method: trials[method].to_numpy() for method in RULES}
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.boxplot([100 * values for values in columns.values()], tick_labels=list(columns), flierprops={"marker": "."})
    axes.set(ylabel=ACCURACY, title=f"Accuracy over {len(trials)} trials")
    axes.grid(axis="y", alpha=0.3)
    return figure


def comparison_figure(networks: pd.DataFrame, trials: pd.DataFrame) -> Figure:
    """(c) Float networks, ideal chips, non-ideal chips and ensembles."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    series = [("float networks", networks["float"], "0.3"), ("ideal chips", networks["ideal chip"], "0.3")]
    series += [("non-ideal chips", trials["single"], "C3"), *((method, trials[method], "C0") for method in RULES)]
    for place, (_, values, colour) in enumerate(series):
        mean, margin = 100 * values.mean(), 100 * statistics.margin(values)
        axes.errorbar(mean, place, xerr=margin, fmt="o", color=colour, capsize=3)
        axes.annotate(f"{mean:.2f}", (mean + margin, place), (6, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(series)), [name for name, _, _ in series])
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set(xlabel=f"{ACCURACY}, mean and 95% interval", title="What each ensemble wins back")
    axes.grid(axis="x", alpha=0.3)
    return figure


def recovery_figure(summary: pd.DataFrame, trials: int) -> Figure:
    """Each method's error, programmed with and without the fault map."""
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for programming, rows in summary.groupby("programming", sort=False):
        names = [f"{method} (paper)" if method in RULES else method for method in rows["method"]]
        axes.errorbar(rows["error"], names, xerr=rows["error margin"], fmt="o", capsize=3, label=programming)
    axes.invert_yaxis()
    axes.set(xlabel=f"Test error (%), mean of {trials} trials and 95% interval", xscale="log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(axis="x", alpha=0.3)
    axes.legend(title="Programming", loc="lower right")
    return figure
