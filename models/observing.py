"""Running data through a chip to calibrate, retune or measure its arrays."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray
from torch import nn

from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import batches, structure
from crossbar_sim.models.arrays import LayerArray, Observer, Weights
from crossbar_sim.models.products import Operands
from crossbar_sim.programming.calibration import Calibration
from crossbar_sim.programming.calibrator import Calibrator
from crossbar_sim.programming.calibrator import Observer as InputObserver


@contextmanager
def borrowed(chip: nn.Module, *, bypassed: Collection[LayerArray] = ()) -> Iterator[None]:
    """Run ``bypassed`` arrays in float. Afterwards no trace is left, not even on the sequence of read noise."""
    arrays = structure.arrays(chip).values()
    crossbars = {array: array.crossbar for array in arrays}
    try:
        for array in arrays:
            array.bypassed = array in bypassed
            array.install(array.crossbar and array.crossbar.copy())
        yield
    finally:
        for array in arrays:
            array.bypassed, array.observer = False, None
            array.install(crossbars[array])


def observe(chip: nn.Module, data: Iterable[Any], observers: Mapping[LayerArray, Observer], *, in_float: bool) -> None:
    """Show each observer the inputs of its array, as the float model or as the chip gives them."""
    with borrowed(chip, bypassed=set(structure.arrays(chip).values()) if in_float else ()):
        for array, observer in observers.items():
            array.observer = observer
        batches.run(chip, data)


class _Meter(Protocol):
    def add(self, x: NDArray) -> None: ...


Meter = TypeVar("Meter", bound=_Meter)


def measure(chip: nn.Module, data: Any, start: Callable[[Crossbar], Meter], *, in_float: bool) -> dict[str, Meter]:
    """For each crossbar that ``data`` reaches, ``start(crossbar)`` once it has been given all its inputs."""
    arrays, meters = structure.arrays(chip), dict[str, Meter]()

    def show(name: str, operands: Operands, x: NDArray) -> None:
        if x.size and (crossbar := arrays[name].current(operands)):
            if name not in meters:
                meters[name] = start(crossbar)
            meters[name].add(x)

    observe(chip, batches.as_batches(data), {arrays[name]: partial(show, name) for name in arrays}, in_float=in_float)
    return {name: meters[name] for name in arrays if name in meters}


class _Calibrating:
    """Starts a ``Calibrator`` when its array is first used: only then are the weights known that a layer computes."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.started: tuple[Weights, Calibrator] | None = None
        self.passes: Iterator[InputObserver] = iter(())
        self.observer: InputObserver | None = None

    def __call__(self, operands: Operands, x: NDArray) -> None:
        if self.started is None and x.size:
            weights = Weights(operands)
            calibrator = Calibrator(weights.product, self.hardware)
            self.started = weights, calibrator
            self.passes = calibrator.passes()
            self.advance()
        if self.observer:
            self.observer(x)

    def advance(self) -> bool:
        self.observer = next(self.passes, None)
        return self.observer is not None


def calibrate(
    chip: nn.Module, data: Iterable[Any], hardware: Mapping[LayerArray, Hardware]
) -> dict[LayerArray, tuple[Weights, Calibration]]:
    """Calibrate each array on the float model's activations. Arrays that the data never reaches are left out."""
    everyone = waiting = {array: _Calibrating(own) for array, own in hardware.items()}
    while waiting:
        observe(chip, data, waiting, in_float=True)
        unfinished = {}
        for array, calibrating in waiting.items():
            try:
                if calibrating.advance():
                    unfinished[array] = calibrating
            except ValueError as error:
                raise array.error(error) from None
        waiting = unfinished
    return {array: (one.started[0], one.started[1].result) for array, one in everyone.items() if one.started}
