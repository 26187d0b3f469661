"""Sums, extremes, means and their running forms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure
from py2onnx.libraries.torch import dtypes, records
from py2onnx.libraries.torch.arguments import Dims, along, axes_of, axis_of, like, require
from py2onnx.libraries.torch.dtypes import DType
from py2onnx.libraries.torch.functions import arithmetic
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Array, Interpreter, PyValue

_EMPTY = Failure(IndexError, "expected the reduction's dim to have non-zero size")


def accumulated(x: Tensor, dtype: np.dtype[Any] | None) -> Tensor:
    """`x` in the dtype of its sum."""
    return op.Cast(x, np.int64) if dtype is None and x.dtype.kind in "biu" else dtypes.cast(x, dtype)


@library.define(*native("sum"))
def total(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return op.ReduceSum(accumulated(input, dtype), axes_of(input, dim), keepdim)


@library.define(*native("prod"))
def product(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return op.ReduceProd(accumulated(input, dtype), axes_of(input, dim), keepdim)


@library.define(*native("mean"))
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    x = dtypes.cast(input, dtype)
    dtypes.require_floats("mean", x)
    return op.ReduceMean(x, axes_of(x, dim), keepdim)


@library.define(*native("var"))
def variance(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    if isinstance(dim, bool):
        return variance(input, None, dim)
    axes, centred = axes_of(input, dim), input - mean(input, dim, True)
    freedom = math.prod(map(input.size_of, axes)) - (int(unbiased) if correction is None else correction)
    return op.ReduceSum(centred * centred, axes, keepdim) / op.Cast(op.maximum(freedom, 0), input.dtype)


@library.define(*native("std"))
def deviation(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return op.Sqrt(variance(input, dim, unbiased, keepdim, correction=correction))


@library.define(*native("logsumexp", "special.logsumexp"))
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    return op.ReduceLogSumExp(dtypes.floating(input)[0], axes_of(input, dim), keepdim)


def _define_logical(name: str, reduce: Callable[..., Tensor]) -> None:
    @library.define(*native(name))
    def logical(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        result = reduce(op.Cast(input, bool), [] if dim in ((), []) else axes_of(input, dim), keepdim)
        return op.Cast(result, np.uint8) if input.dtype == np.uint8 else result


_define_logical("any", op.ReduceMax)
_define_logical("all", op.ReduceMin)


@library.define(*native("count_nonzero"))
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return total(op.Cast(input, bool), dim)


def _define_extreme(name: str, reduce: Callable[..., Tensor], find: Callable[..., Tensor], pair: Any) -> None:
    @library.define(*native(f"a{name}"))
    def value(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return reduce(input, axes_of(input, dim), keepdim, _EMPTY)

    @library.define(*native(f"arg{name}"))
    def position(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        x, axis = along(op.Reshape(input, [-1]) if dim is None else input, dim or 0)
        require(op.greater(x.size_of(axis), 0), _EMPTY.message, IndexError)
        if dim is None:
            return op.Unsqueeze(find(x, 0, 0), range(input.ndim if keepdim else 0))
        return like(input, find(x, axis, keepdim))

    @library.define(*native(name))
    def either(
        vm: Interpreter, input: Tensor, dim: PyValue = None, keepdim: bool = False, *, other: PyValue = None
    ) -> Tensor | tuple[Tensor, ...]:
        if other is not None or isinstance(dim, Array):
            return op.tensor(pair(input, vm.data(dim if other is None else other)))
        if dim is None:
            return value(input)
        x, axis = along(input, vm.constant(dim, f"`dim` of `{name}`"))
        where = position(x, axis, True)
        # Gathering sends the gradient to the one element that the index names.
        found = op.GatherElements(x, where, axis) if vm.gradient else value(x, axis, True)
        return records.named(
            name, *(like(input, part if keepdim else op.Squeeze(part, [axis])) for part in (found, where))
        )


_define_extreme("max", op.ReduceMax, op.ArgMax, arithmetic.maximum)
_define_extreme("min", op.ReduceMin, op.ArgMin, arithmetic.minimum)


@library.define(*native("cumsum"))
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    return like(input, op.CumSum(*along(accumulated(input, dtype), dim)))


@library.define(*native("equal"))
def equal(input: Tensor, other: Tensor) -> PyValue:
    if input.ndim != other.ndim:
        return False
    same_shape = op.ReduceMin(op.Equal(op.Shape(input), op.Shape(other)), keepdims=0)
    flat = [op.Reshape(x, [-1]) for x in (input, other)]
    same = op.cond(same_shape, lambda: op.ReduceMin(arithmetic.equal(*flat), keepdims=0), lambda: np.False_)
    return op.known(Tensor(same.value, weak=True))


@library.define(*native("diff"))
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    axis = axis_of(dim, input.ndim)
    x = (
        op.Concat(dtypes.promote(*(part for part in (prepend, input, append) if part is not None)), axis)
        if n
        else input
    )
    for _ in range(n):
        later, earlier = op.Slice(x, [1], [op.INT64_MAX], [axis]), op.Slice(x, [0], [-1], [axis])
        x = op.Xor(later, earlier) if x.dtype == bool else later - earlier
    return x
