"""The public names of the runner, for work that is no grid. Names can load on first use only from this folder."""

from crossbar_sim.runs.failure import Failure
from crossbar_sim.runs.journal import collect
from crossbar_sim.runs.runner import connect, run

__all__ = ["Failure", "collect", "connect", "run"]
