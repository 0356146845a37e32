"""The description of a chip, and the table of what cannot be combined in one."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, InstanceOf

from crossbar_sim import presets
from crossbar_sim.devices import PCM, VTEAM, Device, GenericDevice, Memdiode, SwitchingDevice, WriteVerify
from crossbar_sim.effects import (
    AdcMismatch,
    AdcNonlinearity,
    Effect,
    InputAsymmetry,
    Nonlinearity,
    OutputNoise,
    Stage,
    Telegraph,
    Wires,
)
from crossbar_sim.effects.base import check_definition
from crossbar_sim.support.settings import Count, NonNegative, Part, Positive, encode, settings

Bits = Annotated[int, Field(ge=2, le=24)]
Overflow = Annotated[float, Field(ge=0, lt=0.5)]

# The fields of the mapping that has one scale for a matrix, with their defaults.
MATRIX_FIELDS = {"outlier_ratio": 4.0, "column_scales": False, "dac_overflow": 0.0, "adc_overflow": 0.0}


def _calibration_sees(part: Callable[["Hardware"], dict[str, Any]]) -> dict[str, Any]:
    """Metadata for a field of which a calibration depends on only ``part``. It depends on all of any other field."""
    return {"calibration sees": part}


def _window_at_the_adcs(hardware: "Hardware") -> dict[str, Any]:
    """G_off reaches an ADC unless a pair's currents are subtracted before it."""
    cancelled = hardware.mapping == "differential" and hardware.subtraction == "analog"
    return {"r_off / r_on": None if cancelled else hardware.device.r_off / hardware.device.r_on}


_NOT_CALIBRATED = _calibration_sees(lambda hardware: {})


def _named(device: Any) -> Any:
    return presets.device(device) if isinstance(device, str) else device


