"""Devices by name."""

from collections.abc import Callable
from functools import partial

from crossbar_sim.devices import PCM, Device, GenericDevice, Memdiode, MiloRRAM, WanRRAM, vteam

_MAKERS: dict[str, Callable[[], Device]] = {
    **{name: partial(vteam.VTEAM.preset, name) for name in vteam.PRESETS},
    "memdiode": Memdiode,
    "pcm": PCM,
    "rram-milo": MiloRRAM,
    "rram-wan": WanRRAM,
    "generic": GenericDevice,
}
NAMES = tuple(_MAKERS)


def device(name: str) -> Device:
    """The preset called ``name``, in any letter case: one of ``NAMES``."""
    if name.lower() not in _MAKERS:
        raise ValueError(f"unknown preset {name!r}: expected one of {list(NAMES)}")
    return _MAKERS[name.lower()]()
