"""Layers in float64, spelled out: the runtime lacks them, or keeps their attributes or statistics in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, pad_spatially
from py2onnx.errors import Refusal
from py2onnx.ops import Tensor


def _windows(x: Tensor, kernel: Sequence[int | Tensor], attributes: dict[str, Any]) -> Tensor:
    """Every window of `x`, in the shape `(batch, channels, *kernel, *positions)`."""
    x, n = pad_spatially(x, attributes["pads"], 0), len(kernel)
    for axis in reversed(range(n)):
        stride, dilation = attributes["strides"][axis], attributes["dilations"][axis]
        starts = op.arange(0, x.size_of(2 + axis) - (kernel[axis] - 1) * dilation, stride)
        x = op.Gather(x, op.arange(kernel[axis])[:, None] * dilation + starts, 2 + axis)
    return op.Transpose(x, [0, 1, *range(2, x.ndim, 2), *range(3, x.ndim, 2)])


def _product(sizes: Sequence[Any]) -> Any:
    return math.prod(sizes)


def _convolve(x: Tensor, w: Tensor, b: Tensor | None, attributes: dict[str, Any]) -> Tensor:
    windows, groups = _windows(x, w.shape[2:], attributes), attributes["group"]
    positions, depth = windows.shape[w.ndim :], _product(w.shape[1:])
    columns = op.Reshape(windows, [x.size_of(0), groups, depth, _product(positions)])
    y = op.Reshape(w, [groups, w.size_of(0) // groups, depth]) @ columns
    y = op.Reshape(y, [x.size_of(0), w.size_of(0), *positions])
    return y if b is None else y + op.Unsqueeze(b, range(1, x.ndim - 1))


def conv(call: Call) -> Tensor:
    return _convolve(call[0], call[1], call.get(2), call.attributes)


def conv_transpose(call: Call) -> Tensor:
    """A convolution with the mirrored kernel, over the input spread out with zeros."""
    x, w, attributes = call[0], call[1], call.attributes
    n, groups, strides = x.ndim - 2, attributes["group"], attributes["strides"]
    gaps = [0] * (2 * n + 4) + [gap for stride in strides for gap in (0, stride - 1)]
    spread = op.Pad(op.Unsqueeze(x, range(3, 2 * n + 2, 2)), gaps)
    spread = op.Reshape(spread, [*x.shape[:2], *(size * stride for size, stride in zip(x.shape[2:], strides))])
    reach = [(width - 1) * dilation for width, dilation in zip(w.shape[2:], attributes["dilations"])]
    before = [reach[k] - attributes["pads"][k] for k in range(n)]
    after = [reach[k] - attributes["pads"][n + k] + attributes["output_padding"][k] - strides[k] + 1 for k in range(n)]
    inputs, outputs, *kernel = w.shape
    w = op.Reshape(w[(..., *[slice(None, None, -1)] * n)], [groups, inputs // groups, outputs, *kernel])
    w = op.Reshape(op.Transpose(w, [0, 2, 1, *range(3, n + 3)]), [groups * outputs, inputs // groups, *kernel])
    return _convolve(spread, w, call.get(2), {**attributes, "strides": [1] * n, "pads": before + after})


def average_pool(call: Call) -> Tensor:
    x, kernel = call[0], call.attributes["kernel_shape"]

    def pool(image: Tensor) -> Tensor:
        return op.ReduceMean(_windows(image, kernel, call.attributes), range(2, x.ndim), keepdims=0)

    return pool(x) if call.attributes["count_include_pad"] else pool(x) / pool(op.full(x.shape, 1, x.dtype))


def batch_normalization(call: Call) -> Tensor:
    x = call[0]
    scale, bias, mean, variance = (op.Unsqueeze(call[position], range(1, x.ndim - 1)) for position in range(1, 5))
    return (x - mean) * op.Reciprocal(op.Sqrt(variance + call.attributes["epsilon"])) * scale + bias


def gemm(call: Call) -> Tensor | None:
    alpha, beta, bias = call.attributes["alpha"], call.attributes["beta"], call.get(2)
    if all(float(np.float32(factor)) == factor for factor in (alpha, beta)):
        return None
    product = op.Mul(
        op.Gemm(call[0], call[1], transA=call.attributes["transA"], transB=call.attributes["transB"]), alpha
    )
    return product if bias is None else op.Add(product, bias * beta)


def resize(call: Call) -> Tensor:
    """Nearest neighbours only: the kernel resizes each axis's indices."""
    x = call[0]
    if call.attributes["mode"] != "nearest":
        raise Refusal("ONNX Runtime cannot interpolate float64", "cast to float32 first")
    for axis, size in enumerate(call.types[0].shape):
        if size != x.dims[axis]:
            indices = op.Cast(op.arange(x.size_of(axis)), np.int32)
            x = op.Gather(x, op.Resize(indices, call[3][axis : axis + 1], **call.attributes), axis)
    return x
