"""Pooling: by ONNX's operators where the window is a constant, and otherwise through tables of places.

Such a table has a row for each result along one axis. Its rows are equally long, so a short one repeats a place.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure
from py2onnx.kernels import resampling
from py2onnx.kernels.pooling import axis_by_axis, is_global
from py2onnx.kernels.windows import Window, attributes
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.torch import dtypes
from py2onnx.libraries.torch.arguments import require
from py2onnx.libraries.torch.layers.geometry import batched, per_axis, require_fit, unbatched, windows
from py2onnx.libraries.torch.library import library, native
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter


def _require_poolable(x: Tensor, found: Sequence[Window]) -> None:
    for window in found:
        require(op.less_equal(window.pad, window.size // 2), "pad should be at most half of effective kernel size")
    require_fit(x.shape[2:], found)


def _starts(window: Window, length: Index) -> Tensor:
    return op.arange(window.count(length)) * window.stride - window.pad


def _average(x: Tensor, found: Sequence[Window], count_include_pad: bool, divisor: Index | None) -> Tensor:
    dtypes.require_floats("avg_pool", x)
    _require_poolable(x, found)
    kernel: list[Any] = [window.size for window in found]
    is_constant = all(window.is_constant for window in found)
    if is_constant and divisor is None and not count_include_pad:
        return op.AveragePool(x, kernel, **attributes(found))
    if is_constant:
        means = op.AveragePool(x, kernel, **attributes(found), count_include_pad=1)
    else:
        means = op.GlobalAveragePool(x) if is_global(x, found) else axis_by_axis(x, found, op.ReduceMean, 0)
    if divisor is not None:
        require(op.not_equal(divisor, 0), "divisor must be not zero")
        return means * op.Cast(op.divide(math.prod(kernel), divisor), x.dtype)
    for axis, window in enumerate(found, 2):
        counted = window.pad if count_include_pad else 0
        if op.as_size(window.end_pad) != op.as_size(counted):  # what overhangs is never counted
            starts = _starts(window, x.size_of(axis))
            counts = op.Min(starts + window.size, x.size_of(axis) + counted) - op.Max(starts, -counted)
            means = means * resampling.along(op.divide(window.size, counts), x, axis)
    return means


def _maxima(vm: Interpreter, x: Tensor, tables: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The largest element at each combination of the tables' rows, and the first place in its plane that has it."""
    best, space = op.StopGradient(x) if vm.gradient else x, x.shape[2:]
    indices = op.Expand(op.Reshape(op.arange(math.prod(space)), space), x.shape)
    for axis, table in reversed(list(enumerate(tables, 2))):
        options = op.Gather(best, table, axis)
        winners = op.GatherElements(op.Gather(indices, table, axis), op.ArgMax(options, axis + 1), axis + 1)
        best, indices = op.ReduceMax(options, [axis + 1], 0), op.Squeeze(winners, [axis + 1])

    def pool(y: Tensor) -> Tensor:
        for axis, table in enumerate(tables, 2):
            y = op.ReduceMax(op.Gather(y, table, axis), [axis + 1], 0)
        return y

    indices = _at_last_nans(x, best, indices, pool)
    return _picked(x, indices) if vm.gradient else best, indices


def _at_last_nans(x: Tensor, pooled: Tensor, indices: Tensor, pool: Callable[[Tensor], Tensor]) -> Tensor:
    """`indices` has the first of equal elements, but among NaNs torch takes the last. `pool` finds windows' maxima."""
    if x.dtype.kind != "f":
        return indices

    def mended() -> Tensor:
        places = op.Cast(op.Reshape(op.arange(math.prod(x.shape[2:])), x.shape[2:]), np.float64)
        last = op.Cast(pool(op.Where(op.IsNaN(x), places, -1)), np.int64)
        return op.Where(last < 0, indices, last)

    found = op.cond(op.IsNaN(op.ReduceSum(abs(op.StopGradient(pooled)), keepdims=0)), mended, lambda: indices)
    return op.Reshape(found, indices.shape)


