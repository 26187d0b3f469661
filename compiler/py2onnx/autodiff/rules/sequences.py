"""Rules for sequences. The items of a sequence's gradient need only broadcast to the real ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.autodiff.gradients import Item, from_the_front
from py2onnx.autodiff.rules.step import Rule, Step
from py2onnx.ir import Value
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import emitting


def _item(s: Step, g: Tensor, position: op.Operand, item: Tensor) -> Tensor:
    return s.expand(op.SequenceAt(g.value, position), item)


def _construct(s: Step, g: Tensor, *items: Tensor) -> list[Any]:
    return [lambda at=at, item=item: _item(s, g, at, item) for at, item in enumerate(items)]


def _insert(s: Step, g: Tensor, sequence: Tensor, item: Tensor, position: Tensor | None = None) -> list[Any]:
    at = None if position is None else from_the_front(position, op.SequenceLength(g.value) - 1)
    return [lambda: op.SequenceErase(g.value, at), lambda: _item(s, g, -1 if at is None else at, item)]


def _erase(s: Step, g: Tensor, sequence: Tensor, position: Tensor | None = None) -> Value:
    at = None if position is None else from_the_front(position, op.SequenceLength(g.value) + 1)
    return op.SequenceInsert(g.value, np.zeros([1] * sequence.ndim, g.dtype), at)


def _concat(s: Step, g: Tensor, sequence: Tensor) -> Value:
    axis, items = s["axis"], sequence.value
    if s["new_axis"]:
        return op.SplitToSequence(g, axis=axis, keepdims=0)
    with emitting(items.region, s.node.location):  # the lengths are less to save than the items
        _, [lengths] = op.loop(
            op.SequenceLength(items), None, [], lambda at: (None, [], [op.SequenceAt(items, at).size_of(axis)])
        )
    return op.SplitToSequence(g, lengths, axis)


def _split(s: Step, g: Tensor, x: Tensor, lengths: Tensor | None = None) -> Tensor:
    axis, shape = s["axis"], s.shape(x)

    def with_length(*length: op.Operand) -> list[op.Operand]:
        return [*shape[:axis], *length, *shape[axis + 1 :]]

    if lengths is None:
        row = op.shape_tensor(with_length(*[1] * s["keepdims"]))
        _, [rows] = op.loop(shape[axis], None, [], lambda at: (None, [], [op.Expand(op.SequenceAt(g.value, at), row)]))
        rows = op.Reshape(rows, [shape[axis], *with_length()])
        return op.Transpose(rows, [*range(1, axis + 1), 0, *range(axis + 1, x.ndim)])

    def append(at: Tensor, pieces: Value) -> tuple[None, list[Value], list[Tensor]]:
        piece = op.Expand(op.SequenceAt(g.value, at), with_length(op.Gather(lengths, at)))
        return None, [op.SequenceInsert(pieces, piece)], []

    nothing = op.SequenceConstruct([op.full(with_length(0), 0, x.dtype)])  # there may be no pieces
    return op.ConcatFromSequence(op.loop(s.size(lengths, 0), None, [nothing], append)[0][0], axis)


RULES: dict[str, Rule] = {
    "SequenceConstruct": _construct,
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceAt": lambda s, g, sequence, position: Item(position, g),
    "ConcatFromSequence": _concat,
    "SplitToSequence": _split,
}
