"""Sums, extremes and other functions along axes."""

from __future__ import annotations

from collections.abc import Sequence

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure
from py2onnx.kernels import scans
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Sizes
from py2onnx.ops import Tensor

Axes = int | Sequence[int] | None
_NO_IDENTITY = Failure(ValueError, "zero-size array to reduction operation which has no identity")
_NO_MEAN = Failure(ZeroDivisionError, "the mean of no elements")


@library.define(F.sum)
def sum_(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    expect.floats(x)
    return op.ReduceSum(x, axis, keepdims)


@library.define(F.prod)
def prod(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    expect.floats(x)
    return op.ReduceProd(x, axis, keepdims)


@library.define(F.average)
def average(x: Tensor, axis: Axes = None, weights: Tensor | None = None, keepdims: bool = False) -> Tensor:
    expect.floats(x)
    if weights is None:
        return op.ReduceMean(x, axis, keepdims, _NO_MEAN)
    weights = weights.astype(x.dtype)
    if axis is not None:
        axes = op.normalize_axes(axis, x.ndim)
        if len(axes) > 1:
            raise Raised(ValueError("tuple axis is not supported when weights is given"))
        weights = op.Reshape(weights, [size if at in axes else 1 for at, size in enumerate(x.shape)])
    return op.ReduceSum(x * weights, axis, keepdims) / op.ReduceSum(weights, None, 0)


@library.define(F.max)
def max_(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    expect.floats(x)
    return op.ReduceMax(x, axis, keepdims, _NO_IDENTITY)


@library.define(F.min)
def min_(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    expect.floats(x)
    return op.ReduceMin(x, axis, keepdims, _NO_IDENTITY)


def _along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    expect.floats(x)
    return (op.Reshape(x, [-1]), 0) if axis is None else (x, op.normalize_axis(axis, x.ndim))


@library.define(F.argmax)
def argmax(x: Tensor, axis: int | None = None) -> Tensor:
    return op.ArgMax(*_along(x, axis), keepdims=0).astype(np.int32)


@library.define(F.argmin)
def argmin(x: Tensor, axis: int | None = None) -> Tensor:
    return op.ArgMin(*_along(x, axis), keepdims=0).astype(np.int32)


@library.define(F.logsumexp)
def logsumexp(x: Tensor, axis: Axes = None) -> Tensor:
    expect.floats(x)
    y = op.ReduceLogSumExp(x, axis, 0, _NO_IDENTITY)
    return y + op.StopGradient(y - y)  # Chainer subtracts the maximum, so an infinite one gives NaN


@library.define(F.cumsum)
def cumsum(x: Tensor, axis: int | None = None) -> Tensor:
    return op.CumSum(*_along(x, axis))


@library.define(F.cumprod)
def cumprod(x: Tensor, axis: int | None = None) -> Tensor:
    return scans.running_by_doubling(*_along(x, axis), op.Mul)


@library.define(F.sum_to)
def sum_to(x: Tensor, shape: Sizes) -> Tensor:
    lead = x.ndim - len(shape)
    x = op.ReduceSum(x, range(lead), 0)
    for axis, size in enumerate(shape):
        if op.as_size(size) != x.dims[axis]:
            x = op.cond(op.equal(size, 1), lambda: op.ReduceSum(x, [axis]), lambda: x)  # noqa: B023
    return x


@library.define(F.batch_l2_norm_squared)
def batch_l2_norm_squared(x: Tensor) -> Tensor:
    expect.floats(x)
    expect.that(x.ndim >= 2, "an array of rank 2 or more", f"rank {x.ndim}")
    return op.ReduceSumSquare(x, range(1, x.ndim), 0)
