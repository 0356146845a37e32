"""Running data through a private copy of a chip, to calibrate, retune or measure its arrays.

The chip itself is never touched. So its buffers and its read noise stay as they were, and other threads can use it.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from numpy.typing import NDArray
from torch import nn

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import scopes, structure
from crossbar_sim.models.arrays import LayerArray, Observer, Weights
from crossbar_sim.models.batches import Feed
from crossbar_sim.models.products import Operands, to_numpy
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.calibrator import calibrator
from crossbar_sim.programming.profiler import Observer as InputObserver


def intercept(twin: nn.Module, observer: Observer | None) -> None:
    """Have ``observer`` shown every input of every array of a private copy. None makes it an ordinary chip again."""
    for watch in scopes.watches(twin):
        watch.observer = observer
    for array in structure.arrays(twin, refreshed=False).values():
        array.observer = observer
        array.alarm.silent = observer is not None


def observe(twin: nn.Module, feed: Feed, show: Callable[[LayerArray, Operands, NDArray], None]) -> None:
    """Run the data through a private copy, and ``show`` every input of every array."""
    intercept(twin, lambda array, operands, x: show(array, operands, to_numpy(x)))
    feed.run(twin)


class _Meter(Protocol):
    def add(self, x: NDArray) -> None: ...


def measure[Meter: _Meter](twin: nn.Module, feed: Feed, start: Callable[[Crossbar], Meter]) -> dict[str, Meter]:
    """For each crossbar of a private copy that the data reaches, ``start(crossbar)`` once it has had all its inputs."""
    meters: dict[str, Meter] = {}

    def show(array: LayerArray, operands: Operands, x: NDArray) -> None:
        if x.size and (crossbar := array.current(operands)):
            if array.name not in meters:
                meters[array.name] = start(crossbar)
            meters[array.name].add(x)

    observe(twin, feed, show)
    return {name: meters[name] for name in structure.arrays(twin, refreshed=False) if name in meters}


class Calibrated(NamedTuple):
    """An array's weights, and the calibration for them."""

    weights: Weights
    calibration: Calibration


class _Calibrating:
    """One array's calibration. It starts at the first read, as only then are weights known that the model computes."""

    def __init__(
        self, array: LayerArray, operands: Operands, hardware: Hardware, count_samples: Callable[[], int]
    ) -> None:
        self.array = array
        self.weights = Weights(operands)
        self.calibrator = calibrator(self.weights.product, hardware, count_samples)
        self._passes: Iterator[InputObserver] = self.calibrator.passes()
        self.observer = next(self._passes, None)

    def advance(self) -> bool:
        """Finish a pass over the data, and say whether another is needed."""
        try:
            self.observer = next(self._passes, None)
        except ValueError as error:
            raise self.array.error(error) from None
        return self.observer is not None


def calibrate(chip: nn.Module, feed: Feed) -> dict[str, Calibrated]:
    """Calibrate each array on the float model's activations. Arrays that the data never reaches are left out.

    ``chip`` learns which products its model performs, and gains an array without a crossbar for each new one.
    """
    watches = scopes.watches(chip)
    started: dict[str, _Calibrating] = {}
    first_pass = True
    count_samples = functools.cache(feed.samples)

    def show(array: LayerArray, operands: Operands, x: NDArray) -> None:
        if not x.size:
            return
        if first_pass and array.name not in started and (array.crossbar or watches):
            hardware = array.crossbar.hardware if array.crossbar else watches[0].plan.hardware_for(array.name)
            started[array.name] = _Calibrating(array, operands, hardware, count_samples)
        if array.name in started and (observer := started[array.name].observer):
            observer(x)

    while True:
        twin = structure.in_float(chip)
        observe(twin, feed, show)
        states = [len(watch.findings.changing) for watch in watches]
        for watch, learned in zip(watches, scopes.watches(twin), strict=True):
            watch.learn_from(learned)
        if states != [len(watch.findings.changing) for watch in watches]:
            started.clear()  # a buffer has turned out to hold activations, which changes what counts as a product
            first_pass = True
            continue
        first_pass = False
        if not any([one.advance() for one in started.values()]):  # noqa: C419, as all must advance
            return {name: Calibrated(one.weights, one.calibrator.result) for name, one in started.items()}
