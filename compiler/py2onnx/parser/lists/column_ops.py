"""Operations on one column of a list: a 1-D tensor of scalars, or a sequence of arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure, SequenceType, Value
from py2onnx.ops import Tensor
from py2onnx.parser.lists import item_types

_RAGGED = Failure(ValueError, "setting an array element with a sequence: the items differ in shape")


def stacked(column: Value, length: int | Tensor) -> Tensor:
    """A list's column as one tensor. With no items it has no rows, and the items' sizes as far as they are known."""
    if not isinstance(column.type, SequenceType):
        return Tensor(column)
    result: Tensor = op.cond(
        op.tensor(length) > 0,
        lambda: op.ConcatFromSequence(column, 0, 1, _RAGGED),
        lambda: op.tensor(
            np.zeros([0, *(s if isinstance(s, int) else 0 for s in column.type.shape)], column.type.dtype)
        ),
    )
    return result


def from_tensors(tensors: Sequence[Tensor], slot: item_types.Slot) -> Value:
    dtype, rank = slot
    if rank:
        return op.SequenceConstruct(tensors) if tensors else op.SequenceEmpty(dtype, (None,) * rank)
    if all(tensor.const is not None for tensor in tensors):
        return op.tensor(np.array([tensor.const for tensor in tensors], dtype)).value
    return op.Concat([op.Unsqueeze(tensor, [0]) for tensor in tensors], 0).value


def at(column: Value, place: int | Tensor) -> Tensor:
    return op.SequenceAt(column, place) if isinstance(column.type, SequenceType) else op.Gather(column, place)


def appended(column: Value, tensor: Tensor) -> Value:
    if isinstance(column.type, SequenceType):
        return op.SequenceInsert(column, tensor)
    return op.Concat([column, op.Unsqueeze(tensor, [0])], 0).value


def replaced(column: Value, place: int | Tensor, tensor: Tensor) -> Value:
    if isinstance(column.type, SequenceType):
        return op.SequenceErase(op.SequenceInsert(column, tensor, place), place + 1)
    return op.ScatterND(column, op.Unsqueeze(op.tensor(place), [0]), tensor).value


def extended(front: Value, source: Value, places: Tensor) -> Value:
    def add(trip: Tensor, built: Value) -> Any:
        return True, [op.SequenceInsert(built, op.SequenceAt(source, op.Gather(places, trip)))], []

    result: Value = op.loop(places.size_of(0), None, [front], add)[0][0]
    return result


def _flattened(column: Value, length: int | Tensor) -> Tensor:
    """The vectors of a sequence, end to end."""
    nothing = op.tensor(np.zeros(0, column.type.dtype))
    result: Tensor = op.cond(op.tensor(length) > 0, lambda: op.ConcatFromSequence(column, 0, 0), lambda: nothing)
    return result


def to_ragged(column: Value, length: int | Tensor) -> tuple[Tensor, Tensor]:
    """Arrays of any shapes as two tensors: all their elements, and a row of sizes for each array."""
    dtype, rank = column.type.dtype, column.type.rank

    def add(trip: Tensor, elements: Value, shapes: Value) -> Any:
        item = op.SequenceAt(column, trip)
        return (
            True,
            [op.SequenceInsert(elements, op.Reshape(item, [-1])), op.SequenceInsert(shapes, op.Shape(item))],
            [],
        )

    empty = [op.SequenceEmpty(dtype, (None,)), op.SequenceEmpty(np.dtype(np.int64), (None,))]
    elements, shapes = op.loop(length, None, empty, add)[0]
    return _flattened(elements, length), op.Reshape(_flattened(shapes, length), [length, rank])


def from_ragged(elements: Tensor, shapes: Tensor, rank: int) -> Value:
    def add(trip: Tensor, built: Value, start: Tensor) -> Any:
        shape = op.Gather(shapes, trip)
        sizes = [op.Gather(shape, axis) for axis in range(rank)]
        end = op.Add(start, functools.reduce(op.Mul, sizes))
        return True, [op.SequenceInsert(built, op.Reshape(op.Slice(elements, [start], [end]), sizes)), end], []

    empty = op.SequenceEmpty(elements.dtype, (None,) * rank)
    result: Value = op.loop(shapes.size_of(0), None, [empty, op.tensor(np.int64(0))], add)[0][0]
    return result
