"""From weights to target conductances."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware

Floats = NDArray[np.float32]


class Mapping(NamedTuple):
    """Weights as fractions of the conductance range, and how to get them back."""

    fractions: Floats
    scales: Floats  # for each column, the weight that G_on stands for
    peak: float  # the largest weight


def normalise(weights: Floats, hardware: Hardware, headroom: Floats | float = 1.0) -> Mapping:
    """Scale the largest weight, of the layer or of each column, to ``1 / headroom``."""
    peaks = np.maximum(weights.max(axis=0), -weights.min(axis=0))
    scales = (peaks if hardware.column_scales else np.full_like(peaks, peaks.max())) * headroom
    return Mapping(np.divide(weights, np.where(scales > 0, scales, 1), order="C"), scales, float(peaks.max()) or 1.0)


def targets(fractions: Floats, hardware: Hardware) -> Floats:
    """Naive mapping to pairs, (2, inputs, outputs): one device holds the weight's size and the other stays off."""
    device = hardware.device
    pairs = np.empty((2, *fractions.shape), np.float32)
    np.multiply(fractions, device.g_on - device.g_off, out=pairs[1])
    np.maximum(pairs[1], 0, out=pairs[0])
    np.subtract(pairs[0], pairs[1], out=pairs[1])
    pairs += device.g_off
    return pairs


def differences(conductances: Floats, hardware: Hardware) -> Floats:
    """The fractions that pairs stand for: the inverse of ``targets``."""
    fractions = conductances[0] - conductances[1]
    fractions *= np.float32(1 / (hardware.device.g_on - hardware.device.g_off))
    return fractions


def variances(conductances: Floats, relative: Floats, hardware: Hardware) -> Floats:
    """The variance of ``differences``, given each device's variance relative to its squared conductance."""
    each = conductances * np.float32(1 / (hardware.device.g_on - hardware.device.g_off))
    each *= each
    each *= relative
    return each[0] + each[1]