@settings
class Hardware(Part, kind="Hardware"):
    """Devices, tiles, converters and effects.

    Parameters
    ----------
    device
        The nominal memristor.
    tile
        Rows and columns of one 1T1R array. A pair of them holds the positive and negative parts of its weights.
    dac_bits, adc_bits
        Resolution of the signed converters, from 2 to 24, or None for an ideal one that neither rounds nor clips.
    adc_bound
        A fixed range for every ADC, in units of one full-scale input times one full-scale weight. With None, the ranges
        are calibrated.
    v_read
        Volts at a full-scale input. It must not switch the device.
    effects
        Non-idealities, in any order.
    age
        Seconds since programming, for effects such as ``Retention``.
    write
        A ``WriteVerify`` to program by pulses, or None to write conductances directly.
    scaling
        "balanced": inputs are balanced against their weights, each column of each tile has its own scale, and each tile
        its own converter ranges. "matrix": one scale and one pair of ranges serve a whole matrix. Giving any of the
        next three entries chooses "matrix", which they belong to. "columns": each column of each tile is scaled to its
        largest weight, and nothing is balanced or trimmed. It takes ``dac_overflow``, and needs ``adc_bound``.
    dac_overflow, adc_overflow
        The fraction of calibration inputs, and of tile currents, allowed to clip.
    outlier_ratio
        An input channel or a column whose calibration peak is over this many times the median is scaled down to that,
        so that it does not set the range for all. The factor grows where all peaks scatter widely. None scales nothing.
    column_scales
        Whether each column's largest weight maps to G_on, and not only the matrix's.
    tune
        Whether to trim each chip by reading it: a gain for each tile, and an offset for each column. With "matrix"
        scaling, one gain and one offset are fitted to each array instead, without its effects.
    compensate_drift
        Whether an aged chip reads each tile again, and undoes its loss digitally. It is not for "matrix" scaling.
    error_feedback
        Whether rows are read back as they are written, so that later rows can make up for their errors.
    input_scaling
        "fixed": the DAC's ranges are those of calibration. "per-vector": each input vector, or each image, is scaled
        digitally to fill them.
    fault_aware
        Whether the programmer knows which devices are stuck, and offsets each by its partner as far as it can.
        With ``error_feedback`` it always does.
    slice_bits, slices
        With ``slice_bits``, a weight is rounded and spread over ``slices`` devices that hold so many bits each. Every
        slice has tiles and ADCs of its own. Without, one device holds it, unrounded.
    bit_serial
        Whether the bits of each DAC code's size are applied one at a time, at 0 or +-``v_read``, and converted apart.
    mapping
        "differential": a pair of devices. "offset": one device, whose mid-range stands for 0. The offset is then taken
        off digitally.
    subtraction
        Whether a pair's currents are subtracted before one ADC, "analog", or after one each, "digital".
    """

    _: KW_ONLY
    device: Annotated[InstanceOf[Device], BeforeValidator(_named)] = field(
        default_factory=lambda: VTEAM.preset("pt-hf-ti"), metadata=_calibration_sees(_window_at_the_adcs)
    )
    tile: tuple[Count, Count] = field(
        default=(128, 128), metadata=_calibration_sees(lambda hardware: {"tile rows": hardware.tile[0]})
    )
    dac_bits: Bits | None = 8
    adc_bits: Bits | None = 8
    v_read: Positive = field(default=0.3, metadata=_NOT_CALIBRATED)
    effects: tuple[InstanceOf[Effect], ...] | list[InstanceOf[Effect]] = field(default=(), metadata=_NOT_CALIBRATED)
    age: NonNegative = field(default=0.0, metadata=_NOT_CALIBRATED)
    write: WriteVerify | None = field(default=None, metadata=_NOT_CALIBRATED)
    dac_overflow: Overflow = 0.0
    adc_overflow: Overflow = 0.0
    outlier_ratio: Annotated[float, Field(ge=1)] | None = 4.0
    tune: bool = True
    column_scales: bool = False
    fault_aware: bool = field(default=False, metadata=_NOT_CALIBRATED)
    slice_bits: Annotated[int, Field(ge=1, le=16)] | None = None
    slices: Count = 1
    bit_serial: bool = False
    mapping: Literal["differential", "offset"] = "differential"
    subtraction: Literal["analog", "digital"] = "analog"
    scaling: Literal["balanced", "matrix", "columns"] = "balanced"
    compensate_drift: bool = field(default=True, metadata=_NOT_CALIBRATED)
    error_feedback: bool = False
    input_scaling: Literal["fixed", "per-vector"] = "fixed"
    adc_bound: Positive | None = None

    @staticmethod
    def _implied(given: dict[str, Any]) -> dict[str, Any]:
        """``given`` fields, with those that follow from them."""
        return {"scaling": "matrix"} | given if given.keys() & MATRIX_FIELDS.keys() else given

    def __post_init__(self) -> None:
        object.__setattr__(self, "effects", tuple(self.effects))
        for effect in self.all_effects:
            check_definition(effect)
        for conflict in CONFLICTS:
            if conflict.present(self):
                raise ValueError(conflict.message(self))
        self.device.check(self)
        for effect in self.all_effects:
            effect.check(self)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return super().replace(**(self._implied(changes) if self.scaling == "balanced" else changes))

    @classmethod
    def from_format_1(cls, table: dict[str, Any]) -> dict[str, Any]:
        device = table.get("device")
        if isinstance(device, dict) and str(device.get("kind")).upper() == "PCM":
            table = table | {"device": PCM.from_format_1(device)}
        return table if "preset" in table else {"scaling": "matrix"} | table

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """The inverse of ``to_table``. The key "preset" names the hardware that the other keys change."""
        if "preset" in table:
            changes = {name: value for name, value in table.items() if name != "preset"}
            table = encode(presets.chip_fields(table["preset"])) | changes
        return super().from_table(table)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Only pickles of release 0.1.0 come here."""
        vars(self).update(vars(type(self)(**self.from_format_1(fields))))

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """Hardware by name, with any fields changed: "naive", "standard", "hermes" or "neurram"."""
        return cls(**presets.chip_fields(name) | changes)

    @classmethod
    def named(cls, name: str | os.PathLike[str], folder: Path = Path()) -> Self:
        """A preset, default hardware around a preset device, or else a TOML file, which is looked for in ``folder``."""
        text = os.fspath(name).lower()
        if text in presets.CHIP_NAMES:
            return cls.preset(text)
        if text in presets.NAMES:
            return cls.for_device(presets.device(text))
        if not (Path(name).suffix or (folder / name).exists()):
            names = [*presets.CHIP_NAMES, *presets.NAMES]
            raise ValueError(f"unknown preset {os.fspath(name)!r}: expected a TOML file, or one of {names}")
        return cls.load(folder / name)

    @classmethod
    def for_device(cls, device: Device) -> Self:
        """Default hardware around ``device``, read at a voltage that does not switch it."""
        return cls(device=device, v_read=device.window_voltage or min(cls().v_read, 0.9 * device.threshold))

    @property
    def planes(self) -> int:
        """The devices that hold one weight."""
        return self.slices * (2 if self.mapping == "differential" else 1)

    @property
    def all_effects(self) -> tuple[Effect, ...]:
        """``effects``, and those that belong to the device."""
        return (*self.device.own_effects(), *self.effects)

    @property
    def compensates_drift(self) -> bool:
        """Whether an aged chip's tiles are read again. An effect or a device with ``compensate=False`` forbids it."""
        wishes = [getattr(effect, "compensate", None) for effect in self.effects_at(Stage.AGE)]
        return self.scaling != "matrix" and (True in wishes or (self.compensate_drift and False not in wishes))

    def effects_at(self, stage: Stage) -> list[Effect]:
        """Those of ``all_effects`` that act at ``stage``."""
        return [effect for effect in self.all_effects if effect.stage == stage]

    @classmethod
    def ideal(cls, **changes: Any) -> Self:
        """Ideal converters and no effects, so that a crossbar equals ``x @ weights``. Any field can be given too."""
        fields: dict[str, Any] = {"dac_bits": None, "adc_bits": None} | changes
        return cls(**fields)

    def calibration_fields(self) -> dict[str, Any]:
        """The fields that a calibration depends on. It stays valid when any others change."""
        seen: dict[str, Any] = {}
        for one in dataclasses.fields(self):
            part = one.metadata.get("calibration sees")
            seen |= part(self) if part else {one.name: getattr(self, one.name)}
        return seen

    def as_calibrated(self) -> Self:
        """The same design on plain devices without effects. Hardware that shares a calibration gives the same one."""
        ratio = self.calibration_fields()["r_off / r_on"] or 100
        return self.replace(device=GenericDevice(r_on=1e4, r_off=1e4 * ratio), effects=[], age=0, write=None)

    def differs_only_in_age(self, other: "Hardware") -> bool:
        """Whether the two describe the same chip."""
        ours, theirs = self._values() | {"age": 0}, other._values() | {"age": 0}
        # Comparing tables is slower, but also works for a user's effect that holds arrays.
        return all(ours[name] is theirs[name] or encode(ours[name]) == encode(theirs[name]) for name in ours)

    def check_same_calibration(self, other: "Hardware") -> None:
        """Raise unless a calibration made for this hardware holds for ``other``."""
        ours, theirs = self.calibration_fields(), other.calibration_fields()
        changes = [f"{name} from {ours[name]} to {theirs[name]}" for name in ours if ours[name] != theirs[name]]
        if changes:
            raise ValueError(f"changing {' and '.join(changes)} needs a new calibration")


