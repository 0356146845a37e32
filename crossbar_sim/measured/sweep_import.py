"""From the files of an I-V sweep to its figures, a fitted model if one fits, and hardware."""

import contextlib
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pydantic

from crossbar_sim.devices import VTEAM, GenericDevice, Window
from crossbar_sim.effects import DeviceSpread
from crossbar_sim.hardware import Hardware
from crossbar_sim.measured import fitting
from crossbar_sim.measured.cycles import Cycles, find_cycles
from crossbar_sim.measured.fits import Fit
from crossbar_sim.measured.sweeps import ASSUMED_RATE, Sweep

Choice = Literal["best", "vteam", "memdiode", "none"]

CLEARLY_BETTER = 0.8  # VTEAM is simpler and works with wires, so the memdiode needs this share of its error or less
MOST_SPREAD = 1.0  # that ``DeviceSpread`` takes


@dataclass(frozen=True, eq=False)
class SweepImport:
    """All that a sweep says about a device.

    Attributes
    ----------
    cycles
        The measured figures.
    fits
        Each model that was tried.
    chosen
        The fit whose device is in ``hardware``, or None if that has only the measured window.
    hardware
        The measured window, its spread and the read voltage, around the chosen model if there is one.
    notes
        What to know before trusting it.
    unmeasured
        What a network's accuracy depends on, and the sweep does not show.
    """

    cycles: Cycles
    fits: list[Fit] = field(repr=False)
    chosen: Fit | None
    hardware: Hardware
    notes: list[str]
    unmeasured: list[str]


def import_sweep(
    sweep: Sweep,
    *,
    v_read: float | None = None,
    compliance: float | None = None,
    model: Choice = "best",
    window: Window | None = None,
    log: bool | None = None,
) -> SweepImport:
    """Measure a sweep's cycles, fit the switching models, and make hardware of what can be trusted.

    Parameters
    ----------
    v_read, compliance
        As for ``find_cycles``.
    model
        The model to fit. "best" tries both, or only VTEAM if it is given a ``window``.
    window, log
        As for ``fit_vteam``.
    """
    names: dict[Choice, list[fitting.Model]] = {
        "best": ["vteam"] if window else ["vteam", "memdiode"],
        "vteam": ["vteam"],
        "memdiode": ["memdiode"],
        "none": [],
    }
    if model not in names:
        raise ValueError(f"`model` must be one of {list(names)}, got {model!r}")
    if window and "vteam" not in names[model]:
        raise ValueError(f"`window` is a part of VTEAM, but `model` is {model}")
    cycles = find_cycles(sweep, v_read=v_read, compliance=compliance)
    obstacle = fitting.obstacle(cycles) if names[model] else "none was asked for"
    fits: list[Fit] = []
    for name in [] if obstacle else names[model]:
        # The best that the memdiode can do for a poor sweep may be no valid device. It then just does not fit.
        with contextlib.suppress(pydantic.ValidationError):
            fits.append(fitting.fit_cycles(cycles, name, window=window, log=log, keep_window=True))
    chosen = min((fit for fit in fits if fit.good), key=_handicapped_error, default=None)

    notes = [*cycles.notes, *_on_the_measurement(cycles)]
    if chosen:
        notes += fitting.doubts(chosen)
        if sweep.time is None:
            notes.append(
                f"The sweep has no times, so its speeds are those of {ASSUMED_RATE:g} V/s. Give `step` to fix them."
            )
    else:
        reason = obstacle or "none reproduces the sweep"
        notes.append(f"No model of switching is written, since {reason}. The hardware has the measured window alone.")
    device = chosen.device if chosen else GenericDevice(r_on=cycles.median("r_on"), r_off=cycles.median("r_off"))
    spreads = {end: min(float(np.nan_to_num(cycles.spread(end))), MOST_SPREAD) for end in ("r_on", "r_off")}
    effects = (DeviceSpread(**spreads),) if any(spreads.values()) else ()
    return SweepImport(
        cycles=cycles,
        fits=fits,
        chosen=chosen,
        hardware=Hardware(device=device, v_read=abs(cycles.v_read), effects=effects),
        notes=notes,
        unmeasured=[
            "how precisely states between on and off can be written",
            "differences between devices" if effects else "any spread between cycles or devices",
            *([] if chosen else ["a nonlinear I-V curve"]),
            "read noise",
            "ageing",
            "dead cells",
        ],
    )


def _handicapped_error(fit: Fit) -> float:
    return fit.error * CLEARLY_BETTER if isinstance(fit.device, VTEAM) else fit.error


def _on_the_measurement(cycles: Cycles) -> list[str]:
    notes = []
    if len(limits := cycles.values("compliance")):
        amperes = (
            f"{np.median(limits):.3g}"
            if np.ptp(limits) < 0.1 * limits.max()
            else f"{limits.min():.3g} to {limits.max():.3g}"
        )
        notes.append(f"The current meets a compliance of {amperes} A. The figures are those of the device under it.")
    if wide := [end for end in ("r_on", "r_off") if cycles.spread(end) > MOST_SPREAD]:
        notes.append(f"The hardware's spread of {' and '.join(wide)} is {MOST_SPREAD:.0%}, the most that it can hold.")
    return notes
