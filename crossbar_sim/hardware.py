"""The description of a chip's technology."""

import os
import tomllib
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import Field, InstanceOf

from crossbar_sim import files
from crossbar_sim.effects import Effect, Stage
from crossbar_sim.settings import Count, NonNegative, Part, Positive, explain, settings
from crossbar_sim.vteam import VTEAM
from crossbar_sim.writing import WriteVerify

FORMAT = 1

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
    tune
        Whether to fit a gain and an offset to each layer's output by least squares.
    column_scales
        Whether each column's largest weight maps to G_on, and not only the layer's.
    """

    _: KW_ONLY
    device: VTEAM = field(default_factory=lambda: VTEAM.preset("pt-hf-ti"))
    tile: tuple[Count, Count] = (128, 128)
    dac_bits: Bits | None = 8
    adc_bits: Bits | None = 8
    v_read: Positive = 0.3
    effects: tuple[InstanceOf[Effect], ...] | list[InstanceOf[Effect]] = ()
    age: NonNegative = 0.0
    write: WriteVerify | None = None
    dac_overflow: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    adc_overflow: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    tune: bool = True
    column_scales: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "effects", tuple(self.effects))
        threshold = min(self.device.v_off, -self.device.v_on)
        if self.v_read > threshold:
            raise ValueError(f"v_read = {self.v_read} V would switch the device, whose threshold is {threshold} V")
        if self.age and not any(effect.stage == Stage.AGE for effect in self.effects):
            raise ValueError(f"age = {self.age} s would change nothing: add an ageing effect, such as Retention")

    @classmethod
    def ideal(cls, **changes: Any) -> Self:
        """Ideal converters and no effects, so that a crossbar equals ``x @ weights``. Any field can be given too."""
        return cls(**{"dac_bits": None, "adc_bits": None, **changes})

    def to_toml(self) -> str:
        """Every field as TOML text."""
        return tomli_w.dumps({"format": FORMAT} | self.to_table())

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """The inverse of ``to_toml``. Fields left out take their defaults, and ``device`` may name a preset."""
        table = tomllib.loads(text)
        if (version := table.pop("format", FORMAT)) != FORMAT:
            raise ValueError(f"format = {version!r}, but this version of crossbar-sim reads format {FORMAT}")
        if isinstance(table.get("device"), str):
            table["device"] = VTEAM.preset(table["device"])
        return cls.from_table(table)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a TOML file."""
        with files.replacing(path) as temporary:
            temporary.write_text(self.to_toml(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML file."""
        try:
            return cls.from_toml(Path(path).read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise ValueError(f"{path}: {explain(error)}") from error
