"""Energy, latency and area: counted operations and the array's own V^2 G t, times unit costs."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.programming import feedback
from crossbar_sim.reading.reader import Reader
from crossbar_sim.reading.routes import routes
from crossbar_sim.support import checks
from crossbar_sim.support.settings import Count, NonNegative, Part, settings


@settings
class UnitCosts(Part, kind="UnitCosts"):
    """What each part costs. The defaults are round examples, not measurements of any chip: put in your own.

    A converter's energy and area are given for one of its ``2^bits`` levels. A serial DAC has two.

    Parameters
    ----------
    read_time
        Seconds for which the rows are driven in each pass.
    dac_energy, adc_energy
        Joules for each level, in one conversion.
    add_energy
        Joules to shift one ADC code and add it to the digital sum.
    multiply_energy
        Joules for one digital multiplication, as by an input's gain or a column's scale.
    adc_time
        Seconds for one conversion.
    columns_per_adc
        Columns of a tile that take turns at one ADC.
    cell_area
        Square metres for a device with its transistor.
    dac_area, adc_area
        Square metres for each level.
    """

    _: KW_ONLY
    read_time: NonNegative = 1e-8
    dac_energy: NonNegative = 1e-15
    adc_energy: NonNegative = 1e-14
    add_energy: NonNegative = 1e-13
    multiply_energy: NonNegative = 3e-13
    adc_time: NonNegative = 1e-9
    columns_per_adc: Count = 8
    cell_area: NonNegative = 1e-13
    dac_area: NonNegative = 1e-13
    adc_area: NonNegative = 1e-11


class Costs(NamedTuple):
    """An array's costs for one inference, in joules, seconds and square metres.

    ``multiplications`` are digital ones, by the mapping's scales. ``trim_reads`` of the whole array are made once after
    it is written, and again to compensate drift; ``verify_reads`` of single devices, while error feedback writes it.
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
    multiplications: float
    trim_reads: int
    verify_reads: int


class CostMeter:
    """Adds up what an array spends on the inputs given to ``add``."""

    def __init__(self, array: Crossbar, units: UnitCosts | None = None) -> None:
        hardware = array.hardware
        if hardware.dac_bits is None or hardware.adc_bits is None:
            raise ValueError("an ideal converter has no cost: set dac_bits and adc_bits")
        self._array = array
        self._units = units or UnitCosts()
        self._dac = array.programmed.dac()
        self._dac_levels = 2 if hardware.bit_serial else 2**hardware.dac_bits
        self._adc_levels = 2**hardware.adc_bits
        self._reads = 0
        self._inputs = 0
        self._watts = 0.0
        by_group = (plane.reshape(len(plane), array.convolution.groups, -1) for plane in array.conductances)
        row_loads = sum(plane.sum(axis=2, dtype=np.float64) for plane in by_group)
        self._power = Reader.exact(
            np.float32(hardware.v_read**2) * np.asarray(row_loads, np.float32), array.convolution
        )

    def _squares(self, x: NDArray) -> Iterator[NDArray]:
        """Voltage times current on each row, as a fraction of that at full scale, summed over the bits of a read."""
        dac = self._dac
        for chunk in self._power.chunks(x):
            filled, _ = dac.filled(checks.finite("the input", chunk, np.float32), chunk.ndim - 1)
            codes = dac.codes(filled)
            currents = dac.driven(codes)
            yield np.bitwise_count(codes.astype(np.int32)) if dac.serial else codes * currents / np.float32(dac.top**2)

    def add(self, x: NDArray) -> None:
        self._reads += self._power.count(x.shape)
        self._inputs += x.size
        self._watts += sum(float(self._power(squares).sum(dtype=np.float64)) for squares in self._squares(x))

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
        inputs, outputs = array.weights.shape
        rows, columns = array.hardware.tile
        groups = array.convolution.groups
        sums = len(routes(array.hardware))  # that each column of a tile converts
        reads = self._reads / inferences
        passes = reads * (self._dac.serial_bits or 1)
        # The planes of a tile share its DACs. Rows and columns that hold no weights are idle, but take up area.
        dac_conversions = passes * inputs * groups * math.ceil(outputs / groups / columns)
        adc_conversions = passes * math.ceil(inputs / rows) * outputs * sums
        multiplications, additions = (count / inferences for count in self._digital_operations())
        energies = {
            "array_energy": self._watts * units.read_time / inferences,
            "dac_energy": dac_conversions * self._dac_levels * units.dac_energy,
            "adc_energy": adc_conversions * self._adc_levels * units.adc_energy,
            "digital_energy": (adc_conversions + additions) * units.add_energy
            + multiplications * units.multiply_energy,
        }
        turns = min(units.columns_per_adc, columns, outputs // groups)
        tile_area = (
            array.hardware.planes * rows * columns * units.cell_area
            + rows * self._dac_levels * units.dac_area
            + sums * math.ceil(columns / units.columns_per_adc) * self._adc_levels * units.adc_area
        )
        return Costs(
            energy=sum(energies.values()),
            latency=passes * (units.read_time + turns * units.adc_time),
            area=array.tiles * tile_area,
            reads=reads,
            dac_conversions=dac_conversions,
            adc_conversions=adc_conversions,
            multiplications=multiplications,
            trim_reads=array.programmed.trims.reads(min(columns, outputs // groups)),
            verify_reads=array.devices * feedback.VERIFY_READS * array.hardware.error_feedback,
            **energies,
        )


def array_costs(array: Crossbar, x: ArrayLike, units: UnitCosts | None = None) -> Costs:
    """The mean costs of one of the vectors, or images, in ``x``."""
    x = checks.real("x", x)
    meter = CostMeter(array, units)
    meter.add(x)
    return meter.costs(math.prod(x.shape[: -len(array.convolution.kernel) - 1]))
