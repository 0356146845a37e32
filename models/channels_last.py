"""Feature maps that stay channels-last in memory, and still let a model call ``view``."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only


class FeatureMap(Tensor):
    """A tensor whose ``view`` copies when it must.

    The read kernel writes channels last, and pooling and the next convolution are much quicker that way. But a model
    written for torch's usual layout may flatten with ``view``, which would fail. Results of operations on a feature map
    are feature maps too, until they are flat.
    """

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            try:
                result = func(*args, **(kwargs or {}))
            except RuntimeError:
                if func not in (Tensor.view, Tensor.view_as) or args[0].is_contiguous():
                    raise
                result = func(args[0].contiguous(), *args[1:], **(kwargs or {}))
            return type(result)([_mark(item) for item in result]) if type(result) in (tuple, list) else _mark(result)


def _mark(result: Any) -> Any:
    if type(result) is Tensor and result.layout == torch.strided and (result.ndim > 2 or not result.is_contiguous()):
        return result.as_subclass(FeatureMap)
    return result


def plain(x: Tensor) -> Tensor:
    """``x`` without the subclass, in whatever layout it has."""
    return x.as_subclass(Tensor) if type(x) is FeatureMap else x


def release_outputs(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    """A forward hook that hands the caller ordinary, contiguous tensors."""
    if type(outputs) is Tensor:
        return None
    return tree_map_only(FeatureMap, lambda x: plain(x).contiguous(), outputs)