def _planes(x: Tensor) -> Tensor:
    return op.Reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))


def _picked(x: Tensor, indices: Tensor) -> Tensor:
    return op.Reshape(op.GatherElements(_planes(x), _planes(indices), 2), indices.shape)


def _table(window: Window, length: Index) -> Tensor:
    starts = _starts(window, length)[:, None]
    places, first = starts + op.arange(window.size) * window.dilation, op.Max(starts, starts % window.dilation)
    return op.Where((places >= 0) & (places < length), places, op.Min(first, length - 1))


def _maximum(vm: Interpreter, x: Tensor, found: Sequence[Window], with_indices: bool) -> Sequence[Tensor]:
    _require_poolable(x, found)
    if not all(window.is_constant for window in found):
        if is_global(x, found) and not (with_indices or vm.gradient):
            return [op.GlobalMaxPool(x)]
        return _maxima(vm, x, [_table(window, length) for window, length in zip(found, x.shape[2:])])
    kernel = [int(window.size) for window in found]

    def pool(y: Tensor) -> Tensor:
        return op.MaxPool(y, kernel, **attributes(found))

    if not (with_indices or vm.gradient):
        return [pool(x)]
    pooled, indices = op.MaxPoolWithIndices(op.StopGradient(x) if vm.gradient else x, kernel, **attributes(found))
    indices = _at_last_nans(x, pooled, op.Mod(indices, math.prod(x.shape[2:])), pool)
    return op.GradientFrom(pooled, _picked(x, indices)) if vm.gradient else pooled, indices


def _bins(length: Index, count: Index) -> tuple[Tensor, Tensor]:
    """Of adaptive pooling. They may overlap."""
    edges, divisor = op.arange(count) * length, op.maximum(count, 1)
    return resampling.spans(op.Div(edges, divisor), op.Div(edges + (length + count - 1), divisor))


def _adaptive_sizes(x: Tensor, output_size: Sizes) -> Sizes:
    dtypes.require_floats("adaptive pooling", x)
    return per_axis(output_size, x.ndim - 2)


