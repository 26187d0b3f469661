"""Elementary functions that ONNX lacks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor, signs

Kernel = Callable[..., Any]


def in_float64(kernel: Kernel) -> Kernel:
    """For a formula that would lose the last digits of a narrower float."""
    return lambda *xs: op.Cast(kernel(*(op.Cast(x, np.float64) for x in xs)), xs[0].dtype)


def is_nan(x: Tensor) -> Tensor:
    return op.IsNaN(x) if x.dtype.kind in "fc" else op.zeros_like(x, bool)


def is_inf(x: Tensor) -> Tensor:
    return op.IsInf(x) if x.dtype.kind in "fc" else op.zeros_like(x, bool)


def is_finite(x: Tensor) -> Tensor:
    if x.is_complex:
        return is_finite(op.Real(x)) & is_finite(op.Imag(x))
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


def logarithm(base: int) -> Kernel:
    """Exact at the powers of `base`, since programs round the result to count digits."""

    def kernel(x: Tensor) -> Tensor:
        rough = op.Log(x) / math.log(base)
        whole = op.Round(rough)
        return op.Where(op.equal(op.Pow(float(base), whole), x), whole, rough)

    return lambda x: op.Log(x) / math.log(base) if x.is_complex else in_float64(kernel)(x)


def logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = op.Where(op.equal(a, b), 0, -abs(a - b))  # two equal infinities have no difference
    small = op.Exp(gap)
    u = 1 + small
    return op.Max(a, b) + (op.Log(u) + (small - (u - 1)) / u)


def cbrt(x: Tensor) -> Tensor:
    root = op.Sign(x) * op.Pow(abs(x), 1 / 3)
    refined = op.Where(op.equal(x, 0) | op.IsInf(x), x, root - (root - x / (root * root)) / 3)
    return op.Where(op.equal(op.Pow(op.Round(root), 3.0), x), op.Round(root), refined)


def hypot(a: Tensor, b: Tensor) -> Tensor:
    """Scaled by a power of two, so that the squares stay in range and whole results stay exact."""
    large = op.Max(abs(a), abs(b))
    scale = op.Where(large > 2.0**500, 2.0**-600, op.Where(large < 2.0**-500, 2.0**600, 1.0))
    length = op.Sqrt((a * scale) ** 2 + (b * scale) ** 2) / scale
    return op.Where(op.IsInf(a) | op.IsInf(b), math.inf, length)


def arctan2(y: Tensor, x: Tensor) -> Tensor:
    slope = op.Where(op.equal(abs(y), abs(x)), op.Sign(abs(y)), abs(y / x))  # 0 / 0 and inf / inf
    angle = op.Atan(slope)

    def linearised() -> Tensor:
        squares = x * x + y * y
        scale = op.Where(op.equal(squares, 0), 0.0, 1 / squares)
        return y * op.StopGradient(x * scale) - x * op.StopGradient(y * scale)

    return op.differentiated_as(
        signs.signed_like(op.Where(signs.is_negative(x), math.pi - angle, angle), y), linearised
    )


def ignoring_nan(extreme: Kernel) -> Kernel:
    def kernel(a: Tensor, b: Tensor) -> Any:
        if a.dtype.kind != "f":
            return extreme(a, b)
        return op.Where(op.IsNaN(a), b, op.Where(op.IsNaN(b), a, extreme(a, b)))

    return kernel


def gcd(a: Tensor, b: Tensor) -> Tensor:
    def step(_: Tensor, x: Tensor, y: Tensor) -> Any:
        rest = x % y  # 0 where y is
        return op.ReduceMax(op.Cast(rest, bool), keepdims=0), [op.Where(op.equal(y, 0), x, y), rest], []

    a = op.Expand(a, b.shape)
    return op.tensor(op.loop(None, True, [abs(a), abs(op.Expand(b, a.shape))], step)[0][0])


def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    power = op.Clip(op.Cast(exponent, np.float64), -2046.0, 2046.0)
    half = op.Floor(power / 2)  # one factor could overflow where the product does not
    return op.Cast(op.Cast(x, np.float64) * op.Pow(2.0, half) * op.Pow(2.0, power - half), x.dtype)


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    wide, regular = op.Cast(x, np.float64), is_finite(x) & op.not_equal(x, 0)
    guess = op.Where(regular, op.Floor(op.Log(abs(wide)) / math.log(2)) + 1, 0.0)
    size = abs(ldexp(wide, -guess))
    exponent = op.Where(regular, guess + (size >= 1) - (size < 0.5), 0.0)
    return ldexp(x, -exponent), op.Cast(exponent, np.int32)


def _gap_above(size: Tensor) -> Tensor:
    """The distance from the non-negative `size` to the next float."""
    info = np.finfo(size.dtype)
    exponent = frexp(op.Max(size, info.smallest_normal))[1]
    return ldexp(op.tensor(info.eps), exponent - 1)


def spacing(x: Tensor) -> Tensor:
    gap = _gap_above(abs(x))
    return op.Where(is_finite(x), op.Where(x < 0, -gap, gap), math.nan)


def nextafter(x: Tensor, goal: Tensor) -> Tensor:
    info = np.finfo(x.dtype)
    size = op.Min(abs(x), info.max)
    outwards = op.equal(x, 0) | op.equal(goal > x, x > 0)
    gap = _gap_above(op.Where(outwards, size, size * (1 - info.epsneg)))
    moved = op.Where(op.IsInf(x), op.Sign(x) * size, x + op.Where(goal > x, gap, -gap))
    result = op.Where(op.equal(x, goal) | op.IsNaN(goal), goal, moved)
    return op.differentiated_as(result, lambda: op.Where(op.equal(x, goal), 0.0, x))


def bitwise_count(x: Tensor) -> Tensor:
    bits = op.Unsqueeze(abs(x), [x.ndim]) >> np.arange(8 * x.dtype.itemsize, dtype=x.dtype)
    return op.Cast(op.ReduceSum(op.Cast(bits & 1, np.int32), [-1], 0), np.uint8)


def degrees(x: Tensor) -> Tensor:
    return x * (180 / math.pi)


def radians(x: Tensor) -> Tensor:
    return x * (math.pi / 180)
