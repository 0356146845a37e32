"""The reads of an array that learns: forward, transposed and of single rows, with their ADCs' ranges."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels import entries, trains
from crossbar_sim.learning import chip
from crossbar_sim.learning.population import Population
from crossbar_sim.learning.port import PLAIN, Circuit, PairNoise, Port
from crossbar_sim.reading.clock import NoiseClock
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.reader import Reads
from crossbar_sim.support import checks, seeds

Floats = NDArray[np.float32]

FORWARD, TRANSPOSED = range(2)
HEADROOM = 1.25  # of a new ADC range, over the largest sum that the weights could give
RANGE_PERIOD = 32  # changes of a large array's weights after which its ranges are looked at again, at the latest
SMALL = 1 << 12  # devices in an array whose ranges are looked at after every change
ROWS_AT_ONCE = 128


class Periphery:
    """Each vector or image is scaled to fill the DAC's range, since gradients have no typical size.

    Parameters
    ----------
    adc_range
        The largest sum over one tile that an ADC takes, for inputs of at most 1. With None, it follows the weights.
    """

    def __init__(
        self, population: Population, hardware: Hardware, convolution: Convolution, adc_range: float | None
    ) -> None:
        self.population = population
        self.convolution = convolution
        self.fixed_range = adc_range
        self.ranges = [adc_range or 0.0] * 2  # forward and transposed
        self.clock = NoiseClock()
        self._changes = RANGE_PERIOD  # since the ranges were looked at
        self._pulses = 0  # likewise
        self._lock = threading.Lock()
        self._noise_seed = seeds.derive(population.seed, "reads")
        self._ports: list[Port | None] = [None, None]
        self._stale = [True, True]
        self._row_port: Port | None = None

        device, limit = population.device, population.largest_weight()
        references = np.maximum(device.conductance(population.references), 0)
        relative = chip.affected(
            np.array([references, references]), Stage.READ, hardware, population.seed
        ).read_variance
        noise = PairNoise.of(relative, references / device.siemens_per_weight, limit) if np.any(relative) else None
        self._circuit = Circuit(hardware, population.seed, limit, noise)

    def note_change(self, pulses: int) -> None:
        """Some weights have changed, and the next read each way must store them first."""
        self._stale = [True, True]
        self._changes += 1
        self._pulses += pulses

    def _ranges_are_due(self) -> bool:
        """Whether it is time to look at the ranges, or the pulses could have used up a mean column's headroom."""
        rows, columns = self.population.shape
        if self.fixed_range or not self._changes:
            return False
        tile_columns = columns * -(-rows // self._circuit.hardware.tile[0])
        travel = self._pulses * self.population.device.step / tile_columns
        return (
            rows * columns <= SMALL or self._changes >= RANGE_PERIOD or travel > (HEADROOM - 1) * self.ranges[FORWARD]
        )

    def _follow_weights(self) -> None:
        """Change any range that the weights could now exceed, or that is over twice what they need."""
        sums = entries.largest_sums(self.population.cells.weights, *self._circuit.hardware.tile)
        for way, largest in enumerate(sums):
            needed = max(largest, 1e-3 * self._circuit.limit)
            if not needed <= self.ranges[way] <= 2 * needed:
                self.ranges[way] = HEADROOM * needed
        self._changes = self._pulses = 0

    def state(self) -> NDArray[np.float64]:
        """All that reads depend on, besides the weights."""
        return np.array([*self.ranges, self.clock.reads, self._changes, self._pulses], np.float64)

    def load(self, state: NDArray[np.float64]) -> None:
        """The inverse of ``state``."""
        self.ranges = state[:2].tolist()
        self.clock.reads, self._changes, self._pulses = map(int, state[2:])

    def _port(self, way: int) -> Port:
        if self._ranges_are_due():
            self._follow_weights()
        cells = self.population.cells
        port = self._ports[way]
        bit = 1 << way
        if port is None or port.adc_range != self.ranges[way]:
            port = self._ports[way] = Port(
                self.population.shape,
                self._circuit,
                self.ranges[way],
                transposed=way == TRANSPOSED,
                convolution=PLAIN if way == TRANSPOSED else self.convolution,
            )
            np.bitwise_or(cells.changed, bit, out=cells.changed)
            self._stale[way] = True
        if self._stale[way]:
            port.write(cells.weights, cells.changed, bit, self._circuit.noise)
            self._stale[way] = False
        return port

    def read(self, x: Floats, way: int, gain: float) -> Floats:
        """``gain`` times the product of ``x`` and the weights. ``x`` must be contiguous."""
        with self._lock:  # several threads may score one network
            port = self._port(way)
        reader = port.reader
        batch, size = reader.convolution.split(x.shape, reader.channels)
        count = math.prod(batch)
        scaled, sizes = trains.normalised(x.reshape(count, math.prod(size) * reader.channels))
        reads = Reads(self._noise_seed, self.clock.claim(reader.count(x.shape) if size else count))
        try:
            y = reader(scaled.reshape(x.shape), reads)
        except ValueError:
            checks.finite("the input", x, np.float32)  # scaling has spread any NaN over its whole vector
            raise
        if count:
            trains.rescale(y.reshape(count, -1), sizes, gain * port.limit)
        return y

    def read_rows(self, rows: NDArray[np.int64], weights: Floats) -> Floats:
        """What driving each of ``rows`` alone gave, at a time when it held its line of ``weights``.

        The lines are stored as the rows of a small array of their own, so that many are read in one call.
        """
        shared, columns = self._circuit, self.population.shape[1]
        at_once = min(ROWS_AT_ONCE, shared.hardware.tile[0])
        if self._row_port is None:
            self._row_port = Port((at_once, columns), shared, self.fixed_range or shared.limit)
        readings = np.empty((len(rows), columns), np.float32)
        for first in range(0, len(rows), at_once):
            part = slice(first, first + at_once)
            count = len(rows[part])
            changed = np.ones((count, self.population.cells.changed.shape[1]), np.uint8)
            self._row_port.write(weights[part], changed, 1, shared.noise and shared.noise.of_rows(rows[part]))
            reads = Reads(self._noise_seed, self.clock.claim(count))
            one_hot = np.eye(count, at_once, dtype=np.float32)
            np.multiply(self._row_port.reader(one_hot, reads), shared.limit, out=readings[part])
        return readings
