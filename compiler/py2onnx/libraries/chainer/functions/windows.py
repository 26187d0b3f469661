"""Chainer's arguments for a sliding window, and its checks of them."""

from __future__ import annotations

from collections.abc import Sequence

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.kernels.windows import Window
from py2onnx.libraries.chainer import expect
from py2onnx.libraries.convention import Sizes
from py2onnx.ops import Tensor


def per_axis(numbers: Sizes, count: int) -> Sizes:
    if len(numbers) not in (1, count):
        raise Raised(ValueError(f"expected one number or {count} of them, not {len(numbers)}"))
    return numbers * count if len(numbers) == 1 else numbers


def windows(
    x: Tensor, size: Sizes, stride: Sizes | None, pad: Sizes, dilate: Sizes = (1,), cover_all: bool = False
) -> list[Window]:
    """One for each axis of `x` after the batch and the channels."""
    expect.floats(x)
    expect.that(x.ndim > 2, "an array with a batch, channels and space", f"rank {x.ndim}")
    columns = (per_axis(numbers, x.ndim - 2) for numbers in (size, stride or size, pad, dilate))
    found = [Window(k, s, p, d, bool(cover_all)) for k, s, p, d in zip(*columns, strict=True)]
    for window in found:
        for number in (window.stride, window.dilation):
            if isinstance(number, int) and number < 1:
                raise Raised(ValueError(f"a stride or dilation must be positive, not {number}"))
    return found


def require_fit(x: Tensor, found: Sequence[Window]) -> None:
    """A pooling too large for its image gives the runtime an empty result, and any strided window a wrong one."""
    least = [window.span(1) for window in found]
    if not all(isinstance(length, int) and length <= 1 for length in least):
        fits = op.ReduceMin(op.Shape(x, 2) >= op.shape_tensor(least), keepdims=0)
        op.check(fits, AssertionError, "the window is larger than the image")
