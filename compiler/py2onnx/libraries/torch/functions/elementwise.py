"""Functions of each element of one tensor."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import elementary
from py2onnx.libraries.torch.dtypes import floating
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor

Unary = Callable[[Tensor], Tensor]


def sign(x: Tensor) -> Tensor:
    return op.Where(op.IsNaN(x), 0, op.Sign(x)) if x.dtype.kind == "f" else x if x.dtype == bool else op.Sign(x)


_OF_FLOATS: dict[str, Unary] = {
    "exp": op.Exp,
    "log": op.Log,
    "log2": elementary.logarithm(2),
    "log10": elementary.logarithm(10),
    "deg2rad": elementary.radians,
    "rad2deg": elementary.degrees,
    "sqrt": op.Sqrt,
    "rsqrt": lambda x: op.Reciprocal(op.Sqrt(x)),
    "reciprocal": op.Reciprocal,
    "sin": op.Sin,
    "cos": op.Cos,
    "tan": op.Tan,
    "asin arcsin": op.Asin,
    "acos arccos": op.Acos,
    "atan arctan": op.Atan,
    "sinh": op.Sinh,
    "cosh": op.Cosh,
    "tanh": op.Tanh,
    "asinh arcsinh": op.Asinh,
    "acosh arccosh": op.Acosh,
    "atanh arctanh": op.Atanh,
    "erf special.erf": op.Erf,
    "sigmoid special.expit": op.Sigmoid,
}
_OF_ANY: dict[str, Unary] = {
    "neg negative": op.Neg,
    "abs absolute": op.Abs,
    "sign": sign,
    "floor": op.Floor,
    "ceil": op.Ceil,
    "square": lambda x: op.Mul(x, op.Cast(x, np.int64) if x.dtype == bool else x),
    "relu": op.Relu,
    "isnan": op.IsNaN,
    "isinf": op.IsInf,
    "isfinite": lambda x: op.Not(op.IsNaN(x) | op.IsInf(x)),
    "logical_not": op.Not,
    "bitwise_not __invert__": op.BitwiseNot,
}


def _define(names: str, build: Unary, of_floats: bool) -> None:
    @library.define(*native(*names.split()))
    def function(input: Tensor) -> Tensor:
        return build(floating(input)[0] if of_floats else input)


for _names, _build in (_OF_FLOATS | _OF_ANY).items():
    _define(_names, _build, _names in _OF_FLOATS)


@library.define(*native("round", "special.round"))
def rounded(input: Tensor, *, decimals: int = 0) -> Tensor:
    if not decimals:
        return op.Round(input)
    scale = 10.0 ** abs(decimals)
    return op.Round(input * scale) / scale if decimals > 0 else op.Round(input / scale) * scale
