"""Following a model's operations: products by stored matrices go to crossbars, and other uses are noted."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from crossbar_sim.models.contractions import HANDLERS
from crossbar_sim.models.layers import CrossbarLayer
from crossbar_sim.models.origins import Origin, is_matrix, joined, part_taken
from crossbar_sim.models.products import Operands
from crossbar_sim.models.snapshots import place
from crossbar_sim.models.tensors import tensors_in
from crossbar_sim.models.watch import Watch, array_key

# Operations go by their names, without underscores at the ends.
# These use only the shape or the type of any tensor but the first.
_FIRST_ONLY = {"to", "type_as", "view_as", "reshape_as", "expand_as"}
# These bring a stored tensor and an activation together without multiplying the two.
_SUMS = {"add", "iadd", "radd", "sub", "isub", "rsub"}
_LOOKUPS = {"getitem", "index_select", "gather", "embedding", "embedding_bag", "take_along_dim"}
_HARMLESS = _SUMS | _LOOKUPS
_HARMLESS |= {"cat", "concat", "concatenate", "stack", "where", "masked_fill", "setitem", "copy", "index_put"}
_HARMLESS |= {"scatter", "masked_scatter", "layer_norm", "rms_norm", "grid_sample", "mse_loss"}
_HARMLESS |= {"lt", "le", "gt", "ge", "eq", "ne"}
_ELEMENTWISE = {"mul", "imul", "rmul", "div", "truediv", "itruediv", "rtruediv", "addcmul"}
# A buffer is often a mask or a grid. It is reported only where it meets one of these, or a handler that declined.
_PRODUCTS = {"cdist", "multi_dot", "chain_matmul", "addbmm", "addmm", "baddbmm", "convolution", "conv_tbc", "sparse_mm"}
_KEEPS_MATRICES = {"get", "view", "reshape", "transpose", "permute", "squeeze", "unsqueeze", "contiguous", "to", "t"}


@functools.cache
def _opened(function: FunctionType) -> FunctionType:
    """A function of torch that does not hand itself over to modes, so that they see the operations within it."""
    scope = function.__globals__ | {"has_torch_function": lambda *_: False}
    return FunctionType(function.__code__, scope, argdefs=function.__defaults__)


class Routing(TorchFunctionMode):
    """Active while watched methods run in this thread.

    Attributes
    ----------
    callers
        The names of those methods and their modules, the innermost last.
    """

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.watch = watch
        self.callers: list[tuple[str, nn.Module]] = []
        self.own_matrix: dict[nn.Module, Tensor] = {}  # what each running layer has put on its own array
        self._surveyed = False

    def _origin(self, x: Tensor) -> Origin | None:
        origins = self.watch.origins
        origin = origins.get(x)
        if origin is None and isinstance(x, nn.Parameter) and not self._surveyed:  # it may have just been put there
            self._surveyed = True
            self.watch.survey()
            return origins.get(x)
        return origin

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in(args, kwargs)
        origins = [self._origin(x) for x in tensors]
        if func in HANDLERS:
            self._check_ownership(tensors, origins)
        if not any(origins):
            return func(*args, **kwargs)
        if func is functional.multi_head_attention_forward:
            with self:
                return _opened(func)(*args, **kwargs)
        if func in HANDLERS and _accepts(HANDLERS[func], args, kwargs):
            with torch._C.DisableTorchFunction():
                product = HANDLERS[func](self, *args, **kwargs)
            if product is not None:
                return product
        result = func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            self._follow(func, args, kwargs, dict(zip(map(id, tensors), origins, strict=True)), result)
        return result

    def _check_ownership(self, tensors: list[Tensor], origins: list[Origin | None]) -> None:
        for x, origin in zip(tensors, origins, strict=True):
            weight = x if isinstance(x, nn.Parameter) else x._base
            if origin is None and isinstance(weight, nn.Parameter) and is_matrix(x) and not self._origin(weight):
                name = f"a {'x'.join(map(str, weight.shape))} matrix in {self.callers[-1][0]}"
                self.watch.leave_digital(name, "it is no parameter of this model")

    # What operations other than products do

    def _follow(self, func: Any, args: Any, kwargs: Any, origins: dict[int, Origin | None], result: Any) -> None:
        name = getattr(func, "__name__", str(func))
        operation = name.strip("_")
        outputs = [args[0]] if operation == "setitem" else tensors_in((result,))
        if not outputs or operation.startswith("new_") or operation.endswith("_like"):
            return
        inputs = tensors_in(args, kwargs)
        if operation in _FIRST_ONLY or (operation == "getitem" and not any(x.ndim for x in inputs[1:])):
            inputs = inputs[:1]
        elif operation == "scaled_dot_product_attention":  # its mask is added
            self._note_use("add", [origin for x in inputs[3:] if (origin := origins[id(x)])])
            inputs = inputs[:3]
        known = [origin for x in inputs if (origin := origins[id(x)])]
        if not known:
            return

        origin = joined(known)
        if len(known) == len(inputs) and not origin.mixed:
            step = func.__self__.__name__ if operation == "get" else operation
            part = part_taken(name, args[1:])
            for number, x in enumerate(outputs):
                if not any(x is given for given in inputs):
                    self.watch.origins.set(x, origin.then(step, part if len(outputs) == 1 else f"{part}[{number}]"))
            return

        self._note_use("matmul" if func in HANDLERS else operation, known)
        for x in outputs:
            own = origins.get(id(x))
            if own and not own.steps and own.matrices and not own.learned:
                self.watch.set_changing(own.matrices[0])
            elif not isinstance(x, nn.Parameter):
                whole = self._still_matrices(operation, origin, x)
                self.watch.origins.set(x, origin._replace(mixed=True) if whole else None)

    def _still_matrices(self, operation: str, origin: Origin, x: Tensor) -> bool:
        """Whether ``x`` is whole stored matrices, though an activation has chosen or perturbed them."""
        if origin.mixed:
            return operation in _KEEPS_MATRICES
        stored = [holders[0].tensor for name in origin.matrices if (holders := self.watch.holders.get(name))]
        shapes = [tensor.shape[-2:] for tensor in stored if tensor is not None]
        return operation in _SUMS | _LOOKUPS and x.shape[-2:] in shapes

    def _note_use(self, operation: str, origins: list[Origin]) -> None:
        """Note that stored matrices have met activations, in an operation that stays digital."""
        for origin in origins:
            for name in origin.matrices:
                holders = self.watch.holders.get(name)
                stored = holders[0].tensor if holders else None
                if stored is None or self.watch.is_digital(name):
                    continue
                if origin.mixed:
                    if operation == "matmul":
                        self.watch.leave_digital(name, "it changes with the input before it multiplies")
                elif operation == "matmul" or operation in _PRODUCTS:
                    self.watch.leave_digital(name, "its product has no form on a crossbar")
                elif operation in _HARMLESS or not isinstance(stored, nn.Parameter) or not has_two_axes(stored):
                    self.watch.findings.added.add(name)
                elif operation in _ELEMENTWISE:
                    self.watch.leave_digital(name, "it multiplies element by element")
                else:
                    self.watch.leave_digital(name, f"it goes into {operation}, which has no form on a crossbar")

    # The handlers' ``Router``

    def is_stored(self, weight: Tensor) -> bool:
        origin = self.watch.origins.get(weight)
        if origin is None or origin.mixed or not origin.matrices or weight.layout != torch.strided:
            return False
        return (
            weight.is_floating_point() and weight.numel() > 0 and not any(map(self.watch.is_digital, origin.matrices))
        )

    def stored_side(self, a: Tensor, b: Tensor) -> Tensor | None:
        for weight, x in (b, a), (a, b):
            ours, theirs = self.watch.origins.get(weight), self.watch.origins.get(x)
            # Two parameters make a new matrix. But a buffer beside a parameter may be a state, and so an input.
            is_input = (
                theirs is None or theirs.mixed or (ours and ours.learned and theirs.matrices and not theirs.learned)
            )
            if is_input and self.is_stored(weight) and x.layout == torch.strided:
                return weight
        return None

    def may_be_repeated(self, weight: Tensor) -> bool:
        origin = self.watch.origins.get(weight)
        return origin is not None and weight.numel() > origin.size

    def multiply(self, weight: Tensor, x: Tensor, operands: Operands, form: str = "", part: str = "") -> Tensor:
        origin = self.watch.origins.get(weight)
        assert origin
        findings = self.watch.findings
        findings.multiplied.update(origin.matrices)
        findings.methods.update(name for name, _ in self.callers)
        _, caller = self.callers[-1]

        if self._is_callers_own(weight, origin, operands) and not part:
            assert isinstance(caller, CrossbarLayer)
            return caller.arrays[""](x, operands, caller.training)
        for layer in (slot.module for slot in self.watch.holders.get(origin.matrices[0], ())):
            if isinstance(layer, CrossbarLayer) and (y := _on_layer(layer, x, operands)) is not None:
                return y
        origin = origin.then(form, part)
        array = self.watch.array(array_key(origin.matrices, origin.steps), origin.matrices[0] + origin.part, operands)
        return array(x, operands, caller.training)

    def _is_callers_own(self, weight: Tensor, origin: Origin, operands: Operands) -> bool:
        """Whether a subclass's ``forward`` is multiplying by its weight, or by the first matrix it made from that."""
        name, layer = self.callers[-1]
        if not (isinstance(layer, CrossbarLayer) and layer.own_forward and "" in layer.arrays):
            return False
        prefix = name.removesuffix("forward")
        if not any(
            matrix.startswith((f"{prefix}weight", f"{prefix}parametrizations.weight")) for matrix in origin.matrices
        ):
            return False
        fits = operands.shape == layer.operands()[""].shape
        return fits and self.own_matrix.setdefault(layer, weight) is weight


def _on_layer(layer: CrossbarLayer, x: Tensor, operands: Operands) -> Tensor | None:
    """The product on one of the layer's own arrays, if that holds this very matrix."""
    for key, own in layer.operands().items():
        if place(own.entries) == place(operands.entries) and (own.shape, own.convolution) == (
            operands.shape,
            operands.convolution,
        ):
            array = layer.arrays[key]
            if own.bias is not None and operands.bias is not None and place(own.bias) == place(operands.bias):
                return array(x, own, layer.training)
            # The crossbar adds the layer's own bias, which this product does not want.
            own = own if own.bias is None else own._replace(bias=own.bias.detach())
            y = array(x, own, layer.training)
            y = y if own.bias is None else y - own.bias.to(y.dtype)
            return y if operands.bias is None else y + operands.bias
    return None


@functools.cache
def _signature(handler: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(handler)


def _accepts(handler: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    """A call with a keyword such as ``out`` is left to torch, and reported."""
    return not kwargs or "kwargs" in (known := _signature(handler).parameters) or kwargs.keys() <= known.keys()


def has_two_axes(x: Tensor) -> bool:
    """Whether ``x`` is more than a vector that has been given axes to broadcast."""
    return sum(size > 1 for size in x.shape) >= 2
