"""Non-idealities. Each is a small frozen object that acts at one stage of programming or reading."""

from crossbar_sim.effects.base import Devices, Effect, ReadPath, Stage
from crossbar_sim.effects.degradation import Endurance, Retention
from crossbar_sim.effects.drift import Drift
from crossbar_sim.effects.reading import Nonlinearity, ReadNoise, Telegraph
from crossbar_sim.effects.static import DeviceSpread, FiniteStates, StuckAt, Variation
from crossbar_sim.effects.wires import Wires

__all__ = [
    "DeviceSpread",
    "Devices",
    "Drift",
    "Effect",
    "Endurance",
    "FiniteStates",
    "Nonlinearity",
    "ReadNoise",
    "ReadPath",
    "Retention",
    "Stage",
    "StuckAt",
    "Telegraph",
    "Variation",
    "Wires",
]
