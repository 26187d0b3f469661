"""What each elementwise ufunc computes, on operands that already have the dtypes of NumPy's own loop."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import elementary
from py2onnx.kernels.elementary import Kernel
from py2onnx.ops import Tensor, signs


def _reciprocal(x: Tensor) -> Tensor:
    return op.Reciprocal(x) if x.dtype.kind == "f" else op.Cast(1.0 / op.Cast(x, np.float64), x.dtype)


# These compare integers by value, so their operands are not converted first.
COMPARISONS: Mapping[np.ufunc, Kernel] = {
    np.equal: op.equal,
    np.not_equal: op.not_equal,
    np.less: op.less,
    np.less_equal: op.less_equal,
    np.greater: op.greater,
    np.greater_equal: op.greater_equal,
}

KERNELS: Mapping[np.ufunc, Kernel] = {
    **COMPARISONS,
    np.absolute: op.Abs,
    np.add: op.Add,
    np.arccos: op.Acos,
    np.arccosh: op.Acosh,
    np.arcsin: op.Asin,
    np.arcsinh: op.Asinh,
    np.arctan: op.Atan,
    np.arctan2: elementary.arctan2,
    np.arctanh: op.Atanh,
    np.bitwise_and: op.BitwiseAnd,
    np.bitwise_count: elementary.bitwise_count,
    np.bitwise_or: op.BitwiseOr,
    np.bitwise_xor: op.BitwiseXor,
    np.cbrt: elementary.in_float64(elementary.cbrt),
    np.ceil: op.Ceil,
    np.conjugate: op.Identity,
    np.copysign: signs.copy_sign,
    np.cos: op.Cos,
    np.cosh: op.Cosh,
    np.deg2rad: elementary.radians,
    np.degrees: elementary.degrees,
    np.divide: op.Div,
    np.divmod: lambda a, b: (a // b, a % b),
    np.exp: op.Exp,
    np.exp2: lambda x: op.Pow(2, x),
    np.expm1: elementary.expm1,
    np.fabs: op.Abs,
    np.float_power: op.Pow,
    np.floor: op.Floor,
    np.floor_divide: op.floor_divide,
    np.fmax: elementary.ignoring_nan(op.Max),
    np.fmin: elementary.ignoring_nan(op.Min),
    np.fmod: lambda a, b: op.Mod(a, b, fmod=1),
    np.frexp: elementary.frexp,
    np.gcd: elementary.gcd,
    np.heaviside: lambda x, middle: op.Where(op.equal(x, 0), middle, op.Where(op.IsNaN(x), x, op.Cast(x > 0, x.dtype))),
    np.hypot: elementary.in_float64(elementary.hypot),
    np.invert: op.BitwiseNot,
    np.isfinite: elementary.is_finite,
    np.isinf: elementary.is_inf,
    np.isnan: elementary.is_nan,
    np.lcm: lambda a, b: abs(a) // elementary.gcd(a, b) * abs(b),
    np.ldexp: elementary.ldexp,
    np.left_shift: op.left_shift,
    np.log: op.Log,
    np.log10: elementary.logarithm(10),
    np.log1p: elementary.log1p,
    np.log2: elementary.logarithm(2),
    np.logaddexp: elementary.logaddexp,
    np.logaddexp2: elementary.in_float64(
        lambda a, b: elementary.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2)
    ),
    np.logical_and: op.And,
    np.logical_not: op.Not,
    np.logical_or: op.Or,
    np.logical_xor: op.Xor,
    np.maximum: op.Max,
    np.minimum: op.Min,
    np.modf: lambda x: (signs.signed_like(op.Where(op.IsInf(x), 0, x - elementary.trunc(x)), x), elementary.trunc(x)),
    np.multiply: op.Mul,
    np.negative: op.Neg,
    np.nextafter: elementary.nextafter,
    np.positive: op.Identity,
    np.power: op.power,
    np.rad2deg: elementary.degrees,
    np.radians: elementary.radians,
    np.reciprocal: _reciprocal,
    np.remainder: op.Mod,
    np.right_shift: op.right_shift,
    np.rint: op.Round,
    np.sign: op.Sign,
    np.signbit: signs.sign_bit,
    np.sin: op.Sin,
    np.sinh: op.Sinh,
    np.spacing: elementary.spacing,
    np.sqrt: op.Sqrt,
    np.square: lambda x: x * x,
    np.subtract: op.Sub,
    np.tan: op.Tan,
    np.tanh: op.Tanh,
    np.trunc: elementary.trunc,
}
