"""Reading weights that keep changing, through a hardware's converters and on the read kernel."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels import entries
from crossbar_sim.kernels.threads import launch
from crossbar_sim.learning.population import padded
from crossbar_sim.reading import circuit, path
from crossbar_sim.reading.converters import Adc, Dac, top_code
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.reading.reader import Reader

Floats = NDArray[np.float32]

PARALLEL_ENTRIES = 1 << 14  # below this, waking a thread costs more than it saves
PLAIN = Convolution()


class PairNoise(NamedTuple):
    """The variance of each weight from read to read is ``(gain * weight + offset)^2 + rest`` times ``largest``."""

    gains: Floats
    offsets: Floats
    rests: Floats
    largest: float

    @classmethod
    def of(cls, relative: Floats, references: NDArray, limit: float) -> "PairNoise":
        """From the ``relative`` variances of devices and references, and the references' conductances as weights."""
        own, other = np.broadcast_to(relative, (2, *references.shape))
        largest = float((own * (references + limit) ** 2 + other * references**2).max())
        gains = np.sqrt(own / largest)
        tables = gains, gains * references, other * references**2 / largest
        rows = 1 if all((table == table[0]).all() for table in tables) else len(references)
        gains, offsets, rests = whole = np.zeros((3, rows, padded(references.shape[1])), np.float32)
        whole[..., : references.shape[1]] = [table[:rows] for table in tables]
        return cls(gains, offsets, rests, largest)

    def of_rows(self, rows: NDArray[np.int64]) -> "PairNoise":
        if len(self.gains) == 1:
            return self
        return PairNoise(self.gains[rows], self.offsets[rows], self.rests[rows], self.largest)


class Circuit(NamedTuple):
    """What all ways into one array share."""

    hardware: Hardware
    seed: int
    limit: float  # the largest size of a weight
    noise: PairNoise | None


class Port:
    """One way through an array: inputs from -1 to 1 on its rows or, ``transposed``, on its columns.

    The array is packed once, with every weight at the limit. That fixes the units of the kernel's tables for whatever
    the weights become, so ``write`` has only to store those that have changed.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        shared: Circuit,
        adc_range: float,
        *,
        transposed: bool = False,
        convolution: Convolution = PLAIN,
    ) -> None:
        hardware = shared.hardware.replace(tile=shared.hardware.tile[::-1]) if transposed else shared.hardware
        inputs, outputs = shape[::-1] if transposed else shape
        self.adc_range = adc_range
        self.limit = shared.limit  # the weight that an output of 1 stands for

        dac = Dac(top=top_code(hardware.dac_bits), serial=hardware.bit_serial)
        if (current := path.read_path(hardware, shared.seed).current) and not dac.serial:
            dac = replace(dac, curve=path.tabulated(current, dac.top, hardware.v_read))
        full = np.zeros((2, inputs, outputs), np.float32)
        full[0] = hardware.device.g_on - hardware.device.g_off
        variance = shared.noise.largest / shared.limit**2 if shared.noise else 0.0
        packing = circuit.connect(
            full,
            hardware,
            convolution,
            dac=dac,
            adcs=[Adc(top=top_code(hardware.adc_bits), limit=adc_range / shared.limit)],
            noise=circuit.DeviceNoise(np.array(variance, np.float32)),
        )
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
            self.reader.packed.variances, self._largest_variances, noise.gains, noise.offsets, noise.rests
        )
        parallel = weights.size > PARALLEL_ENTRIES
        launch(entries.rewrite, weights, changed, bit, self._entries, variances, parallel=parallel)
