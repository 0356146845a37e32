"""Families of known templates, from the best of which a swarm sets out."""

from itertools import product

import numpy as np

from crossbar_sim.cellular.samples import Task
from crossbar_sim.cellular.template import Template

_RING = (0, 0, 0, 1, 2, 2, 2, 1), (0, 1, 2, 2, 2, 1, 0, 0)  # the eight neighbours, clockwise


def starts(task: Task) -> list[Template]:
    """The starts for a task."""
    return _edge_starts() if task == "edges" else _region_starts()


def _edge_starts() -> list[Template]:
    """Latches that a compass gradient or a Laplacian sets."""
    controls = [np.zeros((3, 3)) for _ in range(8)]
    for turn, control in enumerate(controls):
        control[_RING] = np.roll([1, 1, 1, 0, -1, -1, -1, 0], turn)
    controls += [sign * Template(0, (8, -1, -1)).b for sign in (1, -1)]
    return [
        Template(hold, gain * control, hold - 1 - gain * level)
        for control, (hold, gain), level in product(controls, ((2, 1), (4, 1), (4, 2), (8, 4)), (0.3, 0.6, 1, 1.5, 2.2))
    ]


def _region_starts() -> list[Template]:
    """Thresholds on the local mean, with neighbours that pull each other along."""
    feedbacks = (2, 0, 0), (0, 1, 0), (2, 1, 0), (0, 1, 1), (2, 1, 1), (4, 2, 1)
    controls = (1, 0, 0), (2, 0, 0), (4, 0, 0), (1, 1, 0), (1, 1, 1)
    return [
        Template(a, b, -level * Template(0, b).b.sum())
        for a, b, level in product(feedbacks, controls, np.linspace(-0.8, 0.8, 9))
    ]
