"""Reading weights that keep changing, through a hardware's converters and on the read kernel."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels import entries
from crossbar_sim.kernels.threads import launch
from crossbar_sim.learning.read_noise import PairNoise
from crossbar_sim.reading import path
from crossbar_sim.reading.converters import Adc, Dac, top_code
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.packing import Packing, Term
from crossbar_sim.reading.reader import Reader
from crossbar_sim.support import seeds

Floats = NDArray[np.float32]

PARALLEL_ENTRIES = 1 << 14  # below this, waking a thread costs more than it saves
PLAIN = Convolution()


class Circuit(NamedTuple):
    """What all ways into one array share."""

    hardware: Hardware
    seed: int
    limit: float  # the largest size of a weight
    full_scale: float  # the weight that the hardware's ``adc_bound`` and output noise count in
    noise: PairNoise | None


class Converters(NamedTuple):
    """The drivers and ADCs of one way through an array, with the errors that the hardware's effects give them."""

    dac: Dac
    adc: Adc  # in units of the circuit's ``limit``, and still without a range
    tile_rows: int

    @classmethod
    def of(cls, shape: tuple[int, int], shared: Circuit, *, transposed: bool) -> "Converters":
        """Each way has ADCs of its own. The devices, and so their I-V curve, are the same."""
        hardware = shared.hardware
        inputs, outputs = shape[::-1] if transposed else shape
        tile_rows = hardware.tile[transposed]
        seed = seeds.derive(shared.seed, "transposed") if transposed else shared.seed
        errors = path.read_path(hardware, seed, adcs=(1, -(-inputs // tile_rows), outputs))
        errors.current = path.read_path(hardware, shared.seed).current
        dac = Dac(top=top_code(hardware.dac_bits), serial=hardware.bit_serial)
        dac = path.dac_with_errors(dac, errors, hardware.v_read)
        adc = path.adc_with_errors(Adc(top=top_code(hardware.adc_bits)), 0, errors, dac)
        return cls(dac, replace(adc, noise=adc.noise * shared.full_scale / shared.limit), tile_rows)

    @property
    def tiles_differ(self) -> bool:
        """Whether each ADC has errors of its own."""
        return self.adc.gains is not None or self.adc.offsets is not None

    def of_tile(self, tile: int) -> "Converters":
        """Those of an array that has only this row of tiles."""
        gains, offsets = (None if table is None else table[[tile]] for table in (self.adc.gains, self.adc.offsets))
        return self._replace(adc=replace(self.adc, gains=gains, offsets=offsets))


class Port:
    """One way through an array: inputs from -1 to 1 on its rows or, ``transposed``, on its columns.

    The array is packed once, with every weight at the limit. That fixes the units of the kernel's tables for whatever
    the weights become, so ``write`` has only to store those that have changed.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        shared: Circuit,
        converters: Converters,
        adc_range: float,
        *,
        transposed: bool = False,
        convolution: Convolution = PLAIN,
    ) -> None:
        self.adc_range = adc_range
        self.limit = shared.limit  # the weight that an output of 1 stands for

        full = np.ones(shape[::-1] if transposed else shape, np.float32)
        term = Term(
            matrix=full,
            adc=replace(converters.adc, limit=adc_range / shared.limit),
            variances=full * np.float32(shared.noise.largest / shared.limit**2) if shared.noise else None,
        )
        packing = Packing([term], convolution, tile_rows=converters.tile_rows, dac=converters.dac)
        self.reader = Reader(packing)

        packed = self.reader.packed
        self._entries = entries.Entries(
            packed=packed.weights,
            rows=packing.plan.rows,
            vectors=packing.plan.vectors,
            transposed=transposed,
            limit=np.float32(shared.limit),
            per_weight=np.float32(float(packed.weights.max()) / shared.limit),
        )
        self._largest_variances = packed.variances.copy()

    def write(self, weights: Floats, changed: NDArray[np.uint8], bit: int, noise: PairNoise | None) -> None:
        """Store the blocks of ``weights`` that have ``bit`` set in ``changed``, and clear it."""
        variances = noise and entries.Variances(
            self.reader.packed.variances, self._largest_variances, *noise.coefficients
        )
        parallel = weights.size > PARALLEL_ENTRIES
        launch(entries.rewrite, weights, changed, bit, self._entries, variances, parallel=parallel)
