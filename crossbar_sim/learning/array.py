"""One array that learns: its conductances are its state, and only pulses change them."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crossbar_sim import pickles
from crossbar_sim.devices.pulsed import PulsedDevice
from crossbar_sim.effects import Stage
from crossbar_sim.hardware import Hardware
from crossbar_sim.kernels import pulses, trains
from crossbar_sim.kernels.pulse_block import SLOTS, WIDTH
from crossbar_sim.kernels.threads import launch
from crossbar_sim.learning import chip
from crossbar_sim.learning.periphery import FORWARD, TRANSPOSED, Periphery
from crossbar_sim.learning.population import Population, padded
from crossbar_sim.programming.product import Product
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.support import checks, seeds, storage

Floats = NDArray[np.float32]

MOST_PULSES = 100_000  # that one device can be sent at once
PARALLEL_LINES = 1 << 12  # rows and columns, over all samples. Below this, waking a thread costs more than it saves
CARRY_AFTER = 1 << 14  # updates of one device, at most, before its counters are carried to 64 bits
_AGEING = "fields", "references", "weights", "gain"  # the parts of the state that ageing changes
TRAIN_BYTES = 1 << 26  # of trains that are held at a time, where samples need several each


class _Limit(NamedTuple):
    """The most pulses for a device from one sample, and what is done with a sample that needs more."""

    slots: int
    saturate: bool


@dataclass
class _Counts:
    """How far an array has got."""

    draws: int = 0  # kernel calls that drew random numbers
    steps: int = 0  # mini-batches
    samples: int = 0
    uncarried: int = 0  # the most updates that a device has had since its counters were carried
    clipped: int = 0  # samples whose update needed more slots than it had


class PulsedArray:
    """A matrix of devices that pulses move, each read against a fixed reference.

    Parameters
    ----------
    weights
        (inputs, outputs). Each device starts there, or as near as its bounds allow.
    device
        The nominal device.
    hardware
        The converters, tiles, read noise and ageing. By default ``Hardware()``.
    seed
        Fixes the devices, the pulse trains and the noise.
    convolution
        Makes forward reads slide over channels-last images. Updates and transposed reads still take vectors.

    Examples
    --------
    >>> array = PulsedArray([[0.0]], PulsedDevice(step=0.01), Hardware.ideal())
    >>> array.update([[1.0]], [[-0.5]], lr=0.1)
    >>> array.pulses.item(), round(array([2.0]).item(), 4)
    (5, 0.1)
    """

    def __init__(
        self,
        weights: ArrayLike,
        device: PulsedDevice,
        hardware: Hardware | None = None,
        *,
        seed: int = 0,
        convolution: Convolution | None = None,
    ) -> None:
        product = Product.of(weights, None, convolution)
        if product.convolution.groups != 1:
            raise ValueError(f"groups = {product.convolution.groups}, but each group needs an array of its own")
        self.hardware = chip.around(device, hardware)
        self.device = device
        self.shape = product.shape
        self.convolution = product.convolution
        self.nominal_step = device.nominal_step
        self._train_seed = seeds.derive(seed, "pulses")
        self.seed = int(seed)
        self._counts = _Counts()
        self._gain = 1.0  # by which digital logic makes up for drift
        self._fresh: storage.Arrays = {}  # what ageing has changed, as it was before

        self._population = population = Population(device, self.shape, seed)
        if self.hardware.effects_at(Stage.FAULTS):
            stuck = chip.affected(np.zeros((2, *self.shape)), Stage.FAULTS, self.hardware, seed).stuck
            own, reference = np.broadcast_to(stuck, (2, *self.shape))
            population.hold(own != 0, np.where(own > 0, device.w_max, device.w_min))
            ends = np.where(reference > 0, device.w_max, device.w_min)
            population.references = np.where(reference, ends, population.references)
        population.start(product.weights)
        self._connect()

    def _connect(self) -> None:
        self._periphery = Periphery(self._population, self.hardware, self.convolution)

    def sibling(self, name: str, device: PulsedDevice | None = None) -> "PulsedArray":
        """Another array of this shape and hardware, at zero weights. ``name`` gives it draws of its own."""
        return PulsedArray(
            np.zeros(self.shape, np.float32),
            device or self.device,
            self.hardware,
            seed=seeds.derive(self.seed, "sibling", name),
            convolution=self.convolution,
        )

    # Reading

    def __call__(self, x: ArrayLike) -> Floats:
        """``x @ weights`` for ``x`` of (..., inputs), through the converters and noise."""
        return self._periphery.read(_floats("the input", x), FORWARD, self._gain)

    def transposed(self, d: ArrayLike) -> Floats:
        """``d @ weights.T`` for ``d`` of (..., outputs), through the converters and noise."""
        return self._periphery.read(_floats("the input", d), TRANSPOSED, self._gain)

    def read_rows(self, rows: ArrayLike) -> Floats:
        """The weights of each of ``rows``, read by driving that row alone."""
        chosen = self._rows(rows)
        return self._periphery.read_rows(chosen, self._population.cells.weights[chosen])

    # Pulses

    def update(self, x: ArrayLike, d: ArrayLike, lr: float, *, slots: int = SLOTS, saturate: bool = False) -> None:
        """Change the weights by ``-lr * x.T @ d`` on average, with stochastic pulse trains, sample by sample.

        ``x`` is (samples, inputs) and ``d`` is (samples, outputs). A sample sends a device at most ``slots`` pulses. If
        it needs more, ``clipped`` counts it, and its whole update is scaled down; or, with ``saturate``, only the
        entries of ``d`` that are too large.
        """
        x, d = self.samples(x, d, lr)
        self._update(x, d, lr, _Limit(slots, bool(saturate)), np.full(len(x), -1))

    def update_and_read(
        self, x: ArrayLike, d: ArrayLike, lr: float, rows: ArrayLike, *, slots: int = SLOTS, saturate: bool = False
    ) -> Floats:
        """``update``, with ``read_rows`` of ``rows[i]`` just after sample i, or of none where that is -1."""
        x, d = self.samples(x, d, lr)
        watched = self._rows(rows, lowest=-1)
        if len(watched) != len(x):
            raise ValueError(f"rows must have an entry for each of the {len(x)} samples, got {len(watched)}")
        seen = self._update(x, d, lr, _Limit(slots, bool(saturate)), watched)
        read = watched >= 0
        return self._periphery.read_rows(*((watched, seen) if read.all() else (watched[read], seen[read])))

    def pulse(self, counts: ArrayLike, rows: ArrayLike | None = None) -> None:
        """Send each device a whole number of pulses: up if it is positive, and down if negative.

        ``counts`` is shaped like the weights, or has a line for each of ``rows``.
        """
        chosen = np.arange(self.shape[0]) if rows is None else self._rows(rows)
        given = checks.finite("counts", counts)
        if given.shape != (len(chosen), self.shape[1]):
            raise ValueError(f"counts must have shape {(len(chosen), self.shape[1])}, got {given.shape}")
        if (np.abs(given) > MOST_PULSES).any() or (given != np.rint(given)).any():
            raise ValueError(f"counts must be whole numbers from -{MOST_PULSES:,} to {MOST_PULSES:,}")
        lines = self.blank_counts(len(chosen))
        lines[:, : self.shape[1]] = given
        self.send(lines, chosen)

    def blank_counts(self, lines: int) -> NDArray[np.int32]:
        """Zeros for this package's rules to fill, and to ``send``."""
        return np.zeros((lines, padded(self.shape[1])), np.int32)

    def send(self, counts: NDArray[np.int32], rows: NDArray[np.int64]) -> None:
        """``pulse`` without its checks, for this package's rules."""
        population = self._population
        parallel = counts.size > WIDTH * PARALLEL_LINES
        sent = launch(pulses.send, population.response, population.cells, rows, counts, self._draw(), parallel=parallel)
        self._pulsed(sent, updates=-(-len(rows) // self.shape[0]))

    def end_step(self) -> None:
        """End a mini-batch, which is the time in which leakage is counted."""
        self._counts.steps += 1
        if self._population.leak(self._counts.steps):
            self._periphery.note_change(0)

    def samples(self, x: ArrayLike, d: ArrayLike, lr: float) -> tuple[Floats, Floats]:
        """``x`` and ``d`` as contiguous float32 matrices. It refuses what does not fit this array."""
        x, d = _floats("x", x), _floats("d", d)
        if x.ndim != 2:
            x, d = np.atleast_2d(x, d)
        if x.shape != (len(x), self.shape[0]) or d.shape != (len(x), self.shape[1]):
            raise ValueError(
                f"x must have shape (samples, {self.shape[0]}) and d (samples, {self.shape[1]}), "
                f"got {x.shape} and {d.shape}"
            )
        if not 0 <= lr < math.inf:
            raise ValueError(f"lr must be finite and at least 0, got {lr}")
        return x, d

    def _rows(self, rows: ArrayLike, lowest: int = 0) -> NDArray[np.int64]:
        chosen = np.asarray(rows).ravel()
        if chosen.size and (chosen.dtype.kind not in "iu" or chosen.min() < lowest or chosen.max() >= self.shape[0]):
            raise ValueError(f"rows must be whole numbers from {lowest} to {self.shape[0] - 1}, got {rows!r}")
        return chosen.astype(np.int64)

    def _draw(self) -> int:
        """A seed that no other call has."""
        self._counts.draws += 1
        return (self._train_seed + self._counts.draws * 0x2545F4914F6CDD1D) % 2**63

    def _update(self, x: Floats, d: Floats, lr: float, limit: _Limit, watched: NDArray[np.int64]) -> Floats:
        """Apply the update, and return each watched row's weights as they were just after its sample."""
        slots = limit.slots
        if not (isinstance(slots, int) and 1 <= slots <= MOST_PULSES):
            raise ValueError(f"slots must be a whole number from 1 to {MOST_PULSES:,}, got {slots!r}")
        gain = float(lr) / self.nominal_step
        if not len(x) or (slots <= SLOTS and len(x) <= 4 * CARRY_AFTER):
            seen, clipped = self._apply_trains(x, d, gain, limit, watched)
        else:
            seen, clipped = self._apply_in_parts(x, d, gain, limit, watched)
        self._counts.samples += len(x)
        self._counts.clipped += clipped
        return seen

    def _apply_trains(
        self, x: Floats, d: Floats, gain: float, limit: _Limit, watched: NDArray[np.int64]
    ) -> tuple[Floats, int]:
        arguments = self._population.response, self._population.cells, x, d, gain, *limit, self._draw(), watched
        clipped, sent, seen = launch(pulses.update, *arguments, parallel=x.size + d.size > PARALLEL_LINES)
        if clipped >= trains.NOT_FINITE:
            self._counts.draws -= 1
            refuse_non_finite(x, d)
        self._pulsed(sent, updates=len(x))
        return seen, clipped

    def _apply_in_parts(
        self, x: Floats, d: Floats, gain: float, limit: _Limit, watched: NDArray[np.int64]
    ) -> tuple[Floats, int]:
        """The kernel's trains have ``SLOTS`` slots, so a longer one is sent as several; and a few samples at a time."""
        refuse_non_finite(x, d)
        slots, per_gradient = limit.slots, gain * trains.peaks(x).astype(np.float64)
        wanted = per_gradient * trains.peaks(d)
        parts = np.ceil(np.clip(wanted, 1, slots) / SLOTS).astype(np.int64)
        if limit.saturate:
            largest = slots / np.maximum(per_gradient, 1e-30)[:, None]
            d = (np.clip(d, -largest, largest) / parts[:, None]).astype(np.float32)
        else:
            d = (d * (slots / np.maximum(wanted, slots) / parts)[:, None]).astype(np.float32)
        each_part = limit._replace(slots=min(slots, SLOTS))
        seen = []
        at_once = max(1, min(TRAIN_BYTES // (4 * sum(self.shape)), CARRY_AFTER) // int(parts.max()))
        for first in range(0, len(x), at_once):
            samples = np.arange(first, min(first + at_once, len(x)))
            each, lasts = np.repeat(samples, parts[samples]), np.cumsum(parts[samples]) - 1
            rows = np.full(len(each), -1)
            rows[lasts] = watched[samples]
            seen.append(self._apply_trains(x[each], d[each], gain, each_part, rows)[0][lasts])
        return np.concatenate(seen), int(np.count_nonzero(wanted > slots))

    def _pulsed(self, count: int, *, updates: int) -> None:
        """Take note of ``count`` pulses, which came in at most so many ``updates`` of each device."""
        self._counts.uncarried += updates
        if self._counts.uncarried >= CARRY_AFTER:
            self._population.carry_totals()
            self._counts.uncarried = 0
        if count:
            self._fresh = {}
            self._periphery.note_change(count)

    # What it holds

    @property
    def weights(self) -> Floats:
        """(inputs, outputs): what reads multiply by, apart from their converters and noise."""
        return self.live_weights * np.float32(self._gain)

    @property
    def live_weights(self) -> Floats:
        """The kernels' own matrix, for this package's layers. It changes with every pulse, and lacks ``gain``."""
        return self._population.weights

    def restore_live_weights(self) -> None:
        """Undo whatever has been written to ``live_weights``."""
        self._population.show_states()
        self._periphery.note_change(0)

    @property
    def gain(self) -> float:
        """The digital factor that makes up for an aged array's drift."""
        return self._gain

    @property
    def conductances(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The devices and their references, in siemens, each shaped like ``weights``."""
        reference = self._population.references
        own, other = (np.maximum(self.device.conductance(one), 0) for one in (self.live_weights + reference, reference))
        return own, other

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and the highest weight of each device, apart from its write noise."""
        population = self._population
        high, low = np.where(population.stuck, population.states, population.bounds) - population.references
        return low, high

    @property
    def stuck(self) -> NDArray[np.bool_]:
        """Which devices never move."""
        return self._population.stuck

    @property
    def pulses(self) -> NDArray[np.int64]:
        """The pulses that each device has taken."""
        return self._population.pulses

    @property
    def energy(self) -> NDArray[np.float64]:
        """The joules that those pulses have spent in each device: V^2 G t, at its conductance at the time."""
        return self._population.energy

    @property
    def clipped(self) -> float:
        """The share of samples whose update fell short, since it needed more slots than it had."""
        return self._counts.clipped / max(self._counts.samples, 1)

    def __repr__(self) -> str:
        return f"PulsedArray({self.shape[0]}x{self.shape[1]}, seed={self.seed})"

    # Ageing

    def aged(self, seconds: float) -> Self:
        """The same array, ``seconds`` after its last pulse. The hardware's ageing acts on devices and references."""
        hardware = self.hardware.replace(age=seconds)
        state = self.state() | self._fresh
        twin = self.from_state(state)
        before = np.array(twin.conductances, np.float32)
        devices = chip.affected(before, Stage.AGE, hardware, self.seed)
        twin._population.shift(*(devices.conductance - before) / self.device.siemens_per_weight)
        if hardware.compensates_drift:  # from the current that all devices pass, as the chip would measure it
            twin._gain *= float(before.sum(dtype=np.float64) / np.sum(twin.conductances))
        else:
            twin._gain *= devices.gain
        twin._fresh = {name: state[name] for name in _AGEING}
        twin._connect()
        twin._periphery.clock.reads = self._periphery.clock.reads
        return twin

    # Storage

    def state(self) -> storage.Arrays:
        """The whole array, as copies in NumPy arrays."""
        description = {
            "device": self.device.to_table(),
            "hardware": self.hardware.to_table(),
            "convolution": self.convolution.to_table(),
            "seed": self.seed,
        }
        return {
            "description": storage.describe("pulsed array", description),
            **self._population.state(),
            "counts": np.array(astuple(self._counts)),
            "periphery": self._periphery.state(),
            "gain": np.array(self._gain),
        } | {f"fresh_{name}": array.copy() for name, array in self._fresh.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, NDArray]) -> Self:
        """The inverse of ``state``. It goes on just as that array would have."""
        with storage.description("pulsed array", state) as fields:
            array = cls(
                state["weights"],
                PulsedDevice.from_table(fields["device"]),
                Hardware.from_table(fields["hardware"]),
                seed=fields["seed"],
                convolution=Convolution.from_table(fields["convolution"]),
            )
            array._population.load(dict(state))
            array._counts = _Counts(*state["counts"].tolist())
            array._gain = state["gain"].item()
            array._fresh = {name: state[f"fresh_{name}"].copy() for name in _AGEING if f"fresh_{name}" in state}
            array._connect()
            array._periphery.load(state["periphery"])
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.restore, ("pulsed array", self.state())


def refuse_non_finite(x: Floats, d: Floats) -> None:
    """Raise if an update's samples hold NaN or infinity."""
    checks.finite("the input", x, np.float32)
    checks.finite("the gradient", d, np.float32)


def _floats(name: str, values: ArrayLike) -> Floats:
    """``values`` as the one kind of array that the kernels are compiled for."""
    if type(values) is np.ndarray and values.dtype == np.float32 and values.flags.carray:
        return values
    with np.errstate(over="ignore"):
        return checks.real(name, values).astype(np.float32, order="C")
