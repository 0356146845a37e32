"""How a chip's arrays are to be programmed, also those that only later data will reach."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from crossbar_sim.hardware import Hardware
from crossbar_sim.programming.calibration import Calibration


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What ``convert`` was told, with modules and arrays by name."""

    hardware: Hardware
    seed: int = 0
    overrides: Mapping[str, Hardware] = field(default_factory=dict)
    digital: frozenset[str] = frozenset()
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)

    def hardware_for(self, name: str) -> Hardware:
        """The hardware of the array ``name``, which is that of the innermost module that it lies in."""
        while name and name not in self.overrides:
            name = name.rpartition(".")[0]
        return self.overrides.get(name, self.hardware)

    def calibration_for(self, name: str) -> Calibration | None:
        """The calibration of an array that no data has reached, if one was given or none is needed."""
        hardware = self.hardware_for(name)
        return self.calibrations.get(name, None if hardware.dac_bits or hardware.adc_bits else Calibration())

    def changed(self, change: Callable[[Hardware], Hardware], seed: int | None = None) -> Self:
        """The plan with ``change`` made to all its hardware, and with another ``seed`` if one is given."""
        overrides = {name: change(hardware) for name, hardware in self.overrides.items()}
        return replace(
            self, hardware=change(self.hardware), overrides=overrides, seed=self.seed if seed is None else seed
        )

    def to_table(self) -> dict[str, Any]:
        """All of it, in a form that suits JSON."""
        modules = defaultdict(list)
        for name, hardware in self.overrides.items():
            modules[repr(hardware)].append(name)
        return {
            "hardware": self.hardware.to_table(),
            "seed": int(self.seed),
            "overrides": [
                {"modules": names, "hardware": self.overrides[names[0]].to_table()} for names in modules.values()
            ],
            "digital": sorted(self.digital),
            "calibrations": {name: calibration.to_table() for name, calibration in self.calibrations.items()},
        }

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """The inverse of ``to_table``."""
        overrides: dict[str, Hardware] = {}
        for override in table["overrides"]:
            overrides |= dict.fromkeys(override["modules"], Hardware.from_table(override["hardware"]))
        return cls(
            hardware=Hardware.from_table(table["hardware"]),
            seed=table["seed"],
            overrides=overrides,
            digital=frozenset(table["digital"]),
            calibrations={name: Calibration.from_table(one) for name, one in table["calibrations"].items()},
        )
