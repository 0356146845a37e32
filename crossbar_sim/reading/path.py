"""Asking a hardware's effects what they do to reads."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects import ReadPath, Stage
from crossbar_sim.effects.base import with_streams
from crossbar_sim.hardware import Hardware
from crossbar_sim.reading.converters import Adc, Dac
from crossbar_sim.support import checks

Curve = Callable[[NDArray], NDArray]

# The stage whose effects may set each field.
STAGE_OF = {"dwell": Stage.READ, "current": Stage.CURVE} | dict.fromkeys(
    ["output_noise", "adc_gain", "adc_offset", "adc_inl", "negative_gain"], Stage.CONVERT
)
# The converter whose range gives a field its meaning.
BITS_OF = {"output_noise": "dac_bits", "negative_gain": "dac_bits", "adc_offset": "adc_bits", "adc_inl": "adc_bits"}
INL_CODES = 2048  # to each side of 0, at most, that have an entry of their own in the table of INL


def read_path(hardware: Hardware, seed: int, adcs: tuple[int, int, int] | None = None) -> ReadPath:
    """The path of the array with this seed, after every effect has acted on it.

    Effects on the converters are asked only if the shape of the array's ``adcs`` is given.
    """
    path = ReadPath(adcs=adcs or (0, 0, 0))
    for stage in (Stage.READ, Stage.CURVE, Stage.CONVERT) if adcs else (Stage.READ, Stage.CURVE):
        for effect, rng in with_streams(hardware.all_effects, stage, seed, "reads"):
            if effect.acts_on_reads:
                before = replace(path)
                effect.apply_to_reads(path, rng)
                _check_changes(type(effect).__name__, stage, before, path, hardware)
    return path


def _check_changes(effect: str, stage: Stage, before: ReadPath, after: ReadPath, hardware: Hardware) -> None:
    for name, own_stage in STAGE_OF.items():
        value = getattr(after, name)
        if value is getattr(before, name):
            continue
        if stage != own_stage:
            raise ValueError(f"{effect} sets path.{name}, so its stage must be Stage.{own_stage.name}")
        if getattr(before, name) is not None:
            raise ValueError(f"{effect} sets path.{name}, but another effect has set it already")
        if name in BITS_OF and getattr(hardware, BITS_OF[name]) is None:
            raise ValueError(f"{effect} needs {BITS_OF[name]}, whose range sets its size. 24 bits are as good as ideal")
        if stage == Stage.CONVERT:
            _check_values(f"the path.{name} that {effect} set", name, value, after.adcs)
    if after.dwell is not None and not (np.shape(after.dwell) == (2,) and all(1e-3 <= n <= 1e15 for n in after.dwell)):
        raise ValueError(f"{effect} must set path.dwell to two numbers of reads from 0.001 to 1e15, got {after.dwell}")
    if after.negative_gain is not None and hardware.bit_serial:
        raise ValueError(f"{effect} cannot be simulated with bit_serial")


def _check_values(subject: str, name: str, value: NDArray, adcs: tuple[int, int, int]) -> None:
    shape = checks.finite(subject, value).shape
    if name == "adc_inl":
        wanted, fits = "a table of at least two numbers", len(shape) == 1 and shape[0] > 1
    elif name in ("adc_gain", "adc_offset"):
        wanted = f"of a shape that broadcasts to {adcs}"
        fits = len(shape) <= 3 and all(n in (1, full) for n, full in zip(shape[::-1], adcs[::-1], strict=False))
    else:
        wanted, fits = "one number", not shape
    if not fits:
        raise ValueError(f"{subject} must be {wanted}, got shape {shape}")


def dac_with_errors(dac: Dac, path: ReadPath, v_read: float) -> Dac:
    """``dac`` with the currents that its codes drive. A serial input is at 0 or full scale, where no curve shows."""
    if dac.serial or (path.current is None and path.negative_gain is None):
        return dac
    negative_gain = 1.0 if path.negative_gain is None else float(path.negative_gain)
    return replace(dac, curve=tabulated(path.current or np.positive, dac.top, v_read, negative_gain))


def adc_with_errors(adc: Adc, number: int, path: ReadPath, dac: Dac) -> Adc:
    """``adc`` as it converts the analog sum ``number`` of each tile."""

    def own(values: NDArray | None) -> NDArray[np.float32] | None:
        return None if values is None else np.broadcast_to(values, path.adcs)[number].astype(np.float32)

    inl = None
    if path.adc_inl is not None:
        places = np.linspace(0, len(path.adc_inl) - 1, 2 * min(adc.top, INL_CODES) + 1)
        inl = np.interp(places, np.arange(len(path.adc_inl)), path.adc_inl).astype(np.float32)
    noise = float(path.output_noise or 0) * dac.limit
    return replace(adc, noise=noise, gains=own(path.adc_gain), offsets=own(path.adc_offset), inl=inl)


@functools.lru_cache(maxsize=4)
def tabulated(current: Curve, top: int, v_read: float, negative_gain: float = 1.0) -> NDArray[np.float32]:
    """The current for each DAC code from ``-top`` to ``top``, in codes. It is shared, and must not be changed."""
    volts = np.arange(-top, top + 1) * (v_read / top)
    volts[:top] *= negative_gain
    currents = checks.finite("the I-V curve of path.current", current(volts))
    if currents.shape != volts.shape or not currents[-1] > 0 or currents[top] != 0:
        raise ValueError("path.current must give a current for each voltage: 0 at 0 V, and above 0 at v_read")
    return (currents * (top / currents[-1])).astype(np.float32)
