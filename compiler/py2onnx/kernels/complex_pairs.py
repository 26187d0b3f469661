"""Complex arithmetic and the elementary functions, on pairs of real tensors. The branch cuts are those of C99."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import elementary
from py2onnx.kernels.elementary import arctan2
from py2onnx.ops import Tensor, signs
from py2onnx.ops.emission import producer

_EXACT_POWERS = 100  # below this, NumPy and Python multiply out a whole exponent


class Pair(NamedTuple):
    """Both parts have one shape and dtype."""

    re: Tensor
    im: Tensor

    def each(self, function: Callable[[Tensor], Tensor]) -> Pair:
        return Pair(function(self.re), function(self.im))

    def astype(self, dtype: np.dtype | type) -> Pair:
        return self.each(lambda part: part.astype(dtype))

    @property
    def swapped(self) -> Pair:
        return Pair(self.im, self.re)

    @property
    def conjugate(self) -> Pair:
        return Pair(self.re, -self.im)


_Function = Callable[[Pair], Pair]


def split(z: Tensor) -> Pair:
    return Pair(op.Real(z), op.Imag(z))


def is_zero(part: Tensor) -> bool:
    """Whether `part` is known to be nothing but zeros, as the imaginary part of a real number is."""
    node = part.value.node
    filling = node.attributes["value"] if node and producer(part, "ConstantOfShape") else part.const
    return filling is not None and not filling.any()


def where(condition: Tensor, a: Pair | tuple[float, float], b: Pair) -> Pair:
    return Pair(op.Where(condition, a[0], b.re), op.Where(condition, a[1], b.im))


def multiply(a: Pair, b: Pair) -> Pair:
    return Pair(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def divide(a: Pair, b: Pair) -> Pair:
    """Smith's method: `b` is scaled by its larger part, so that no square overflows."""
    flat, zero = abs(b.re) >= abs(b.im), ~is_nonzero(b)
    ratio = op.Where(zero, 0, op.Where(flat, b.im / b.re, b.re / b.im))
    scaled = Pair(op.Where(flat, 1, ratio), op.Where(flat, ratio, 1))
    divisor = op.Where(zero, 0, b.re * scaled.re + b.im * scaled.im)
    return multiply(a, scaled.conjugate).each(lambda part: part / divisor)


def reciprocal(z: Pair) -> Pair:
    one = Pair(op.tensor(1, z.re.dtype), op.tensor(0, z.re.dtype))
    return divide(one, z)


def is_nonzero(z: Pair) -> Tensor:
    return z.re.astype(bool) | z.im.astype(bool)


def is_infinite(z: Pair) -> Tensor:
    return op.IsInf(z.re) | op.IsInf(z.im)


def magnitude(z: Pair) -> Tensor:
    if z.re.dtype == np.float64:
        return elementary.hypot(*z)
    re, im = z.astype(np.float64)  # where no square of a float32 overflows
    return op.Where(is_infinite(z), math.inf, op.Sqrt(re * re + im * im).astype(z.re.dtype))


def angle(z: Pair) -> Tensor:
    return arctan2(z.im, z.re)


def sign(z: Pair) -> Pair:
    """The point of the unit circle in the direction of `z`, or 0."""
    endless = is_infinite(z)
    direction = where(endless, z.each(lambda part: op.Where(op.IsInf(part), op.Sign(part), 0)), z)
    length = op.Where(op.IsInf(z.re) & op.IsInf(z.im), math.nan, magnitude(direction))
    return direction.each(lambda part: part / op.Where(op.equal(length, 0), 1, length))


def _in_float64(function: _Function) -> _Function:
    return functools.wraps(function)(lambda z: function(z.astype(np.float64)).astype(z.re.dtype))


def _of_finite(function: _Function) -> _Function:
    """For a formula that does not hold at the infinities, each of which has a convention of its own."""

    @functools.wraps(function)
    def checked(z: Pair) -> Pair:
        message = "a graph computes this function only for finite complex numbers"
        op.check(~op.ReduceMax(is_infinite(z), keepdims=0), ValueError, message)
        return _in_float64(function)(z)

    return checked


def _times(factor: Tensor, wave: Tensor) -> Tensor:
    """A product that stays zero where `factor` has overflowed."""
    return op.Where(op.equal(wave, 0) & ~(abs(factor) < math.inf), wave, factor * wave)


def exp(z: Pair) -> Pair:
    length = op.Exp(z.re)
    turn = op.Where(op.equal(z.re, -math.inf) & ~(abs(z.im) < math.inf), 0, z.im)
    return Pair(length * op.Cos(turn), _times(length, op.Sin(turn)))


@_in_float64
def log(z: Pair) -> Pair:
    large, small = op.Max(abs(z.re), abs(z.im)), op.Min(abs(z.re), abs(z.im))
    near_one = elementary.log1p((large - 1) * (large + 1) + small * small) / 2
    return Pair(op.Where((large > 0.5) & (large < 2), near_one, op.Log(magnitude(z))), angle(z))


