"""The description of a chip's technology."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, InstanceOf

from crossbar_sim import presets
from crossbar_sim.device import Device
from crossbar_sim.effects import Effect, Stage
from crossbar_sim.settings import Count, NonNegative, Part, Positive, settings
from crossbar_sim.vteam import VTEAM
from crossbar_sim.writing import WriteVerify

Bits = Annotated[int, Field(ge=2, le=24)]


def _named(device: Any) -> Any:
    return presets.device(device) if isinstance(device, str) else device


@settings
class Hardware(Part):
    """Devices, tiles, converters and effects.

    Parameters
    ----------
    device
        The nominal memristor.
    tile
        Rows and columns of one 1T1R array. A pair of them holds the positive and negative parts of its weights.
    dac_bits, adc_bits
        Resolution of the signed converters, from 2 to 24, or None for an ideal one that neither rounds nor clips.
    v_read
        Volts at a full-scale input. It must not switch the device.
    effects
        Non-idealities, in any order.
    age
        Seconds since programming, for effects such as ``Retention``.
    write
        A ``WriteVerify`` to program by pulses, or None to write conductances directly.
    dac_overflow, adc_overflow
        The fraction of calibration inputs, and of tile currents, allowed to clip.
    outlier_ratio
        An input channel or a column whose calibration peak is over this many times the median is scaled down to that,
        so that it does not set the range for all. The factor grows where all peaks scatter widely. None keeps the naive
        mapping whatever the data.
    tune
        Whether to fit a gain and an offset to each layer's output by least squares.
    column_scales
        Whether each column's largest weight maps to G_on, and not only the layer's.
    fault_aware
        Whether the programmer knows which devices are stuck, and offsets each by its partner as far as it can.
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
        default_factory=lambda: VTEAM.preset("pt-hf-ti")
    )
    tile: tuple[Count, Count] = (128, 128)
    dac_bits: Bits | None = 8
    adc_bits: Bits | None = 8
    v_read: Positive = 0.3
    effects: tuple[InstanceOf[Effect], ...] | list[InstanceOf[Effect]] = ()
    age: NonNegative = 0.0
    write: WriteVerify | None = None
    dac_overflow: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    adc_overflow: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    outlier_ratio: Annotated[float, Field(ge=1)] | None = 4.0
    tune: bool = True
    column_scales: bool = False
    fault_aware: bool = False
    slice_bits: Annotated[int, Field(ge=1, le=16)] | None = None
    slices: Count = 1
    bit_serial: bool = False
    mapping: Literal["differential", "offset"] = "differential"
    subtraction: Literal["analog", "digital"] = "analog"

    def __post_init__(self) -> None:
        object.__setattr__(self, "effects", tuple(self.effects))
        threshold = self.device.threshold
        if self.v_read > threshold:
            raise ValueError(f"v_read = {self.v_read} V would switch the device, whose threshold is {threshold} V")
        if self.age and not any(effect.stage == Stage.AGE for effect in self.all_effects):
            raise ValueError(
                f"age = {self.age} s would change nothing: add an ageing effect, such as Drift, or use PCM"
            )
        if self.write and not isinstance(self.device, VTEAM):
            raise ValueError(f"write needs a VTEAM device to pulse, but device is a {type(self.device).__name__}")
        self._check_architecture()
        self.device.check(self)
        for effect in self.all_effects:
            effect.check(self)

    def _check_architecture(self) -> None:
        if self.slices > 1 and self.slice_bits is None:
            raise ValueError(f"slices = {self.slices} needs slice_bits, the bits that each device holds")
        if self.slices * (self.slice_bits or 0) > 24:
            raise ValueError(f"slices = {self.slices} of slice_bits = {self.slice_bits} hold more than 24 bits")
        if self.bit_serial and self.dac_bits is None:
            raise ValueError("bit_serial needs dac_bits: an ideal DAC has no bits to apply")
        if self.mapping == "offset" and (self.fault_aware or self.subtraction == "digital"):
            field = "fault_aware" if self.fault_aware else "subtraction"
            raise ValueError(f'{field} = {getattr(self, field)!r} is for pairs, but mapping = "offset" has none')

    @property
    def planes(self) -> int:
        """The devices that hold one weight."""
        return self.slices * (2 if self.mapping == "differential" else 1)

    @property
    def all_effects(self) -> tuple[Effect, ...]:
        """``effects``, and those that belong to the device."""
        return (*self.device.own_effects(), *self.effects)

    @classmethod
    def ideal(cls, **changes: Any) -> Self:
        """Ideal converters and no effects, so that a crossbar equals ``x @ weights``. Any field can be given too."""
        fields: dict[str, Any] = {"dac_bits": None, "adc_bits": None} | changes
        return cls(**fields)

    def calibration_fields(self) -> dict[str, Any]:
        """The fields that a calibration depends on. It stays valid when any others change."""
        names = ["dac_bits", "adc_bits", "dac_overflow", "adc_overflow", "outlier_ratio", "tune", "column_scales"]
        names += ["slice_bits", "slices", "bit_serial", "mapping", "subtraction"]
        paired = self.mapping == "differential" and self.subtraction == "analog"  # then G_off never reaches an ADC
        window = None if paired else self.device.r_off / self.device.r_on
        return {"tile rows": self.tile[0], **{name: getattr(self, name) for name in names}, "r_off / r_on": window}

    def check_same_calibration(self, other: "Hardware") -> None:
        """Raise unless a calibration made for this hardware holds for ``other``."""
        ours, theirs = self.calibration_fields(), other.calibration_fields()
        for name, value in ours.items():
            if theirs[name] != value:
                raise ValueError(f"changing {name} from {value} to {theirs[name]} needs a new calibration")
