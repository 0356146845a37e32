"""What each part of a chip costs, and where those figures come from."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field

from crossbar_sim.analysis import adc_fit
from crossbar_sim.support.settings import Count, NonNegative, Part, settings

# Joules, each with the process node in metres that it is for.
SOURCED = {
    "add_energy": (0.1e-12, 45e-9),  # 32 bits: Horowitz, ISSCC 2014
    "multiply_energy": (3.1e-12 / 4, 45e-9),  # 16 bits, as a quarter of his figure for 32
    "word_line_energy": (21.8e-15 / 3, 130e-9),  # NeuRRAM, whose 21.8 fJ for each device come in three pulses
}

# Both chips' figures are for their cores, with the digital logic in those. ``examples/real_chips.py`` checks them.
_CORES_ONLY = {"add_energy": 0.0, "multiply_energy": 0.0, "dac_energy": 0.0}
PRESETS: dict[str, dict[str, Any]] = {
    # Fitted to the three parts of its energy, and to its speed, with 4-bit inputs and 6-bit outputs.
    "neurram": _CORES_ONLY
    | {"node": 130e-9, "pulsed_inputs": True, "adc_energy": 0.0, "adc_time": 0.0}
    | {"read_time": 19e-9, "column_energy": 29.1e-15 * 2 * 128 / 3, "column_time": 1.39e-6},
    # Fitted to its efficiency and its speed with one phase.
    "hermes": _CORES_ONLY | {"node": 14e-9, "read_time": 133e-9, "adc_energy": 1.9e-13, "adc_time": 0.0},
}


class AdcCosts(NamedTuple):
    energy: float  # J for one conversion
    time: float  # s for one conversion
    area: float  # m^2


@settings
class UnitCosts(Part, kind="UnitCosts"):
    """What each part costs. A field that is None follows from a published source, for the process ``node``.

    A converter's energy and area are given for one of its ``2^bits`` levels. A serial DAC has two.

    Parameters
    ----------
    name
        What tables and plots call these costs.
    node
        The process node, in metres.
    read_time
        Seconds for which the rows are driven in each pulse.
    pulsed_inputs
        Whether the bits of an input are applied one after another, and summed in analog before one conversion.
    phases
        Into how many reads each is split, by the signs of inputs and weights. Each device conducts in one of them.
    dac_energy, adc_energy
        Joules for each level, in one conversion.
    word_line_energy
        Joules to switch one device's access transistor, in each pulse.
    column_energy, column_time
        Joules for each column, and seconds, to sample or integrate one pulse.
    add_energy
        Joules to shift one ADC code and add it to the digital sum, or for any other digital addition.
    multiply_energy
        Joules for one digital multiplication, as by an input's gain or a column's scale.
    adc_time
        Seconds for one conversion. It also sets the rate that the ADC's energy and area are for.
    columns_per_adc
        Columns of a tile that take turns at one ADC.
    cell_area
        Square metres for a device with its transistor.
    dac_area, adc_area
        Square metres for each level.
    """

    _: KW_ONLY
    name: str = ""
    node: Annotated[float, Field(ge=3e-9, le=180e-9)] = 28e-9
    read_time: NonNegative = 1e-8
    pulsed_inputs: bool = False
    phases: Count = 1
    dac_energy: NonNegative = 1e-15
    adc_energy: NonNegative | None = None
    word_line_energy: NonNegative | None = None
    column_energy: NonNegative = 0.0
    column_time: NonNegative = 0.0
    add_energy: NonNegative | None = None
    multiply_energy: NonNegative | None = None
    adc_time: NonNegative | None = None
    columns_per_adc: Count = 8
    cell_area: NonNegative = 1e-13
    dac_area: NonNegative = 1e-13
    adc_area: NonNegative | None = None

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """Costs that are fitted to the energy and the speed of a real chip: "neurram" or "hermes"."""
        if (key := str(name).lower()) not in PRESETS:
            raise ValueError(f"unknown preset {name!r}: expected one of {list(PRESETS)}")
        fields: dict[str, Any] = PRESETS[key] | {"name": key} | changes
        return cls(**fields)

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """The inverse of ``to_table``. The key "preset" names the costs that the other keys change."""
        if "preset" in table:
            changes = {name: value for name, value in table.items() if name != "preset"}
            table = cls.preset(table["preset"]).to_table() | changes
        return super().from_table(table)

    @classmethod
    def from_format_1(cls, table: dict[str, Any]) -> dict[str, Any]:
        then = {"adc_energy": 1e-14, "add_energy": 1e-13, "adc_time": 1e-9, "adc_area": 1e-11}
        return table if "preset" in table else then | {"word_line_energy": 0.0, "multiply_energy": 0.0} | table

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """Only pickles of release 0.1.0 come here."""
        vars(self).update(vars(type(self)(**self.from_format_1(fields))))

    def describe(self) -> str:
        """These costs in a few words: where they start from, and what differs from that."""
        start = self.preset(self.name) if self.name in PRESETS else UnitCosts(node=self.node)
        if self.name and not start.name:
            return self.name
        changes = [f"{name} = {value}" for name, value in self._values().items() if value != getattr(start, name)]
        return ", ".join([self.name or f"published fits at {self.node * 1e9:.3g} nm", *changes])

    def energy(self, name: str) -> float:
        """The field ``name``, one of ``SOURCED``. Its source's figure is scaled with the node as an ADC's energy is."""
        joules, node = SOURCED[name]
        given = getattr(self, name)
        return joules * (self.node / node) ** adc_fit.ENERGY.node_exponent if given is None else given

    def adc(self, bits: int) -> AdcCosts:
        """One ADC of so many bits."""
        time = adc_fit.TIME(bits, self.node) if self.adc_time is None else self.adc_time
        rate = 1 / (time or adc_fit.TIME(bits, self.node))
        return AdcCosts(
            energy=adc_fit.ENERGY(bits, self.node, rate) if self.adc_energy is None else self.adc_energy * 2**bits,
            time=time,
            area=adc_fit.AREA(bits, self.node, rate) if self.adc_area is None else self.adc_area * 2**bits,
        )
