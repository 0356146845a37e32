"""The reads of an array that learns: forward, transposed and of single rows, with their ADCs' ranges."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels import entries, trains
from crossbar_sim.learning.population import Population
from crossbar_sim.learning.port import PLAIN, Circuit, Converters, Port
from crossbar_sim.learning.read_noise import PairNoise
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
NOISE_SIGMAS = 3  # that a range holds, however small the weights are


class Periphery:
    """Each vector or image is scaled to fill the DAC's range, since gradients have no typical size.

    An ADC's range is the largest sum over one tile that it takes. It follows the weights, unless the hardware's
    ``adc_bound`` fixes it.
    """

    def __init__(self, population: Population, hardware: Hardware, convolution: Convolution) -> None:
        device, limit = population.device, population.largest_weight()
        full_scale = (device.w_max - device.w_min) / 2
        self.population = population
        self.convolution = convolution
        self.fixed_range = hardware.adc_bound and hardware.adc_bound * full_scale
        self.ranges = [self.fixed_range or 0.0] * 2  # forward and transposed
        self.clock = NoiseClock()
        self._changes = RANGE_PERIOD  # since the ranges were looked at
        self._pulses = 0  # likewise
        self._lock = threading.Lock()
        self._noise_seed = seeds.derive(population.seed, "reads")
        self._circuit = Circuit(hardware, population.seed, limit, full_scale, PairNoise.of(population, hardware, limit))
        self._converters = [Converters.of(population.shape, self._circuit, transposed=way) for way in (False, True)]
        self._ports: list[Port | None] = [None, None]
        self._stale = [True, True]
        self._row_ports: dict[int, Port] = {}  # by the row of tiles whose ADCs each has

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
            rows = min(self._converters[way].tile_rows, self.population.shape[way])
            needed = max(largest, self._noise_room(rows), 1e-3 * self._circuit.limit)
            if not needed <= self.ranges[way] <= 2 * needed:
                self.ranges[way] = HEADROOM * needed
        self._changes = self._pulses = 0

    def _noise_room(self, rows: int) -> float:
        """The range that holds the noise of a sum over so many driven rows."""
        shared = self._circuit
        of_devices = rows * shared.noise.largest if shared.noise else 0.0
        return NOISE_SIGMAS * math.sqrt(of_devices + (self._converters[FORWARD].adc.noise * shared.limit) ** 2)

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
                self._converters[way],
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
        """What driving each of ``rows`` alone gave, at a time when it held its line of ``weights``."""
        converters = self._converters[FORWARD]
        if not converters.tiles_differ:
            return self._read_lines(0, rows, weights)
        readings = np.empty((len(rows), self.population.shape[1]), np.float32)
        tiles = rows // converters.tile_rows
        for tile in np.unique(tiles).tolist():
            readings[tiles == tile] = self._read_lines(tile, rows[tiles == tile], weights[tiles == tile])
        return readings

    def _read_lines(self, tile: int, rows: NDArray[np.int64], weights: Floats) -> Floats:
        """The lines are stored as the rows of a small array of their own, so that many are read in one call."""
        shared, columns = self._circuit, self.population.shape[1]
        at_once = min(ROWS_AT_ONCE, shared.hardware.tile[0])
        if tile not in self._row_ports:
            adc_range = self.fixed_range or max(shared.limit, self._noise_room(1))
            self._row_ports[tile] = Port((at_once, columns), shared, self._converters[FORWARD].of_tile(tile), adc_range)
        port = self._row_ports[tile]
        readings = np.empty((len(rows), columns), np.float32)
        for first in range(0, len(rows), at_once):
            part = slice(first, first + at_once)
            count = len(rows[part])
            changed = np.ones((count, self.population.cells.changed.shape[1]), np.uint8)
            port.write(weights[part], changed, 1, shared.noise and shared.noise.of_rows(rows[part]))
            reads = Reads(self._noise_seed, self.clock.claim(count))
            one_hot = np.eye(count, at_once, dtype=np.float32)
            np.multiply(port.reader(one_hot, reads), shared.limit, out=readings[part])
        return readings
