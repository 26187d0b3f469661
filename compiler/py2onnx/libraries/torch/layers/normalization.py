"""Normalisations."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.convention import Sizes
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor


def require_trailing(x: Tensor, shape: Sizes) -> None:
    if not 0 < len(shape) <= x.ndim:
        raise Raised(RuntimeError(f"normalized_shape has {len(shape)} dimensions, and the input {x.ndim}"))
    for axis, size in enumerate(shape, x.ndim - len(shape)):
        op.force(x.dims[axis], op.as_size(size))
        require(op.equal(x.size_of(axis), size), "the input's last dimensions must equal normalized_shape")


@library.define(*native("layer_norm"))
def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: object = True,
) -> Tensor:
    require_trailing(input, normalized_shape)
    dtypes.require_same(input, weight, bias)
    scale = op.full(normalized_shape, 1, input.dtype) if weight is None else weight
    return op.LayerNormalization(input, scale, bias, -len(normalized_shape), eps)
