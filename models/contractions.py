"""Torch's functions for products, each restated as reads of crossbars.

Each handler takes a ``Router`` and the function's own arguments. It returns None if neither side is a stored matrix, or
if it has no form for these arguments.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from crossbar_sim.models import convolutions
from crossbar_sim.models.products import Operands

Axes = list[Hashable]  # a label for each axis of a tensor, as in einsum


class Router(Protocol):
    def stored_side(self, a: Tensor, b: Tensor) -> Tensor | None:
        """Whichever of two factors belongs on a crossbar."""

    def is_stored(self, weight: Tensor) -> bool:
        """Whether a function's ``weight`` belongs on a crossbar."""

    def may_be_repeated(self, weight: Tensor) -> bool:
        """Whether ``weight`` has more entries than the matrices that it was made from."""

    def multiply(self, weight: Tensor, x: Tensor, operands: Operands, form: str = "", part: str = "") -> Tensor:
        """``x @ matrix + bias``, for ``operands`` that are one ``part`` of ``weight``, arranged in some ``form``."""


def _contract(router: Router, a: Tensor, a_axes: Axes, b: Tensor, b_axes: Axes, out_axes: Axes) -> Tensor | None:
    """The einsum of two tensors. The stored one has an array for each entry along the axes that all three share."""
    weight = router.stored_side(a, b)
    if weight is None or len(set(a_axes)) < len(a_axes) or len(set(b_axes)) < len(b_axes):
        return None
    x, x_axes, w_axes = (a, a_axes, b_axes) if weight is b else (b, b_axes, a_axes)
    if (set(x_axes) ^ set(w_axes)) - set(out_axes):
        return None  # an axis that one side sums by itself
    x_sizes, w_sizes = dict(zip(x_axes, x.shape, strict=True)), dict(zip(w_axes, weight.shape, strict=True))
    shared = [axis for axis in w_axes if axis in x_axes and axis in out_axes]
    if any(x_sizes[axis] != w_sizes[axis] for axis in w_axes if axis in x_axes and axis not in shared):
        return None
    if any(1 not in (x_sizes[axis], w_sizes[axis]) and x_sizes[axis] != w_sizes[axis] for axis in shared):
        return None  # torch has the words for what is wrong

    w = weight
    for axis in shared:
        x = x.expand([w_sizes[axis] if one == axis and n == 1 else n for one, n in zip(x_axes, x.shape, strict=True)])
        place = w_axes.index(axis)
        first = w.narrow(place, 0, 1)
        if w.shape[place] == 1 or w.stride(place) == 0 or (router.may_be_repeated(weight) and bool((w == first).all())):
            w = first.squeeze(place)
            w_axes = [one for one in w_axes if one != axis]

    stack = [axis for axis in shared if axis in w_axes]
    rows = [axis for axis in w_axes if axis not in out_axes]
    columns = [axis for axis in w_axes if axis not in x_axes]
    samples = [axis for axis in x_axes if axis not in w_axes]
    order = [w_axes.index(axis) for axis in stack + rows + columns]
    w = w.permute(order)
    x = x.permute([x_axes.index(axis) for axis in stack + samples + rows])
    x = x.reshape(*x.shape[: len(stack + samples)], math.prod(w_sizes[axis] for axis in rows))

    outputs = []
    for index in itertools.product(*(range(w_sizes[axis]) for axis in stack)):
        operands = Operands(w[index], None, row_axes=len(rows))
        outputs.append(router.multiply(weight, x[index], operands, f"{order} {len(rows)}", str(list(index) or "")))
    y = torch.stack(outputs) if stack else outputs[0]
    y = y.reshape((*x.shape[:-1], *(w_sizes[axis] for axis in columns)))
    return y.permute([(stack + samples + columns).index(axis) for axis in out_axes]).contiguous()


def _matmul(router: Router, input: Tensor, other: Tensor) -> Tensor | None:
    if not (input.ndim and other.ndim):
        return None
    left: Axes = ["row"] if input.ndim > 1 else []
    right: Axes = ["column"] if other.ndim > 1 else []
    # Batch axes are numbered from the end, as they broadcast.
    a_batch, b_batch = ([*range(2 - x.ndim, 0)] for x in (input, other))
    out_axes = [*max(a_batch, b_batch, key=len), *left, *right]
    return _contract(router, input, [*a_batch, *left, "sum"], other, [*b_batch, "sum", *right], out_axes)


