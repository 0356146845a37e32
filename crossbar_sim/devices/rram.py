"""Resistive memories, fitted to published measurements."""

from dataclasses import KW_ONLY

from crossbar_sim.devices.published import Published
from crossbar_sim.support.settings import Positive, settings


@settings
class MiloRRAM(Published, kind="MiloRRAM"):
    """The RRAM of Milo et al. (IRPS 2021), as CrossSim fits their Figure 4: write error only.

    ``r_on`` and ``r_off`` are the window in use, in ohms, within 50 to 225 uS.
    """

    _: KW_ONLY
    r_on: Positive = 1 / 225e-6
    r_off: Positive = 1 / 50e-6
    fitted = 50, 225
    polynomial = 4.782321, -0.009107


@settings
class WanRRAM(Published, kind="WanRRAM"):
    """The RRAM of Wan et al. (Nature, 2022), as CrossSim fits their Extended Data Figure 3: write error only.

    ``r_on`` and ``r_off`` are the window in use, in ohms, up to 39.26 uS. The default lower end, 1 uS, is our choice.
    """

    _: KW_ONLY
    r_on: Positive = 1 / 39.26e-6
    r_off: Positive = 1e6
    fitted = 0, 39.26
    polynomial = 1.053, 0.2374, -0.01167, 1.536e-4
