"""What an effect is, and what it acts on."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from crossbar_sim.kernels import noise
from crossbar_sim.support import kinds, seeds
from crossbar_sim.support.settings import Part


class Stage(IntEnum):
    """When an effect acts, and which fields of ``Devices`` or of ``ReadPath`` it should change."""

    WINDOW = 1
    """``r_on`` and ``r_off``."""
    FAULTS = 2
    """``stuck``. A stuck device holds its nominal G_on or G_off through all that follows."""
    LEVELS = 3
    """``conductance``, which still holds the targets."""
    WRITE = 4
    """``conductance``, just written. It is then clipped to each device's own window."""
    AGE = 5
    """``conductance``, after ``age`` seconds; and ``gain``."""
    READ = 6
    """``read_variance``; or ``trap_depth``, together with ``ReadPath.dwell``."""
    WIRES = 7
    """``conductance`` alone, which becomes the current into each column for one volt on each row.

    This stage describes the circuit and not the devices, so it acts on a copy of the conductances.
    """
    CURVE = 8
    """``ReadPath.current``. The devices are not touched."""
    CONVERT = 9
    """The fields of ``ReadPath`` for drivers and ADCs. The devices are not touched."""


class Nominal(Protocol):
    """The window of the nominal device: its ends in ohms, and in siemens."""

    @property
    def r_on(self) -> float: ...
    @property
    def r_off(self) -> float: ...
    @property
    def g_on(self) -> float: ...
    @property
    def g_off(self) -> float: ...


