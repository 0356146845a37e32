"""One weight matrix of a model that learns by pulses: its reads under autograd, and what it has still to learn."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crossbar_sim.learning.array import Floats
from crossbar_sim.learning.learner import Learner, part
from crossbar_sim.models import overlap
from crossbar_sim.reading.convolution import Convolution
from crossbar_sim.support import storage
from crossbar_sim.support.settings import explain


class PulsedMatrix:
    """A ``Learner`` for each group of a layer. The layer's weights are ``scale`` times theirs, side by side."""

    def __init__(self, name: str, learners: list[Learner], scale: float) -> None:
        self.name = name
        self.learners = learners
        self.scale = scale
        self.convolution = learners[0].array.convolution  # of one group
        self.pending: list[tuple[Floats, Floats]] = []  # the inputs and gradients of each backward pass since a step
        self._shown: Floats | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pending": [], "_shown": None}  # a copy of a parameter has no gradient either

    def error(self, cause: Exception | str) -> ValueError:
        """``cause``, with the layer's name."""
        text = cause if isinstance(cause, str) else explain(cause)
        return ValueError(f"layer {self.name!r}: {text}" if self.name else text)

    @property
    def is_live(self) -> bool:
        """Whether ``weights`` is the kernels' own memory, and so never out of date."""
        first, *others = self.learners
        return not others and self.scale == first.array.gain == 1 and not first.rule.mixed_in(first.memory)

    def weights(self) -> Floats:
        """(inputs of a group, outputs), always in the same memory."""
        if self.is_live:
            return self.learners[0].array.live_weights
        rows, columns = self.learners[0].array.shape
        if self._shown is None:
            self._shown = np.empty((rows, columns * len(self.learners)), np.float32)
        for group, learner in enumerate(self.learners):
            learner.write_weights(self._shown[:, group * columns : (group + 1) * columns], self.scale)
        return self._shown

    def _by_group(self, values: Floats) -> list[Floats]:
        if values.shape[-1] % len(self.learners):
            raise ValueError(f"{values.shape[-1]} channels cannot be split into {len(self.learners)} groups")
        return np.split(values, len(self.learners), axis=-1)

    def read(self, x: Floats, *, transposed: bool = False) -> Floats:
        """The product of ``x`` with the weights or, for each patch, with their transpose."""
        try:
            if len(self.learners) == 1:
                y = self.learners[0].transposed(x) if transposed else self.learners[0](x)
            else:
                pairs = zip(self.learners, self._by_group(x), strict=True)
                y = np.concatenate([one.transposed(part) if transposed else one(part) for one, part in pairs], axis=-1)
        except ValueError as error:
            raise self.error(f"in the backward pass, {error}" if transposed else error) from None
        if self.scale != 1:
            y *= np.float32(self.scale)
        return y

    def read_back(self, d: Floats, shape: torch.Size) -> Tensor:
        """The gradient for an input of ``shape``. Each patch is read back, and overlaps are added digitally."""
        patches = torch.from_numpy(self.read(d, transposed=True))
        if not self.convolution.kernel:
            return patches
        if not patches.numel():
            return torch.zeros(shape)
        sliding, groups = self.convolution, len(self.learners)
        dimensions = slice(-len(sliding.kernel) - 1, -1)
        axes = []
        for size, output, taps, stride, dilation, (before, _) in zip(
            shape[dimensions],
            d.shape[dimensions],
            sliding.kernel,
            sliding.stride,
            sliding.dilation,
            sliding.padding,
            strict=True,
        ):
            axis = overlap.Axis(output, taps, stride, before, 0, dilation)
            axes.append(axis._replace(output_padding=size - axis.output))
        return overlap.overlap_add(patches, tuple(axes), groups, shape[-1] // groups)

    def remember(self, x: Floats, d: Floats) -> None:
        """Keep a backward pass for the next step, as a sample for each patch."""
        if not d.size:
            return
        if self.convolution.kernel:
            grouped = (
                self.convolution.replace(groups=len(self.learners)) if len(self.learners) > 1 else self.convolution
            )
            parts = list(grouped.patches(x, samples=d.size))  # which never share the memory of x
            x = parts[0] if len(parts) == 1 else np.concatenate(parts)
        else:
            x = x.copy()  # its owner may fill it anew before the step
        samples = math.prod(d.shape[:-1])
        self.pending.append((x.reshape(samples, -1), d.reshape(samples, -1).copy()))

    def remember_gradient(self, gradient: Floats) -> None:
        """Keep a gradient for the whole matrix, as a sample for each row that has any."""
        rows = np.flatnonzero(gradient.any(axis=1))
        if len(rows):
            one_hot = np.zeros((len(rows), len(gradient)), np.float32)
            one_hot[np.arange(len(rows)), rows] = 1
            self.pending.append((np.tile(one_hot, len(self.learners)), gradient[rows]))

    def learn(self, lr: float) -> None:
        """Apply all that is pending, as one mini-batch."""
        pending, self.pending = self.pending, []
        if not pending:
            return
        x, d = pending[0] if len(pending) == 1 else map(np.concatenate, zip(*pending, strict=True))
        try:
            if len(self.learners) == 1:
                self.learners[0].update(x, d, lr / self.scale)
            else:
                for learner, inputs, gradients in zip(self.learners, self._by_group(x), self._by_group(d), strict=True):
                    learner.update(inputs, gradients, lr / self.scale)
        except ValueError as error:
            raise self.error(error) from None

    def aged(self, seconds: float) -> Self:
        return type(self)(self.name, [learner.aged(seconds) for learner in self.learners], self.scale)

    def state(self) -> storage.Arrays:
        """Every group's learner, as NumPy arrays."""
        state = {"description": storage.describe("pulsed matrix", {"groups": len(self.learners), "scale": self.scale})}
        for group, learner in enumerate(self.learners):
            state |= {f"{group}.{name}": values for name, values in learner.state().items()}
        return state

    @classmethod
    def from_state(cls, name: str, state: Mapping[str, NDArray]) -> Self:
        """The inverse of ``state``."""
        with storage.description("pulsed matrix", state) as fields:
            learners = [Learner.from_state(part(state, str(group))) for group in range(fields["groups"])]
            return cls(name, learners, fields["scale"])

    def fits(self, shape: tuple[int, int], convolution: Convolution) -> bool:
        """Whether it can be the matrix of a layer with these operands."""
        rows, columns = self.learners[0].array.shape
        groups = len(self.learners)
        return (rows, columns * groups) == shape and self.convolution.replace(groups=groups) == convolution
