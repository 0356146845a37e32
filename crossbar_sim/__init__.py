"""A fast simulator of memristor crossbars. Names load on first use; ``__init__.pyi`` lists them."""

import lazy_loader

from crossbar_sim.support import old_pickles

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

old_pickles.install()
