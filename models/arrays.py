"""One weight matrix of a torch layer, and the crossbar that follows it."""

import warnings
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from crossbar_sim import seeds
from crossbar_sim.calibration import Calibration
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.hardware import Hardware
from crossbar_sim.models import products
from crossbar_sim.models.products import Operands, to_numpy
from crossbar_sim.settings import explain

Observer = Callable[[Operands, NDArray], None]


class LayerArray:
    """Multiplies on a crossbar, which is written again whenever the layer's weights have changed.

    Attributes
    ----------
    observer
        Is shown every input.
    bypassed
        Whether to compute in float for now, as it does without a crossbar.
    redrawn
        Whether each training step runs on another chip.
    steps
        Training steps so far.
    """

    def __init__(self, name: str) -> None:
        self.name, self.bypassed, self.redrawn, self.steps = name, False, False, 0
        self.observer: Observer | None = None
        self.crossbar: Crossbar | None = None
        self._digest = 0  # of the weights that the crossbar was written with
        self._forget()

    def _forget(self) -> None:
        self._stamp: tuple[Any, ...] | None = None  # of the parameters that the digest was last checked against
        self._held: list[Tensor] = []  # keeps their addresses from being used again
        self._drawn: tuple[tuple[Any, ...], Crossbar] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"observer": None, "_stamp": None, "_held": [], "_drawn": None}

    def install(self, crossbar: Crossbar | None) -> None:
        """Use ``crossbar`` for as long as the layer's weights equal those that it holds."""
        self.crossbar, self._digest = crossbar, _digest(crossbar.weights, crossbar.bias) if crossbar else 0
        self._forget()

    def program(self, operands: Operands, hardware: Hardware, calibration: Calibration, seed: int) -> None:
        self.install(_program(operands, hardware, calibration, seed))
        self._remember(operands)

    def current(self, operands: Operands) -> Crossbar | None:
        """The crossbar, holding ``operands``."""
        array = self.crossbar
        if array is None or (self._stamp is not None and self._stamp == self._stamp_of(operands)):
            return array
        weights, bias = _as_numpy(operands)
        if _digest(weights, bias) == self._digest and operands.convolution == array.convolution:
            if _is_parameter(operands.matrix):
                array.weights = weights  # a copy or a loaded chip need not hold its weights twice
            self._remember(operands)
        else:
            self.program(operands, array.hardware, array.calibration, array.seed)
            assert self.crossbar
            if array.correction is not None:
                self.crossbar = self.crossbar.corrected(*array.correction)
            self.crossbar.reads = array.reads
        return self.crossbar

    def _remember(self, operands: Operands) -> None:
        self._stamp, self._held = self._stamp_of(operands), [t.detach() for t in operands[:2] if t is not None]

    def _stamp_of(self, operands: Operands) -> tuple[Any, ...] | None:
        """Changes whenever parameters do. Weights that a layer computes have none, and must be compared in full.

        An update through ``.data`` leaves torch's version as it was, so each backward pass counts as a change too.
        """
        matrix, bias, convolution = operands
        if not _is_parameter(matrix) or not (bias is None or _is_parameter(bias)):
            return None
        of_bias = bias is not None and (bias.data_ptr(), bias._version)
        return matrix.data_ptr(), matrix._version, of_bias, convolution, self.steps

    def _draw(self, operands: Operands, home: Crossbar) -> Crossbar:
        """This training step's chip."""
        key = self._stamp_of(operands) or (_digest(*_as_numpy(operands)), self.steps)
        if self._drawn is None or self._drawn[0] != key:
            seed = seeds.derive(home.seed, "step", self.steps)
            self._drawn = key, _program(operands, home.hardware, home.calibration, seed)
        return self._drawn[1]

    def _stepped(self, steps: int) -> None:
        self.steps = max(self.steps, steps)

    def _in_use(self, operands: Operands, training: bool) -> Crossbar | None:
        if self.crossbar is None or self.bypassed:
            return None
        return self._draw(operands, self.crossbar) if training and self.redrawn else self.current(operands)

    def unwatched(self, operands: Operands, training: bool, *inputs: Tensor) -> Crossbar | None:
        """The crossbar in use, if neither an observer nor autograd needs to see its reads."""
        return None if self.observer or _tracked(*operands[:2], *inputs) else self._in_use(operands, training)

    def __call__(self, x: Tensor, operands: Operands, training: bool) -> Tensor:
        try:
            if self.observer is not None:
                self.observer(operands, to_numpy(x))
            array, (matrix, bias, _) = self._in_use(operands, training), operands
            if array is None:
                return products.exact(x, operands)
            if _tracked(x, matrix, bias):
                return products.StraightThrough.apply(x, matrix, bias, array, partial(self._stepped, self.steps + 1))
            return products.read(array, x)
        except ValueError as error:
            raise self.error(error) from None

    def error(self, cause: Exception) -> ValueError:
        """``cause``, with this array's name."""
        return ValueError(f"layer {self.name!r}: {explain(cause)}" if self.name else explain(cause))

    def state(self) -> dict[str, Tensor]:
        """The crossbar and the place in training, as tensors. An array without a crossbar has only the latter."""
        arrays = self.crossbar.state() if self.crossbar else {}
        with warnings.catch_warnings(action="ignore"):  # torch has no read-only tensors, and says so
            state = {name: torch.from_numpy(np.asarray(array, order="C")) for name, array in arrays.items()}
        return state | {"training": torch.tensor([self.steps, self.redrawn])}

    def load(self, state: Mapping[str, Tensor], operands: Operands | None) -> None:
        """The inverse of ``state``. It must fit ``operands``, if they are given."""
        arrays = {name: tensor.numpy(force=True) for name, tensor in state.items()}
        steps, redrawn = arrays.pop("training", np.zeros(2)).tolist()
        loaded = Crossbar.from_state(arrays) if arrays else None
        if loaded and operands:
            stored, own = (
                (loaded.weights.shape, loaded.convolution),
                (tuple(operands.matrix.shape), operands.convolution),
            )
            if stored != own:
                raise ValueError(f"the stored array is {stored}, but the layer's is {own}")
        self.install(loaded)
        self.steps, self.redrawn = int(steps), bool(redrawn)


def _tracked(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _is_parameter(x: Tensor) -> bool:
    """Whether ``x`` is a parameter or a view of one, whose changes torch counts."""
    return (type(x._base) is nn.Parameter or type(x) is nn.Parameter) and not x.is_inference()


def shared_weights(operands: Operands) -> NDArray:
    """The matrix as an array. A parameter's is read-only, so that a crossbar shares it and does not copy it."""
    weights = to_numpy(operands.matrix)
    if _is_parameter(operands.matrix):
        weights.flags.writeable = False
    return weights


def _as_numpy(operands: Operands) -> tuple[NDArray, NDArray | None]:
    return shared_weights(operands), None if operands.bias is None else to_numpy(operands.bias)


def _digest(weights: NDArray, bias: NDArray | None) -> int:
    """A checksum of the bits. Sums along rows and columns do not depend on the order in memory, and copy nothing."""
    sums = [weights.view(np.uint32).sum(axis, np.uint64).tobytes() for axis in (0, 1)]
    return zlib.crc32(b"".join([*sums, b"" if bias is None else bias.tobytes()]))


def _program(operands: Operands, hardware: Hardware, calibration: Calibration, seed: int) -> Crossbar:
    weights, bias = _as_numpy(operands)
    return Crossbar(weights, hardware, calibration=calibration, seed=seed, bias=bias, convolution=operands.convolution)
