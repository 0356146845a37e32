"""Choosing where a chip runs."""

import functools
import importlib.util
import os
import shutil
import warnings

import torch

LEAST_CAPABILITY = 8, 0  # for the int8 tensor-core products that Triton compiles


def checked_device(name: str | torch.device) -> torch.device:
    """``name`` as a device that chips can run on here: "cpu", "cuda" or "cuda:N"."""
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise ValueError(f'chips run on "cpu" or "cuda", not on {str(name)!r}')
    if kind == "cuda":
        if int(index or 0) >= torch.cuda.device_count():
            raise ValueError(f"device {str(name)!r} needs an NVIDIA GPU, but torch finds {torch.cuda.device_count()}")
        has_kernel(int(index or 0))
    return torch.device(name)


@functools.cache
def has_kernel(index: int) -> bool:
    """Whether this GPU can run the read. One that is too old says so once, and leaves reads to the CPU."""
    capability = torch.cuda.get_device_capability(index)
    if capability < LEAST_CAPABILITY:
        warnings.warn(
            f"{torch.cuda.get_device_name(index)} has compute capability {capability[0]}.{capability[1]}, and reads on "
            "a GPU need 8.0 or more. Crossbars will be read on the CPU, and the rest of the model runs on the GPU",
            stacklevel=2,
        )
        return False
    if importlib.util.find_spec("triton") is None:
        raise ValueError('chips on a GPU need Triton: install crossbar-sim with its "gpu" extra')
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        raise ValueError("Triton needs a C compiler to start its kernels: install gcc, or name one in the variable CC")
    return True
