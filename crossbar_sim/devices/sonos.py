"""Charge-trapping flash memory."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.devices.empirical import evaluate
from crossbar_sim.devices.relaxing import Relaxing
from crossbar_sim.support.settings import Positive, settings

Floats = NDArray[np.float32]

DAY = 86_400
SIEMENS_PER_NANOAMPERE = 16e-6 / 3200
MOST_AGEING = 1800 * SIEMENS_PER_NANOAMPERE  # S: the fits of ageing end here

# A deviation is ``A (1 - exp(-I / B))`` for a cell current I. These are A and B in nA, and there is a row for each day.
READ_NOISE = 12.58037, 215.36557
SPREADS = np.array(
    [
        [19.88665, 176.3115],
        [25.59102, 186.85544],
        [28.72753, 193.56834],
        [31.04318, 198.90332],
        [33.76214, 204.77023],
        [34.57909, 207.34309],
    ]
)
# The mean shift in nA, as a polynomial in I. Each line holds one power's coefficient for days 0 to 5.
SHIFTS = np.array(
    [
        [0, 0.172684, 0.250712, -0.01753, 0.0403338, 0.319927],
        [0, 0.0572552, 0.0662195, 0.0976883, 0.103111, 0.106596],
        [0, -6.85715e-4, -6.83218e-4, -9.63791e-4, -1.0474e-3, -1.04054e-3],
        [0, 3.50271e-6, 2.99442e-6, 4.55551e-6, 4.83961e-6, 4.5029e-6],
        [0, -9.37682e-9, -6.78255e-9, -1.22391e-8, -1.28132e-8, -1.10352e-8],
        [0, 1.40575e-11, 7.70482e-12, 1.93786e-11, 1.99484e-11, 1.56477e-11],
        [0, -1.19803e-14, -3.04983e-15, -1.85899e-14, -1.85139e-14, -1.27592e-14],
        [0, 5.41293e-18, -2.15919e-18, 1.07659e-17, 1.00008e-17, 5.45513e-18],
        [0, -8.85448e-22, 2.94617e-21, -3.58211e-21, -2.84944e-21, -7.26841e-22],
        [0, -1.66869e-25, -1.23359e-24, 5.96785e-25, 3.01008e-25, -2.43893e-25],
        [0, 5.9518e-29, 1.85329e-28, -3.3041e-29, 1.18747e-29, 7.14608e-29],
    ]
)


def _at_age(by_day: NDArray, age: float) -> list[float]:
    return [float(np.interp(age / DAY, np.arange(len(days)), days)) for days in by_day]


def _deviation(conductance: ArrayLike, height: float, width: float) -> NDArray:
    return -np.expm1(np.asarray(conductance) / (-width * SIEMENS_PER_NANOAMPERE)) * (height * SIEMENS_PER_NANOAMPERE)


@settings
class SONOS(Relaxing, kind="SONOS"):
    """The SONOS flash cell of Agrawal et al. (IEDM 2022), as CrossSim fits it: write error, ageing and read noise.

    ``r_on`` and ``r_off`` are the window in use, in ohms, up to 16 uS. Ageing was measured for 5 days and up to 9 uS.
    The default window, from 0 to 8 uS, is our choice within that.
    """

    _: KW_ONLY
    r_on: Positive = 125e3
    r_off: Positive = 1e12
    fitted = 0, 16

    def longest_age(self) -> float:
        return 5 * DAY

    def check(self, hardware: Any) -> None:
        if hardware.age and self.g_on > 1.0001 * MOST_AGEING:
            raise ValueError(f"age = {hardware.age} s was measured only up to 9 uS, but r_on = {self.r_on:g} ohms")

    def write_error(self, target: ArrayLike) -> NDArray:
        return _deviation(target, *SPREADS[0].tolist())

    def relaxation(self, target: Floats, age: float) -> tuple[Floats, Floats]:
        currents = target.astype(np.float64) / SIEMENS_PER_NANOAMPERE  # the terms of the polynomial nearly cancel
        shift = (evaluate(_at_age(SHIFTS, age), currents) * SIEMENS_PER_NANOAMPERE).astype(np.float32)
        total = _deviation(np.maximum(target + shift, 0), *_at_age(SPREADS.T, age))
        return shift, np.sqrt(np.maximum(total**2 - self.write_error(target) ** 2, 0))

    def read_deviation(self, conductance: Floats, age: float) -> Floats:
        return _deviation(conductance, *READ_NOISE)
