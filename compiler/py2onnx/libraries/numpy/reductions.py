"""Sums, extremes, means and their running forms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Failure
from py2onnx.kernels import scans
from py2onnx.kernels.axes import along, fit_like
from py2onnx.libraries.numpy.casting import DType, DTypeSpec, convert, inexact, strong, to_dtype
from py2onnx.libraries.numpy.library import library
from py2onnx.ops import Tensor

Axes: TypeAlias = int | tuple[int, ...] | None


def axes_of(x: Tensor, axis: Axes) -> list[int]:
    if axis is None or (not x.ndim and axis in (0, -1)):
        return list(range(x.ndim))
    if not isinstance(axis, tuple) and not hasattr(axis, "__index__"):
        raise Raised(TypeError(f"'{type(axis).__name__}' object cannot be interpreted as an integer"))
    return op.normalize_axes(axis, x.ndim)


def accumulator(x: Tensor, dtype: DTypeSpec) -> DType:
    """The dtype of a sum or a product."""
    return to_dtype(dtype, {"b": np.int64, "i": np.int64, "u": np.uint64}.get(x.dtype.kind, x.dtype))


def _masked(x: Tensor, where: Tensor | None, fill: op.Operand) -> Tensor:
    return x if where is None else fit_like(op.Where(where, x, op.tensor(fill, x.dtype)), x)


@library.define(np.sum, np.ndarray.sum)
def total(
    a: Tensor,
    axis: Axes = None,
    dtype: DTypeSpec = None,
    out: None = None,
    keepdims: bool = False,
    initial: Tensor | None = None,
    where: Tensor | None = None,
) -> Tensor:
    x = op.Cast(a, accumulator(a, dtype))
    result = op.ReduceSum(_masked(x, where, 0), axes_of(x, axis), keepdims)
    return result if initial is None else result + convert(initial, x.dtype)


@library.define(np.prod, np.ndarray.prod)
def product(
    a: Tensor,
    axis: Axes = None,
    dtype: DTypeSpec = None,
    out: None = None,
    keepdims: bool = False,
    initial: Tensor | None = None,
    where: Tensor | None = None,
) -> Tensor:
    x = op.Cast(a, accumulator(a, dtype))
    result = op.ReduceProd(_masked(x, where, 1), axes_of(x, axis), keepdims)
    return result if initial is None else result * convert(initial, x.dtype)


def _extreme(name: str, reduce: Any, pair: Any, *targets: Any) -> Callable[..., Tensor]:
    @library.define(*targets)
    def extreme(
        a: Tensor,
        axis: Axes = None,
        out: None = None,
        keepdims: bool = False,
        initial: Tensor | None = None,
        where: Tensor | None = None,
    ) -> Tensor:
        if initial is not None:
            start = convert(initial, a.dtype)
            return op.tensor(pair(reduce(_masked(a, where, start), axes_of(a, axis), keepdims), start))
        if where is not None and not (where.const is not None and where.const.all()):
            raise Raised(ValueError(f"reduction operation '{name}' needs 'initial' to use a where mask"))
        empty = Failure(ValueError, f"zero-size array to reduction operation {name} which has no identity")
        return op.tensor(reduce(a, axes_of(a, axis), keepdims, empty))

    return extreme


largest = _extreme("maximum", op.ReduceMax, op.Max, np.max, np.amax, np.ndarray.max)
smallest = _extreme("minimum", op.ReduceMin, op.Min, np.min, np.amin, np.ndarray.min)


@library.define(np.ptp)
def _ptp(a: Tensor, axis: Axes = None, out: None = None, keepdims: bool = False) -> Tensor:
    return largest(a, axis, keepdims=keepdims) - smallest(a, axis, keepdims=keepdims)


@library.define(np.any, np.ndarray.any)
def any_true(
    a: Tensor, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Tensor | None = None
) -> Tensor:
    return op.ReduceMax(_masked(op.Cast(a, bool), where, False), axes_of(a, axis), keepdims)


@library.define(np.all, np.ndarray.all)
def all_true(
    a: Tensor, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Tensor | None = None
) -> Tensor:
    return op.ReduceMin(_masked(op.Cast(a, bool), where, True), axes_of(a, axis), keepdims)


@library.define(np.count_nonzero)
def _count_nonzero(a: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return total(op.Cast(a, bool), axis, keepdims=keepdims)


def _position(find: Any, *targets: Any) -> Callable[..., Tensor]:
    @library.define(*targets)
    def position(a: Tensor, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Tensor:
        x, place = along(a, axis)
        if axis is None or not a.ndim:
            return op.Unsqueeze(find(x, place, 0), range(a.ndim if keepdims else 0))
        return op.tensor(find(x, place, keepdims))

    return position


argmax = _position(op.ArgMax, np.argmax, np.ndarray.argmax)
argmin = _position(op.ArgMin, np.argmin, np.ndarray.argmin)


def _count(x: Tensor, axis: Axes, keepdims: bool, where: Tensor | None) -> Tensor:
    if where is None:
        return op.tensor(math.prod(x.size_of(each) for each in axes_of(x, axis)))
    return total(fit_like(op.Cast(where, bool), x), axis, keepdims=keepdims)


@library.define(np.mean, np.ndarray.mean)
def mean(
    a: Tensor,
    axis: Axes = None,
    dtype: DTypeSpec = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Tensor | None = None,
) -> Tensor:
    result = to_dtype(dtype, a.dtype if a.dtype.kind in "fc" else np.float64)
    x = op.Cast(a, np.float32 if result == np.float16 else result)
    if where is None and result.kind in "fc":
        return op.Cast(op.ReduceMean(x, axes_of(x, axis), keepdims), result)
    summed = inexact(total(x, axis, x.dtype, keepdims=keepdims, where=where))
    return op.Cast(summed / op.Cast(_count(x, axis, keepdims, where), summed.dtype), result)


_mean = mean  # `variance` has a parameter of that name


@library.define(np.var, np.ndarray.var)
def variance(
    a: Tensor,
    axis: Axes = None,
    dtype: DTypeSpec = None,
    out: None = None,
    ddof: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Tensor | None = None,
    mean: Tensor | None = None,
    correction: Tensor | None = None,
) -> Tensor:
    ddof = ddof if correction is None else correction
    centred = strong(a) - (_mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean)
    squares = op.Real(centred) ** 2 + op.Imag(centred) ** 2 if centred.is_complex else centred * centred
    if ddof is None:
        return _mean(squares, axis, dtype, keepdims=keepdims, where=where)
    summed = total(squares, axis, dtype, keepdims=keepdims, where=where)
    freedom = op.maximum(_count(a, axis, keepdims, where) - ddof, 0)
    return op.Cast(summed / op.Cast(freedom, inexact(summed).dtype), summed.dtype)


@library.define(np.std, np.ndarray.std)
def deviation(
    a: Tensor,
    axis: Axes = None,
    dtype: DTypeSpec = None,
    out: None = None,
    ddof: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Tensor | None = None,
    mean: Tensor | None = None,
    correction: Tensor | None = None,
) -> Tensor:
    return op.Sqrt(variance(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction))


@library.define(np.cumsum, np.ndarray.cumsum)
def cumsum(a: Tensor, axis: int | None = None, dtype: DTypeSpec = None, out: None = None) -> Tensor:
    x, axis = along(op.Cast(a, accumulator(a, dtype)), axis)
    return op.CumSum(op.Cast(x, np.int64), axis) > 0 if x.dtype == bool else op.CumSum(x, axis)


@library.define(np.cumprod, np.ndarray.cumprod, on_known="call")
def cumprod(a: Tensor, axis: int | None = None, dtype: DTypeSpec = None, out: None = None) -> Tensor:
    x, axis = along(op.Cast(a, accumulator(a, dtype)), axis)
    return scans.cumulative_product(x, axis)


def _cumulative(target: Any, run: Callable[..., Tensor], identity: int) -> Callable[..., Tensor]:
    @library.define(target)
    def cumulative(
        x: Tensor,
        /,
        *,
        axis: int | None = None,
        dtype: DTypeSpec = None,
        out: None = None,
        include_initial: bool = False,
    ) -> Tensor:
        if axis is None and x.ndim > 1:
            raise Raised(ValueError("For arrays which have more than one dimension ``axis`` argument is required."))
        result, place = along(run(x, axis, dtype), axis)
        before = [int(include_initial and each == place) for each in range(result.ndim)]
        return op.Pad(result, before + [0] * result.ndim, identity)

    return cumulative


for name, run, identity in (("cumulative_sum", cumsum, 0), ("cumulative_prod", cumprod, 1)):
    if hasattr(np, name):
        _cumulative(getattr(np, name), run, identity)
