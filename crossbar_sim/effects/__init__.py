"""Non-idealities. Each is a small frozen object that acts at one stage of programming."""

from crossbar_sim.effects.base import Devices, Effect, Stage
from crossbar_sim.effects.degradation import Endurance, Retention
from crossbar_sim.effects.reading import Nonlinearity, ReadNoise, Telegraph
from crossbar_sim.effects.static import DeviceSpread, FiniteStates, StuckAt, Variation

__all__ = [
    "DeviceSpread",
    "Devices",
    "Effect",
    "Endurance",
    "FiniteStates",
    "Nonlinearity",
    "ReadNoise",
    "Retention",
    "Stage",
    "StuckAt",
    "Telegraph",
    "Variation",
]