class Conflict(NamedTuple):
    """Settings that cannot be combined: how to tell, and what to tell the user."""

    present: Callable[[Hardware], object]
    message: Callable[[Hardware], str]


def _name(part: object) -> str:
    return type(part).__name__


def _all(kind: type[Effect], hardware: Hardware) -> list[Any]:
    return [effect for effect in hardware.all_effects if isinstance(effect, kind)]


def _already_measured(hardware: Hardware) -> list[Effect]:
    return [effect for effect in hardware.effects if effect.stage in hardware.device.measured_stages()]


def _needs_ohmic_reads(hardware: Hardware) -> str:
    """What in ``hardware`` rules out an I-V curve of the device's own, or "" if nothing does."""
    effects = [_name(effect) for effect in hardware.effects if effect.stage in (Stage.WIRES, Stage.CURVE)]
    return " and ".join([*effects, *(["an ideal DAC"] if hardware.dac_bits is None else [])])


def _misplaced_fields(hardware: Hardware) -> list[str]:
    """The fields that are set, but mean nothing to the hardware's mapping."""
    allowed = {"matrix": list(MATRIX_FIELDS), "columns": ["dac_overflow"], "balanced": []}[hardware.scaling]
    return [name for name, usual in MATRIX_FIELDS.items() if name not in allowed and getattr(hardware, name) != usual]


def _need_dac(hardware: Hardware) -> list[str]:
    """What is sized by the range of the DAC."""
    effects = [*hardware.effects_at(Stage.CURVE), *_all(OutputNoise, hardware), *_all(InputAsymmetry, hardware)]
    return [*map(_name, effects), *["adc_bound"] * bool(hardware.adc_bound and hardware.adc_bits)]


def _need_adc(hardware: Hardware) -> list[Effect]:
    return [*_all(AdcNonlinearity, hardware), *(one for one in _all(AdcMismatch, hardware) if one.offset)]


