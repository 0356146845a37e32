"""Models of memory devices, a file for each, and programming them by pulses."""

from crossbar_sim.devices.base import Device
from crossbar_sim.devices.generic import GenericDevice
from crossbar_sim.devices.hermes import HermesPCM
from crossbar_sim.devices.levels import MeasuredLevels
from crossbar_sim.devices.memdiode import Memdiode
from crossbar_sim.devices.pcm import PCM
from crossbar_sim.devices.rram import AgeingWanRRAM, CmoRRAM, MiloRRAM, WanRRAM
from crossbar_sim.devices.sonos import SONOS
from crossbar_sim.devices.switching import SwitchingDevice
from crossbar_sim.devices.vteam import VTEAM
from crossbar_sim.devices.windows import Biolek, Joglekar, Kvatinsky, Prodromakis, Window
from crossbar_sim.devices.write_verify import WriteVerify, WriteWarning

__all__ = [
    "PCM",
    "SONOS",
    "VTEAM",
    "AgeingWanRRAM",
    "Biolek",
    "CmoRRAM",
    "Device",
    "GenericDevice",
    "HermesPCM",
    "Joglekar",
    "Kvatinsky",
    "MeasuredLevels",
    "Memdiode",
    "MiloRRAM",
    "Prodromakis",
    "SwitchingDevice",
    "WanRRAM",
    "Window",
    "WriteVerify",
    "WriteWarning",
]
