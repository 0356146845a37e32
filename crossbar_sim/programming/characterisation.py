"""What a designer knows of a technology beforehand: how much error a fresh pair of its devices has."""

import functools
import math

import numpy as np

from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.programming import mapping, writing
from crossbar_sim.reading import routes
from crossbar_sim.support import kinds

LEAST_NOISE = 1e-4  # even faultless devices are held in 16 bits
PAIRS = 4096
TYPICAL = 0.3  # the RMS of a column's weights, as a share of the largest


class _Same:
    """Lets hardware be remembered by its identity, as a user's device need not be hashable."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware

    def __hash__(self) -> int:
        return id(self.hardware)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.hardware is self.hardware


def additive_noise(hardware: Hardware) -> float:
    """The part of a pair's error that does not shrink with its weight, as a share of the conductance range.

    It is measured on a test array, with the device's own noise and the effects up to the write. So ageing a chip, or
    adding read noise or wires, never changes its targets. Users' effects are left out, as they may need a real shape.
    """
    return _measured(_Same(hardware))


@functools.lru_cache(maxsize=8)
def _measured(same: _Same) -> float:
    given = same.hardware
    effects = [effect for effect in given.effects if effect.stage <= Stage.WRITE and kinds.is_ours(type(effect))]
    hardware = given.replace(effects=effects, age=0)
    weights = np.random.default_rng(0).normal(0, TYPICAL, PAIRS).clip(-1, 1)
    fractions = np.array([weights, weights / 2], np.float32)
    written = writing.write(mapping.targets(fractions, hardware), hardware, seed=0, groups=1)
    errors = np.square(routes.fractions(written.conductances, hardware) - fractions)
    for route in routes.routes(hardware):
        errors += route.weight**2 * routes.variances(written.conductances, written.noise.variance, route, hardware)
    whole, half = errors.mean(axis=1)
    # Error in proportion to the weight falls to a quarter as the weights halve. The rest stays.
    return max(math.sqrt(max(4 * half - whole, 0) / 3), LEAST_NOISE)
