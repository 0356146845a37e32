"""From weights to conductances: calibration, mapping and writing."""

from crossbar_sim.support import old_pickles

__getattr__ = old_pickles.names_of(__name__)  # release 0.1.0 had a module of this name
