"""The devices of one array, each with its own steps and bounds, laid out for the pulse kernels."""

import functools

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from crossbar_sim.devices.pulsed import PulsedDevice, symmetry_points
from crossbar_sim.kernels import pulse_block
from crossbar_sim.kernels.layout import records
from crossbar_sim.kernels.pulse_block import BOUNDS, ENERGY, PULSES, STATE, STEPS, WIDTH, Cells, Response
from crossbar_sim.support import checks, seeds, storage

Floats = NDArray[np.float32]

NARROWEST = 1e-3  # the least that a device's bound can be, as a share of the nominal one
LEAK_STEP = 2.0**-12  # leakage is applied in arrears, whenever it amounts to this share of a weight
WRITE_SIGMAS = 4  # no draw of write noise is larger


def padded(columns: int) -> int:
    """``columns``, rounded up to whole blocks."""
    return -(-columns // WIDTH) * WIDTH


def _zeros(shape: tuple[int, ...], dtype: type) -> NDArray:
    """Zeros that start on a cache line, so that no block lies across two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _as_pairs(factors: ArrayLike) -> NDArray[np.uint32]:
    """Factors, (2, ...), as ``pulse_block``'s pairs. Each is rounded by up to 0.4%, and 1 stays exact."""
    up, down = (np.asarray(factors, np.float32).view(np.uint32) + 0x8000) >> 16
    return up << 16 | down


def _from_pairs(pairs: NDArray[np.uint32]) -> Floats:
    return np.array([pairs & 0xFFFF0000, pairs << 16]).view(np.float32)


@functools.cache
def _normal_pool() -> Floats:
    """The sizes of normal deviates at equally spaced quantiles, with a mean square of exactly 1, in a random order."""
    count = 2**pulse_block.POOL_BITS
    sizes = special.ndtri(0.5 + (np.arange(count) + 0.5) / (2 * count))
    order = np.argsort(seeds.stream(0, "pool").random(count))
    return np.resize(sizes[order] / np.sqrt(np.mean(sizes**2)), count + WIDTH).astype(np.float32)


class Population:
    """``shape`` devices drawn around ``device``. Each kind of variation has a random stream of its own."""

    def __init__(self, device: PulsedDevice, shape: tuple[int, int], seed: int) -> None:
        self.device = device
        self.shape = shape
        self.seed = seed
        per_siemens = np.square(device.volts) * device.seconds
        self._joules = float(per_siemens.max() / device.r_on)  # the unit of the field ENERGY
        law = device.law
        # The devices' own slopes are factors on these, so a slope that varies around 0 is taken as one spread.
        slopes = np.where(
            law.slopes, law.slopes, np.multiply(law.slope_spreads, [-1, 1 - 2 * (law.kind == pulse_block.SOFT)])
        )
        self.response = Response(
            kind=law.kind,
            nominal=records(
                pulse_block.DIRECTION,
                step=np.multiply(device.factors, [device.step, -device.step]),
                bound=[device.w_max, device.w_min],
                slope=slopes,
                amplitude=law.amplitudes,
                energy=per_siemens * device.conductance(0) / self._joules,
                energy_slope=per_siemens * device.siemens_per_weight / self._joules,
            ),
            table=law.table,
            pool=_normal_pool(),
            noise=np.float32(device.pulse_noise),
            additive=device.additive_noise,
            write_noise=np.float32(device.write_noise * device.step),
        )
        rows, columns = shape[0], padded(shape[1])
        self.cells = Cells(
            fields=_zeros((rows, columns // WIDTH, pulse_block.FIELDS, WIDTH), np.float32),
            slopes=self._own_or_shared(_as_pairs(self._slope_factors())),
            references=_zeros((1, columns), np.float32),
            weights=_zeros((rows, columns), np.float32),
            changed=np.zeros((rows, columns // WIDTH), np.uint8),
        )
        self._earlier_pulses = np.zeros(shape, np.int64)
        self._earlier_energy = np.zeros(shape)
        self._set(STEPS, _as_pairs(self._step_factors()))
        self._set(BOUNDS, _as_pairs(self._bound_factors()), padding=_as_pairs([[1], [1]]))
        self.references = self._draw_references()
        if device.stuck:
            chance, place = seeds.stream(seed, "stuck").random((2, *shape))
            high, low = self.bounds
            self.hold(chance < device.stuck, np.clip(self.references + device.stuck_range * (2 * place - 1), low, high))

        self.leak_period = max(1, int(LEAK_STEP * (device.lifetime or 0)))  # in mini-batches
        self._leaked = None  # the share of each weight that is lost in so many
        if device.lifetime:
            lifetimes = np.maximum(device.lifetime * (1 + self._scatter("lifetime", device.lifetime_spread)), 1)
            self._leaked = (1 - (1 - 1 / lifetimes) ** self.leak_period).astype(np.float32)

    # Drawing the devices

    def _scatter(self, name: str, spread: float) -> NDArray[np.float64]:
        return spread * seeds.stream(self.seed, name).standard_normal(self.shape) if spread else np.zeros(self.shape)

    def _step_factors(self) -> NDArray[np.float64]:
        device = self.device
        scatter = self._scatter("step", device.step_spread)
        gain = np.exp(scatter) if device.lognormal else 1 + scatter
        skew = self._scatter("asymmetry", device.asymmetry_spread)
        up, down = device.factors
        return np.abs([(gain + skew + (up - 1)) / up, (gain - skew + (down - 1)) / down])

    def _bound_factors(self) -> NDArray[np.float64]:
        device = self.device
        high = np.abs(1 + self._scatter("high", device.w_max_spread))
        low = np.abs(1 + self._scatter("low", device.w_min_spread))
        open_circuit = -float(device.conductance(0)) / device.siemens_per_weight / device.w_min
        return np.maximum([high, np.minimum(low, max(0.995 * open_circuit, 1))], NARROWEST)  # rounding stays within it

    def _slope_factors(self) -> NDArray[np.float64]:
        law, units = self.device.law, self.response.nominal["slope"]
        if not any(law.slope_spreads):
            return np.ones((2, *self.shape))
        sides = zip(("up slope", "down slope"), law.slopes, law.slope_spreads, units, strict=True)
        return np.abs([(slope + self._scatter(name, spread)) / unit for name, slope, spread, unit in sides])

    def _draw_references(self) -> NDArray[np.float64]:
        device, nominal = self.device, self.response.nominal[:, None, None]
        errors = self._scatter("reference", device.reference_spread)
        if device.reference == "zero":
            return errors
        steps = np.abs(nominal["step"]) * _from_pairs(self._get(STEPS, np.uint32))
        slopes = nominal["slope"] * _from_pairs(self.cells.slopes[:, : self.shape[1]])
        return errors + symmetry_points(device.law, steps, self.bounds, slopes, near=device.symmetry_point)

    # The kernels' tables

    def _get(self, field: int, dtype: type = np.float32) -> NDArray:
        """A copy of one of ``pulse_block``'s fields, with an entry for each device."""
        return self.cells.fields.view(dtype)[:, :, field].copy().reshape(self.shape[0], -1)[:, : self.shape[1]]

    def _set(self, field: int, values: NDArray, padding: ArrayLike = 0) -> None:
        whole = np.full(self.cells.weights.shape, padding, values.dtype)
        whole[:, : self.shape[1]] = values
        self.cells.fields.view(values.dtype)[:, :, field] = whole.reshape(self.shape[0], -1, WIDTH)

    def _own_or_shared(self, values: NDArray) -> NDArray:
        """``values`` padded to whole blocks, with a single row if all are alike."""
        rows = 1 if (values == values[0]).all() else len(values)
        table = _zeros((rows, padded(self.shape[1])), values.dtype.type)
        table[:, : self.shape[1]] = values[:rows]
        return table

    @property
    def references(self) -> Floats:
        """The state of each device's reference."""
        return np.broadcast_to(self.cells.references[:, : self.shape[1]], self.shape)

    @references.setter
    def references(self, states: NDArray) -> None:
        self.cells = self.cells._replace(references=self._own_or_shared(states.astype(np.float32)))

    @property
    def states(self) -> Floats:
        return self._get(STATE)

    @property
    def weights(self) -> Floats:
        """The kernels' own matrix of what reads see."""
        return self.cells.weights[:, : self.shape[1]]

    @property
    def bounds(self) -> Floats:
        """(2, ...): the highest state of each device, and the lowest."""
        return self.response.nominal["bound"][:, None, None] * _from_pairs(self._get(BOUNDS, np.uint32))

    @property
    def stuck(self) -> NDArray[np.bool_]:
        return self._get(STEPS, np.uint32) == 0

    @property
    def pulses(self) -> NDArray[np.int64]:
        return self._earlier_pulses + self._get(PULSES, np.uint32)

    @property
    def energy(self) -> NDArray[np.float64]:
        """In joules."""
        return self._earlier_energy + self._get(ENERGY).astype(np.float64) * self._joules

    def carry_totals(self) -> None:
        """Move the kernels' 32-bit counters to 64-bit ones, before they overflow or grow too coarse."""
        self._earlier_pulses, self._earlier_energy = self.pulses, self.energy
        self.cells.fields[:, :, [PULSES, ENERGY]] = 0

    def largest_weight(self) -> float:
        """The largest size that any device's weight can reach."""
        farthest = np.abs([*self.bounds, self.states] - self.references).max()
        return float(farthest + WRITE_SIGMAS * self.response.write_noise)

    # What moves devices, other than pulses

    def hold(self, stuck: NDArray[np.bool_], states: NDArray) -> None:
        """Make the ``stuck`` devices stay at their ``states``."""
        self._set(STEPS, self._get(STEPS, np.uint32) * ~stuck)
        self._set(STATE, np.where(stuck, states, self.states).astype(np.float32))

    def start(self, weights: Floats) -> None:
        """Put each device that can move at its weight, or as near as its bounds allow."""
        high, low = self.bounds
        self._set(STATE, np.where(self.stuck, self.states, np.clip(weights + self.references, low, high)))
        self.show_states()

    def show_states(self) -> None:
        """Work out from the states what reads see, with fresh write noise."""
        noise = (
            np.clip(self._scatter("write noise", 1.0), -WRITE_SIGMAS, WRITE_SIGMAS) if self.device.write_noise else 0
        )
        self.weights[...] = self.states - self.references + self.response.write_noise * noise * ~self.stuck
        self.cells.changed[...] = 255

    def shift(self, moves: NDArray, reference_moves: NDArray | None = None) -> None:
        """Add ``moves`` to the states of the devices that are not stuck, and ``reference_moves`` to the references."""
        before = self.states
        after = (before + moves * ~self.stuck).astype(np.float32)
        self._set(STATE, after)
        exact = not self.device.write_noise and reference_moves is None
        self.weights[...] = after - self.references if exact else self.weights + (after - before)
        if reference_moves is not None:
            self.references = self.references + reference_moves
            self.weights[...] -= reference_moves
        self.cells.changed[...] = 255

    def leak(self, steps: int) -> bool:
        """Apply any leakage that is due after mini-batch number ``steps``, and say whether there was some."""
        if self._leaked is None or steps % self.leak_period:
            return False
        self.shift((self.references - self.states) * self._leaked)
        return True

    # Storage

    def state(self) -> storage.Arrays:
        """Copies of all that can change."""
        return {
            "fields": self.cells.fields.view(np.int32).copy(),
            "slopes": self.cells.slopes.view(np.int32).copy(),
            "references": self.references.copy(),
            "weights": self.weights.copy(),
            "pulses": self._earlier_pulses.copy(),
            "energy": self._earlier_energy.copy(),
        }

    def load(self, state: storage.Arrays) -> None:
        """The inverse of ``state``."""
        for name, own in self.state().items():
            if (state[name].shape, state[name].dtype) != (own.shape, own.dtype):
                raise ValueError(f"its {name} are {state[name].dtype} of shape {state[name].shape}, and do not fit it")
        self.cells.fields.view(np.int32)[...] = state["fields"]
        self.cells.slopes.view(np.int32)[...] = state["slopes"]
        self.references = checks.finite("references", state["references"])
        self.weights[...] = checks.finite("weights", state["weights"])
        self._earlier_pulses = state["pulses"].copy()
        self._earlier_energy = state["energy"].copy()
