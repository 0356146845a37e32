"""Following each array's error to the layers that take its outputs.

An array's own error says little. A batch norm after it may raise a small column a thousandfold, and a ReLU or a
residual sum may hide much. So the float model runs with each array's output as a leaf of autograd, and a random
direction is carried back from the products of the arrays that come next. Its dot product with an error then has, on
average, the square that the error has there. Errors of different columns and samples count as independent.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from crossbar_sim.analysis.diagnostics import CAUSES, Probe, decibels
from crossbar_sim.crossbar import Crossbar
from crossbar_sim.models import observing, products, structure
from crossbar_sim.models.arrays import LayerArray
from crossbar_sim.models.batches import Feed
from crossbar_sim.models.products import Operands, to_numpy

FOLLOWERS = 3  # the worst of so many counts, as the very next may be a side branch that sees only a pooled mean


class Trace:
    """One array's error, as the first, the second and the third of its followers see it."""

    def __init__(self, array: Crossbar) -> None:
        self.probe = Probe(array)
        self._signals = np.zeros(FOLLOWERS)
        self._errors = np.zeros((FOLLOWERS, 1 + len(CAUSES)))
        self._own_errors = np.zeros(1 + len(CAUSES))

    def add(self, x: NDArray, followers: list[tuple[float, NDArray]]) -> None:
        """Each of ``followers`` is the power of its signal, and the random direction as it reached this array."""
        done = 0
        for errors in self.probe.errors(x):
            images = slice(done, done := done + errors.shape[1])
            by_place = errors.reshape(*errors.shape[:2], -1, errors.shape[-1])
            self._own_errors += np.einsum("kipc,kipc->k", by_place, by_place, dtype=np.float64)
            for rank, (_, direction) in enumerate(followers):
                directions = direction.reshape(-1, *by_place.shape[2:])[images]
                self._errors[rank] += np.square(np.einsum("kipc,ipc->kic", by_place, directions), dtype=float).sum(
                    (1, 2)
                )
        self._signals[: len(followers)] += [signal for signal, _ in followers]

    def summary(self) -> dict[str, float]:
        """The ratios of signal to error, and each cause's share. Without any follower, the array's own error counts."""
        own = self.probe.signal_to_error
        seen, errors = own, self._own_errors
        if self._signals.any():
            worst = np.argmax(self._errors[:, 0] / np.where(self._signals > 0, self._signals, np.inf))
            seen, errors = decibels(self._signals[worst], self._errors[worst, 0]), self._errors[worst]
        shares = errors[1:] / (errors[1:].sum() or 1)
        return {"ser_db": seen, "own_ser_db": own} | dict(zip(CAUSES, shares.tolist(), strict=True))


@dataclass(eq=False)
class _Read:
    """One call of an array, whose followers are still being looked for."""

    trace: Trace
    x: NDArray
    output: Tensor
    followers: list[tuple[float, NDArray]] = field(default_factory=list)


class _Tracer:
    def __init__(self) -> None:
        self.traces: dict[str, Trace] = {}
        self._open: list[_Read] = []
        self._generator = torch.Generator().manual_seed(0)

    def __call__(self, array: LayerArray, operands: Operands, x: Tensor) -> Tensor | None:
        crossbar = array.current(operands)
        if crossbar is None or not x.numel():
            return None
        if array.name not in self.traces:
            self.traces[array.name] = Trace(crossbar)
        y = products.exact(x, operands._replace(bias=None))
        self._follow(y)
        output = (y if operands.bias is None else y + operands.bias.to(y.dtype)).detach().requires_grad_()
        self._open.append(_Read(self.traces[array.name], to_numpy(x).copy(), output))
        return output.clone()  # which the model may change in place

    def _follow(self, y: Tensor) -> None:
        """Make ``y`` a follower of each open read that it depends on."""
        if not (y.requires_grad and self._open):
            return
        direction = torch.randn(y.shape, generator=self._generator).to(y)
        outputs = [read.output for read in self._open]
        try:
            gradients = torch.autograd.grad(y, outputs, direction, retain_graph=True, allow_unused=True)
        except RuntimeError:  # the model has no gradient here
            return
        signal = float(y.detach().double().square().sum())
        for read, gradient in zip(list(self._open), gradients, strict=True):
            if gradient is not None:
                read.followers.append((signal, to_numpy(gradient)))
                if len(read.followers) == FOLLOWERS:
                    self._close(read)

    def _close(self, read: _Read) -> None:
        self._open.remove(read)
        read.trace.add(read.x, read.followers)

    def finish(self, outputs: Any) -> None:
        """End a call of the model, whose first float output follows the last arrays."""
        floats = [leaf for leaf in tree_leaves(outputs) if isinstance(leaf, Tensor) and leaf.is_floating_point()]
        self._follow(next((leaf for leaf in floats if leaf.ndim), torch.zeros(())))
        for read in list(self._open):
            self._close(read)


def trace(chip: nn.Module, feed: Feed) -> tuple[nn.Module, dict[str, Trace]]:
    """A private float copy of ``chip`` that has run the data, and the trace of each array that the data reached."""
    twin = structure.in_float(chip).requires_grad_(False)
    tracer = _Tracer()
    observing.intercept(twin, tracer)
    feed.run(twin, gradients=True, after=tracer.finish)
    names = structure.arrays(twin, refreshed=False)
    return twin, {name: tracer.traces[name] for name in names if name in tracer.traces}
