"""What each elementwise ufunc computes, on operands that already have the dtypes of NumPy's own loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor, signs

Kernel = Callable[..., Any]


def _in_float64(kernel: Kernel) -> Kernel:
    """For a formula that would lose the last digits of a narrower float."""
    return lambda *xs: op.Cast(kernel(*(op.Cast(x, np.float64) for x in xs)), xs[0].dtype)


def is_nan(x: Tensor) -> Tensor:
    return op.IsNaN(x) if x.dtype.kind == "f" else op.zeros_like(x, bool)


def is_inf(x: Tensor) -> Tensor:
    return op.IsInf(x) if x.dtype.kind == "f" else op.zeros_like(x, bool)


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < math.inf if x.dtype.kind == "f" else op.full(x.shape, True)


def trunc(x: Tensor) -> Tensor:
    return op.Where(x < 0, op.Ceil(x), op.Floor(x)) if x.dtype.kind == "f" else x


def log1p(x: Tensor) -> Tensor:
    """The quotient undoes the rounding of `1 + x`."""
    u = 1 + x
    return op.Where(op.equal(u, 1) | op.equal(u, math.inf), x, op.Log(u) * (x / (u - 1)))


def expm1(x: Tensor) -> Tensor:
    half = op.Tanh(x / 2)
    return op.Where(abs(x) < 0.5, 2 * half / (1 - half), op.Exp(x) - 1)


def _logarithm(base: int) -> Kernel:
    """Exact at the powers of `base`, since programs round the result to count digits."""

    def kernel(x: Tensor) -> Tensor:
        rough = op.Log(x) / math.log(base)
        whole = op.Round(rough)
        return op.Where(op.equal(op.Pow(float(base), whole), x), whole, rough)

    return _in_float64(kernel)


def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = op.Where(op.equal(a, b), 0, -abs(a - b))  # two equal infinities have no difference
    small = op.Exp(gap)
    u = 1 + small
    return op.Max(a, b) + (op.Log(u) + (small - (u - 1)) / u)


def _cbrt(x: Tensor) -> Tensor:
    root = op.Sign(x) * op.Pow(abs(x), 1 / 3)
    return op.Where(op.equal(x, 0) | op.IsInf(x), x, root - (root - x / (root * root)) / 3)


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    """Scaled by a power of two, so that the squares stay in range and whole results stay exact."""
    large = op.Max(abs(a), abs(b))
    scale = op.Where(large > 2.0**500, 2.0**-600, op.Where(large < 2.0**-500, 2.0**600, 1.0))
    length = op.Sqrt((a * scale) ** 2 + (b * scale) ** 2) / scale
    return op.Where(op.IsInf(a) | op.IsInf(b), math.inf, length)


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    slope = op.Where(op.equal(abs(y), abs(x)), op.Sign(abs(y)), abs(y / x))  # 0 / 0 and inf / inf
    angle = op.Atan(slope)
    return signs.signed_like(op.Where(signs.is_negative(x), math.pi - angle, angle), y)


def _ignoring_nan(extreme: Kernel) -> Kernel:
    def kernel(a: Tensor, b: Tensor) -> Any:
        if a.dtype.kind != "f":
            return extreme(a, b)
        return op.Where(op.IsNaN(a), b, op.Where(op.IsNaN(b), a, extreme(a, b)))

    return kernel


def _gcd(a: Tensor, b: Tensor) -> Tensor:
    def step(_: Tensor, x: Tensor, y: Tensor) -> Any:
        rest = x % y  # 0 where y is
        return op.ReduceMax(op.Cast(rest, bool), keepdims=0), [op.Where(op.equal(y, 0), x, y), rest], []

    a = op.Expand(a, b.shape)
    return op.tensor(op.loop(None, True, [abs(a), abs(op.Expand(b, a.shape))], step)[0][0])


def _reciprocal(x: Tensor) -> Tensor:
    return op.Reciprocal(x) if x.dtype.kind == "f" else op.Cast(1.0 / op.Cast(x, np.float64), x.dtype)


def _ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    power = op.Clip(op.Cast(exponent, np.float64), -2046.0, 2046.0)
    half = op.Floor(power / 2)  # one factor could overflow where the product does not
    return op.Cast(op.Cast(x, np.float64) * op.Pow(2.0, half) * op.Pow(2.0, power - half), x.dtype)


def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    wide, regular = op.Cast(x, np.float64), is_finite(x) & op.not_equal(x, 0)
    guess = op.Where(regular, op.Floor(op.Log(abs(wide)) / math.log(2)) + 1, 0.0)
    size = abs(_ldexp(wide, -guess))
    exponent = op.Where(regular, guess + (size >= 1) - (size < 0.5), 0.0)
    return _ldexp(x, -exponent), op.Cast(exponent, np.int32)


def _gap_above(size: Tensor) -> Tensor:
    """The distance from the non-negative `size` to the next float."""
    info = np.finfo(size.dtype)
    exponent = _frexp(op.Max(size, info.smallest_normal))[1]
    return _ldexp(op.tensor(info.eps), exponent - 1)


def _spacing(x: Tensor) -> Tensor:
    gap = _gap_above(abs(x))
    return op.Where(is_finite(x), op.Where(x < 0, -gap, gap), math.nan)


def _nextafter(x: Tensor, goal: Tensor) -> Tensor:
    info = np.finfo(x.dtype)
    size = op.Min(abs(x), info.max)
    outwards = op.equal(x, 0) | op.equal(goal > x, x > 0)
    gap = _gap_above(op.Where(outwards, size, size * (1 - info.epsneg)))
    moved = op.Where(op.IsInf(x), op.Sign(x) * size, x + op.Where(goal > x, gap, -gap))
    return op.Where(op.equal(x, goal) | op.IsNaN(goal), goal, moved)


def _bitwise_count(x: Tensor) -> Tensor:
    bits = op.Unsqueeze(abs(x), [x.ndim]) >> np.arange(8 * x.dtype.itemsize, dtype=x.dtype)
    return op.Cast(op.ReduceSum(op.Cast(bits & 1, np.int32), [-1], 0), np.uint8)


def _degrees(x: Tensor) -> Tensor:
    return x * (180 / math.pi)


def _radians(x: Tensor) -> Tensor:
    return x * (math.pi / 180)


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
    np.arctan2: arctan2,
    np.arctanh: op.Atanh,
    np.bitwise_and: op.BitwiseAnd,
    np.bitwise_count: _bitwise_count,
    np.bitwise_or: op.BitwiseOr,
    np.bitwise_xor: op.BitwiseXor,
    np.cbrt: _in_float64(_cbrt),
    np.ceil: op.Ceil,
    np.conjugate: op.Identity,
    np.copysign: signs.copy_sign,
    np.cos: op.Cos,
    np.cosh: op.Cosh,
    np.deg2rad: _radians,
    np.degrees: _degrees,
    np.divide: op.Div,
    np.divmod: lambda a, b: (a // b, a % b),
    np.exp: op.Exp,
    np.exp2: lambda x: op.Pow(2, x),
    np.expm1: expm1,
    np.fabs: op.Abs,
    np.float_power: op.Pow,
    np.floor: op.Floor,
    np.floor_divide: op.floor_divide,
    np.fmax: _ignoring_nan(op.Max),
    np.fmin: _ignoring_nan(op.Min),
    np.fmod: lambda a, b: op.Mod(a, b, fmod=1),
    np.frexp: _frexp,
    np.gcd: _gcd,
    np.heaviside: lambda x, middle: op.Where(op.equal(x, 0), middle, op.Where(op.IsNaN(x), x, op.Cast(x > 0, x.dtype))),
    np.hypot: _in_float64(_hypot),
    np.invert: op.BitwiseNot,
    np.isfinite: is_finite,
    np.isinf: is_inf,
    np.isnan: is_nan,
    np.lcm: lambda a, b: abs(a) // _gcd(a, b) * abs(b),
    np.ldexp: _ldexp,
    np.left_shift: op.left_shift,
    np.log: op.Log,
    np.log10: _logarithm(10),
    np.log1p: log1p,
    np.log2: _logarithm(2),
    np.logaddexp: logaddexp,
    np.logaddexp2: _in_float64(lambda a, b: logaddexp(a * math.log(2), b * math.log(2)) / math.log(2)),
    np.logical_and: op.And,
    np.logical_not: op.Not,
    np.logical_or: op.Or,
    np.logical_xor: op.Xor,
    np.maximum: op.Max,
    np.minimum: op.Min,
    np.modf: lambda x: (signs.signed_like(op.Where(op.IsInf(x), 0, x - trunc(x)), x), trunc(x)),
    np.multiply: op.Mul,
    np.negative: op.Neg,
    np.nextafter: _nextafter,
    np.positive: op.Identity,
    np.power: op.power,
    np.rad2deg: _degrees,
    np.radians: _radians,
    np.reciprocal: _reciprocal,
    np.remainder: op.Mod,
    np.right_shift: op.right_shift,
    np.rint: op.Round,
    np.sign: op.Sign,
    np.signbit: signs.sign_bit,
    np.sin: op.Sin,
    np.sinh: op.Sinh,
    np.spacing: _spacing,
    np.sqrt: op.Sqrt,
    np.square: lambda x: x * x,
    np.subtract: op.Sub,
    np.tan: op.Tan,
    np.tanh: op.Tanh,
    np.trunc: trunc,
}
