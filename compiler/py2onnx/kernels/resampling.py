"""New elements along an axis as weighted sums of old ones: interpolation, and windows of unequal widths."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ops import Tensor


def along(table: Tensor, x: Tensor, axis: int) -> Tensor:
    """`table`, to broadcast against `x` with `axis` replaced by the table's own."""
    return op.Unsqueeze(
        table if table.dtype == bool else op.Cast(table, x.dtype), range(table.ndim, table.ndim + x.ndim - 1 - axis)
    )


def spans(starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """A row of places for each range, filled up with its last place, and which of them are no filling."""
    width = op.Max(op.ReduceMax(ends - starts, keepdims=0), 1)
    places = starts[:, None] + op.arange(width)
    return op.Min(places, ends[:, None] - 1), places < ends[:, None]


def weighted(x: Tensor, axis: int, places: Tensor, used: Tensor, weights: Tensor) -> Tensor:
    """For each row of `places`, the weighted sum of the `used` ones. The others may hold anything."""
    picked = op.Where(along(used, x, axis), op.Gather(x, places, axis), 0)
    return op.ReduceSum(picked * along(weights, x, axis), [axis + 1], 0)
