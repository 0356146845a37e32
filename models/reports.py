"""Tables with a row for each array of a chip: its error, and what that costs the score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from crossbar_sim.analysis.diagnostics import CAUSES
from crossbar_sim.models import batches, scopes, scoring, structure, tracing
from crossbar_sim.models.batches import Feed
from crossbar_sim.models.digital import DigitalWeight, digital_weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CLIPPING = 0.01  # a report points out converters that clip more than this fraction
HEALTHY = 20.0  # dB. It points out the worst layers whose error is more than this, a tenth of the signal
CULPRITS = 3
_PERCENT = "{:.2%}".format


@dataclass(frozen=True, repr=False)
class Report:
    """Print it, plot it, or use its tables.

    Attributes
    ----------
    layers
        For each array: ``inputs``, ``outputs``, ``tiles``, ``devices``, ``utilisation``, and the fractions
        ``dac_clipped`` and ``adc_clipped``. ``ser_db`` is the ratio of signal to its error as the next layers see that,
        through any norms and activations, and ``own_ser_db`` the ratio at its own outputs. ``clipping``, ``rounding``,
        ``write_error`` and ``read_noise`` are the shares of the former error's power.
    digital
        Each weight that is not on a crossbar, with its ``size`` and the ``reason``.
    """

    layers: pd.DataFrame
    digital: pd.DataFrame

    def findings(self) -> list[str]:
        """A sentence for each of the three worst layers under 20 dB, and for each converter that clips over 1%."""
        culprits = [
            f"{name or 'The layer'}: the next layers see an error of {10 ** (-row['ser_db'] / 20):.0%} of their "
            f"signal, mostly {str(row[list(CAUSES)].idxmax()).replace('_', ' ')}."
            for name, row in self.layers[self.layers["ser_db"] < HEALTHY].nsmallest(CULPRITS, "ser_db").iterrows()
        ]
        clipped = [
            (share, f"{name or 'The layer'}: the {converter.upper()} clips {share:.1%} of its values.")
            for converter in ("dac", "adc")
            for name, share in self.layers[f"{converter}_clipped"].items()
        ]
        return culprits + [text for share, text in sorted(clipped, reverse=True) if share > CLIPPING]

    def __repr__(self) -> str:
        formats: Any = dict.fromkeys(["utilisation", "dac_clipped", "adc_clipped"], _PERCENT)
        formats |= dict.fromkeys(["ser_db", "own_ser_db"], "{:.1f}".format) | dict.fromkeys(CAUSES, "{:.0%}".format)
        totals = f"{self.layers['tiles'].sum():,} tiles, {self.layers['devices'].sum():,} devices."
        parts = [self.layers.to_string(formatters=formats), totals, *self.findings()]
        if len(self.digital):
            parts += ["", f"{self.digital['size'].sum():,} weights are digital:", self.digital.to_string()]
        return "\n".join(parts)

    def plot(self) -> "Figure":
        """Signal-to-error ratio, the error's causes, clipping and utilisation, by layer."""
        from matplotlib.figure import Figure

        rows, places = self.layers, np.arange(len(self.layers))
        figure = Figure(figsize=(12, 1.6 + 0.2 * len(rows)), layout="constrained")
        error, causes, clipping, use = figure.subplots(1, 4, sharey=True)
        error.barh(places, rows["ser_db"].clip(-150, 150))
        starts = 100 * rows[list(CAUSES)].cumsum(axis=1).shift(axis=1, fill_value=0)
        for cause, colour in zip(CAUSES, ("C4", "C2", "C5", "C9"), strict=True):
            causes.barh(places, 100 * rows[cause], left=starts[cause], label=cause.replace("_", " "), color=colour)
        causes.set(xlabel="Share of the error (%)", xlim=(0, 100))
        causes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
        for shift, converter, colour in (-0.2, "dac", "C1"), (0.2, "adc", "C3"):
            clipping.barh(
                places + shift, 100 * rows[f"{converter}_clipped"], 0.4, label=converter.upper(), color=colour
            )
        use.barh(places, 100 * rows["utilisation"], color="0.6")
        error.set_yticks(places, rows.index, parse_math=False)
        error.set(xlabel="Signal to error, at the next layers (dB)", ylim=(len(rows) - 0.5, -0.5))
        clipping.set(xlabel="Clipped (%)", xlim=(0, None))
        clipping.locator_params(axis="x", nbins=3)
        clipping.legend()
        use.set(xlabel="Tile utilisation (%)", xlim=(0, 100))
        return figure


def _row(trace: tracing.Trace) -> dict[str, float]:
    probe, array = trace.probe, trace.probe.array
    inputs, outputs = array.programmed.product.shape
    return {
        "inputs": inputs,
        "outputs": outputs,
        "tiles": array.tiles,
        "devices": array.devices,
        "utilisation": array.utilisation,
        "dac_clipped": probe.dac_clipped,
        "adc_clipped": probe.adc_clipped,
        **trace.summary(),
    }


@torch.inference_mode(False)
def report(chip: nn.Module, data: Any) -> Report:
    """Run ``data``, in any form that ``convert`` takes for calibration, and measure every array. Nothing is changed.

    Each array is given the float model's activations, so that none is blamed for the errors of those before it.
    """
    twin, traces = tracing.trace(chip, Feed(chip, data))
    rows = {name: _row(trace) for name, trace in traces.items()}
    unread = structure.arrays(twin, refreshed=False).keys() - traces.keys()
    weights = digital_weights(twin, scopes.watches(twin), unread=unread)
    digital = pd.DataFrame(weights, columns=list(DigitalWeight._fields))
    return Report(pd.DataFrame.from_dict(rows, orient="index"), digital.set_index("name")[["size", "reason"]])


def sensitivity(chip: nn.Module, metric: Callable[[nn.Module], float] | Any, *, maximise: bool = True) -> pd.DataFrame:
    """Rank arrays by what each costs when it alone is on its crossbar and all others compute in float.

    ``metric`` is a function that scores a model, or labelled data to measure ``accuracy`` on. Pass ``maximise=False``
    for a loss. The table gives each array's ``score``, and its ``cost`` against the float model, the largest first.
    """
    data = list(metric) if isinstance(metric, Iterator) else metric
    measure = metric if callable(metric) else partial(scoring.accuracy, data=data)

    def score(analog: str | None) -> float:
        twin = structure.in_float(chip, but=analog)
        with batches.inference(twin):
            return float(measure(twin))

    baseline = score(None)
    scores = pd.Series({name: score(name) for name, array in structure.arrays(chip).items() if array.crossbar})
    table = pd.DataFrame({"score": scores, "cost": baseline - scores if maximise else scores - baseline})
    return table.sort_values("cost", ascending=False, kind="stable")
