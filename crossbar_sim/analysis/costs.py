"""Energy, latency and area: counted operations and the array's own V^2 G t, times unit costs."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.analysis.unit_costs import UnitCosts
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.programming import feedback, writing
from crossbar_sim.reading import circuit, tiles
from crossbar_sim.reading.routes import routes
from crossbar_sim.support import checks

ENERGY_PARTS = "array", "word_line", "dac", "adc", "digital"
AREA_PARTS = "array", "dac", "adc"


class Costs(NamedTuple):
    """An array's costs for one inference, in joules, seconds and square metres, and the ``unit_costs`` that they used.

    ``operations`` are the array's own: two for each weight in each read. ``multiplications`` are digital ones, by the
    mapping's scales. ``trim_reads`` of the whole array are made once after it is written, and again to compensate
    drift; ``verify_reads`` of single devices, while error feedback writes it.
    """

    energy: float
    latency: float
    area: float
    array_energy: float
    dac_energy: float
    adc_energy: float
    digital_energy: float
    reads: float
    dac_conversions: float
    adc_conversions: float
    word_line_energy: float
    array_area: float
    dac_area: float
    adc_area: float
    operations: float
    multiplications: float
    trim_reads: int
    verify_reads: int
    unit_costs: str

    @property
    def tops_per_watt(self) -> float:
        return 1e-12 * self.operations / self.energy

    @property
    def tops_per_mm2(self) -> float:
        return 1e-18 * self.operations / self.latency / self.area


class _Power:
    """What an array's drivers deliver, through any wires."""

    def __init__(self, array: Crossbar, pulsed: bool) -> None:
        hardware, convolution = array.hardware, array.convolution
        self._dac = replace(array.reader.dac, serial=True, curve=None) if pulsed else array.reader.dac
        self._convolution = convolution
        self._volts_squared = hardware.v_read**2
        conductances = array.programmed.written.conductances
        coupling = writing.coupling(conductances, hardware, convolution.groups, to_outputs=False)

        def row_loads(planes: NDArray) -> NDArray:
            by_group = planes.reshape(*planes.shape[:2], convolution.groups, -1)
            return by_group.sum(axis=(0, 3), dtype=np.float64)

        self._loads = row_loads(coupling.alone if coupling else conductances)  # (inputs, groups)
        self._tiles = np.arange(0, len(self._loads), hardware.tile[0])
        self._cancelling = coupling and circuit.cancelling(self._loads, row_loads(coupling.together), hardware.tile[0])

    def watts(self, x: NDArray) -> float:
        """Summed over the reads of ``x``, and over the pulses of each."""
        dac, total = self._dac, 0.0
        filled, _ = dac.filled(checks.finite("the input", x, np.float32), len(self._convolution.kernel) + 1)
        for codes in self._convolution.patches(dac.codes(filled), 64 + tiles.VALUES // self._loads.size):
            for _, drive in dac.drives(codes):
                currents = drive / np.float32(dac.limit)  # like the voltages, as shares of full scale
                volts = currents if dac.serial else codes / np.float32(dac.top)
                total += np.vdot(np.einsum("sgr,sgr->rg", volts, currents), self._loads)
                if self._cancelling is not None:
                    drawn = np.add.reduceat(volts * self._loads.T, self._tiles, axis=-1)
                    total -= np.sum(drawn**2 * self._cancelling.T)
        return float(total) * self._volts_squared


class CostMeter:
    """Adds up what an array spends on the inputs given to ``add``."""

    def __init__(self, array: Crossbar, units: UnitCosts | None = None) -> None:
        hardware = array.hardware
        if hardware.dac_bits is None or hardware.adc_bits is None:
            raise ValueError("an ideal converter has no cost: set dac_bits and adc_bits")
        self._array = array
        self._units = units or UnitCosts()
        pulsed = hardware.bit_serial or self._units.pulsed_inputs
        self._pulses = hardware.dac_bits - 1 if pulsed else 1  # in one read
        self._dac_levels = 2 if pulsed else 2**hardware.dac_bits
        self._adc = self._units.adc(hardware.adc_bits)
        self._power = _Power(array, pulsed)
        self._reads = 0
        self._inputs = 0
        self._watts = 0.0

    def add(self, x: NDArray) -> None:
        self._reads += self._array.reader.count(x.shape)
        self._inputs += x.size
        self._watts += sum(self._power.watts(chunk) for chunk in self._array.reader.chunks(x))

    def _digital_operations(self) -> tuple[int, int]:
        """The multiplications and additions that the mapping has needed so far, beyond summing the ADCs' codes.

        One factor for a whole matrix is left out, as it can be part of the converters' ranges.
        """
        scales, hardware = self._array.programmed.scales, self._array.hardware
        outputs = self._array.programmed.product.shape[1]
        multiplications = additions = 0
        if scales.dac.gains is not None:
            multiplications += self._inputs
        if scales.dac.centres is not None:
            additions += self._reads * int(np.count_nonzero(scales.dac.centres))
        if scales.dac.per_vector:  # the largest input is found, and then divided out and multiplied back in
            additions += self._inputs
            multiplications += self._inputs + self._reads * outputs
        if scales.tiles is not None:  # a tile column's trim is part of its scale
            multiplications += self._reads * scales.tiles.size
            additions += self._reads * outputs  # the trimmed offset
        elif hardware.column_scales or self._array.calibration.output_outliers:
            multiplications += self._reads * outputs
        if scales.common is not None:
            multiplications += self._reads * int(np.count_nonzero(scales.common))
            additions += self._reads * (int(np.count_nonzero(scales.common)) + outputs)
        return multiplications, additions

    def costs(self, inferences: int) -> Costs:
        """The mean for one of ``inferences``. All tiles work at once, and each takes one read after another."""
        if inferences < 1:
            raise ValueError(f"costs need at least one inference, got {inferences}")
        array, units = self._array, self._units
        hardware, groups = array.hardware, array.convolution.groups
        inputs, outputs = array.programmed.product.shape
        rows, columns = hardware.tile
        sums = len(routes(hardware))  # that each column of a tile converts
        reads = self._reads / inferences
        pulses = reads * self._pulses * units.phases
        passes = pulses if hardware.bit_serial else reads * units.phases  # each of which is converted
        # The planes of a tile share its DACs. Rows and columns that hold no weights are idle, but take up area.
        dac_conversions = pulses * inputs * groups * math.ceil(outputs / groups / columns)
        tile_columns = math.ceil(inputs / rows) * outputs * sums
        adc_conversions = passes * tile_columns
        multiplications, additions = (count / inferences for count in self._digital_operations())
        energies = {
            "array_energy": self._watts * units.read_time / inferences,
            "word_line_energy": pulses * array.devices * units.energy("word_line_energy"),
            "dac_energy": dac_conversions * self._dac_levels * units.dac_energy,
            "adc_energy": adc_conversions * self._adc.energy + pulses * tile_columns * units.column_energy,
            "digital_energy": (adc_conversions + additions) * units.energy("add_energy")
            + multiplications * units.energy("multiply_energy"),
        }
        areas = {
            "array_area": array.tiles * hardware.planes * rows * columns * units.cell_area,
            "dac_area": array.tiles * rows * self._dac_levels * units.dac_area,
            "adc_area": array.tiles * sums * math.ceil(columns / units.columns_per_adc) * self._adc.area,
        }
        turns = min(units.columns_per_adc, columns, outputs // groups)
        return Costs(
            energy=sum(energies.values()),
            latency=pulses * (units.read_time + units.column_time) + passes * turns * self._adc.time,
            area=sum(areas.values()),
            reads=reads,
            dac_conversions=dac_conversions,
            adc_conversions=adc_conversions,
            operations=2 * reads * inputs * outputs,
            multiplications=multiplications,
            trim_reads=array.programmed.trims.reads(min(columns, outputs // groups)),
            verify_reads=array.devices * feedback.VERIFY_READS * hardware.error_feedback,
            unit_costs=units.describe(),
            **energies,
            **areas,
        )


def array_costs(array: Crossbar, x: ArrayLike, units: UnitCosts | None = None) -> Costs:
    """The mean costs of one of the vectors, or images, in ``x``."""
    x = checks.real("x", x)
    meter = CostMeter(array, units)
    meter.add(x)
    return meter.costs(math.prod(x.shape[: -len(array.convolution.kernel) - 1]))
