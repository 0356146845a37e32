"""Families of known templates, from the best of which a swarm sets out."""

from itertools import product

import numpy as np

from crossbar_sim.cellular.samples import Task
from crossbar_sim.cellular.template import Template


def starts(task: Task) -> list[Template]:
    """The starts for a task."""
    return _edge_starts() if task == "edges" else _region_starts()


def _edge_starts() -> list[Template]:
    """Latches that a gradient sets, with or without inhibition across the edge; and latches that a Laplacian sets."""
    slope, across = np.array([[1, 1, 1], [0, 0, 0], [-1, -1, -1]]), np.array([[0, -1, 0], [0, 0, 0], [0, -1, 0]])
    kinds = [(np.rot90(across, turn) * thin, np.rot90(slope, turn)) for turn in range(4) for thin in (0, 1)]
    kinds += [(0 * across, sign * Template(0, (4, -1, 0)).b) for sign in (1, -1)]
    found = []
    for (inhibition, control), (hold, gain) in product(kinds, ((2, 1), (4, 1), (4, 2))):
        a = Template(hold, 0).a + inhibition
        # A cell at rest among others at rest starts to rise where its control exceeds the level.
        found += [Template(a, gain * control, a.sum() - 1 - gain * level) for level in np.geomspace(0.25, 3.2, 9)]
    return found


def _region_starts() -> list[Template]:
    """Thresholds on the local mean, with neighbours that pull each other along."""
    feedbacks = (1, 0, 0), (2, 0, 0), (0.5, 0.25, 0), (0, 0.5, 0.25), (0, 1, 0), (2, 1, 0), (0, 1, 1)
    controls = (0.25, 0, 0), (0.5, 0, 0), (1, 0, 0), (2, 0, 0), (0.25, 0.25, 0), (1, 1, 0)
    return [
        Template(a, b, -level * Template(0, b).b.sum())
        for a, b, level in product(feedbacks, controls, np.linspace(-0.8, 0.8, 9))
    ]