@_in_float64
def sqrt(z: Pair) -> Pair:
    larger = op.Where(op.IsInf(z.im), math.inf, op.Sqrt(abs(z.re) / 2 + magnitude(z) / 2))
    smaller = op.Where(op.IsInf(z.im), math.inf, abs(z.im) / op.Where(op.equal(larger, 0), 1, 2 * larger))
    left = z.re < 0
    return Pair(op.Where(left, smaller, larger), signs.signed_like(op.Where(left, larger, smaller), z.im))


def power(base: Pair, exponent: Pair) -> Pair:
    is_real, known = is_zero(exponent.im), exponent.re.const
    if is_real and known is not None and not known.ndim:
        if known == 0.5:
            return sqrt(base)
        if known == np.rint(known) and 0 < abs(known) < _EXACT_POWERS:
            return _known_power(base, int(known))
    result = exp(multiply(exponent.astype(np.float64), log(base.astype(np.float64)))).astype(base.re.dtype)
    if is_real and (known is None or (known == np.rint(known)).any()):
        whole = op.equal(op.Round(exponent.re), exponent.re) & (abs(exponent.re) < _EXACT_POWERS)
        result = where(whole, _whole_power(base, exponent.re), result)
    at_zero = op.Where(exponent.re > 0, 0, op.tensor(math.nan, base.re.dtype))
    result = where(~is_nonzero(base), Pair(at_zero, at_zero), result)
    return where(~is_nonzero(exponent), (1, 0), result)


def _known_power(base: Pair, exponent: int) -> Pair:
    if exponent < 0:
        return where(~is_nonzero(base), (math.nan, math.nan), reciprocal(_known_power(base, -exponent)))
    if exponent == 1:
        return base
    half = _known_power(multiply(base, base), exponent // 2)
    return multiply(half, base) if exponent % 2 else half


def _whole_power(base: Pair, exponent: Tensor) -> Pair:
    """By squaring, so that the powers of `1j` are exact."""
    result = Pair(op.tensor(1, base.re.dtype), op.tensor(0, base.re.dtype))
    for bit in range(_EXACT_POWERS.bit_length()):
        is_set = op.Mod(abs(exponent), 2.0 ** (bit + 1), fmod=1) >= 2.0**bit
        result, base = where(is_set, multiply(result, base), result), multiply(base, base)
    return where(exponent < 0, reciprocal(result), result)


def _mirrored(function: _Function) -> _Function:
    """The circular function that belongs to an odd hyperbolic one, or the reverse."""
    return lambda z: function(z.swapped).swapped


@_of_finite
def sinh(z: Pair) -> Pair:
    return Pair(op.Sinh(z.re) * op.Cos(z.im), _times(op.Cosh(z.re), op.Sin(z.im)))


@_of_finite
def cosh(z: Pair) -> Pair:
    return Pair(op.Cosh(z.re) * op.Cos(z.im), _times(op.Sinh(z.re), op.Sin(z.im)))


def cos(z: Pair) -> Pair:
    return cosh(Pair(-z.im, z.re))


@_of_finite
def tanh(z: Pair) -> Pair:
    x = op.Clip(z.re, -350.0, 350.0)  # the result has long settled, and the square does not overflow
    rise, cosine = op.Sinh(x), op.Cos(z.im)
    divisor = rise * rise + cosine * cosine
    return Pair(rise * op.Cosh(x) / divisor, op.Sin(z.im) * cosine / divisor)


# The inverse functions are in Kahan's forms, whose two square roots put each cut in its place.


@_of_finite
def asin(z: Pair) -> Pair:
    a, b = sqrt(Pair(1 - z.re, -z.im)), sqrt(Pair(1 + z.re, z.im))
    return Pair(arctan2(z.re, a.re * b.re - a.im * b.im), op.Asinh(a.re * b.im - a.im * b.re))


@_of_finite
def acos(z: Pair) -> Pair:
    a, b = sqrt(Pair(1 - z.re, -z.im)), sqrt(Pair(1 + z.re, z.im))
    return Pair(2 * arctan2(a.re, b.re), op.Asinh(b.re * a.im - b.im * a.re))


@_of_finite
def acosh(z: Pair) -> Pair:
    a, b = sqrt(Pair(z.re - 1, z.im)), sqrt(Pair(z.re + 1, z.im))
    return Pair(op.Asinh(a.re * b.re + a.im * b.im), 2 * arctan2(a.im, b.re))


@_of_finite
def atanh(z: Pair) -> Pair:
    x, y = abs(z.re), z.im
    distance = magnitude(Pair(1 - x, y))
    rise = elementary.log1p(4 * x / distance / distance) / 4
    return Pair(signs.signed_like(rise, z.re), arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


@_of_finite
def expm1(z: Pair) -> Pair:
    half = op.Sin(z.im / 2)
    return Pair(elementary.expm1(z.re) * op.Cos(z.im) - 2 * half * half, _times(op.Exp(z.re), op.Sin(z.im)))


def log1p(z: Pair) -> Pair:
    shifted = log(Pair(1 + z.re, z.im))
    small = elementary.log1p(z.re * (2 + z.re) + z.im * z.im) / 2
    return Pair(op.Where(abs(z.re) + abs(z.im) < 0.5, small, shifted.re), shifted.im)


sin, tan, asinh, atan = map(_mirrored, (sinh, tanh, asin, atanh))