def _adaptive_average(x: Tensor, output_size: Sizes) -> Tensor:
    counts = _adaptive_sizes(x, output_size)
    if all(op.as_size(count) == 1 for count in counts):
        return op.GlobalAveragePool(x)
    pairs = list(zip(x.shape[2:], counts))
    if all(isinstance(old, int) and isinstance(new, int) and new and old % new == 0 for old, new in pairs):
        kernel = [int(old // new) for old, new in pairs]
        return op.AveragePool(x, kernel, kernel)
    for axis, (length, count) in enumerate(pairs, 2):
        if op.as_size(count) == 1:
            x = op.ReduceMean(x, [axis])
        elif op.as_size(count) != x.dims[axis]:
            places, used = _bins(length, count)
            x = resampling.weighted(x, axis, places, used, 1 / op.ReduceSum(op.Cast(used, x.dtype), [1]))
    return x


def _define(rank: int) -> None:
    def results(given: Tensor, found: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(unbatched(y, given, rank) for y in found)

    @library.define(*native(f"avg_pool{rank}d"))
    def avg_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: Index | None = None,
    ) -> Tensor:
        found = windows(rank, kernel_size, stride, padding, (1,), ceil_mode)
        return unbatched(_average(batched(input, rank), found, count_include_pad, divisor_override), input, rank)

    def define_maximum(name: str, with_indices: bool) -> None:
        @library.define(*native(name))
        def max_pool(
            vm: Interpreter,
            input: Tensor,
            kernel_size: Sizes,
            stride: Sizes | None = None,
            padding: Sizes = (0,),
            dilation: Sizes = (1,),
            ceil_mode: bool = False,
        ) -> Tensor | tuple[Tensor, ...]:
            found = windows(rank, kernel_size, stride, padding, dilation, ceil_mode)
            pooled = results(input, _maximum(vm, batched(input, rank), found, with_indices))
            return pooled if with_indices else pooled[0]

    define_maximum(f"max_pool{rank}d", False)
    define_maximum(f"max_pool{rank}d_with_indices", True)

    @library.define(*native(f"adaptive_avg_pool{rank}d"))
    def adaptive_avg_pool(input: Tensor, output_size: Sizes) -> Tensor:
        return unbatched(_adaptive_average(batched(input, rank), output_size), input, rank)

    @library.define(*native(f"adaptive_max_pool{rank}d"))
    def adaptive_max_pool(vm: Interpreter, input: Tensor, output_size: Sizes) -> tuple[Tensor, ...]:
        x = batched(input, rank)
        counts = _adaptive_sizes(x, output_size)
        pooled, indices = _maxima(vm, x, [_bins(length, count)[0] for length, count in zip(x.shape[2:], counts)])
        if not vm.gradient and all(op.as_size(count) == 1 for count in counts):
            pooled = op.GlobalMaxPool(x)
        return results(input, [pooled, indices])


for _rank in (1, 2, 3):
    _define(_rank)


def _fractional(given: Tensor, kernel: Sizes, counts: Sizes, samples: Tensor) -> tuple[Tensor, ...]:
    """Each plane has windows of its own, whose offsets `samples` give."""
    rank = int(samples.size_of(-1))
    x = batched(given, rank)
    places, columns = op.tensor(0, np.int64), (1, 0) if rank == 2 else range(rank)
    for at, (length, size, count) in enumerate(zip(x.shape[2:], per_axis(kernel, rank), per_axis(counts, rank))):
        require(op.less_equal(count + size - 1, length), "the pool size is too large relative to the input")
        step = op.Cast(length - size, x.dtype) / op.Cast(op.maximum(count - 1, 1), x.dtype)
        numbers, offset = op.arange(count), samples[:, :, columns[at], None]
        starts = op.Cast((op.Cast(numbers, x.dtype) + offset) * step, np.int64) - op.Cast(offset * step, np.int64)
        table = op.Where(numbers < count - 1, starts, length - size)[..., None] + op.arange(size)
        others = [axis for axis in range(2, 2 * rank + 2) if axis not in (at + 2, at + 2 + rank)]
        places = places * length + op.Unsqueeze(table, others)
    places = op.Reshape(places, (*places.shape[: x.ndim], math.prod(places.shape[x.ndim :])))
    options = _picked(x, places)
    indices = op.Squeeze(op.GatherElements(places, op.ArgMax(options, -1), -1), [-1])
    indices = _at_last_nans(x, options, indices, lambda y: op.ReduceMax(_picked(y, places), [-1], 0))
    return unbatched(_picked(x, indices), given, rank), unbatched(indices, given, rank)


def _define_in_planes(rank: int) -> None:
    @library.define(*native(f"fractional_max_pool{rank}d"))
    def fractional_max_pool(
        input: Tensor, kernel_size: Sizes, output_size: Sizes, random_samples: Tensor
    ) -> tuple[Tensor, ...]:
        x = batched(input, rank)
        samples = op.Reshape(random_samples[: x.size_of(0)], (*x.shape[:2], rank))
        return _fractional(input, kernel_size, output_size, samples)

    @library.define(*native(f"max_unpool{rank}d"))
    def max_unpool(input: Tensor, indices: Tensor, output_size: Sizes, *geometry: object) -> Tensor:
        x, places = batched(input, rank), batched(indices, rank)
        require(op.Equal(op.Shape(x), op.Shape(places)), "Expected shape of indices to be the same as the input's")
        require(places >= 0, "Found an invalid max index")
        zeros = op.full((*x.shape[:2], math.prod(output_size)), 0, x.dtype)
        invalid = Failure(RuntimeError, "Found an invalid max index")
        planes = op.ScatterElements(zeros, _planes(places), _planes(x), 2, failure=invalid)
        return unbatched(op.Reshape(planes, (*x.shape[:2], *output_size)), input, rank)


_define_in_planes(2)
_define_in_planes(3)
