"""New elements along an axis as weighted sums of old ones: interpolation, and windows of unequal widths."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ops import Tensor

OUTSIDE = 16.0  # a coordinate whose neighbours all lie beyond the image, which spans -1 to 1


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


def within_reach(grid: Tensor) -> Tensor:
    """Points for `GridSample`, which reads a corner of the image for one that is very far out, or NaN."""
    return op.Clip(grid, -OUTSIDE, OUTSIDE)


def spoiled_by(samples: Tensor, grid: Tensor) -> Tensor:
    """`samples`, with NaN for the points of `grid` that are not finite."""
    return samples + op.ReduceSum(op.StopGradient(grid) * 0, [-1], 0)[:, None]
