"""A classifier's answers and its accuracy."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from crossbar_sim.models.batches import Caller, inference, labelled

BATCH = 200


def logits(outputs: Any) -> Tensor:
    """The class scores among what a model returned."""
    if isinstance(outputs, Mapping) and "logits" in outputs:
        return outputs["logits"]
    found = getattr(outputs, "logits", outputs[0] if isinstance(outputs, tuple | list) and outputs else outputs)
    if not isinstance(found, Tensor):
        raise ValueError(
            f"the model must return class scores, or an object with logits, got a {type(outputs).__name__}"
        )
    return found


def predict(model: nn.Module, inputs: Any, caller: Caller | None = None) -> Tensor:
    """The model's class scores for any number of samples, which it is given a batch at a time."""
    caller = caller or Caller(model, may_hold_labels=False)
    with inference(model):
        return torch.cat([logits(call(model)) for call in caller(inputs).split(BATCH)])


def accuracy(model: nn.Module, data: Any) -> float:
    """The fraction of samples whose largest output is at their label.

    ``data`` is one batch, or a list or loader of them. A batch is inputs in any form that ``convert`` takes, followed
    by labels; or a mapping with "labels".
    """
    caller = Caller(model, may_hold_labels=False)
    right = total = 0
    with inference(model):
        for inputs, truth in labelled(data):
            found = predict(model, inputs, caller).argmax(-1).cpu()
            labels = torch.as_tensor(truth).cpu()
            if found.shape != labels.shape:
                raise ValueError(
                    f"the model gives {tuple(found.shape)} answers, but the labels are {tuple(labels.shape)}"
                )
            right += int((found == labels).sum())
            total += labels.numel()
    if total == 0:
        raise ValueError("the data holds no samples")
    return right / total
