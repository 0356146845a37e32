"""Intervals and tests over independent draws of chips."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special


def _standard_error(draws: NDArray[np.float64]) -> float:
    return float((draws - draws[0]).std(ddof=1) / np.sqrt(len(draws)))  # exactly 0 for equal draws


def margin(values: ArrayLike) -> float:
    """Half the width of the mean's 95% interval, by Student's t. NaN for a single value."""
    draws = np.asarray(values, float)
    if len(draws) < 2:
        return np.nan
    return float(special.stdtrit(len(draws) - 1, 0.975) * _standard_error(draws))


def paired_p(differences: ArrayLike) -> float:
    """The two-sided p-value of a paired t-test. Equal differences leave nothing to test: 1 if zero, else NaN."""
    draws = np.asarray(differences, float)
    error = _standard_error(draws)
    if error == 0:
        return 1.0 if draws[0] == 0 else np.nan
    return float(2 * special.stdtr(len(draws) - 1, -abs(draws.mean()) / error))


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's correction for making several tests at once."""
    p = np.asarray(p_values, float)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted
