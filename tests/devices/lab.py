"""Generated files with the layouts of real ones, and generated devices to measure."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from crossbar_sim import measured

FILES = Path(__file__).parent / "data"


def triangle(positive, negative, step, cycles=1):
    """Volts from 0 to the first peak, back through 0 to the second, and back to 0."""
    corners = [0, *[positive, 0, negative, 0] * cycles]
    legs = [np.linspace(a, b, round(abs(b - a) / step) + 1)[1:] for a, b in pairwise(corners)]
    return np.concatenate([[0.0], *legs])


@dataclass(frozen=True)
class Cell:
    """A threshold switch that shares no code with the models, and that neither of them need match.

    Beyond a threshold its state x, from 0 (off) to 1 (on), moves at ``rate`` times a power of the overdrive.
    """

    r_on: float = 5e3
    r_off: float = 2e5
    v_set: float = 0.9
    v_reset: float = -0.7
    set_rate: float = 1e3  # 1/s
    reset_rate: float = 1e3
    power: float = 1.0
    law: str = "conductance"  # what is linear in the state: "conductance", "resistance" or "logarithm"
    v0: float = 1e3  # V: the off state's current follows sinh(V / v0)

    def current(self, x, volts):
        g_on = 1 / self.r_on
        g_off = (math.sinh(volts / self.v0) / (volts / self.v0) if volts else 1) / self.r_off
        if self.law == "conductance":
            return volts * (x * g_on + (1 - x) * g_off)
        return volts / (x / g_on + (1 - x) / g_off) if self.law == "resistance" else volts * g_on**x * g_off ** (1 - x)

    def speed(self, volts):
        setting = max(volts / self.v_set - 1, 0)
        resetting = max(volts / self.v_reset - 1, 0)
        return self.set_rate * setting**self.power - self.reset_rate * resetting**self.power

    def truth(self, v_read):
        r_off = v_read / self.current(0, v_read)
        return {"v_set": self.v_set, "v_reset": self.v_reset, "r_on": self.r_on, "r_off": r_off}

    def measure(self, volts, *, dt=0.02, series=0.0, compliance=math.inf, x=0.0):
        """The currents. The compliance limits the set alone, by lowering the cell's voltage as a real one does."""

        def solve(source):
            limit = compliance if source * self.v_set > 0 else math.inf
            across = source
            for _ in range(8):
                conductance = self.current(x, across) / across if across else 0
                across = source / max(1 + series * conductance, abs(source) * conductance / limit)
            return across

        amperes = []
        for source in volts:
            left = dt
            while left > 0 and (speed := self.speed(solve(source))) and x != (speed > 0):
                step = min(left, max(0.002 / abs(speed), dt / 2000))
                x = min(max(x + min(max(speed * step, -0.002), 0.002), 0), 1)
                left -= step
            amperes.append(self.current(x, solve(source)))
        return np.array(amperes)


def random_measurement(seed, most_cycles=4):
    """A random cell, and a noisy sweep of it. Half have a compliance, and half a series resistor."""
    rng = np.random.default_rng(seed)
    polarity = rng.choice([1, -1])
    r_on = 10 ** rng.uniform(2.5, 5)
    ratio = 10 ** rng.uniform(0.7, 2.5)
    v_set, v_reset = rng.uniform(0.5, 1.5, 2)
    peaks = np.array([v_set, -v_reset]) * rng.uniform(1.3, 2, 2)
    cell = Cell(
        r_on=r_on,
        r_off=r_on * ratio,
        v_set=polarity * v_set,
        v_reset=-polarity * v_reset,
        set_rate=10 ** rng.uniform(1.5, 4.5),
        reset_rate=10 ** rng.uniform(1, 4),
        power=rng.choice([1, 1, 2, 3]),
        law=rng.choice(["conductance", "resistance", "logarithm"]),
        v0=rng.choice([1e3, np.abs(peaks).max() / rng.uniform(1, math.log(ratio))]),
    )
    series = rng.choice([0, r_on * rng.uniform(0.05, 0.5)])
    compliance = rng.choice([math.inf, v_set / r_on * rng.uniform(0.5, 1.3)])
    volts = triangle(
        *(polarity * peaks * (1 + series / r_on)), rng.choice([0.01, 0.02, 0.05]), rng.integers(1, most_cycles + 1)
    )
    amperes = cell.measure(volts, series=series, compliance=compliance)
    amperes *= rng.normal(1, rng.uniform(0.002, 0.02), len(volts))
    amperes += rng.normal(0, rng.uniform(0, 0.003) / cell.r_off, len(volts))
    return cell, measured.Sweep(0.02 * np.arange(len(volts)), volts, amperes, series_resistance=series)
