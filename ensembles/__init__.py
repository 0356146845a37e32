"""Ensembles of non-ideal networks."""

from crossbar_sim.ensembles.committee import Committee
from crossbar_sim.ensembles.rules import RULES, combine, member_weights

METHODS = tuple(RULES)

__all__ = ["METHODS", "Committee", "combine", "member_weights"]
