"""What training gives back, and how it reports on its way."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.cellular.network import Network

Report = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and their total."""


def silent(stage: str, done: int, total: int) -> None:
    """The ``Report`` that shows nothing."""


class Search(NamedTuple):
    """One stage of training."""

    layer: int
    """From 1. It is 0 where all layers learn together."""
    stage: str
    """"descent" or "swarm", "round N" of quantisation, "start" if a known template did better, or "biases"."""
    history: NDArray[np.float64]
    """A swarm's lowest cost so far at each iteration, or the cost of each step of descent on that step's pictures."""


class Training(NamedTuple):
    """What ``train`` found."""

    networks: list[Network]
    """The network after each layer that the swarm learned, or after descent and then after quantisation."""
    searches: list[Search]

    @property
    def network(self) -> Network:
        """The finished network."""
        return self.networks[-1]

    def to_table(self) -> dict[str, Any]:
        """All of it, in a form that suits JSON."""
        searches = [search._asdict() | {"history": search.history.tolist()} for search in self.searches]
        return {"networks": [network.to_table() for network in self.networks], "searches": searches}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> "Training":
        """The inverse of ``to_table``."""
        searches = [Search(**search | {"history": np.array(search["history"])}) for search in table["searches"]]
        return cls([Network.from_table(network) for network in table["networks"]], searches)
