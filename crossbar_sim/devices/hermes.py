"""The phase-change memory of IBM's HERMES chip."""

from dataclasses import KW_ONLY
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices.empirical import evaluate
from crossbar_sim.devices.pcm import PhaseChange
from crossbar_sim.support.settings import Positive, settings

Floats = NDArray[np.float32]


class _Curve(NamedTuple):
    """A line in ``ln g`` within bounds, up to the ``knee``, and from there a polynomial in ``g``."""

    knee: float
    line: tuple[float, float]
    bounds: tuple[float, float]
    polynomial: tuple[float, ...]

    def __call__(self, g: Floats) -> Floats:
        low = np.clip(evaluate(self.line, np.log(np.maximum(g, 1e-9))), *self.bounds)
        return np.where(g < self.knee, low, evaluate(self.polynomial, g))


class _Fit(NamedTuple):
    g_max: float  # S
    first_read: float  # s
    write_error: tuple[float, ...]  # uS
    drift_spread: _Curve
    flicker: _Curve


_DRIFT = _Curve(0.0945, (-0.0182, -0.0387), (0.072, 0.13), (0.0736, -0.0126, -0.0436))
_FITS = {
    1: _Fit(
        g_max=10.35e-6,
        first_read=200.0,
        write_error=(0.15781817, 2.32443916, -2.16310839, 0.68841818),
        drift_spread=_Curve(0.3039, (-0.0023, -0.012), (0.0124, 0.04), (0.0104, 0.0116, -0.0165)),
        flicker=_Curve(0.1591, (0.0038, -0.0078), (0.0179, 0.04), (0.0088, 0.0768, -0.1352, 0.0664)),
    ),
    2: _Fit(
        g_max=20.7e-6,
        first_read=300.0,
        write_error=(0.16603222, 4.71806468, -8.48101252, 4.68961419),
        drift_spread=_Curve(0.3055, (-0.0057, -0.0117), (0.0091, 0.04), (0.0073, 0.0093, -0.0118)),
        flicker=_Curve(0.16, (-0.0069, -0.0117), (0.015, 0.04), (0.0123, 0.0211, -0.028, 0.0069)),
    ),
}


@settings
class HermesPCM(PhaseChange, kind="HermesPCM"):
    """The PCM of IBM's HERMES chip (Le Gallo et al., Nature Electronics 2023), with the coefficients of AIHWKit.

    Parameters
    ----------
    devices
        How many devices in parallel hold each polarity of a weight: 1 or 2. They are simulated as one.
    r_on, r_off
        The window in use, in ohms: up to 10.35 uS for each of ``devices``, which is the default. As in the source, the
        fits are relative to G_on.
    compensate, read_noise
        As for ``PCM``.
    """

    _: KW_ONLY
    devices: Literal[1, 2] = 2
    r_on: Positive = None  # type: ignore[assignment]  # which stands for the default of ``devices``
    r_off: Positive = 1e9
    compensate: bool | None = None
    read_noise: bool | Literal["frozen"] = True
    read_time = 512e-9

    def __post_init__(self) -> None:
        if self.r_on is None:
            object.__setattr__(self, "r_on", 1 / _FITS[self.devices].g_max)
        super().__post_init__()

    @property
    def fitted(self) -> tuple[float, float]:
        return 0, 10.35 * self.devices

    @property
    def first_read(self) -> float:
        return _FITS[self.devices].first_read

    @property
    def polynomial(self) -> tuple[float, ...]:
        fit = _FITS[self.devices]
        return self.relative_polynomial(fit.write_error, fit.g_max, self.g_on)

    def drift_exponent(self, g: Floats) -> tuple[Floats, Floats]:
        return _DRIFT(g), _FITS[self.devices].drift_spread(g)

    def flicker(self, target: Floats, written: Floats) -> Floats:
        return _FITS[self.devices].flicker(written / np.float32(self.g_on))
