"""The ensemble paper's Table I, from our trials."""

import numpy as np
import pandas as pd

from crossbar_sim.ensembles.rules import RULES
from crossbar_sim.support import statistics

PAPER = {"average": 6.3, "gem": 6.5, "log-odds-binary": 6.4, "double-vote": 6.6}  # its gains, in points


def table_one(trials: pd.DataFrame) -> pd.DataFrame:
    """For single chips and each method, in percentage points with 95% margins over trials.

    ``gain`` is over the mean single chip of the same trial. ``p`` is from a paired t-test against averaging, with
    Holm's correction.
    """
    percent = 100 * trials[["single", *RULES]]
    table = pd.DataFrame(index=pd.Index(percent.columns, name="method"))
    for name, baseline in ("accuracy", None), ("gain", "single"), ("over average", "average"):
        values = percent if baseline is None else percent.sub(percent[baseline], axis=0)
        table[name], table[f"{name} margin"] = values.mean(), values.apply(statistics.margin)
    rivals = [method for method in RULES if method != "average"]
    p_values = [statistics.paired_p(percent[method] - percent["average"]) for method in rivals]
    table["p"] = pd.Series(statistics.holm(p_values), rivals)
    table["paper gain"] = pd.Series(PAPER)
    table.loc["single", ["gain", "gain margin"]] = np.nan
    table.loc[["single", "average"], ["over average", "over average margin"]] = np.nan
    return table