@dataclass(kw_only=True)
class Devices:
    """The devices of one array while it is programmed.

    Arrays are (planes, inputs, outputs). Each plane has physical tiles of its own: by default there are two, the
    positive devices and then the negative. A field that is the same for all devices may be a 0-d array, but a user's
    effect always gets the fields of its own stage at full size.
    """

    nominal: Nominal
    age: float  # s
    conductance: NDArray[np.float32]  # S
    r_on: NDArray[np.float64]  # ohms
    r_off: NDArray[np.float64]
    stuck: NDArray[np.int8]  # +1 at G_on, -1 at G_off, otherwise 0
    read_variance: NDArray[np.float32]  # of the conductance from read to read, relative to its square
    tile: tuple[int, int]  # rows and columns
    groups: int = 1  # equal runs of columns, each with inputs and tiles of its own
    gain: float = 1.0  # a digital factor on the output, such as drift compensation
    trap_depth: NDArray[np.float32] | None = None  # the share of its conductance that a filled trap takes, or 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.conductance.shape

    def normal(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """A standard normal draw for each device, several times faster than ``rng`` gives them."""
        return self._draw(rng, gaussian=True)

    def uniform(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """A draw from [0, 1) for each device."""
        return self._draw(rng, gaussian=False)

    def _draw(self, rng: np.random.Generator, gaussian: bool) -> NDArray[np.float32]:
        draws = np.empty(self.shape, np.float32)
        noise.fill(draws.ravel(), int(rng.integers(2**63)), gaussian)
        return draws

    def tiles(self) -> Iterator[tuple[slice, slice]]:
        """The rows and the columns of each tile of a plane."""
        _, inputs, outputs = self.shape
        rows, columns = self.tile
        width = outputs // self.groups
        for row, group, column in product(range(0, inputs, rows), range(0, outputs, width), range(0, width, columns)):
            yield slice(row, min(row + rows, inputs)), slice(group + column, group + min(column + columns, width))


@dataclass(slots=True)
class ReadPath:
    """What happens while an array is read, as far as its conductances do not say.

    Attributes
    ----------
    current
        The shape of the devices' I-V curve: a function from an array of volts to currents, in any unit. It is scaled
        so that a conductance is I / V at ``v_read``. None means Ohm's law.
    dwell
        The mean number of reads for which a trap stays filled, and for which it stays empty.
    adcs
        The shape of the array's ADCs, for effects at ``Stage.CONVERT`` to read: (analog sums, rows of tiles, outputs).
    output_noise
        The deviation of the noise at each ADC's input, in units of one full-scale input times one full-scale weight.
    adc_gain, adc_offset
        Each ADC's gain, and its offset as a share of its full scale. Both must broadcast to ``adcs``.
    adc_inl
        Integral nonlinearity in LSB, at even distances from the lowest code to the highest.
    negative_gain
        A factor on all negative input voltages.
    """

    current: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None = None
    dwell: tuple[float, float] | None = None
    adcs: tuple[int, int, int] = (0, 0, 0)
    output_noise: float | None = None
    adc_gain: NDArray[np.float64] | None = None
    adc_offset: NDArray[np.float64] | None = None
    adc_inl: NDArray[np.float64] | None = None
    negative_gain: float | None = None


class Effect(Part):
    """A non-ideality.

    To write one, subclass this as a frozen dataclass and set ``stage``. Define ``apply`` to change the devices, and
    ``apply_to_reads`` to change how they are read. The class's kind names it in files and names its random stream. That
    is the class name, unless you give one: ``class Leak(Effect, kind="Leak")``.
    """

    stage: ClassVar[Stage]

    def apply(self, devices: Devices, rng: np.random.Generator) -> None:
        """Change ``devices`` in place, drawing only from ``rng``: the stream of this effect on this array."""
        raise NotImplementedError

    def apply_to_reads(self, path: ReadPath, rng: np.random.Generator) -> None:
        """Change ``path`` in place. What is drawn from ``rng`` is the same for every read of this array."""
        raise NotImplementedError

    @property
    def acts_on_devices(self) -> bool:
        """Whether it defines ``apply``."""
        return type(self).apply is not Effect.apply

    @property
    def acts_on_reads(self) -> bool:
        """Whether it defines ``apply_to_reads``."""
        return type(self).apply_to_reads is not Effect.apply_to_reads

    def check(self, hardware: Any) -> None:
        """Raise ``ValueError`` if an effect of your own cannot be simulated in this ``Hardware``."""


def check_definition(effect: Effect) -> None:
    """Refuse a user's effect that could not act as its author meant."""
    name = type(effect).__name__
    if getattr(effect, "stage", None) not in list(Stage):
        raise ValueError(f"{name} must set stage to one of {', '.join(f'Stage.{stage.name}' for stage in Stage)}")
    if effect.stage == Stage.CURVE and effect.acts_on_devices:
        raise ValueError(f"{name} is at Stage.CURVE, where apply is never called: set path.current in apply_to_reads")
    if effect.stage == Stage.CONVERT and effect.acts_on_devices:
        raise ValueError(f"{name} is at Stage.CONVERT, where apply is never called: define apply_to_reads")
    if not (effect.acts_on_devices or effect.acts_on_reads):
        raise ValueError(f"{name} would do nothing: define its method apply(self, devices, rng)")
    if effect.acts_on_reads and effect.stage not in (Stage.READ, Stage.CURVE, Stage.CONVERT):
        raise ValueError(f"{name} defines apply_to_reads, so its stage must be Stage.READ, CURVE or CONVERT")


def with_streams(
    effects: Iterable[Effect], stage: Stage, seed: int, *labels: str
) -> Iterator[tuple[Effect, np.random.Generator]]:
    """The effects of one stage, each with a random stream of its own, in an order that does not depend on the list's.

    Effects of one kind are told apart by number. Ours come first, so that a user's namesake never takes their draws.
    """
    seen: Counter[str] = Counter()
    staged = [effect for effect in effects if effect.stage == stage]
    for effect in sorted(staged, key=lambda one: (one._kind, not kinds.is_ours(type(one)), repr(one))):
        yield effect, seeds.stream(seed, effect._kind, seen[effect._kind], *labels)
        seen[effect._kind] += 1
