"""Attention, and the fast paths of the transformer layers.

Without gradients torch takes those paths, and they do not mean quite what its Python does: any entry of a mask but 0
hides its key, a row that sees nothing is NaN, and an encoder gives zeros at the padded places.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.convention import Number
from py2onnx.libraries.torch import dtypes, memory
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.functions.products import linear
from py2onnx.libraries.torch.layers.activations import gelu
from py2onnx.libraries.torch.layers.noise import drop
from py2onnx.libraries.torch.layers.normalization import layer_norm
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import DECLINE, Interpreter, PyValue

_PADDING_MASK = 1  # the `mask_type` of a mask of the shape `(batch, keys)`


@library.define(*native("scaled_dot_product_attention"))
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: Number = 0.0,
    is_causal: Tensor | None = None,
    *,
    scale: Tensor | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dtypes.require_same(query, key, value)
    if enable_gqa:
        key, value = (_shared_by_groups(x, query) for x in (key, value))
    scores = _scores(query, op.Transpose(key, [*range(key.ndim - 2), -1, -2]), scale)
    if is_causal is not None and (is_causal.const is None or is_causal.const):
        seen = op.arange(query.size_of(-2))[:, None] >= op.arange(key.size_of(-2))
        scores = scores + _as_bias(op.Or(seen, op.Not(is_causal)), query)

    def attend(scores: Tensor) -> Tensor:
        weights = op.Softmax(scores)
        return (drop(weights, dropout_p) if isinstance(dropout_p, Tensor) or dropout_p else weights) @ value

    if attn_mask is None:
        return attend(scores)
    bias = _as_bias(attn_mask, query)
    # A row that sees nothing gives zeros. The mask is smaller than the scores, and shared between layers.
    blind = op.ReduceMin(op.Equal(bias, -np.inf), [-1], 1)
    return attend(scores + op.Where(blind, 0, bias)) * op.Cast(op.Not(blind), query.dtype)


def _shared_by_groups(x: Tensor, query: Tensor) -> Tensor:
    heads = query.size_of(-3)
    require(op.equal(heads % x.size_of(-3), 0), "Number of heads in key and value must divide that in query")
    return op.Gather(x, op.arange(heads) // (heads // x.size_of(-3)), -3) if x.dims[-3] != query.dims[-3] else x


def _scores(query: Tensor, keys: Tensor, scale: Tensor | None = None) -> Tensor:
    """`keys` are columns."""
    factor = 1 / op.Sqrt(op.Cast(op.maximum(query.size_of(-1), 1), np.float64)) if scale is None else scale
    return (query @ keys) * op.Cast(factor, query.dtype)


def _as_bias(mask: Tensor, query: Tensor) -> Tensor:
    if mask.dtype == bool:
        return op.Where(mask, op.tensor(0, query.dtype), -np.inf)
    if mask.dtype not in (query.dtype, np.float32):
        raise Raised(RuntimeError("Expected attn_mask dtype to be bool or float or to match query dtype"))
    return op.Cast(mask, query.dtype)


@library.define(torch.backends.mha.get_fastpath_enabled, plain=True)
def has_fast_paths(vm: Interpreter) -> bool:
    is_recording = vm.gradient and vm.constant(vm.read(memory.recording(vm)), "`torch.is_grad_enabled()`")
    return not is_recording and torch.backends.mha.get_fastpath_enabled()


@library.define(torch.nn.modules.activation._is_make_fx_tracing, plain=True)
def is_traced() -> bool:
    return False


@library.define(*native("_native_multi_head_attention"))
def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    def projected(x: Tensor, weight: Tensor, bias: Tensor, order: list[int]) -> Tensor:
        return op.Transpose(op.Reshape(linear(x, weight, bias), (*x.shape[:2], heads, embed_dim // heads)), order)

    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = map(projected, (query, key, value), op.Split(in_weight, 3), op.Split(in_bias, 3), orders)
    scores = _scores(q, k)
    if mask is not None:
        if mask_type == _PADDING_MASK:
            fits = op.equal(mask.size_of(0), key.size_of(0)) & op.equal(mask.size_of(1), key.size_of(1))
            require(fits, "the padding mask must have the shape (batch, keys)")
            mask = mask[:, None, None]
        scores = scores + _as_bias(op.Equal(mask, 0), q)
    weights = op.Softmax(scores)
    joined = op.Reshape(op.Transpose(weights @ v, [0, 2, 1, 3]), (*query.shape[:2], embed_dim))
    shown = None if not need_weights else op.ReduceMean(weights, [1], 0) if average_attn_weights else weights
    return linear(joined, out_weight, out_bias), shown


@library.define(*native("_transformer_encoder_layer_fwd"))
def encoder_layer(
    src: Tensor,
    embed_dim: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    scale_1: Tensor,
    shift_1: Tensor,
    scale_2: Tensor,
    shift_2: Tensor,
    weight_1: Tensor,
    bias_1: Tensor,
    weight_2: Tensor,
    bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        parameters = in_weight, in_bias, out_weight, out_bias
        return multi_head_attention(x, x, x, embed_dim, heads, *parameters, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = linear(x, weight_1, bias_1)
        return linear(gelu(hidden) if use_gelu else op.Relu(hidden), weight_2, bias_2)

    x = src
    for block, scale, shift in ((attend, scale_1, shift_1), (feed_forward, scale_2, shift_2)):
        if norm_first:
            x = x + block(layer_norm(x, (embed_dim,), scale, shift, eps))
        else:
            x = layer_norm(x + block(x), (embed_dim,), scale, shift, eps)
    return x


@library.define(*native("_nested_tensor_from_mask_left_aligned"))
def is_left_aligned(input: Tensor, mask: Tensor) -> PyValue:
    return op.known(Tensor(op.ReduceMin(op.Or(mask[:, :-1], op.Not(mask[:, 1:])), keepdims=0).value, weak=True))


@library.define(torch.nn.TransformerEncoder.forward, plain=True)
def encode(vm: Interpreter, /, *args: object, **kwargs: object) -> PyValue:
    """Where torch would make a nested tensor of the rows that are no padding, they stay in place."""
    if not vm.constant(vm.apply(_may_nest, args, kwargs), "whether an encoder takes its fast path"):
        return DECLINE
    return vm.apply(_encode_as_if_nested, args, kwargs)


def _may_nest(self: Any, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None) -> bool:
    if mask is not None or src_key_padding_mask is None or not torch.backends.mha.get_fastpath_enabled():
        return False
    return getattr(self, "use_nested_tensor", False) and not self.layers[0].training and src.dim() == 3


def _encode_as_if_nested(
    self: Any, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
) -> Any:
    hidden = src_key_padding_mask != 0
    dropped = torch.arange(src.size(1)) >= (~hidden).sum(1, keepdim=True)
    if getattr(self, "mask_check", True):
        dropped = dropped & (dropped == hidden).all()  # with a gap in any row, the layers just get the mask
    else:
        hidden = dropped
    x = src.masked_fill(dropped[..., None], 0)
    for layer in self.layers:
        x = layer(x, src_mask=None, is_causal=is_causal is True, src_key_padding_mask=hidden)
    x = x.masked_fill(dropped[..., None], 0)
    return x if self.norm is None else self.norm(x)
