"""Scaled dot-product attention, and embeddings."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Failure
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.functions.joining import repeat_interleave
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor


@library.define(*native("scaled_dot_product_attention"))
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: Tensor | None = None,
    *,
    scale: Tensor | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dtypes.require_same(query, key, value)
    if dropout_p:
        raise Refusal("attention with dropout is not supported", "call `.eval()` on the model")
    if enable_gqa:
        key, value = (repeat_interleave(x, op.tensor(query.size_of(-3) // x.size_of(-3)), -3) for x in (key, value))
    factor = 1 / op.Sqrt(op.Cast(query.size_of(-1), np.float64)) if scale is None else scale
    keys = op.Transpose(key, [*range(key.ndim - 2), -1, -2])
    scores = (query @ keys) * op.Cast(factor, query.dtype)
    if is_causal is not None and (is_causal.const is None or is_causal.const):
        seen = op.arange(query.size_of(-2))[:, None] >= op.arange(key.size_of(-2))
        scores = scores + _as_bias(op.Or(seen, op.Not(is_causal)), query)
    if attn_mask is None:
        return op.Softmax(scores) @ value
    bias = _as_bias(attn_mask, query)
    # A row that sees nothing gives zeros. The mask is smaller than the scores, and shared between layers.
    blind = op.ReduceMin(op.Equal(bias, -np.inf), [-1], 1)
    attended = op.Softmax(scores + op.Where(blind, 0, bias)) @ value
    return attended * op.Cast(op.Not(blind), query.dtype)


def _as_bias(mask: Tensor, query: Tensor) -> Tensor:
    if mask.dtype == bool:
        return op.Where(mask, op.tensor(0, query.dtype), -np.inf)
    if mask.dtype not in (query.dtype, np.float32):
        raise Raised(RuntimeError("Expected attn_mask dtype to be bool or float or to match query dtype"))
    return op.Cast(mask, query.dtype)


@library.define(*native("embedding"))
def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    if indices.dtype not in (np.int32, np.int64):
        raise Raised(RuntimeError(f"Expected tensor for argument 'indices' to be Long or Int, but got {indices.dtype}"))
    beyond = op.Where(indices < 0, op.Cast(weight.size_of(0), indices.dtype), indices)  # Gather would wrap round
    return op.Gather(weight, beyond, 0, Failure(IndexError, "index out of range in self"))
