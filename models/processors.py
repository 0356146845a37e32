"""Choosing where a chip runs."""

import importlib.util

import torch


def checked_device(name: str | torch.device) -> torch.device:
    """``name`` as a device that chips can run on here: "cpu", "cuda" or "cuda:N"."""
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise ValueError(f'chips run on "cpu" or "cuda", not on {str(name)!r}')
    if kind == "cuda":
        if int(index or 0) >= torch.cuda.device_count():
            raise ValueError(f"device {str(name)!r} needs an NVIDIA GPU, but torch finds {torch.cuda.device_count()}")
        if importlib.util.find_spec("triton") is None:
            raise ValueError('chips on a GPU need Triton: install crossbar-sim with its "gpu" extra')
    return torch.device(name)
