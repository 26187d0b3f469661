"""Lists of arrays that differ in length, as one array of all their rows and a vector of lengths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure, Value
from py2onnx.ops import Tensor


@dataclass(frozen=True)
class Ragged:
    rows: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, xs: list[Tensor] | Value, unjoinable: Failure) -> Ragged:
        if isinstance(xs, list):
            return cls(op.Concat(xs, 0), op.shape_tensor([x.size_of(0) for x in xs]))
        node = xs.node
        if node and node.op == "SplitToSequence" and len(node.inputs) == 2 and node.attributes["axis"] == 0:
            return cls(op.tensor(node.inputs[0]), op.tensor(node.inputs[1]))
        return cls(op.ConcatFromSequence(xs, 0, failure=unjoinable), lengths_of(xs))

    @property
    def longest(self) -> int | Tensor:
        size: int | Tensor = op.known(Tensor(op.ReduceMax(self.lengths, keepdims=0).value, weak=True))
        op.current().assume(op.as_size(size))
        return size

    def padded(self, length: int | Tensor, padding: op.Operand = 0, time_major: bool = False) -> Tensor:
        """In the shape `(items, length, ...)`, or `(length, items, ...)`."""
        filler = op.full((1, *self.rows.shape[1:]), padding, self.rows.dtype)
        steps, starts, lengths = op.arange(length), op.CumSum(self.lengths, 0, exclusive=1), self.lengths
        if time_major:
            steps = steps[:, None]
        else:
            starts, lengths = starts[:, None], lengths[:, None]
        return op.Gather(op.Concat([self.rows, filler], 0), op.Where(steps < lengths, starts + steps, -1))


def lengths_of(xs: Value) -> Tensor:
    return op.loop(op.SequenceLength(xs), None, [], lambda at: (None, [], [op.SequenceAt(xs, at).size_of(0)]))[1][0]


def unpadded(padded: Tensor, lengths: Tensor) -> Tensor:
    """The first `lengths[i]` rows of each `padded[i]`, joined."""
    items, steps, *rest = padded.shape
    valid = op.arange(steps) < lengths[:, None]
    return op.Compress(op.Reshape(padded, (items * steps, *rest)), op.Reshape(valid, [-1]), 0)


def pieces(rows: Tensor, lengths: Tensor) -> list[Tensor] | Value:
    """`rows` cut up: a list if the number of pieces is known, and otherwise a sequence."""
    count = lengths.dims[0]
    if not isinstance(count, int):
        return op.SplitToSequence(rows, lengths)
    return op.Split(rows, lengths.astype(np.int64)) if count else []


def transposed_lengths(lengths: Tensor, count: int | Tensor) -> Tensor:
    """How many of the sequences reach each of `count` steps. From those numbers, it gives the lengths again."""
    return op.ReduceSum((op.arange(count) < lengths[:, None]).astype(np.int64), [0], 0)