CONFLICTS = (
    # The device
    Conflict(
        lambda h: h.v_read > h.device.threshold,
        lambda h: f"v_read = {h.v_read} V would switch the device, whose threshold is {h.device.threshold} V",
    ),
    Conflict(
        lambda h: h.device.window_voltage not in (None, h.v_read),
        lambda h: (
            f"v_read = {h.v_read} V, but the {_name(h.device)} is not ohmic, and its own v_read is "
            f"{h.device.window_voltage} V. Give both the same value"
        ),
    ),
    Conflict(
        lambda h: isinstance(h.device, Memdiode) and h.device.curved_reads and _needs_ohmic_reads(h),
        lambda h: (
            f"a Memdiode's I-V curve cannot be simulated with {_needs_ohmic_reads(h)}. To read it as a resistor, "
            "give it curved_reads = false"
        ),
    ),
    Conflict(
        lambda h: h.write and not isinstance(h.device, SwitchingDevice),
        lambda h: f"write needs a VTEAM or another SwitchingDevice to pulse, but device is a {_name(h.device)}",
    ),
    Conflict(
        _already_measured,
        lambda h: (
            f"{_name(_already_measured(h)[0])} cannot be combined with {_name(h.device)}, whose measurements already "
            f"include {h.device.measured_stages()[_already_measured(h)[0].stage]}"
        ),
    ),
    # Age
    Conflict(
        lambda h: h.age and not h.effects_at(Stage.AGE),
        lambda h: f"age = {h.age} s would change nothing: add an ageing effect, such as Drift, or use PCM",
    ),
    Conflict(
        lambda h: h.age not in (h.device.measured_ages() or [h.age]),
        lambda h: (
            f"age = {h.age} s was not measured: this device has data for "
            f"{' and '.join(f'{age:.12g}' for age in h.device.measured_ages() or ())} s"
        ),
    ),
    Conflict(
        lambda h: h.age > h.device.longest_age(),
        lambda h: f"age = {h.age} s was not measured: this device has data up to {h.device.longest_age():.12g} s",
    ),
    # The mapping
    Conflict(
        _misplaced_fields,
        lambda h: f'{_misplaced_fields(h)[0]} is for scaling = "matrix". "{h.scaling}" chooses its own scales',
    ),
    Conflict(
        lambda h: h.error_feedback and h.scaling != "balanced",
        lambda h: 'error_feedback needs scaling = "balanced"',
    ),
    Conflict(
        lambda h: h.scaling == "columns" and h.adc_bits and not h.adc_bound,
        lambda h: 'scaling = "columns" calibrates no ADC, so it needs adc_bound',
    ),
    Conflict(
        lambda h: h.adc_bound and h.adc_overflow,
        lambda h: "adc_overflow is for calibrated ADCs, but adc_bound fixes their range",
    ),
    # The design
    Conflict(
        lambda h: h.slices > 1 and h.slice_bits is None,
        lambda h: f"slices = {h.slices} needs slice_bits, the bits that each device holds",
    ),
    Conflict(
        lambda h: h.slices * (h.slice_bits or 0) > 24,
        lambda h: f"slices = {h.slices} of slice_bits = {h.slice_bits} hold more than 24 bits",
    ),
    Conflict(
        lambda h: h.bit_serial and h.dac_bits is None,
        lambda h: "bit_serial needs dac_bits: an ideal DAC has no bits to apply",
    ),
    Conflict(
        lambda h: h.mapping == "offset" and h.fault_aware,
        lambda h: 'fault_aware = True is for pairs, but mapping = "offset" has none',
    ),
    Conflict(
        lambda h: h.mapping == "offset" and h.subtraction == "digital",
        lambda h: 'subtraction = "digital" is for pairs, but mapping = "offset" has none',
    ),
    # Effects on reads
    Conflict(
        lambda h: len(_all(Telegraph, h)) > 1,
        lambda h: "effects may hold only one Telegraph",
    ),
    Conflict(
        lambda h: len(h.effects_at(Stage.CURVE)) > 1,
        lambda h: "devices have one I-V curve, so effects may hold only one Nonlinearity or other effect at its stage",
    ),
    Conflict(
        lambda h: any(not 1e-6 < h.v_read / effect.v0 < 50 for effect in _all(Nonlinearity, h)),
        lambda h: f"v0 = {_all(Nonlinearity, h)[0].v0} V is out of all proportion to v_read = {h.v_read} V",
    ),
    # The converters
    Conflict(
        lambda h: h.dac_bits is None and _need_dac(h),
        lambda h: f"{_need_dac(h)[0]} needs dac_bits, whose range fixes the voltages. 24 bits are as good as ideal",
    ),
    Conflict(
        lambda h: h.adc_bits is None and _need_adc(h),
        lambda h: f"{_name(_need_adc(h)[0])} needs adc_bits, whose range sets its size",
    ),
    Conflict(
        lambda h: h.bit_serial and _all(InputAsymmetry, h),
        lambda h: "InputAsymmetry cannot be simulated with bit_serial",
    ),
    # Wires
    Conflict(
        lambda h: len(_all(Wires, h)) > 1,
        lambda h: "effects holds more than one Wires: give one, with the resistances added up",
    ),
    Conflict(
        lambda h: h.effects_at(Stage.CURVE) and h.effects_at(Stage.WIRES),
        lambda h: (
            f"{_name(h.effects_at(Stage.CURVE)[0])} cannot be simulated with {_name(h.effects_at(Stage.WIRES)[0])}, "
            "which is solved for linear devices"
        ),
    ),
)
