"""Special functions, which ONNX lacks. Each takes and gives float64, and is built from elementary ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.elementary import log1p
from py2onnx.ops import Tensor

ROOT_PI, ROOT_2 = math.sqrt(math.pi), math.sqrt(2)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
_SHIFT = 12  # steps of recurrence, after which the asymptotic series are good to the last digits
_MOST_TERMS = 1_000_000  # the incomplete gamma function of `a` needs about 10 * sqrt(a)
_KNEE = 3.75  # t = (x - knee) / (x + knee) takes [0, inf] to [-1, 1]


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The constant term comes first."""
    return functools.reduce(lambda total, c: total * x + c, reversed(coefficients[:-1]), op.tensor(coefficients[-1]))


@functools.cache
def _erfcx_coefficients() -> tuple[float, ...]:
    """A polynomial in t for `(1 + 2x) erfcx(x)`, which is nearly flat."""

    def exact(t: float) -> float:
        x = _KNEE * (1 + t) / (1 - t)
        if x < 3:
            return (1 + 2 * x) * math.erfc(x) * math.exp(x * x)
        return (1 + 2 * x) / ROOT_PI / functools.reduce(lambda tail, k: x + k / 2 / tail, range(200, 0, -1), x)

    series = np.polynomial.Chebyshev.interpolate(np.vectorize(exact), 22)
    return tuple(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


def _erfcx_of_size(x: Tensor) -> Tensor:
    """`erfcx(|x|)`."""
    return polynomial(1 - 2 * _KNEE / (abs(x) + _KNEE), _erfcx_coefficients()) / (1 + 2 * abs(x))


def erfcx(x: Tensor) -> Tensor:
    return op.Where(x < 0, 2 * op.Exp(x * x) - _erfcx_of_size(x), _erfcx_of_size(x))


def erfc(x: Tensor) -> Tensor:
    tail = _erfcx_of_size(x) * op.Exp(-(x * x))
    return op.Where(x < 0, 2 - tail, tail)


def log_ndtr(x: Tensor) -> Tensor:
    log_tail = op.Log(_erfcx_of_size(x / ROOT_2) / 2) - x * x / 2
    tail = op.Exp(log_tail)
    return op.Where(x < 0, log_tail, op.Where(tail < 1e-6, -tail * (1 + tail / 2), op.Log(1 - tail)))


def _erfc_root(y: Tensor) -> Tensor:
    """`erfcinv(y)` for y up to 1. `log erfc` is concave, so Newton's method closes in steadily from above."""
    log_y = op.Log(y)

    def improve(trip: Tensor, x: Tensor) -> Any:
        scaled = _erfcx_of_size(x)
        return None, [x + (op.Log(scaled) - x * x - log_y) * scaled * (ROOT_PI / 2)], []

    return op.Where(op.equal(y, 0), np.inf, op.loop(6, None, [op.Sqrt(-log_y)], improve)[0][0])


def erfcinv(y: Tensor) -> Tensor:
    return op.Sign(1 - y) * _erfc_root(op.Min(y, 2 - y))


def erfinv(z: Tensor) -> Tensor:
    near_zero = z * (ROOT_PI / 2) * (1 + z * z * (math.pi / 12))
    return op.Where(abs(z) < 1e-3, near_zero, op.Sign(z) * _erfc_root(1 - abs(z)))


def _reflected(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For x, or 1 - x if it is negative: the points that the recurrence passes, the one it ends at, and x's angle."""
    positive = op.Where(x < 0, 1 - x, x)
    return positive[..., None] + np.arange(float(_SHIFT)), positive + _SHIFT, (x - op.Round(x)) * math.pi


def lgamma(x: Tensor) -> Tensor:
    passed, z, angle = _reflected(x)
    series = polynomial(1 / (z * z), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / z
    stirling = (z - 0.5) * op.Log(z) - z + math.log(2 * math.pi) / 2 + series
    y = op.Where(op.equal(x, 1) | op.equal(x, 2), 0.0, stirling - op.ReduceSum(op.Log(passed), [-1], 0))
    return op.Where(op.IsInf(x), x, op.Where(x < 0, op.Log(math.pi / abs(op.Sin(angle))) - y, y))


def digamma(x: Tensor) -> Tensor:
    passed, z, angle = _reflected(x)
    series = polynomial(1 / (z * z), [0.0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    y = op.Log(z) - 0.5 / z - series - op.ReduceSum(1 / passed, [-1], 0)
    reflected = op.Where(op.equal(angle, 0), np.nan, y - math.pi * op.Cos(angle) / op.Sin(angle))
    return op.Where(x < 0, reflected, op.Where(op.equal(x, 0), -1 / x, y))


def zeta(s: Tensor, q: Tensor) -> Tensor:
    """Hurwitz's, by the Euler-Maclaurin formula."""
    lowest = op.ReduceMin(op.Where((q < 0) & ~op.IsInf(q), q, 0), None, 0)
    count = _SHIFT + op.Ceil(op.Relu(-lowest)).astype(np.int64)
    z = q + count.astype(np.float64)
    head = op.ReduceSum(op.Pow(q[..., None] + op.arange(count).astype(np.float64), -s[..., None]), [-1], 0)
    tail, term = z / (s - 1) + 0.5, s / z
    for k, b in enumerate(_BERNOULLI, 1):
        tail, term = tail + term * (b / math.factorial(2 * k)), term * (s + (2 * k - 1)) * (s + 2 * k) / (z * z)
    at_pole = op.equal(s, 1) | ((q <= 0) & op.equal(q, op.Floor(q)))
    return op.Where(s < 1, np.nan, op.Where(at_pole, np.inf, head + tail * op.Pow(z, -s)))


def polygamma(n: Tensor, x: Tensor) -> Tensor:
    higher = (n % 2 * 2 - 1) * op.Exp(lgamma(n + 1)) * zeta(n + 1, x)
    return op.Where(op.equal(n, 0), digamma(x), higher)


def gamma(x: Tensor) -> Tensor:
    size = op.Exp(lgamma(x))
    size = op.Where(op.Equal(x, op.Floor(x)), op.Round(size), size)
    return op.Where((x < 0) & op.Equal(op.Floor(x) % 2, 1), -size, size)


def is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & op.Equal(x, op.Floor(x))


def ndtr(x: Tensor) -> Tensor:
    return erfc(x / -ROOT_2) / 2


def ndtri(p: Tensor) -> Tensor:
    return erfcinv(2 * p) * -ROOT_2


def logit(p: Tensor) -> Tensor:
    twice = 2 * p - 1
    return op.Where(abs(twice) < 0.5, log1p(twice) - log1p(-twice), op.Log(p / (1 - p)))


def sinc(x: Tensor) -> Tensor:
    angle = op.Where(op.equal(x, 0), 1e-20, x * math.pi)
    return op.Sin(angle) / angle


def times_logarithm(x: Tensor, y: Tensor, logarithm: Tensor) -> Tensor:
    """`x * logarithm`, which is that of `y`, but zero wherever `x` is."""
    return op.Where(op.equal(x, 0) & ~op.IsNaN(y), 0, x * logarithm)


def entropy_term(x: Tensor) -> Tensor:
    return op.Where(x < 0, -np.inf, times_logarithm(-x, x, op.Log(x)))


def incomplete_gamma(a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The regularised lower and upper parts: from a series up to `a + 1`, and from a continued fraction beyond."""
    a, x = op.Expand(a, x.shape), op.Expand(x, a.shape)
    is_regular = (a > 0) & (x > 0) & (a < np.inf) & (x < np.inf)
    is_near = x < a + 1
    s, near, far = (op.Where(is_regular & use, v, 1.0) for v, use in ((a, True), (x, is_near), (x, ~is_near)))
    t = op.Where(is_near, 1.0, s)

    def step(trip: Tensor, term: Tensor, series: Tensor, c: Tensor, d: Tensor, fraction: Tensor) -> Any:
        k = op.Cast(trip + 1, np.float64)
        term = term * near / (s + k)
        above, below = k * (t - k), far + 1 - t + 2 * k
        c, d = below + above / c, 1 / (below + above * d)
        is_moving = (term > series * 1e-16) | (abs(c * d - 1) > 1e-15)
        carried = [op.Reshape(v, a.shape) for v in (term, series + term, c, d, fraction * c * d)]
        return op.ReduceMax(is_moving, keepdims=0), carried, []

    first = 1 / (far + 1 - t)
    start = [op.Reshape(v, a.shape) for v in (1 / s, 1 / s, op.full(a.shape, np.inf), first, first)]
    (_, series, _, _, fraction), _ = op.loop(_MOST_TERMS, True, start, step)
    part = op.Exp(a * op.Log(x) - x - lgamma(a)) * op.Where(is_near, series, fraction)
    edge = op.Where((a >= 0) & (x >= 0) & op.not_equal(a, x), op.Cast(x > a, np.float64), np.nan)
    lower, upper = op.Where(is_near, part, 1 - part), op.Where(is_near, 1 - part, part)
    return op.Where(is_regular, lower, edge), op.Where(is_regular, upper, 1 - edge)


# Derivatives, from the argument and the result. Those of the formulas above would be costly and inexact.
SLOPES: Mapping[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]] = {
    erfc: lambda x, y: op.Exp(-(x * x)) * (-2 / ROOT_PI),
    erfcx: lambda x, y: 2 * x * y - 2 / ROOT_PI,
    erfinv: lambda x, y: op.Exp(y * y) * (ROOT_PI / 2),
    erfcinv: lambda x, y: op.Exp(y * y) * (-ROOT_PI / 2),
    ndtr: lambda x, y: op.Exp(x * x / -2) / (ROOT_2 * ROOT_PI),
    ndtri: lambda x, y: op.Exp(y * y / 2) * (ROOT_2 * ROOT_PI),
    log_ndtr: lambda x, y: ROOT_2 / ROOT_PI / erfcx(x / -ROOT_2),
    lgamma: lambda x, y: digamma(x),
    digamma: lambda x, y: zeta(op.tensor(2, np.float64), x),
}
