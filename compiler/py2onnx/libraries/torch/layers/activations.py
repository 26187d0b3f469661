"""Activation functions."""

from __future__ import annotations

import math

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import along, like
from py2onnx.libraries.torch.dtypes import DType
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor


@library.define(*native("softmax", "special.softmax"))
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = dtypes.cast(input, dtype)
    dtypes.require_floats("softmax", x)
    return like(x, op.Softmax(*along(x, dim)))


@library.define(*native("log_softmax", "special.log_softmax"))
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = dtypes.cast(input, dtype)
    dtypes.require_floats("log_softmax", x)
    return like(x, op.LogSoftmax(*along(x, dim)))


@library.define(*native("silu"))
def silu(input: Tensor) -> Tensor:
    return input * op.Sigmoid(input)


@library.define(*native("gelu"))
def gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    """In the order of operations that ONNX Runtime fuses."""
    if approximate == "none":
        return input * (op.Erf(input / math.sqrt(2)) + 1) * 0.5
    if approximate != "tanh":
        raise Raised(RuntimeError("approximate argument must be either none or tanh."))
    return input * 0.5 * (op.Tanh((input + op.Pow(input, 3.0) * 0.044715) * math.sqrt(2 / math.pi)) + 1)
