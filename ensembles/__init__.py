"""Ensembles of non-ideal networks."""

from crossbar_sim.ensembles.committee import Committee
from crossbar_sim.ensembles.fitting import ALL_METHODS, Combiner, fit
from crossbar_sim.ensembles.rules import RULES, combine, member_weights

METHODS = tuple(RULES)  # the paper's

__all__ = ["ALL_METHODS", "METHODS", "Combiner", "Committee", "combine", "fit", "member_weights"]
