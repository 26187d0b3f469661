"""Rules for convolution, pooling and resizing, in any number of dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff.rules.step import Rule, Step, masked
from py2onnx.ops import Tensor


def _cropped(x: Tensor, sizes: Sequence[Tensor], known: Sequence[Any]) -> Tensor:
    """The leading `sizes` of the spatial axes. `known` are the same as symbolic sizes."""
    axes = [axis for axis in range(2, x.ndim) if x.dims[axis] != known[axis]]
    return op.Slice(x, [0] * len(axes), [sizes[axis] for axis in axes], axes) if axes else x


def _spread(s: Step, g: Tensor, w: Tensor, x: Tensor, group: int) -> Tensor:
    """The transpose of a convolution over the spatial axes of `x`."""
    n, strides, pads = x.ndim - 2, s["strides"], s["pads"]
    after, extra = [], []
    for k in range(n):
        reach = (s.y.dims[2 + k] - 1) * strides[k] + (w.dims[2 + k] - 1) * s["dilations"][k] + 1
        missing = x.dims[2 + k] + pads[k] - reach  # the elements beyond the last window
        missing = missing if isinstance(missing, int) else strides[k] - 1
        after.append(max(-missing, 0))
        extra.append(max(missing, 0))
    spread = op.ConvTranspose(g, w, None, strides, [*pads[:n], *after], s["dilations"], group, extra)
    return _cropped(spread, s.shape(x), x.dims)


def _of_kernel(s: Step, wide: Tensor, narrow: Tensor, w: Tensor) -> Tensor:
    """The gradient of the `w` that convolves `wide` to the shape of `narrow`: a convolution over the batch."""
    group, spatial, shape = s["group"], range(2, w.ndim), s.shape(wide)
    grouped = op.Reshape(wide, [shape[0], group, s.size(w, 1), *shape[2:]]) if group > 1 else wide
    if group > 1:
        grouped = op.Transpose(grouped, [2, 1, 0, *range(3, grouped.ndim)])
        images = op.Reshape(grouped, [s.size(w, 1), group * shape[0], *shape[2:]])
    else:
        images = op.Transpose(wide, [1, 0, *spatial])
    kernels = op.Transpose(narrow, [1, 0, *spatial])

    def convolve() -> Tensor:
        found = op.Conv(images, kernels, None, s["dilations"], s["pads"], s["strides"], group)
        return op.Transpose(_cropped(found, s.shape(w), w.dims), [1, 0, *spatial])

    return op.tensor(op.cond(shape[0] > 0, convolve, lambda: s.zeros(w)))


def _of_bias(g: Tensor) -> Tensor:
    return op.ReduceSum(g, [0, *range(2, g.ndim)], keepdims=0)


def _conv(s: Step, g: Tensor, x: Tensor, w: Tensor, b: Tensor | None = None) -> list[Any]:
    return [lambda: _spread(s, g, w, x, s["group"]), lambda: _of_kernel(s, x, g, w), lambda: _of_bias(g)]


def _conv_transpose(s: Step, g: Tensor, x: Tensor, w: Tensor, b: Tensor | None = None) -> list[Any]:
    def of_input() -> Tensor:
        return _cropped(op.Conv(g, w, None, s["strides"], s["pads"], s["dilations"], s["group"]), s.shape(x), x.dims)

    return [of_input, lambda: _of_kernel(s, g, x, w), lambda: _of_bias(g)]


def _average_pool(s: Step, g: Tensor, x: Tensor) -> Tensor:
    kernel, shape = s["kernel_shape"], s.shape(x)
    if not s["count_include_pad"] and any(s["pads"]):
        ones = op.full([1, 1, *shape[2:]], 1, x.dtype)
        g = g / op.AveragePool(ones, kernel, s["strides"], s["pads"], s["dilations"], count_include_pad=1)
    planes = op.Reshape(g, [shape[0] * shape[1], 1, *s.shape(s.y)[2:]])
    weights = op.tensor(np.full([1, 1, *kernel], 1 / math.prod(kernel), x.dtype))
    return op.Reshape(_spread(s, planes, weights, x, 1), shape)


def _max_pool(s: Step, g: Tensor, x: Tensor) -> Tensor:
    _, winners = op.MaxPoolWithIndices(x, s["kernel_shape"], s["strides"], s["pads"], s["dilations"])
    if any(pad >= width for pad, width in zip(s["pads"], s["kernel_shape"] * 2)):  # a window may hold only padding
        g = masked(s.y > np.finfo(x.dtype).min, g)
    shape, count = s.shape(x), [math.prod(s.shape(s.y))]
    zeros = op.full([math.prod(shape)], 0, x.dtype)
    return op.Reshape(op.ScatterElements(zeros, op.Reshape(winners, count), op.Reshape(g, count), 0, "add"), shape)


def _resize(s: Step, g: Tensor, x: Tensor, *_: Tensor | None) -> Tensor:
    """Each axis is resized by a matrix of its own, which resizing the identity reveals."""
    for axis in range(x.ndim):
        if x.dims[axis] != s.y.dims[axis]:
            old, new = s.size(x, axis), s.size(s.y, axis)
            identity = op.Cast(op.Equal(op.arange(old)[:, None], op.arange(old)), x.dtype)
            matrix = op.Resize(identity, [new, old], **s.node.attributes)
            order = [*range(axis), *range(axis + 1, x.ndim), axis]
            g = op.Transpose(op.Transpose(g, order) @ matrix, np.argsort(order).tolist())
    return g


RULES: dict[str, Rule] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "AveragePool": _average_pool,
    "MaxPool": _max_pool,
    "Resize": _resize,
}
