"""What devices that are described by measured statistics have in common."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects.base import Devices

OPEN = 1e-12  # S: the least that a device conducts


def evaluate(polynomial: Sequence[float], x: NDArray) -> NDArray:
    """A polynomial whose constant term comes first, in the precision of ``x``."""
    total = np.zeros_like(x)
    for coefficient in reversed(polynomial):
        total *= x
        total += coefficient
    return total


def stream_at_age(rng: np.random.Generator, age: float) -> np.random.Generator:
    """A stream that follows from ``rng``, and is another for each age."""
    return np.random.default_rng([int(rng.integers(2**63)), *float(age).as_integer_ratio()])


def reachable(devices: Devices) -> NDArray[np.float32]:
    """The targets, as far as each device's own window allows."""
    return np.clip(devices.conductance, (1 / devices.r_off).astype(np.float32), (1 / devices.r_on).astype(np.float32))


def write_unclipped(devices: Devices, conductance: NDArray[np.float32]) -> None:
    """Leave the devices at ``conductance``.

    Measured devices scatter to both sides of their highest and lowest targets. So each device's window grows to hold
    its value, which would otherwise be clipped.
    """
    devices.conductance = np.maximum(conductance, OPEN)
    ohms = np.reciprocal(devices.conductance, dtype=np.float64)
    devices.r_on, devices.r_off = np.minimum(devices.r_on, ohms), np.maximum(devices.r_off, ohms)
