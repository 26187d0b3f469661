"""Distances and similarities between vectors. They are written in torch, whose norms have the right gradient at 0."""

from __future__ import annotations

from typing import Any

import torch

from py2onnx.libraries.torch.layers.losses import MEAN, NONE
from py2onnx.libraries.torch.library import library, native


def _floating(x: Any) -> Any:
    return x if x.is_floating_point() or x.is_complex() else x.to(torch.get_default_dtype())


def _unit(x: Any, dim: Any, eps: Any) -> Any:
    norm = torch.linalg.vector_norm(x, 2, dim, keepdim=True)
    return x / torch.where(norm < eps, norm - norm.detach() + eps, norm)  # autograd does not see the clamp


@library.inline(*native("cosine_similarity"))
def _cosine_similarity(x1: Any, x2: Any, dim: Any = 1, eps: Any = 1e-8) -> Any:
    a, b = torch.broadcast_tensors(_floating(x1), _floating(x2))
    return (_unit(a, dim, eps) * _unit(b, dim, eps)).sum(dim)


@library.inline(*native("pairwise_distance"))
def _pairwise_distance(x1: Any, x2: Any, p: Any = 2.0, eps: Any = 1e-6, keepdim: Any = False) -> Any:
    return torch.linalg.vector_norm(x1 - x2 + eps, p, -1, keepdim=keepdim)


@library.inline(*native("cdist"))
def _cdist(x1: Any, x2: Any, p: Any = 2.0, compute_mode: Any = None) -> Any:
    if x1.dim() < 2 or x2.dim() < 2 or x1.size(-1) != x2.size(-1) or p < 0:
        raise RuntimeError("cdist needs matrices with the same number of columns, and a non-negative p")
    if p != 2 or compute_mode == 2 or (compute_mode != 1 and x1.size(-2) <= 25 and x2.size(-2) <= 25):
        return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)
    squares = (x1 * x1).sum(-1).unsqueeze(-1) + (x2 * x2).sum(-1).unsqueeze(-2) - 2 * (x1 @ x2.transpose(-1, -2))
    return torch.where(squares <= 0, 1, squares).sqrt().masked_fill(squares <= 0, 0)


@library.inline(*native("pdist"))
def _pdist(input: Any, p: Any = 2.0) -> Any:
    if input.dim() != 2 or p < 0:
        raise RuntimeError("pdist only supports 2D tensors and non-negative p values")
    numbers = torch.arange(len(input))
    first, second = torch.where(numbers[:, None] < numbers)
    return torch.linalg.vector_norm(input[first] - input[second], p, 1)


@library.inline(*native("triplet_margin_loss"))
def _triplet_margin_loss(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: Any = 1.0,
    p: Any = 2.0,
    eps: Any = 1e-6,
    swap: Any = False,
    reduction: Any = MEAN,
) -> Any:
    if not anchor.dim() == positive.dim() == negative.dim():
        raise RuntimeError("The anchor, positive, and negative tensors must have the same number of dimensions")
    apart = _pairwise_distance(anchor, negative, p, eps)
    if swap:
        apart = torch.minimum(apart, _pairwise_distance(positive, negative, p, eps))
    losses = (margin + _pairwise_distance(anchor, positive, p, eps) - apart).clamp_min(0)
    return losses if reduction == NONE else losses.mean() if reduction == MEAN else losses.sum()


@library.inline(*native("bilinear"))
def _bilinear(input1: Any, input2: Any, weight: Any, bias: Any = None) -> Any:
    if input1.shape[:-1] != input2.shape[:-1] or input2.size(-1) != weight.size(2):
        raise RuntimeError("bilinear(): the sizes of the inputs and the weight do not match")
    halves = (input1 @ weight.transpose(0, 1).flatten(1)).unflatten(-1, (weight.size(0), weight.size(2)))
    y = (halves * input2.unsqueeze(-2)).sum(-1)
    return y if bias is None else y + bias
