"""Scoring a pretrained model on samples: against labels or the next token if there are any, and against float."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crossbar_sim.models.batches import inference
from crossbar_sim.models.scoring import logits
from crossbar_sim.studies.pretrained import Pretrained
from crossbar_sim.studies.samples import Samples


class SampleMetric:
    """Gives ``accuracy`` or ``perplexity`` where those apply, and then how alike a model and the float one are.

    That is ``agreement``, the share of the same answers; or, for a model that gives features, their mean cosine
    ``similarity``.
    """

    def __init__(self, pretrained: Pretrained, samples: Samples) -> None:
        self._samples = samples
        self._predicts_next_token = pretrained.predicts_next_token
        self._classifies = bool(pretrained.classes)
        self._float_answers = torch.cat([self._answers(*output) for output in self._outputs(pretrained.model)])

    def _outputs(self, model: nn.Module) -> Iterator[tuple[Tensor, bool]]:
        """For each batch, the first output, and whether that scores classes or tokens."""
        device = next(model.parameters()).device
        for batch in self._samples.scored:
            with inference(model):
                if isinstance(batch, Mapping):
                    outputs = model(**{name: value.to(device) for name, value in batch.items()})
                else:
                    outputs = model(*(value.to(device) for value in batch))
            has_logits = isinstance(outputs, Mapping) and "logits" in outputs
            first = next(iter(outputs.values())) if isinstance(outputs, Mapping) and not has_logits else logits(outputs)
            yield first.float().cpu(), has_logits or self._classifies

    @staticmethod
    def _answers(output: Tensor, are_scores: bool) -> Tensor:
        return output.argmax(-1).flatten() if are_scores else output.flatten(1)

    def __call__(self, model: nn.Module) -> dict[str, float]:
        parts, losses = [], []
        for batch, (output, are_scores) in zip(self._samples.scored, self._outputs(model), strict=True):
            parts.append(self._answers(output, are_scores))
            if self._predicts_next_token:
                following = batch["input_ids"][:, 1:].flatten()
                losses.append(functional.cross_entropy(output[:, :-1].flatten(0, 1), following, reduction="none"))
        answers = torch.cat(parts)

        scores: dict[str, Any] = {}
        if losses:
            scores["perplexity"] = torch.cat(losses).double().mean().exp()
        if self._samples.labels is not None:
            scores["accuracy"] = (answers == self._samples.labels).double().mean()
        if answers.is_floating_point():
            scores["similarity"] = functional.cosine_similarity(answers, self._float_answers).mean()
        else:
            scores["agreement"] = (answers == self._float_answers).double().mean()
        return {name: float(value) for name, value in scores.items()}
