"""Pooling where ONNX's operators do not reach: windows whose size is known only at run time, and inverses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from py2onnx import ops as op
from py2onnx.kernels.windows import Window, gathered, patches
from py2onnx.ops import Tensor


def _is_whole(x: Tensor, axis: int, window: Window) -> bool:
    return bool(op.as_size(window.size) == x.dims[axis] and op.as_size(window.pad) == 0)


def is_global(x: Tensor, found: Sequence[Window]) -> bool:
    return all(_is_whole(x, axis, window) for axis, window in enumerate(found, 2))


def axis_by_axis(x: Tensor, found: Sequence[Window], reduce: Callable[..., Tensor], fill: float) -> Tensor:
    for axis, window in enumerate(found, 2):
        x = reduce(x, [axis]) if _is_whole(x, axis, window) else reduce(gathered(x, axis, window, fill), [axis], 0)
    return x


def candidates(x: Tensor, found: Sequence[Window]) -> Tensor:
    columns = patches(x, found, -np.inf)
    return op.Reshape(columns, (*x.shape[:2], math.prod(w.size for w in found), *columns.shape[x.ndim :]))


def spread(x: Tensor, found: Sequence[Window]) -> Tensor:
    """Each element added to all of its window, with the padding still on."""
    batch, channels, *space = x.shape
    if all(op.as_size(window.size) == op.as_size(window.stride) for window in found):
        enlarged = [count * window.size for count, window in zip(space, found, strict=True)]
        return op.Resize(x, (batch, channels, *enlarged), "nearest", "half_pixel")
    ones = op.full((1, 1, *(window.size for window in found)), 1, x.dtype)
    strides = [op.pin(window.stride, "the stride of overlapping windows") for window in found]
    planes = op.ConvTranspose(op.Reshape(x, (batch * channels, 1, *space)), ones, strides=strides)
    return op.Reshape(planes, (batch, channels, *planes.shape[2:]))
