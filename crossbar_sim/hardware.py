"""The description of a chip's technology."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Self

from pydantic import Field, InstanceOf

from crossbar_sim import presets
from crossbar_sim.device import Device
from crossbar_sim.effects import Effect, Stage
from crossbar_sim.settings import Count, NonNegative, Part, Positive, settings
from crossbar_sim.vteam import VTEAM
from crossbar_sim.writing import WriteVerify

Bits = Annotated[int, Field(ge=2, le=24)]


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
        so that it does not set the range for all. None keeps the naive mapping whatever the data.
    tune
        Whether to fit a gain and an offset to each layer's output by least squares.
    column_scales
        Whether each column's largest weight maps to G_on, and not only the layer's.
    fault_aware
        Whether the programmer knows which devices are stuck, and offsets each by its partner as far as it can.
    """

    _: KW_ONLY
    device: InstanceOf[Device] = field(default_factory=lambda: VTEAM.preset("pt-hf-ti"))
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "effects", tuple(self.effects))
        threshold = self.device.threshold
        if self.v_read > threshold:
            raise ValueError(f"v_read = {self.v_read} V would switch the device, whose threshold is {threshold} V")
        if self.age and not any(effect.stage == Stage.AGE for effect in self.all_effects):
            raise ValueError(f"age = {self.age} s would change nothing: add an ageing effect, such as Retention")
        if self.write and not isinstance(self.device, VTEAM):
            raise ValueError(f"write needs a VTEAM device to pulse, but device is a {type(self.device).__name__}")
        self.device.check(self)
        for effect in self.all_effects:
            effect.check(self)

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
        names = "dac_bits", "adc_bits", "dac_overflow", "adc_overflow", "outlier_ratio", "tune", "column_scales"
        return {"tile rows": self.tile[0]} | {name: getattr(self, name) for name in names}

    def check_same_calibration(self, other: "Hardware") -> None:
        """Raise unless a calibration made for this hardware holds for ``other``."""
        ours, theirs = self.calibration_fields(), other.calibration_fields()
        for name, value in ours.items():
            if theirs[name] != value:
                raise ValueError(f"changing {name} from {value} to {theirs[name]} needs a new calibration")

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """Fields left out take their defaults, and ``device`` may name a preset."""
        if isinstance(table.get("device"), str):
            table = table | {"device": presets.device(table["device"])}
        return super().from_table(table)
