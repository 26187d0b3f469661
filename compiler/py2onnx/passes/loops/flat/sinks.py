"""Arrays and lists that the trips add to and never look at, so that all their updates can be made at the end."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, TensorType, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import move_axis
from py2onnx.passes.loops.flat.attempt import Attempt, expect
from py2onnx.passes.loops.flat.ragged import Ragged, RaggedBatch
from py2onnx.passes.loops.flat.segments import combine

COMBINATIONS = {"Add": "add", "Sub": "add", "Mul": "mul", "Max": "max", "Min": "min"}


@dataclass(eq=False)
class Update:
    """What one statement writes, on all the trips that reach it."""

    kind: str  # a scatter's reduction
    places: Tensor
    terms: Tensor
    batch: RaggedBatch
    trips: Tensor  # the loop's trip for each row
    steps: Tensor  # see `Writer.steps`
    repeated: bool  # whether it is in an inner loop, where the trip does not tell the order of statements


@dataclass(eq=False)
class Sink:
    initial: Value
    first: Value  # the version that a trip starts with
    latest: Value  # the only version that the body may go on with
    updates: list[Update] = field(default_factory=list)
    pieces: list[Ragged] = field(default_factory=list)
    # The cells taken from `initial`, by which trips, and in an inner loop at which steps.
    reads: list[tuple[Tensor, Tensor, Tensor | None]] = field(default_factory=list)
    exact: bool = False  # whether it holds Python's ints, whose overflow is an error

    def scattered(self, attempt: Attempt, taken: Tensor | None = None) -> Value:
        """The array after all trips, or after the first `taken`."""
        places, terms, trips = in_order(self.updates)
        x, first = Tensor(self.initial), self.updates[0]
        if taken is not None:
            places, terms = (op.Compress(part, trips < taken, 0) for part in (places, terms))
        expect(first.kind == "none" or (x.dtype.kind != "b" and x.dtype != np.float16))
        if self.exact:
            expect(first.kind == "add")
            require_small_sum(x, terms, attempt)
        if first.kind in ("max", "min") and x.dtype.kind == "f":  # which of two zeros stays depends on the spelling
            for part in (x, terms):
                attempt.require(op.Or(op.Not(op.equal(part, 0)), 1 / part > 0))
        if not x.ndim:
            return combine(op.Unsqueeze(x, [0]), places, terms, first.kind, attempt)[0].value
        return combine(x, places, terms, first.kind, attempt).value

    def appended(self, joined_along: int | None) -> Value:
        """The list. If it is only ever joined, the new pieces may as well be one item."""
        expect(len(self.pieces) == 1)
        [pieces] = self.pieces
        data, widths = move_axis(pieces.data, 0, pieces.axis), pieces.segments.widths
        if isinstance(self.initial.type, TensorType):
            return op.Concat([self.initial, data], 0).value
        if joined_along == pieces.axis:
            return op.SequenceInsert(self.initial, data)
        if first := made_by(self.initial, "SequenceConstruct"):
            items = list(map(Tensor, operands(first)))
            others = [axis for axis in range(data.ndim) if axis != pieces.axis]
            expect(all(item.dims[axis] == data.dims[axis] for item in items for axis in others))
            widths = op.Concat([op.shape_tensor([item.size_of(pieces.axis) for item in items]), widths])
            data = op.Concat([*items, data], pieces.axis)
        else:
            expect(made_by(self.initial, "SequenceEmpty"))
        return op.SplitToSequence(data, widths, pieces.axis)


def require_small_sum(x: Tensor, terms: Tensor, attempt: Attempt) -> None:
    totals = [op.ReduceSum(abs(part.astype(np.float64)), keepdims=0) for part in (x, terms)]
    attempt.require(totals[0] + totals[1] < 2.0**62)


def in_order(updates: list[Update]) -> list[Tensor]:
    """The places, terms and trips of several statements: trip by trip, if that matters."""
    expect(len({(update.kind, update.terms.ndim) for update in updates}) == 1)
    first, columns = updates[0], list(zip(*((x.places, x.terms, x.trips) for x in updates)))
    if len(updates) == 1 or not (first.kind == "none" or first.terms.dtype.kind == "f"):
        return [op.Concat(parts, 0) for parts in columns]
    if all(update.batch is first.batch for update in updates):
        count = first.batch.count * len(updates)
        rows = [op.Concat([op.Unsqueeze(x, [1]) for x in parts], 1) for parts in columns]
        return [op.Reshape(x, [count, *x.shape[2:]]) for x in rows]
    expect(sum(update.repeated for update in updates) <= 1)
    keys = op.Concat([*columns[2], op.tensor([op.INT64_MAX])], 0)  # never empty
    order = op.TopK(keys, keys.size_of(0), 0, largest=0)[1][:-1]
    return [op.Gather(op.Concat(parts, 0), order) for parts in columns]


def term_of(node: Node, total: Value) -> Value | None:
    """`x`, if `node` is `total + x` or the like, and leaves the shape alone."""
    inputs = operands(node)
    if node.op not in COMBINATIONS or len(inputs) != 2 or inputs.count(total) != 1:
        return None
    if node.op == "Sub" and inputs[0] is not total:
        return None
    term = inputs[1 - inputs.index(total)]
    return term if term.type.rank <= total.type.rank else None


def signed(node: Node, terms: Tensor) -> Tensor:
    """The terms of a subtraction, as those of an addition."""
    if node.op != "Sub":
        return terms
    return op.Neg(terms) if terms.dtype.kind == "f" else op.Sub(op.tensor(0, terms.dtype), terms)


def is_place(place: Value, indices: list[Value], wrapped: bool = False) -> bool:
    """Whether the vector `place` holds just the scalars `indices`; with `wrapped`, unless they are negative."""
    sizes = [index.sizes[0] for index in indices if index.sizes]
    if len(sizes) == len(indices) and place.sizes == tuple(sizes):
        return True
    joined = made_by(place, "Concat")
    parts = operands(joined) if joined else [place]
    if len(parts) != len(indices):
        return False
    for part, index in zip(parts, indices):
        scalar = operands(node)[0] if (node := made_by(part, "Unsqueeze")) else part
        if wrapped and scalar is not index and (node := made_by(scalar, "Where")):
            scalar = operands(node)[2]
        same = _uncast(scalar) is _uncast(index)
        if not same and not (part.sizes and part.sizes == index.sizes):
            return False
    return True


def _uncast(index: Value) -> Value:
    cast = made_by(index, "Cast")
    widened = cast is not None and np.can_cast(operands(cast)[0].type.dtype, index.type.dtype)
    return operands(cast)[0] if cast and widened else index
