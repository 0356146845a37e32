"""The one name of ours that a pickle holds.

A pickle usually names each class by its module, and breaks when that module moves. Ours name ``restore`` and a kind,
and carry the same versioned state as files do. So this module must never move, and a kind must never be dropped.
"""

import pkgutil
from typing import Any

_RESTORERS = {
    "settings": "crossbar_sim.support.settings:unpickle",
    "crossbar": "crossbar_sim.crossbar:unpickle",
    "layer": "crossbar_sim.models.registry:blank_layer",
    "layer array": "crossbar_sim.models.arrays:unpickle",
    "watch": "crossbar_sim.models.watch:unpickle",
    "scope": "crossbar_sim.models.scopes:unpickle_scope",
    "scoped module": "crossbar_sim.models.wrapping:blank_module",
    "traced module": "crossbar_sim.models.wrapping:unpickle_traced",
    "own function": "crossbar_sim.models.wrapping:OwnFunction",
    "pulsed array": "crossbar_sim.learning.array:PulsedArray.from_state",
    "learner": "crossbar_sim.learning.learner:unpickle",
    "pulsed layer": "crossbar_sim.models.pulsed_layers:blank_layer",
    "old subclass": "crossbar_sim.models.scopes:adopt_old_pickle",
}


def restore(kind: str, *state: Any) -> Any:
    """Make the object whose ``__reduce__`` gave this kind and state."""
    if kind not in _RESTORERS:
        raise ValueError(f"this version of crossbar-sim cannot open a pickled {kind}: upgrade it")
    return pkgutil.resolve_name(_RESTORERS[kind])(*state)
