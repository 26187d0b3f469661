"""Resampling images."""

from __future__ import annotations

import chainer.functions as F
import numpy as np

from py2onnx import ops as op
from py2onnx.kernels import resampling
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.chainer.library import library
from py2onnx.libraries.convention import Index, Sizes
from py2onnx.ops import Tensor


@library.define(F.resize_images)
def resize_images(x: Tensor, output_shape: Sizes, *, mode: str = "bilinear", align_corners: bool = True) -> Tensor:
    expect.that(x.dtype == np.float32 and x.ndim == 4, "a float32 array of rank 4", x.value.type)
    op.check(mode in ("bilinear", "nearest"), AssertionError, "the mode must be 'bilinear' or 'nearest'")

    def quickly() -> Tensor:
        if mode == "bilinear":
            corners = "align_corners" if align_corners else "half_pixel"
            return op.Resize(x, x.shape[:2] + output_shape[:2], "linear", corners)
        y = x
        for axis, size in enumerate(output_shape[:2], 2):  # `Resize` rounds differently for some sizes
            y = op.Gather(y, _places(x.size_of(axis), size, mode, align_corners).astype(np.int64), axis)
        return y

    def by_weights() -> Tensor:
        """Chainer multiplies a neighbour by its weight even if that is 0, which spreads a NaN or an infinity."""
        y = x
        for axis, size in enumerate(output_shape[:2], 2):
            places = _places(x.size_of(axis), size, mode, align_corners)
            below = places.astype(np.int64)
            above = op.Min(below + 1, x.size_of(axis) - 1)
            weight = op.Unsqueeze((places - below).astype(x.dtype), range(1, x.ndim - axis))
            y = op.Gather(y, below, axis) * (1 - weight) + op.Gather(y, above, axis) * weight
        return y

    resized: Tensor = op.cond(op.AllModerate(op.StopGradient(x)), quickly, by_weights)
    return op.Reshape(resized, x.shape[:2] + output_shape[:2])


def _places(old: Index, new: Index, mode: str, align_corners: bool) -> Tensor:
    """Where each of `new` pixels lies among the `old` ones, in float64."""
    pixels = op.arange(new).astype(np.float64)
    if mode == "nearest":
        return op.Min(op.Floor(pixels * op.divide(old, new)), old - 1)
    if not align_corners:
        return op.Max((pixels + 0.5) * op.divide(old, new) - 0.5, 0)
    last = op.maximum(new - 1, 1)
    return op.Where(op.equal(pixels, last), op.tensor(old - 1, np.float64), pixels * op.divide(old - 1, last))


def _evenly_spaced(count: Index) -> Tensor:
    """From -1 to 1."""
    return op.arange(count) * (2 / op.maximum(count - 1, 1)) - 1


@library.define(F.spatial_transformer_grid)
def spatial_transformer_grid(theta: Tensor, output_shape: Sizes) -> Tensor:
    expect.floats(theta)
    expect.shape(theta, (theta.size_of(0), 2, 3))
    height, width = output_shape
    ys, xs = _evenly_spaced(height).astype(theta.dtype)[:, None], _evenly_spaced(width).astype(theta.dtype)
    by_x, by_y, shift = (theta[:, :, column, None, None] for column in range(3))
    return by_x * xs + by_y * ys + shift


@library.define(F.spatial_transformer_sampler)
def spatial_transformer_sampler(x: Tensor, grid: Tensor) -> Tensor:
    expect.floats(x, grid)
    expect.rank(x, 4)
    expect.shape(grid, (x.size_of(0), 2, *grid.shape[-2:]))
    points = resampling.within_reach(op.Transpose(grid, [0, 2, 3, 1]))
    return resampling.spoiled_by(op.GridSample(x, points, align_corners=1), points)