def _add_matmul(router: Router, input: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    product = _matmul(router, a, b)
    if product is None:
        return None
    return alpha * product if beta == 0 else torch.add(beta * input, product, alpha=alpha)


def _tensordot(router: Router, a: Tensor, b: Tensor, dims: Any = 2, out: None = None) -> Tensor | None:
    summed = (range(a.ndim - dims, a.ndim), range(dims)) if isinstance(dims, int) else dims
    if out is not None or isinstance(summed, Tensor):
        return None
    a_axes: Axes = [("a", n) for n in range(a.ndim)]
    b_axes: Axes = [("b", n) for n in range(b.ndim)]
    for in_a, in_b in zip(*summed, strict=True):
        b_axes[in_b] = a_axes[in_a]
    out_axes = [axis for axis in a_axes + b_axes if (axis in a_axes) != (axis in b_axes)]
    return _contract(router, a, a_axes, b, b_axes, out_axes)


def _inner(router: Router, input: Tensor, other: Tensor) -> Tensor | None:
    return _tensordot(router, input, other, ([-1], [-1])) if input.ndim and other.ndim else None


def _einsum(router: Router, equation: str, *operands: Any) -> Tensor | None:
    factors = operands[0] if len(operands) == 1 and isinstance(operands[0], Sequence) else operands
    if len(factors) != 2:
        return None

    def labels(term: str, ndim: int) -> Axes:
        before, dots, after = term.partition("...")
        return [*before, *range(len(before + after) - ndim if dots else 0, 0), *after]

    terms, arrow, result = equation.replace(" ", "").partition("->")
    a_axes, b_axes = (labels(term, x.ndim) for term, x in zip(terms.split(","), factors, strict=True))
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1))
    dotted = {axis for axis in a_axes + b_axes if isinstance(axis, int)}
    out_axes = labels(result, len(result.replace("...", "")) + len(dotted))
    if [len(a_axes), len(b_axes)] != [x.ndim for x in factors] or set(out_axes) - {*a_axes, *b_axes}:
        return None
    return _contract(router, factors[0], a_axes, factors[1], b_axes, out_axes)


def _linear(router: Router, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    if router.is_stored(weight) and weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return router.multiply(weight, input, Operands(weight.T, bias), "linear")
    product = _inner(router, input, weight)
    return product if product is None or bias is None else product + bias


def _bilinear(router: Router, input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    """The crossbar multiplies by the first input. Its outputs meet the second digitally."""
    if not router.is_stored(weight):
        return None
    halfway = router.multiply(weight, input1, Operands(weight.transpose(0, 1), None), "bilinear")
    product = (halfway.unflatten(-1, (len(weight), -1)) * input2.unsqueeze(-2)).sum(-1)
    return product if bias is None else product + bias


def _grouped(
    router: Router, x: Tensor, weight: Tensor, offs: Tensor | None = None, bias: None = None, out_dtype: Any = None
) -> Tensor | None:
    """Stacked experts: the rows of ``x`` up to each of ``offs`` go to the next matrix."""
    if not router.is_stored(weight) or weight.ndim != 3 or bias is not None:
        return None
    if offs is None:
        y = _matmul(router, x, weight)
    else:
        y = x.new_zeros(len(x), weight.shape[-1])
        for expert, (start, end) in enumerate(itertools.pairwise([0, *offs.tolist()])):
            if end > start:
                y[start:end] = router.multiply(weight, x[start:end], Operands(weight[expert], None), "", f"[{expert}]")
    return None if y is None else y.to(out_dtype or y.dtype)


def _convolution(
    convolve: Callable[..., Tensor], router: Router, input: Tensor, weight: Tensor, *args: Any, **kwargs: Any
) -> Any:
    if not router.is_stored(weight):
        return None

    def multiply(x: Tensor, operands: Operands) -> Tensor:
        return router.multiply(weight, x, operands, f"{convolve.__name__} {operands.convolution}")

    return convolve(multiply, input, weight, *args, **kwargs)


def _both_forms(*names: str) -> list[Any]:
    return [getattr(home, name) for name in names for home in (torch, Tensor) if hasattr(home, name)]


HANDLERS: dict[Any, Callable[..., Tensor | None]] = {
    **dict.fromkeys([*_both_forms("matmul", "__matmul__", "mm", "bmm", "mv", "dot"), torch.linalg.matmul], _matmul),
    **dict.fromkeys(_both_forms("addmm", "addmv", "baddbmm"), _add_matmul),
    **dict.fromkeys(_both_forms("inner"), _inner),
    **dict.fromkeys(_both_forms("_grouped_mm"), _grouped),
    **{getattr(functional, f"conv{n}d"): partial(_convolution, convolutions.convolve) for n in (1, 2, 3)},
    **{getattr(functional, f"conv_transpose{n}d"): partial(_convolution, convolutions.transpose) for n in (1, 2, 3)},
    Tensor.__rmatmul__: lambda router, input, other: _matmul(router, other, input),
    torch.tensordot: _tensordot,
    torch.einsum: _einsum,
    functional.linear: _linear,
    functional.bilinear: _bilinear,
}
