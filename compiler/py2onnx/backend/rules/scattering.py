"""Writes at indices that may repeat. The last one must win, but ONNX allows repeats only with a reduction."""

from __future__ import annotations

import math

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, Rule, builder, is_positive
from py2onnx.ir import Value
from py2onnx.ops import Tensor

_SUBSETS = frozenset({"Compress", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"})


def _scatter_nd(call: Call) -> Tensor | None:
    """With a reduction, the runtime's threads race where indices repeat. ScatterElements takes them in order."""
    x, indices, updates, reduction = call[0], call[1], call[2], call.attributes["reduction"]
    if call.attributes.get("distinct") or _are_distinct_tuples(indices):
        return call.without("distinct").native()[0]
    depth = int(indices.size_of(-1))
    leading, row, count = x.shape[:depth], x.shape[depth:], math.prod(indices.shape[:-1])
    rows = x
    if depth > 1:  # looking the positions up also tests each index against its own axis
        indices = op.GatherND(op.Reshape(op.arange(math.prod(leading)), leading), indices, failure=call.failure)
        rows = op.Reshape(x, [math.prod(leading), *row])
    updates = op.Reshape(updates, [count, *row])
    if reduction == "none":
        return op.Reshape(_write_the_last(call, rows, op.Reshape(indices, [count]), updates), x.shape)
    positions = op.Expand(op.Reshape(indices, [count, *[1] * len(row)]), [count, *row])
    return op.Reshape(op.ScatterElements(rows, positions, updates, 0, reduction, call.failure), x.shape)


def _scatter_elements(call: Call) -> Tensor | None:
    x, indices, axis, attributes = call[0], call[1], call.attributes["axis"], call.attributes
    if attributes.get("distinct"):
        return call.without("distinct").native()[0]
    if attributes["reduction"] != "none" or indices.dims[axis] == 1 or _are_distinct(indices.value, axis):
        return None
    if x.ndim > 1:
        indices = op.GatherElements(op.Reshape(op.arange(x.size), x.shape), indices, axis, call.failure)
    return op.Reshape(_write_the_last(call, *(op.Reshape(y, [-1]) for y in (x, indices, call[2]))), x.shape)


def _write_the_last(call: Call, rows: Tensor, positions: Tensor, updates: Tensor) -> Tensor:
    """`rows[positions] = updates`, without the updates that a later one replaces."""
    numbers = op.arange(positions.size_of(0))
    last = op.ScatterElements(op.full([rows.size_of(0)], 0, np.int64), positions, numbers, 0, "max", call.failure)
    winners = op.Reshape(op.NonZero(op.Equal(op.GatherElements(last, positions), numbers)), [-1])
    positions, updates = op.GatherElements(positions, winners), op.Gather(updates, winners)
    if rows.ndim == 1:
        return op.ScatterElements(rows, positions, updates, distinct=1)
    inputs: list[Value | None] = [rows.value, op.Cast(positions, np.int64)[:, None].value, updates.value]
    return Call("ScatterND", inputs, [rows.value.type], {"reduction": "none"}).native()[0]


def _are_distinct_tuples(indices: Tensor) -> bool:
    """Whether no two index tuples can name one place."""
    indices = Tensor(builder().delayed.get(indices.value, indices.value))
    if all(size == 1 for size in indices.dims[:-1]) or indices.dims[-1] == 0:
        return True
    if (const := indices.const) is not None:
        tuples = const.reshape(-1, const.shape[-1])
        return bool((const >= 0).all()) and len(np.unique(tuples, axis=0)) == len(tuples)
    node = indices.value.node
    if node is not None and node.op == "Transpose" and node.inputs[0] and node.inputs[0].node:
        if node.inputs[0].node.op == "NonZero":
            return True
    if node is not None and node.op == "Concat" and node.attributes["axis"] == indices.ndim - 1:
        return any(_are_distinct(column) for column in node.inputs)
    return _are_distinct(indices.value)


def _are_distinct(indices: Value | None, axis: int | None = None) -> bool:
    """Whether no index is negative, and no two are equal: none at all, or none along `axis`."""
    if indices is None:
        return False
    indices = builder().delayed.get(indices, indices)
    if (node := indices.node) is None:
        const = indices.const
        return const is not None and bool((const >= 0).all()) and len(np.unique(const)) == const.size
    if node.op == "TopK":
        return indices is node.outputs[1] and (indices.type.rank == 1 or axis == node.attributes["axis"])
    if node.op == "NonZero":
        return indices.type.shape[0] == 1
    if node.op == "Range":
        start, _, step = (value.sizes if value else None for value in node.inputs)
        return start is not None and step is not None and is_positive(start[0] + 1, step[0])
    return node.op in _SUBSETS and _are_distinct(node.inputs[0], axis if node.op == "Slice" else None)


RULES: dict[str, Rule] = {"ScatterElements": _scatter_elements, "ScatterND": _scatter_nd}
