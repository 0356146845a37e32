"""The cells' dynamics and smooth costs in torch, which gives their gradient. No other cellular module imports torch.

Tensors are (pictures, planes, rows, columns), stored with the planes last.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from crossbar_sim.cellular.bank import split
from crossbar_sim.cellular.boundaries import Boundary
from crossbar_sim.cellular.integrators import steps_in
from crossbar_sim.cellular.lessons import Lesson
from crossbar_sim.cellular.network import Layout
from crossbar_sim.cellular.pairs import Chip, on_pairs

Scheme = Literal["simulated", "rough", "circuit"]
"""How time passes. "simulated" takes the Euler steps of ``run``, and "rough" fewer. "circuit" takes more, by the
midpoint rule, which is of second order and so comes close to the continuous equation."""

STEPS = {"simulated": 1.0, "rough": 0.5, "circuit": 1.5}  # for each step of the layout
SHARPNESS = 6  # a cell counts as marked by sigmoid(SHARPNESS x)
ENTROPY = {"fom": 3.0, "dice": 1.0, "b6": 1.0}  # the weight of the cross-entropy beside each cost
CONFIDENCE = {"fom": 1.2, "dice": 3.0, "b6": 3.0}  # the log-odds that a state of one volt stands for in it
STILL_FLUX = 1e-3  # a memristor whose scaled flux changes by less for each volt is taken to stand still
PADDING = {"zero-flux": "replicate", "periodic": "circular"}


@contextmanager
def workers(chips: int) -> Iterator[Executor]:
    """Threads that each work on a chip alone. No sum is split among them, so their number never changes a bit."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(min(chips, threads), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def time_steps(layout: Layout) -> int:
    """The steps that each layer takes, in a layout that states its duration and its step."""
    assert layout.duration
    assert layout.step
    return int(steps_in(layout.duration, layout.step))


@torch.enable_grad()
def cost_and_gradient(
    layers: Sequence[NDArray], layout: Layout, lesson: Lesson, cost: str, scheme: Scheme, chips: Sequence[Chip] = ()
) -> tuple[float, list[NDArray]]:
    """The smooth cost of a lesson, and the gradient of what is minimised by each layer's entries."""
    entries = [torch.tensor(layer, dtype=torch.float32, requires_grad=True) for layer in layers]
    state = final_state(entries, layout, _tensor(lesson.inputs), scheme, chips)[:, :1].contiguous()
    gold, credit = _tensor(lesson.gold), _tensor(lesson.credit)
    state = functional.interpolate(state, gold.shape[2:], mode="bilinear")
    smooth = _smooth_cost(cost, torch.sigmoid(SHARPNESS * state), gold, credit).mean()
    # The cost has no slope where a cell is far from changing its mind. The cross-entropy teaches those cells too.
    entropy = functional.binary_cross_entropy_with_logits(CONFIDENCE[cost] * state, credit, _tensor(lesson.emphasis))
    gradients = torch.autograd.grad(smooth + ENTROPY[cost] * entropy, entries)
    return smooth.item(), [gradient.numpy() for gradient in gradients]


def final_state(
    layers: Sequence[Tensor], layout: Layout, u: Tensor, scheme: Scheme, chips: Sequence[Chip] = ()
) -> Tensor:
    """The last layer's state. Given ``chips``, each layer is read on its own."""
    start = torch.from_numpy(layout.start(u.shape[2:]))
    output = None
    for number, entries in enumerate(layers):
        image, initial = layout.connect(u, start, output)
        state = initial.expand(len(u), len(entries), *u.shape[2:]).contiguous(memory_format=torch.channels_last)
        state = _run(entries, image, state, layout, scheme, chips[number] if chips else None)
        output = functional.hardtanh(state)
    return state


def _run(entries: Tensor, image: Tensor, state: Tensor, layout: Layout, scheme: Scheme, chip: Chip | None) -> Tensor:
    """One layer. Through each step the state relaxes towards a drive that is held."""
    assert layout.duration
    cell = layout.cell
    own_steps = time_steps(layout)
    steps = math.ceil(own_steps * STEPS[scheme])
    step = layout.duration / steps
    drive = _drive(entries, image, layout.boundary, chip)
    memristive = abs(cell.flux_rate) * layout.duration > STILL_FLUX
    flux = torch.zeros(())
    memristance = torch.ones(())

    def relaxed(state: Tensor, total: Tensor, kept: Tensor) -> Tensor:
        return torch.lerp(memristance * total, state, kept) if memristive else torch.lerp(total, state, kept.item())

    total = drive(state)
    for number in range(steps):
        if scheme == "circuit":
            kept = torch.exp(-step / memristance)
            acting = relaxed(state, total, kept.sqrt())  # half a step on, by the drive of the step before
        else:
            kept = (memristance / (memristance + layout.duration / own_steps)) ** (own_steps / steps)
            acting = state
        if number or scheme == "circuit":
            total = drive(acting)
        state = relaxed(state, total, kept)
        if memristive:
            flux = (flux + cell.flux_rate * step * acting).clamp(*cell.flux_limits)
            memristance = torch.sqrt(1 + flux)
    return state


def _drive(entries: Tensor, image: Tensor, boundary: Boundary, chip: Chip | None) -> Callable[[Tensor], Tensor]:
    """A*y + B*u + z as a function of the state. On a chip the sum is the chip's, and its gradient the exact sum's."""
    a, b, bias = split(entries)
    a = a.contiguous(memory_format=torch.channels_last)
    control = functional.conv2d(_padded(image, boundary), b, bias)
    readers = [on_pairs(_array(entries), one, boundary, chip) for one in _array(image)] if chip else []

    def drive(state: Tensor) -> Tensor:
        total = functional.conv2d(_padded(functional.hardtanh(state), boundary), a).add_(control)
        if not readers:
            return total
        read = np.stack([reader(one) for reader, one in zip(readers, _array(state), strict=True)])
        return total + (_tensor(read) - total).detach()

    return drive


def _smooth_cost(cost: str, marked: Tensor, gold: Tensor, credit: Tensor) -> Tensor:
    """The costs of ``costs.COSTS``, for pixels that are partly marked. One stray pixel keeps empty pictures finite."""

    def total(values: Tensor) -> Tensor:
        return values.sum(dim=(1, 2, 3))

    if cost == "fom":
        return 1 - total(marked * credit) / torch.maximum(total(marked), total(gold)).clamp(min=1)
    if cost == "dice":
        return 1 - 2 * total(marked * credit) / (total(marked) + total(gold)).clamp(min=1)
    return (total((marked - gold).abs()) / total(gold).clamp(min=1)) ** 2


def _padded(cells: Tensor, boundary: Boundary) -> Tensor:
    if isinstance(boundary, str):
        return functional.pad(cells, (1, 1, 1, 1), mode=PADDING[boundary])
    return functional.pad(cells, (1, 1, 1, 1), value=boundary)


def _tensor(pictures: NDArray) -> Tensor:
    return torch.from_numpy(pictures).permute(0, 3, 1, 2)


def _array(values: Tensor) -> NDArray:
    return (values.permute(0, 2, 3, 1) if values.ndim == 4 else values).detach().numpy()
