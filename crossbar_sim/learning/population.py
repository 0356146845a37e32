"""The devices of one array, each with its own steps and bounds, laid out for the pulse kernels."""

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.devices.pulsed import PulsedDevice, symmetry_points
from crossbar_sim.devices.steps import Bounds
from crossbar_sim.kernels import pulse_block, pulses
from crossbar_sim.kernels.pulse_block import HIGH, LOW, REFERENCE, STATE, WIDTH, Cells, Response
from crossbar_sim.support import seeds

Floats = NDArray[np.float32]

NARROWEST = 1e-3  # the least that a device's bound can be, as a share of the nominal one
LEAK_STEP = 2.0**-12  # leakage is applied in arrears, whenever it amounts to this share of a weight
WRITE_SIGMAS = 5  # of write noise, that reads have room for beyond the bounds


def padded(columns: int) -> int:
    """``columns``, rounded up to whole blocks."""
    return -(-columns // WIDTH) * WIDTH


def _zeros(shape: tuple[int, ...], dtype: type) -> NDArray:
    """Zeros that start on a cache line, so that no block lies across two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Population:
    """``shape`` devices drawn around ``device``. Each kind of variation has a random stream of its own."""

    def __init__(self, device: PulsedDevice, shape: tuple[int, int], seed: int) -> None:
        self.device = device
        self.shape = shape
        self.seed = seed
        rows, columns = shape[0], padded(shape[1])
        self.cells = Cells(
            fields=_zeros((rows, columns // WIDTH, pulse_block.FIELDS, WIDTH), np.float32),
            weights=_zeros((rows, columns), np.float32),
            pulses=_zeros((rows, columns), np.int64),
            energy=_zeros((rows, columns), np.float64),
            changed=np.zeros((rows, columns // WIDTH), np.uint8),
        )
        bounds = self._bounds()
        steps = self._steps()
        law = device.shape.law(bounds, seeds.stream(seed, "shape"))
        reference = self._scatter("reference", device.reference_spread)
        if device.reference == "symmetry-point":
            reference = reference + symmetry_points(law, steps, bounds.low, bounds.high, near=device.symmetry_point)
        self[pulse_block.UP] = steps[0]
        self[pulse_block.DOWN] = -steps[1]
        self[pulse_block.UP_SLOPE] = law.slopes[0]
        self[pulse_block.DOWN_SLOPE] = law.slopes[1]
        self[LOW] = bounds.low
        self[HIGH] = bounds.high
        self[REFERENCE] = reference
        if device.stuck:
            draws = seeds.stream(seed, "stuck").random((2, *shape))
            held = np.clip(reference + device.stuck_range * (2 * draws[1] - 1), bounds.low, bounds.high)
            self.hold(draws[0] < device.stuck, held)

        per_siemens = np.square(device.volts) * device.seconds
        self.joules = float(per_siemens.max() / device.r_on)  # the unit of ``cells.energy``
        self.response = Response(
            kind=law.kind,
            amplitudes=np.array(law.amplitudes, np.float32),
            table=law.table,
            noise=np.float32(device.pulse_noise),
            additive=device.additive_noise,
            write_noise=np.float32(device.write_noise * device.step),
            write_key=np.uint32(seeds.derive(seed, "write noise") % 2**32),
            pulse_energy=(per_siemens * device.conductance(0) / self.joules).astype(np.float32),
            energy_slope=(per_siemens * device.siemens_per_weight / self.joules).astype(np.float32),
        )
        self.leak_period = max(1, int(LEAK_STEP * (device.lifetime or 0)))  # in mini-batches
        self._kept = None  # the share of each weight that so many mini-batches leave
        if device.lifetime:
            lifetimes = np.maximum(device.lifetime * (1 + self._scatter("lifetime", device.lifetime_spread)), 1)
            self._kept = ((1 - 1 / lifetimes) ** self.leak_period).astype(np.float32)

    def _scatter(self, name: str, spread: float) -> NDArray[np.float64]:
        return spread * seeds.stream(self.seed, name).standard_normal(self.shape) if spread else np.zeros(self.shape)

    def _bounds(self) -> Bounds:
        device = self.device
        low, high = (
            nominal * np.maximum(np.abs(1 + self._scatter(name, spread)), NARROWEST)
            for name, nominal, spread in (
                ("low", device.w_min, device.w_min_spread),
                ("high", device.w_max, device.w_max_spread),
            )
        )
        open_circuit = -device.conductance(0) / device.siemens_per_weight
        return Bounds(np.maximum(low, open_circuit), high, device.w_min, device.w_max)

    def _steps(self) -> NDArray[np.float64]:
        device = self.device
        scatter = self._scatter("step", device.step_spread)
        gain = np.exp(scatter) if device.lognormal else 1 + scatter
        skew = self._scatter("asymmetry", device.asymmetry_spread)
        up, down = device.factors
        return device.step * np.abs([gain + skew + (up - 1), gain - skew + (down - 1)])

    def __getitem__(self, field: int) -> Floats:
        """A copy of one of ``pulse_block``'s fields, with an entry for each device."""
        return self.cells.fields[:, :, field].copy().reshape(self.shape[0], -1)[:, : self.shape[1]]

    def __setitem__(self, field: int, values: NDArray) -> None:
        whole = np.zeros(self.cells.weights.shape, np.float32)
        whole[:, : self.shape[1]] = values
        self.cells.fields[:, :, field] = whole.reshape(self.shape[0], -1, WIDTH)

    def hold(self, stuck: NDArray[np.bool_], states: NDArray) -> None:
        """Make the ``stuck`` devices stay at their ``states``."""
        for bound in LOW, HIGH:
            self[bound] = np.where(stuck, states, self[bound])

    def place(self, states: NDArray) -> None:
        """Put each device at its state, or as near as its bounds allow, without any pulse."""
        self[STATE] = np.clip(states, self[LOW], self[HIGH])
        pulses.refresh(self.response, self.cells)

    def leak(self, steps: int) -> None:
        """Apply the leakage that is due after mini-batch number ``steps``."""
        if self._kept is not None and steps % self.leak_period == 0:
            reference = self[REFERENCE]
            self.place(reference + (self[STATE] - reference) * self._kept)

    def largest_weight(self) -> float:
        """The largest size that any device's weight can reach."""
        reference = self[REFERENCE]
        farthest = max(np.abs(self[bound] - reference).max() for bound in (LOW, HIGH))
        return max(float(farthest + WRITE_SIGMAS * self.response.write_noise), self.device.step)
