"""Pooling over regions of interest: one trip of a `Loop` for each region. ONNX's own operators round differently."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.functions.indexing import OUT_OF_BOUNDS
from py2onnx.libraries.chainer.functions.windows import per_axis
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Index, Number, Sizes
from py2onnx.libraries.slopes import held_constant
from py2onnx.ops import Tensor
from py2onnx.parser.interface import Interpreter

Ratio = int | tuple[int | None, int | None] | None


def _each_region(
    vm: Interpreter, x: Tensor, rois: Tensor, images: Tensor, scale: Number, pool: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """`pool(image, box)` for each region. A box is (top, left, bottom, right), in the image's pixels."""
    expect.floats(x, rois)
    expect.rank(x, 4)
    expect.rank(images, 1)
    expect.shape(rois, (images.size_of(0), 4))
    boxes = held_constant(vm, rois) * scale

    def trip(at: Tensor) -> Any:
        return None, [], [pool(op.Gather(x, images[at], 0, OUT_OF_BOUNDS), boxes[at])]

    return op.loop(images.size_of(0), None, [], trip)[1][0]


def _first_largest(candidates: Tensor) -> Tensor:
    """From `(channels, rows, candidates, columns, candidates)` to `(channels, rows, columns)`."""
    channels, rows, down, columns, across = candidates.shape
    flat = op.Reshape(op.Transpose(candidates, [0, 1, 3, 2, 4]), (channels, rows, columns, down * across))
    return op.Squeeze(op.GatherElements(flat, op.ArgMax(flat, 3), 3), [3])


def _bins(image: Tensor, box: Tensor, outsize: Sizes, inclusive: bool = False) -> list[tuple[Tensor, Tensor]]:
    """For each axis, the columns of the first pixel of each bin and of the one after its last."""
    corners, bins = op.Round(box).astype(np.int64), []
    for axis, count in enumerate(per_axis(outsize, 2)):
        step = op.Max(corners[axis + 2] - corners[axis] + int(inclusive), 1) / count
        edges = op.arange(count + 1)[:, None] * step
        first, end = (edge.astype(np.int64) + corners[axis] for edge in (op.Floor(edges[:-1]), op.Ceil(edges[1:])))
        bins.append((op.Clip(first, 0, image.size_of(axis + 1)), op.Clip(end, 0, image.size_of(axis + 1))))
    return bins


def _largest_in_bins(image: Tensor, bins: list[tuple[Tensor, Tensor]], empty: float) -> Tensor:
    for axis, (first, end) in zip((2, 1), reversed(bins), strict=True):
        widest = op.Max(op.ReduceMax(end - first, None, 0), 1)
        image = op.Gather(image, op.Max(op.Min(first + op.arange(widest), end - 1), 0), axis)
    (top, bottom), (left, right) = bins
    return op.Where((top < bottom) & (left < right).T, _first_largest(image), empty)


@library.define(F.roi_pooling_2d)
def roi_pooling_2d(vm: Interpreter, x: Tensor, rois: Tensor, outh: Index, outw: Index, spatial_scale: Number) -> Tensor:
    def pool(image: Tensor, box: Tensor) -> Tensor:
        return _largest_in_bins(image, _bins(image, box, (outh, outw), inclusive=True), 0)

    expect.shape(rois, (rois.size_of(0), 5))
    boxes = op.Gather(rois, np.array([2, 1, 4, 3]), 1)
    return _each_region(vm, x, boxes, rois[:, 0].astype(np.int64), spatial_scale, pool)


@library.define(F.roi_max_pooling_2d)
def roi_max_pooling_2d(
    vm: Interpreter, x: Tensor, rois: Tensor, roi_indices: Tensor, outsize: Sizes, spatial_scale: Number
) -> Tensor:
    def pool(image: Tensor, box: Tensor) -> Tensor:
        return _largest_in_bins(image, _bins(image, box, outsize), -np.inf)

    return _each_region(vm, x, rois, roi_indices, spatial_scale, pool)


@library.define(F.roi_average_pooling_2d)
def roi_average_pooling_2d(
    vm: Interpreter, x: Tensor, rois: Tensor, roi_indices: Tensor, outsize: Sizes, spatial_scale: Number
) -> Tensor:
    def pool(image: Tensor, box: Tensor) -> Tensor:
        shares = []
        for (first, end), size in zip(_bins(image, box, outsize), image.shape[1:], strict=True):
            inside = (op.arange(size) >= first) & (op.arange(size) < end)
            shares.append((inside / op.Max(end - first, 1)).astype(x.dtype))
        return shares[0] @ image @ shares[1].T

    return _each_region(vm, x, rois, roi_indices, spatial_scale, pool)


def _samples(image: Tensor, box: Tensor, outsize: Sizes, ratio: Ratio) -> tuple[Tensor, Tensor]:
    """Bilinear samples as `(channels, rows, samples, columns, samples)`, and which of them lie on the image."""
    ratios = ratio if isinstance(ratio, (tuple, list)) else (ratio, ratio)
    weights, valid = [], []
    for axis, (count, given) in enumerate(zip(per_axis(outsize, 2), ratios, strict=True)):
        size, step = image.size_of(axis + 1), op.Max(box[axis + 2] - box[axis], 1) / count
        per_bin = op.Ceil(step).astype(np.int64) if given is None else given
        offsets = (op.arange(per_bin).astype(box.dtype) + 0.5) * step / op.tensor(per_bin, box.dtype)
        points = box[axis] + op.arange(count).astype(box.dtype)[:, None] * step + offsets
        valid.append((points >= -1) & (points <= size))
        nearest = op.Clip(op.Reshape(points, [-1, 1]), 0, op.tensor(size - 1, box.dtype))
        weights.append(op.Relu(1 - abs(nearest - op.arange(size).astype(box.dtype))))
    samples = op.Reshape(weights[0] @ image @ weights[1].T, (image.size_of(0), *valid[0].shape, *valid[1].shape))
    return samples, valid[0][:, :, None, None] & valid[1]


@library.define(F.roi_average_align_2d)
def roi_average_align_2d(
    vm: Interpreter,
    x: Tensor,
    rois: Tensor,
    roi_indices: Tensor,
    outsize: Sizes,
    spatial_scale: Number,
    sampling_ratio: Ratio = None,
) -> Tensor:
    def pool(image: Tensor, box: Tensor) -> Tensor:
        samples, valid = _samples(image, box, outsize, sampling_ratio)
        return op.ReduceMean(op.Where(valid, samples, 0), [2, 4], 0)

    return _each_region(vm, x, rois, roi_indices, spatial_scale, pool)


@library.define(F.roi_max_align_2d)
def roi_max_align_2d(
    vm: Interpreter,
    x: Tensor,
    rois: Tensor,
    roi_indices: Tensor,
    outsize: Sizes,
    spatial_scale: Number,
    sampling_ratio: Ratio = None,
) -> Tensor:
    def pool(image: Tensor, box: Tensor) -> Tensor:
        samples, valid = _samples(image, box, outsize, sampling_ratio)
        return _first_largest(op.Where(valid, samples, -np.inf))

    return _each_region(vm, x, rois, roi_indices, spatial_scale, pool)
