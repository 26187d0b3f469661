"""Pooling and its inverses. A window whose size follows the image's stays free. The 1-D and 3-D forms are inlined."""

from __future__ import annotations

import math
from collections.abc import Sequence

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import pooling
from py2onnx.kernels.windows import Window, attributes, cropped
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.functions.windows import require_fit, windows
from py2onnx.libraries.chainer.library import library, new_variable
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.libraries.slopes import held_constant
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter, PyValue


@library.define(F.average_pooling_nd)
def average_pooling_nd(
    x: Tensor, ksize: Sizes, stride: Sizes | None = None, pad: Sizes = (0,), pad_value: int | None = 0
) -> Tensor:
    expect.one_of("pad_value", pad_value, 0, None)
    found = windows(x, ksize, stride, pad)
    if pooling.is_global(x, found):
        return op.GlobalAveragePool(x)
    require_fit(x, found)
    if not all(window.is_constant for window in found):
        means = pooling.axis_by_axis(x, found, op.ReduceMean, 0)
    else:
        kernel = [int(window.size) for window in found]
        if pad_value is None and all(window.pad < window.size for window in found):
            return op.AveragePool(x, kernel, **attributes(found))
        means = op.AveragePool(x, kernel, **attributes(found), count_include_pad=1)
    for axis, window in enumerate(found, 2) if pad_value is None else ():
        # Chainer's count of the elements on the image is negative for a window that lies well off it.
        starts = op.arange(means.size_of(axis)) * window.stride - window.pad
        counts = op.Min(starts + window.size, x.size_of(axis)) - op.Max(starts, 0)
        means = means / op.Unsqueeze(op.Cast(op.divide(counts, window.size), x.dtype), range(1, x.ndim - axis))
    return means


@library.define(F.average_pooling_2d)
def average_pooling_2d(x: Tensor, ksize: Sizes, stride: Sizes | None = None, pad: Sizes = (0,)) -> Tensor:
    expect.rank(x, 4)
    return average_pooling_nd(x, ksize, stride, pad)


@library.define(F.max_pooling_nd)
def max_pooling_nd(
    vm: Interpreter,
    x: Tensor,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = (0,),
    cover_all: bool = True,
    return_indices: bool = False,
) -> PyValue:
    found = windows(x, ksize, stride, pad, cover_all=cover_all)
    require_fit(x, found)
    if pooling.is_global(x, found):
        pooled = op.GlobalMaxPool(x)
    elif all(window.is_constant for window in found):
        pooled = op.MaxPool(x, [int(window.size) for window in found], **attributes(found))
    elif vm.gradient:  # of equal elements, only the first gets the gradient
        pooled = op.Squeeze(op.GatherElements(pooling.candidates(x, found), _winners(vm, x, found), 2), [2])
    else:
        pooled = pooling.axis_by_axis(x, found, op.ReduceMax, -np.inf)
    y = new_variable(vm, pooled)
    if not return_indices:
        return y
    return y, vm.new_array(op.Reshape(_winners(vm, x, found), pooled.shape))


def _winners(vm: Interpreter, x: Tensor, found: Sequence[Window]) -> Tensor:
    return op.ArgMax(held_constant(vm, pooling.candidates(x, found)), 2)


@library.define(F.spatial_pyramid_pooling_2d)
def spatial_pyramid_pooling_2d(vm: Interpreter, x: Tensor, pyramid_height: int, pooling: str | None = None) -> Tensor:
    expect.one_of("pooling", pooling, "max")
    expect.rank(x, 4)
    levels = []
    for bins in (2**level for level in range(pyramid_height)):
        ksize = tuple(op.known((size + bins - 1) // bins) for size in x.shape[2:])
        pad = tuple(op.known((k * bins - size) // 2) for k, size in zip(ksize, x.shape[2:], strict=True))
        pooled = vm.data(max_pooling_nd(vm, x, ksize, None, pad))
        levels.append(op.Reshape(pooled, (x.size_of(0), math.prod(pooled.shape[1:]), 1, 1)))
    return op.Concat(levels, 1)


def _unpooled_sizes(x: Tensor, found: Sequence[Window], outsize: Sizes | None) -> list[Index]:
    if outsize is None:
        lengths = [window.span(count) for window, count in zip(found, x.shape[2:], strict=True)]
        for window, length in zip(found, lengths, strict=True):
            if op.as_size(window.pad) != 0:
                op.check(length >= 0, ValueError, "the padding is wider than the output")
        return lengths
    expect.shape(x, (*x.shape[:2], *(window.count(length) for window, length in zip(found, outsize, strict=False))))
    return list(outsize)


@library.define(F.unpooling_nd)
def unpooling_nd(
    x: Tensor,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = (0,),
    outsize: Sizes | None = None,
    cover_all: bool = True,
) -> Tensor:
    found = windows(x, ksize, stride, pad, cover_all=cover_all)
    return cropped(pooling.spread(x, found), [window.pad for window in found], _unpooled_sizes(x, found, outsize))


@library.define(F.unpooling_2d)
def unpooling_2d(
    x: Tensor,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = (0,),
    outsize: Sizes | None = None,
    cover_all: bool = True,
) -> Tensor:
    expect.rank(x, 4)
    found = windows(x, ksize, stride, pad, cover_all=cover_all)
    lengths, starts = _unpooled_sizes(x, found, outsize), [window.pad for window in found]
    if any(op.as_size(start) != 0 for start in starts):
        # Where the output is a whole multiple of the input less its padding, Chainer trims the input instead.
        trims = op.tensor(True)
        for window, count, length in zip(found, x.shape[2:], lengths, strict=True):
            trims &= op.equal(length, (count - window.pad) * window.size)
            trims &= op.equal(window.pad % 2, 0) & op.equal(window.size, window.stride)
        starts = [op.known(op.where(trims, w.pad // 2 * w.size, w.pad)) for w in found]
    return cropped(pooling.spread(x, found), starts, lengths)


@library.define(F.upsampling_2d)
def upsampling_2d(
    x: Tensor,
    indexes: Tensor,
    ksize: Sizes,
    stride: Sizes | None = None,
    pad: Sizes = (0,),
    outsize: Sizes | None = None,
    cover_all: bool = True,
) -> Tensor:
    expect.rank(x, 4)
    expect.same_shape(x, indexes)
    down, across = found = windows(x, ksize, stride, pad, cover_all=cover_all)
    batch, channels, rows, columns = x.shape
    height, width = (rows - 1) * down.stride + down.size, (columns - 1) * across.stride + across.size
    corners = (op.arange(rows) * (down.stride * width))[:, None] + op.arange(columns) * across.stride
    offsets = op.Reshape((op.arange(down.size) * width)[:, None] + op.arange(across.size), [-1])
    places, values = (
        op.Reshape(v, (batch, channels, rows * columns)) for v in (corners + op.Gather(offsets, indexes), x)
    )
    flat = op.ScatterElements(op.full((batch, channels, height * width), 0, x.dtype), places, values, 2, "add")
    whole = op.Reshape(flat, (batch, channels, height, width))
    return cropped(whole, [down.pad, across.pad], _unpooled_sizes(x, found, outsize))
