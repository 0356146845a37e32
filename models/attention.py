"""Attention with its projections on crossbars. Scores and their softmax hold no weights, and stay digital."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from crossbar_sim.models.layers import CrossbarLayer, unwatched
from crossbar_sim.models.products import Operands


class MultiheadAttention(CrossbarLayer):
    """``nn.MultiheadAttention``. Its ``out_proj`` is a linear layer of its own."""

    num_heads: int
    dropout: float
    batch_first: bool
    add_zero_attn: bool
    in_proj_weight: Tensor | None
    in_proj_bias: Tensor | None
    bias_k: Tensor | None
    bias_v: Tensor | None
    out_proj: Any

    @unwatched
    def operands(self) -> dict[str, Operands]:
        keys = "q_proj", "k_proj", "v_proj"
        joined, bias = self.in_proj_weight, self.in_proj_bias
        weights = [getattr(self, f"{key}_weight") for key in keys] if joined is None else joined.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return {key: Operands(weight.T, part) for key, weight, part in zip(keys, weights, biases, strict=True)}

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if is_causal and attn_mask is None:
            raise ValueError("is_causal is only a hint, as in torch: pass the causal attn_mask too")
        batched = query.ndim == 3
        heads = []
        for index, (name, operands) in enumerate(self.operands().items()):
            x = (query, key, value)[index]
            # Sequences are read one after another, so that their noise does not depend on how they are batched.
            x = x.unsqueeze(0) if not batched else x if self.batch_first else x.transpose(0, 1)
            x = self.multiply(x, operands, name)
            extra = (None, self.bias_k, self.bias_v)[index]
            if extra is not None:
                x = torch.cat([x, extra.to(x.dtype).expand(len(x), 1, -1)], 1)
            if self.add_zero_attn and index:
                x = functional.pad(x, (0, 0, 0, 1))
            heads.append(x.unflatten(-1, (self.num_heads, -1)).transpose(1, 2))  # (batch, heads, length, features)
        q, k, v = heads

        mask = self._mask(attn_mask, key_padding_mask, q)
        if mask is not None:
            mask = functional.pad(mask, (0, (self.bias_k is not None) + self.add_zero_attn))
        dropout = self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            scores = (q * q.shape[-1] ** -0.5) @ k.transpose(-1, -2)
            weights = functional.dropout((scores if mask is None else scores + mask).softmax(-1), dropout)
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if batched else weights[0]
        else:
            mixed = functional.scaled_dot_product_attention(q, k, v, mask, dropout)
        mixed = mixed.transpose(1, 2).flatten(2)
        out = self.out_proj(mixed if batched else mixed[0])
        return out if self.batch_first or not batched else out.transpose(0, 1).contiguous(), weights

    def _mask(self, pairs: Tensor | None, padding: Tensor | None, q: Tensor) -> Tensor | None:
        """What to add to scores of shape (batch, heads, queries, keys)."""
        if pairs is not None and pairs.ndim == 3:
            pairs = pairs.unflatten(0, (len(q), self.num_heads))
        if padding is not None:
            padding = padding.reshape(len(q), 1, 1, padding.shape[-1])
        total = None
        for mask in pairs, padding:
            if mask is not None:
                added = mask.to(q.dtype) if mask.is_floating_point() else torch.where(mask, -torch.inf, 0).to(q.dtype)
                total = added if total is None else total + added
        return total
