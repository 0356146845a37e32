"""Intervals and tests over independent draws of chips."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special


def margin(values: ArrayLike) -> float:
    """Half the width of the mean's 95% interval, by Student's t. NaN for a single value."""
    draws = np.asarray(values, float)
    if len(draws) < 2:
        return np.nan
    return float(special.stdtrit(len(draws) - 1, 0.975) * draws.std(ddof=1) / np.sqrt(len(draws)))


def paired_p(differences: ArrayLike) -> float:
    """The two-sided p-value of a paired t-test. Differences that are all zero give 1."""
    draws = np.asarray(differences, float)
    error = draws.std(ddof=1) / np.sqrt(len(draws))
    if error == 0:
        return float(draws[0] == 0)
    return float(2 * special.stdtr(len(draws) - 1, -abs(draws.mean()) / error))


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's correction for making several tests at once."""
    p = np.asarray(p_values, float)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted
