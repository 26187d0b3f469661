"""Tiling and repeating."""

from __future__ import annotations

from collections.abc import Sequence

from py2onnx import ops as op
from py2onnx.kernels.ordering import tally
from py2onnx.ops import Tensor


def tile(x: Tensor, counts: Sequence[int | Tensor]) -> Tensor:
    """The shorter of the shape and `counts` is padded with ones in front."""
    x = op.Unsqueeze(x, range(len(counts) - x.ndim))
    return op.Tile(x, [*[1] * (x.ndim - len(counts)), *counts])


def repeat(x: Tensor, count: int | Tensor, axis: int) -> Tensor:
    """Each slice along `axis`, `count` times in a row."""
    before, size, after = x.shape[:axis], x.size_of(axis), x.shape[axis + 1 :]
    copies = op.Expand(op.Unsqueeze(x, [axis + 1]), [count, *[1] * len(after)])
    return op.Reshape(copies, (*before, size * count, *after))


def repeat_each(x: Tensor, counts: Tensor, axis: int) -> Tensor:
    """The same with a count for each slice. None is negative."""
    ends = tally(op.CumSum(counts), op.ReduceSum(counts, keepdims=0) + 1)
    return op.Gather(x, op.CumSum(ends[:-1]), axis)
