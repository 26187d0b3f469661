"""Bessel functions of order 0 and 1, in float64: power series near zero, and expansions or a quadrature further out."""

from __future__ import annotations

import math

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.special import polynomial
from py2onnx.ops import Tensor

_TERMS = 36
_WAVES_FROM = 13.0  # where the series' cancellation and the expansion's remainder are both about 1e-12
_GROWTH_FROM = 18.0
_DECAY_FROM = 2.0


def _series(order: int, x: Tensor, sign: int, weighted: bool = False) -> Tensor:
    """J for the sign -1 and I for 1. `weighted` gives the sum that the functions of the second kind add."""
    digamma = np.cumsum([-np.euler_gamma, *(1 / k for k in range(1, _TERMS + 1))])
    weights = [float(digamma[k] + digamma[k + order]) if weighted else 1.0 for k in range(_TERMS)]
    terms = [weight / math.factorial(k) / math.factorial(k + order) for k, weight in enumerate(weights)]
    total = polynomial(x * x * (sign / 4), terms)
    return total * x / 2 if order else total


def _expansion(order: int) -> list[float]:
    """The coefficients of Hankel's expansions in `1 / x`."""
    return [math.prod((4 * order**2 - (2 * j - 1) ** 2) / (8 * j) for j in range(1, k + 1)) * 1.0 for k in range(24)]


def _wave(order: int, x: Tensor, phase: float) -> Tensor:
    terms, angle = _expansion(order), x - (order / 2 + 0.25) * math.pi - phase
    even, odd = (polynomial(-1 / (x * x), terms[start::2]) for start in (0, 1))
    return (even * op.Cos(angle) - odd / x * op.Sin(angle)) * op.Sqrt(2 / math.pi / x)


def j(order: int, x: Tensor) -> Tensor:
    far = _wave(order, abs(x), 0.0)
    return op.Where(abs(x) < _WAVES_FROM, _series(order, x, -1), far * op.Sign(x) if order else far)


def y(order: int, x: Tensor) -> Tensor:
    near = 2 * op.Log(x / 2) * _series(order, x, -1) - _series(order, x, -1, weighted=True)
    near = op.Where(op.equal(x, 0), -np.inf, (near - 2 / x if order else near) / math.pi)
    return op.Where(x < _WAVES_FROM, near, _wave(order, x, math.pi / 2))


def i_scaled(order: int, x: Tensor) -> Tensor:
    """`I(x) * exp(-|x|)`."""
    far = polynomial(-1 / abs(x), _expansion(order)) / op.Sqrt(2 * math.pi * abs(x))
    return op.Where(abs(x) < _GROWTH_FROM, _series(order, x, 1) * op.Exp(-abs(x)), far * op.Sign(x) if order else far)


def i(order: int, x: Tensor) -> Tensor:
    return i_scaled(order, x) * op.Exp(abs(x))


def k_scaled(order: int, x: Tensor) -> Tensor:
    """`K(x) * exp(x)`. Far out, it is the integral of a Gaussian times a smooth function, which trapezoids suit."""
    near = _series(order, x, 1, weighted=True) / 2 - op.Log(x / 2) * _series(order, x, 1)
    near = op.Where(op.equal(x, 0), np.inf, (1 / x - near if order else near) * op.Exp(x))
    squares = (np.arange(22) * 0.3) ** 2
    heights = np.where(squares == 0, 0.3, 0.6) * np.exp(-squares) * op.Reciprocal(op.Sqrt(2 * x[..., None] + squares))
    far = op.ReduceSum(heights * (1 + op.Div(squares, x[..., None])) if order else heights, [-1], 0)
    return op.Where(x < _DECAY_FROM, near, far)


def k(order: int, x: Tensor) -> Tensor:
    return k_scaled(order, x) * op.Exp(-x)
