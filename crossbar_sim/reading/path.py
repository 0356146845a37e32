"""Asking a hardware's effects what they do to reads."""

import functools
from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects import ReadPath, Stage
from crossbar_sim.effects.base import with_streams
from crossbar_sim.hardware import Hardware
from crossbar_sim.support import checks

STAGE_OF = {"dwell": Stage.READ, "current": Stage.CURVE}  # the stage whose effects may set each field


def read_path(hardware: Hardware, seed: int) -> ReadPath:
    """The path of the array with this seed, after every effect has acted on it."""
    path = ReadPath()
    for stage in Stage.READ, Stage.CURVE:
        for effect, rng in with_streams(hardware.all_effects, stage, seed, "reads"):
            if effect.acts_on_reads:
                before = replace(path)
                effect.apply_to_reads(path, rng)
                _check_changes(type(effect).__name__, stage, before, path)
    return path


def _check_changes(effect: str, stage: Stage, before: ReadPath, after: ReadPath) -> None:
    for name in (field.name for field in fields(ReadPath)):
        if getattr(after, name) is getattr(before, name):
            continue
        if stage != STAGE_OF[name]:
            raise ValueError(f"{effect} sets path.{name}, so its stage must be Stage.{STAGE_OF[name].name}")
        if getattr(before, name) is not None:
            raise ValueError(f"{effect} sets path.{name}, but another effect has set it already")
    if after.dwell is not None and not (np.shape(after.dwell) == (2,) and all(1e-3 <= n <= 1e15 for n in after.dwell)):
        raise ValueError(f"{effect} must set path.dwell to two numbers of reads from 0.001 to 1e15, got {after.dwell}")


@functools.lru_cache(maxsize=4)
def tabulated(current: Callable[[NDArray], NDArray], top: int, v_read: float) -> NDArray[np.float32]:
    """The current for each DAC code from ``-top`` to ``top``, in codes. It is shared, and must not be changed."""
    volts = np.arange(-top, top + 1) * (v_read / top)
    currents = checks.finite("the I-V curve of path.current", current(volts))
    if currents.shape != volts.shape or not currents[-1] > 0 or currents[top] != 0:
        raise ValueError("path.current must give a current for each voltage: 0 at 0 V, and above 0 at v_read")
    return (currents * (top / currents[-1])).astype(np.float32)
