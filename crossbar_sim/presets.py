"""Devices by name."""

from crossbar_sim.device import Device
from crossbar_sim.vteam import VTEAM


def device(name: str) -> Device:
    """The preset called ``name``."""
    return VTEAM.preset(name)
