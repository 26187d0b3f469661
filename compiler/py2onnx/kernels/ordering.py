"""Sorting, searching and finding distinct elements. Every sort is stable, and NaN comes last."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ops import Tensor

_FEW = 32  # with so few on one side, comparing all pairs is faster than a search


def ordered(x: Tensor, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The sorted values, and the positions that they came from."""
    return op.TopK(x, x.size_of(axis), axis, largest=0)


def refined(order: Tensor, key: Tensor, axis: int) -> Tensor:
    """`order`, sorted again by a more significant `key`."""
    return op.GatherElements(order, ordered(op.GatherElements(key, order, axis), axis)[1], axis)


def order_by_rows(keys: Tensor, axis: int) -> Tensor:
    """`np.lexsort` of the rows of one array."""
    shape = keys.shape[1:]
    start = op.Expand(op.Unsqueeze(op.arange(shape[axis]), range(1, len(shape) - axis)), shape)
    [order], _ = op.loop(keys.size_of(0), None, [start], lambda i, so_far: (None, [refined(so_far, keys[i], axis)], []))
    return op.tensor(order)


def _is_few(x: Tensor) -> bool:
    return all(isinstance(size, int) for size in x.dims) and int(x.size) <= _FEW


def search(table: Tensor, values: Tensor, side: str = "left") -> Tensor:
    """How many elements of the sorted `table` come before each of `values`. NaN comes last."""
    table, values = op.promote(Tensor(table.value), Tensor(values.value))

    def before(entry: Tensor, value: Tensor) -> Tensor:
        plain = entry < value if side == "left" else entry <= value
        if value.dtype.kind != "f":
            return plain
        return plain | (op.IsNaN(value) & ~op.IsNaN(entry) if side == "left" else op.IsNaN(value))

    if not values.ndim or _is_few(table):
        return op.ReduceSum(op.Cast(before(table, values[..., None]), np.int64), [-1], 0)
    return bisect(table, values, before)


def bisect(table: Tensor, values: Tensor, before: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """How many entries at the front of `table` are `before` each value. Several rows each have their own values."""
    pick = op.Gather if table.ndim == 1 else op.GatherElements

    def halve(_: Tensor, width: Tensor, start: Tensor) -> Any:
        half = op.Div(width, 2)
        is_further = before(pick(table, start + (half - 1), -1), values)
        moved_on = start + op.Cast(is_further, np.int64) * half  # a `Where` would mispredict half of its branches
        return width - half > 1, [width - half, moved_on], []

    width = op.tensor(table.size_of(-1) + 1)
    return op.tensor(op.loop(None, width > 1, [width, op.zeros_like(values, np.int64)], halve)[0][1])


def distinct(x: Tensor, axis: int, equal_nan: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`np.unique` with all of its results, by sorting and comparing neighbours."""
    length = x.size_of(axis)
    others = [each for each in range(x.ndim) if each != axis]
    if others:
        rows = op.Transpose(x, [*others, axis])
        keys = op.Reshape(rows, [op.ReduceProd(op.Shape(rows, 0, -1), keepdims=0), length])
        order = order_by_rows(keys[::-1], 0)
        in_order = op.Gather(keys, order, 1)
        differs = op.ReduceMax(op.not_equal(in_order[:, 1:], in_order[:, :-1]), [0], 0)
    else:
        in_order, order = ordered(x)
        differs = op.not_equal(in_order[1:], in_order[:-1])
        differs = differs & ~op.IsNaN(in_order[:-1]) if equal_nan and x.dtype.kind == "f" else differs
    starts, run, counts = runs(differs, length)
    first = op.Gather(order, starts)
    return op.Gather(x, first, axis), first, op.ScatterElements(order, order, run), counts


def runs(differs: Tensor, length: int | Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From whether each element differs from the next: where runs start, the run of each element, and their lengths."""
    is_first = op.Reshape(op.Concat([np.array([True]), differs])[:length], [length])
    starts = op.NonZero(is_first)[0]
    counts = op.Reshape(op.Concat([starts, op.shape_tensor([length])])[1:], starts.shape) - starts
    return starts, op.CumSum(op.Cast(is_first, np.int64)) - 1, counts


def is_among(element: Tensor, table: Tensor) -> Tensor:
    """Whether each element is in the vector `table`, of the same dtype."""
    if not element.ndim or _is_few(table):
        return op.ReduceMax(op.equal(element[..., None], table), [-1], 0)
    table = ordered(table)[0]
    place = search(table, element)
    return (place < table.size) & op.equal(op.Gather(op.Pad(table, [0, 1], 0), place), element)


def tally(positions: Tensor, length: int | Tensor, weights: Tensor | None = None) -> Tensor:
    """How often each position occurs, or the sum of its weights."""
    weights = op.full(positions.shape, 1, np.int64) if weights is None else weights
    return op.ScatterElements(op.full([length], 0, weights.dtype), positions, weights, reduction="add")
