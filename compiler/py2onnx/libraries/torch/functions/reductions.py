"""Sums, extremes, means and their running forms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure
from py2onnx.kernels import elementary, scans
from py2onnx.libraries.convention import Number
from py2onnx.libraries.torch import dtypes, memory, records
from py2onnx.libraries.torch.arguments import Dims, along, axes_of, axis_of, like, require, sizes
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


@library.define(*native("nansum"))
def total_of_numbers(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return total(op.Where(op.IsNaN(input), np.zeros((), input.dtype), input), dim, keepdim, dtype=dtype)


@library.define(*native("nanmean"))
def mean_of_numbers(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    dtypes.require_floats("nanmean", input)
    sums = total_of_numbers(input, dim, keepdim, dtype=dtype)
    return sums / op.Cast(total(~op.IsNaN(input), dim, keepdim), sums.dtype)


@library.define(*native("sum_to_size"))
def sum_to_size(vm: Interpreter, input: PyValue, *spread: PyValue, size: PyValue = None) -> PyValue:
    x, shape = vm.data(input), vm.constant(sizes(vm, spread, size), "the size of `sum_to_size`")
    message, extra = "the size is not expandable to that of the tensor", x.ndim - len(shape)
    require(extra >= 0, message)
    for wanted, own in zip(shape, x.shape[extra:]):
        require(op.equal(wanted, own) | (wanted == 1), message)
    axes = [*range(extra), *(axis for axis, wanted in enumerate(shape, extra) if wanted == 1)]
    data = op.Squeeze(op.ReduceSum(accumulated(x, None), axes, 1), range(extra))
    return memory.view_or_copy(vm, input, data)


@library.define(*native("prod"))
def product(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    return op.ReduceProd(accumulated(input, dtype), axes_of(input, dim), keepdim)


@library.define(*native("mean"))
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    x = dtypes.cast(input, dtype)
    dtypes.require_floats("mean", x)
    return op.ReduceMean(x, axes_of(x, dim), keepdim)


def variance(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = True,
    keepdim: bool = False,
    *,
    correction: Number | None = None,
) -> Tensor:
    axes, centred = axes_of(input, dim), input - mean(input, dim, True)
    freedom = math.prod(map(input.size_of, axes)) - (int(unbiased is not False) if correction is None else correction)
    size = abs(centred) if input.dtype.kind == "c" else centred
    return op.ReduceSum(size * size, axes, keepdim) / op.Cast(op.maximum(freedom, 0), size.dtype)


def _define_spread(name: str, finish: Callable[[Tensor], Tensor], with_mean: bool) -> None:
    @library.define(*native(name))
    def spread(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = True,
        keepdim: bool = False,
        *,
        correction: Number | None = None,
    ) -> Tensor | tuple[Tensor, ...]:
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
        wide = op.Cast(input, np.float32) if input.dtype == np.float16 else input
        found = finish(variance(wide, dim, unbiased, keepdim, correction=correction))
        found = found if wide is input else op.Cast(found, input.dtype)
        return (found, mean(input, dim, keepdim)) if with_mean else found


_define_spread("var", op.Identity, with_mean=False)
_define_spread("std", op.Sqrt, with_mean=False)
_define_spread("var_mean", op.Identity, with_mean=True)
_define_spread("std_mean", op.Sqrt, with_mean=True)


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


@library.define(*native("cumprod"))
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    return like(input, scans.cumulative_product(*along(accumulated(input, dtype), dim)))


@library.define(*native("logcumsumexp"))
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    dtypes.require_floats("logcumsumexp", input)
    return like(input, scans.running_by_doubling(*along(input, dim), elementary.logaddexp))


def _define_running(name: str, extreme: Callable[..., Tensor]) -> None:
    @library.define(*native(name))
    def running(input: Tensor, dim: int) -> tuple[Tensor, ...]:
        """The index is that of the latest element which is the extreme so far, or NaN."""
        x, axis = along(input, dim)
        is_record = op.Equal(x, scans.running_by_doubling(x, axis, extreme)) | op.IsNaN(x)
        positions = op.Unsqueeze(op.arange(x.size_of(axis)), range(1, x.ndim - axis))
        latest = scans.running_by_doubling(op.Where(is_record, positions, 0), axis, op.Max)
        return records.named(name, like(input, op.GatherElements(x, latest, axis)), like(input, latest))


_define_running("cummax", op.Max)
_define_running("cummin", op.Min)


@library.define(*native("aminmax"))
def extremes(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, ...]:
    axes = axes_of(input, dim)
    return records.named("aminmax", *(find(input, axes, keepdim, _EMPTY) for find in (op.ReduceMin, op.ReduceMax)))


@library.define(*native("is_same_size"))
def is_same_size(input: Tensor, other: Tensor) -> PyValue:
    if input.ndim != other.ndim:
        return False
    return op.known(Tensor(op.ReduceMin(op.Equal(op.Shape(input), op.Shape(other)), keepdims=0).value, weak=True))


@library.define(*native("equal"))
def equal(input: Tensor, other: Tensor) -> PyValue:
    flat = [op.Reshape(x, [-1]) for x in (input, other)]
    same = op.cond(
        is_same_size(input, other), lambda: op.ReduceMin(arithmetic.equal(*flat), keepdims=0), lambda: np.False_
    )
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
