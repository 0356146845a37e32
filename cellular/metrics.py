"""Scores of a found edge map or mask against a gold one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from crossbar_sim.support import checks

ALPHA = 1 / 9


class Overlap(NamedTuple):
    """With R the gold area, T the found area, and FP and FN the pixels wrongly found and missed."""

    dice: float
    """2 (R - FN) / (R + T)."""
    gt: float
    """Agreement of the areas, 1 - |R - T| / R, and at least 0."""
    os: float
    """Over-segmentation, FP / (R + FP)."""
    us: float
    """Under-segmentation, FN / (R + FP)."""
    pa: float
    """The fraction of pixels that are right."""


def figure_of_merit(edges: ArrayLike, gold: ArrayLike, *, alpha: float = ALPHA) -> float:
    """Pratt's figure of merit, from 0 to 1. Two empty images score 1, and one empty image 0.

    Images are boolean, or marked where positive: 0/1, 0/255 and a cell array's output all serve.

    Examples
    --------
    >>> figure_of_merit([[0, 0, 0, 1]], [[1, 0, 0, 0]])
    0.5
    """
    if not 0 < alpha < np.inf:
        raise ValueError(f"alpha must be positive, got {alpha}")
    found, true = _marked(edges, gold)
    return float(merit(closeness(true, alpha)[found].sum(), found.sum(), true.sum()))


def overlap(mask: ArrayLike, gold: ArrayLike) -> Overlap:
    """The five segmentation scores. Two empty masks agree perfectly.

    Examples
    --------
    >>> overlap([[1, 1, 0, 0]], [[0, 1, 1, 0]]).dice
    0.5
    """
    found, true = _marked(mask, gold)
    size, area, both = (int(np.count_nonzero(pixels)) for pixels in (found, true, found & true))
    extra, missed, union = size - both, area - both, max(size + area - both, 1)
    agreement = max(1 - abs(area - size) / max(area, 1), 0.0)
    accuracy = 1 - (extra + missed) / true.size
    return Overlap(float(dice_ratio(both, size, area)), agreement, extra / union, missed / union, accuracy)


def dice(mask: ArrayLike, gold: ArrayLike) -> float:
    """The Dice ratio alone."""
    return overlap(mask, gold).dice


def closeness(gold: NDArray[np.bool_], alpha: float = ALPHA) -> NDArray[np.float64]:
    """The credit 1 / (1 + alpha d^2) that each pixel would earn as an edge."""
    return 1 / (1 + alpha * ndimage.distance_transform_edt(~gold) ** 2) if gold.any() else np.zeros(gold.shape)


def merit(credit: ArrayLike, found: ArrayLike, gold: ArrayLike) -> NDArray[np.float64]:
    """The figure of merit from the total credit and the two counts of edge pixels."""
    return _ratio(credit, np.maximum(found, gold))


def dice_ratio(both: ArrayLike, found: ArrayLike, gold: ArrayLike) -> NDArray[np.float64]:
    """The Dice ratio from three areas."""
    return _ratio(np.multiply(both, 2), np.add(found, gold))


def _ratio(part: ArrayLike, whole: NDArray) -> NDArray[np.float64]:
    return np.divide(part, whole, out=np.ones(np.shape(whole)), where=whole > 0)


def _marked(found: ArrayLike, gold: ArrayLike) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    ours, theirs = checks.finite("the image", found, np.float32) > 0, checks.finite("gold", gold, np.float32) > 0
    if ours.shape != theirs.shape or ours.ndim != 2 or ours.size == 0:
        raise ValueError(f"the image and gold must have one shape (rows, columns), got {ours.shape} and {theirs.shape}")
    return ours, theirs
