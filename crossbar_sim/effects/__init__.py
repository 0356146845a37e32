"""Non-idealities. Each is a small frozen object that acts at one stage of programming or reading."""

from crossbar_sim.effects.base import Devices, Effect, ReadPath, Stage
from crossbar_sim.effects.degradation import Endurance, Retention
from crossbar_sim.effects.drift import Drift
from crossbar_sim.effects.periphery import AdcMismatch, AdcNonlinearity, InputAsymmetry, OutputNoise
from crossbar_sim.effects.reading import Nonlinearity, ReadNoise, ShortTermNoise, Telegraph
from crossbar_sim.effects.static import DeviceSpread, FiniteStates, StuckAt, Variation
from crossbar_sim.effects.wires import Wires

__all__ = [
    "AdcMismatch",
    "AdcNonlinearity",
    "DeviceSpread",
    "Devices",
    "Drift",
    "Effect",
    "Endurance",
    "FiniteStates",
    "InputAsymmetry",
    "Nonlinearity",
    "OutputNoise",
    "ReadNoise",
    "ReadPath",
    "Retention",
    "ShortTermNoise",
    "Stage",
    "StuckAt",
    "Telegraph",
    "Variation",
    "Wires",
]
