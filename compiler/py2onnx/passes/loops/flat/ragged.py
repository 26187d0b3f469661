"""One node for all trips at once, where a value has an axis whose size differs from trip to trip."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.queries import is_small, operands
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import move_axis
from py2onnx.ops.sizes import compute, is_visible
from py2onnx.passes.loops.batching import Batch, again
from py2onnx.passes.loops.flat.attempt import Attempt, UnsuitableError, expect
from py2onnx.passes.loops.flat.segments import SCATTERS, Segments


@dataclass(eq=False)
class Ragged:
    data: Tensor  # the trips' values, joined along `axis`, which is moved to the front
    axis: int
    segments: Segments

    def of_trips(self, rows: Tensor, attempt: Attempt, readers: Sequence[Node | Region]) -> Ragged:
        if all(map(self._takes_one_element, readers)):  # these need only know where each piece lies
            widths, offsets = (op.Gather(x, rows) for x in (self.segments.widths, self.segments.offsets))
            return replace(self, segments=replace(self.segments, widths=widths, offsets=offsets))
        chosen = Segments.of(op.Gather(self.segments.widths, rows), attempt, *map(op.tensor, self.data.shape[1:]))
        return Ragged(
            op.Gather(self.data, chosen.count_from(op.Gather(self.segments.offsets, rows))), self.axis, chosen
        )

    def _takes_one_element(self, reader: Node | Region) -> bool:
        if not isinstance(reader, Node) or reader.op != "Gather":
            return isinstance(reader, Node) and reader.op == "Shape"
        return reader.attributes["axis"] == self.axis and not operands(reader)[1].type.rank


class RaggedBatch(Batch):
    """A batch whose nodes never fail on the data: the attempt gives up instead."""

    def __init__(self, count: Tensor, attempt: Attempt) -> None:
        super().__init__(count)
        self.attempt = attempt
        self.ragged: dict[Value | None, Ragged] = {}

    def emit(self, node: Node) -> None:
        op.current().location = node.location
        inputs = [value and self.copies.get(value, value) for value in node.inputs]
        if node.op == "Check":
            return self.attempt.require(self.plain(inputs[0]))
        expect(not op.is_random(node))
        if may_trap(node):
            if not self._is_safe_without_trips(node, inputs):
                self.attempt.require(self.count > 0)
            self.attempt.settle()
        if self.ragged.keys().isdisjoint(inputs) and all(is_visible(x.type.shape) for x in node.outputs):
            return self._emit_even(node, inputs)
        expect(node.op in _RULES and (node.failure is None or node.op == "Gather"))
        result = _RULES[node.op](self, node, *inputs)
        if isinstance(result, Ragged):
            self.ragged[node.outputs[0]] = result
        else:
            self.stacks[node.outputs[0]] = result

    def _is_safe_without_trips(self, node: Node, inputs: list[Any]) -> bool:
        """Sizes can clash, and an invariant index or divisor can be wrong, even in a branch that no trip takes."""
        if node.op == "Gather":
            return node.failure is not None or self.varies(inputs[1]) or inputs[1] in self.ragged
        if node.op in ("Div", "Mod", "Pow") and not self.varies(inputs[1]) and inputs[1].const is None:
            return False
        return all(not x.type.rank or (x.type.rank == 1 and x in self.ragged) for x in inputs if x)

    def _emit_even(self, node: Node, inputs: list[Any]) -> None:
        if node.op == "Gather" and node.failure:
            self.attempt.require_inside(self.plain(inputs[1]), self.size(inputs[0], node.attributes["axis"]))
            self.attempt.settle()
            node = Node(node.op, node.inputs, node.outputs, node.attributes, location=node.location)
        expect(node.failure is None and (node.op == "Gather" or not op.has(node, Trait.INDEXES)))
        for output in node.outputs if self.varies(*inputs) else ():
            self.room_for_all(output)
        expect(self.add(node))

    def room_for_all(self, value: Value) -> None:
        """Before the stack of `value` is made."""
        if not is_small(value, 4):
            expect(is_visible(value.type.shape))
            self.attempt.require_room(self.count, *map(compute, Tensor(value).dims), indexed=False)
            self.attempt.settle()

    def plain(self, value: Value | None) -> Tensor:
        """The stack of `value`, or itself if no trip changes it."""
        assert value is not None
        expect(value not in self.ragged)
        return self.stacks[value] if value in self.stacks else Tensor(self.copies.get(value, value))

    def size(self, value: Value, axis: int) -> Tensor:
        if (x := self.ragged.get(value)) is not None:
            return x.segments.widths if axis == x.axis else op.tensor(x.data.size_of(axis + (axis < x.axis)))
        return op.tensor(self.plain(value).size_of(axis + self.varies(value)))

    def cut(self, widths: Tensor, like: Value, axis: int) -> Segments:
        row = [size for at, size in enumerate(Tensor(like).dims) if at != axis]
        expect(is_visible(row))
        return Segments.of(op.Expand(widths, [self.count]), self.attempt, *map(compute, row))

    def as_ragged(self, x: Value, axis: int, segments: Segments) -> Ragged:
        """`x`, where it meets pieces that must then all be as long as it is."""
        if x in self.ragged:
            return self.ragged[x]
        self.attempt.require(op.Equal(segments.widths, self.size(x, axis)))
        self.attempt.require_room(segments.total, *(self.size(x, at) for at in range(x.type.rank) if at != axis))
        self.attempt.settle()
        return Ragged(_pick(self, x, segments.count_from(0), axis, segments), axis, segments)

    def bounds(self, starts: Value, ends: Value, size: Tensor, steps: Value | None = None) -> tuple[Tensor, ...]:
        """Where a slice of one axis begins, its width, and its step."""
        step = op.tensor(1) if steps is None else op.Gather(self.plain(steps), 0, -1)
        backwards = step.const is not None and bool(step.const < 0)
        self.attempt.require(step > op.INT64_MIN if backwards else step > 0)
        low, high = (-1, size - 1) if backwards else (0, size)
        bounds = [op.Gather(self.plain(bound), 0, -1) for bound in (starts, ends)]
        first, last = (op.Where(bound < 0, op.Max(bound + size, low), op.Min(bound, high)) for bound in bounds)
        if steps is None:
            return first, op.Max(last - first, 0), step
        gap, stride = (first - last, -step) if backwards else (last - first, op.Max(step, 1))
        return first, op.Where(gap > 0, op.Div(gap - 1, stride) + 1, 0), step

    def common(self, first: Ragged, *others: Ragged) -> Segments:
        for other in others:
            if other.segments is not first.segments:
                self.attempt.require(op.Equal(first.segments.widths, other.segments.widths))
        self.attempt.settle()
        return first.segments

    def room_for(self, segments: Segments, like: Value, axis: int) -> None:
        """Before a node that may make the elements larger."""
        row = [size for at, size in enumerate(Tensor(like).dims) if at != axis]
        if row:
            expect(is_visible(row))
            self.attempt.require_room(segments.total, *map(compute, row))
            self.attempt.settle()


def may_trap(node: Node) -> bool:
    """Whether it may rely on the checks before it."""
    divides = node.op in ("Div", "Mod", "Pow") and node.outputs[0].type.dtype.kind != "f"
    return divides or op.may_raise(node) is not None


def _slice(batch: RaggedBatch, node: Node, x: Value, starts: Value, ends: Value, axes: Any, steps: Any = None) -> Any:
    expect(axes.const.size == 1)
    axis, source = int(axes.const[0]), batch.ragged.get(x)
    if source is not None and source.axis != axis:
        expect(steps is None and not batch.varies(starts, ends))
        return Ragged(op.Slice(source.data, starts, ends, [axis + (axis < source.axis)]), source.axis, source.segments)
    first, widths, step = batch.bounds(starts, ends, batch.size(x, axis), steps)
    segments = batch.cut(widths, node.outputs[0], axis)
    if source is not None:
        places = segments.count_from(first + source.segments.offsets, step)
        return Ragged(op.Gather(source.data, places), axis, segments)
    return Ragged(_pick(batch, x, segments.count_from(first, step), axis, segments), axis, segments)


def _pick(batch: RaggedBatch, x: Value, indices: Tensor, axis: int, segments: Segments) -> Tensor:
    if not batch.varies(x):
        return move_axis(op.Gather(x, indices, axis), axis, 0)
    places = op.Concat([op.Unsqueeze(column.astype(np.int64), [1]) for column in (segments.owners, indices)], 1)
    return op.GatherND(move_axis(batch.stacks[x], axis + 1, 1), places)


def span(batch: RaggedBatch, start: Tensor, limit: Tensor) -> Segments:
    widths = op.Expand(op.Max(limit, start) - start, [batch.count])
    batch.attempt.require(widths >= 0)  # or it has wrapped
    return Segments.of(widths, batch.attempt)


def _range(batch: RaggedBatch, node: Node, start: Value, limit: Value, step: Value) -> Ragged:
    expect(step.const is not None and step.const == 1 and step.type.dtype == np.int64)
    segments = span(batch, batch.plain(start), batch.plain(limit))
    return Ragged(segments.count_from(batch.plain(start)), 0, segments)


def _same_shape(batch: RaggedBatch, node: Node, x: Value, shape: Value) -> Ragged:
    """The broadcast of an assignment to a slice, which as a rule changes nothing."""
    source, rank = _operand(batch, x), x.type.rank
    expect(node.outputs[0].type.rank == rank and shape.type.shape == (rank,))
    expect(shape.const is None and all(size != -1 for size in shape.sizes or ()))
    for axis in range(rank):
        batch.attempt.require(op.Equal(op.Gather(batch.plain(shape), axis, -1), batch.size(x, axis)))
    return source


def _filled(batch: RaggedBatch, node: Node, *inputs: Value) -> Ragged:
    """`np.full(width, x)`"""
    if inputs[0] in batch.ragged:
        return _same_shape(batch, node, *inputs)
    expect(node.outputs[0].type.rank == 1 and (len(inputs) == 1 or not inputs[0].type.rank))
    widths = op.Gather(batch.plain(inputs[-1]), 0, -1)
    batch.attempt.require(widths >= 0)
    segments = batch.cut(widths, node.outputs[0], 0)
    if len(inputs) == 1:
        return Ragged(op.ConstantOfShape([segments.total], node.attributes["value"]), 0, segments)
    return Ragged(segments.spread(batch.whole(inputs[0])), 0, segments)


def _elementwise(batch: RaggedBatch, node: Node, *inputs: Value) -> Ragged:
    rank = node.outputs[0].type.rank
    axes = {batch.ragged[x].axis + rank - x.type.rank for x in inputs if x in batch.ragged}
    expect(len(axes) == 1)
    [axis] = axes
    segments = batch.common(*(batch.ragged[x] for x in inputs if x in batch.ragged))
    if sum(x.type.rank > 0 for x in inputs) > 1:
        batch.room_for(segments, node.outputs[0], axis)

    def flat(x: Value) -> Tensor:
        missing = range(1, 1 + rank - x.type.rank)
        if x in batch.ragged:
            return op.Unsqueeze(batch.ragged[x].data, missing)
        if not x.type.rank and not batch.varies(x):
            return Tensor(x)
        rows = op.Unsqueeze(batch.stacks[x] if batch.varies(x) else op.Unsqueeze(x, [0]), missing)
        if rows.dims[axis + 1] != 1:
            return op.Unsqueeze(batch.as_ragged(x, axis - len(missing), segments).data, missing)
        rows = op.Squeeze(rows, [axis + 1])
        return segments.spread(rows) if batch.varies(x) else rows

    return Ragged(again(node, list(map(flat, inputs)))[0], axis, segments)


def _gather(batch: RaggedBatch, node: Node, x: Value, indices: Value) -> Ragged | Tensor:
    axis, source, places = node.attributes["axis"], batch.ragged.get(x), batch.ragged.get(indices)
    expect(indices.type.rank == (places is not None))
    at = batch.plain(indices) if places is None else places.data
    size = batch.size(x, axis)
    if places is not None:
        expect(source is None)
        batch.attempt.require_inside(at, size)
        batch.room_for(places.segments, node.outputs[0], axis)
        batch.attempt.settle()
        return Ragged(_pick(batch, x, at, axis, places.segments), axis, places.segments)
    if source is None:
        raise UnsuitableError
    batch.attempt.require_inside(at, size)
    batch.attempt.settle()
    if axis == source.axis:
        at = at.astype(np.int64)
        return op.Gather(source.data, source.segments.offsets + op.Where(at < 0, at + size, at))
    expect(not batch.varies(indices))
    before = axis < source.axis
    return Ragged(op.Gather(source.data, at, axis + before), source.axis - before, source.segments)


def _operand(batch: RaggedBatch, x: Value) -> Ragged:
    expect(x in batch.ragged)
    return batch.ragged[x]


def _reduce(batch: RaggedBatch, node: Node, x: Value, along: Any) -> Ragged | Tensor:
    source, axes, keep = _operand(batch, x), along.const.tolist(), node.attributes["keepdims"]
    others = [axis + (axis < source.axis) for axis in axes if axis != source.axis]
    if source.axis not in axes:
        axis = source.axis - (0 if keep else sum(axis < source.axis for axis in axes))
        return Ragged(getattr(op, node.op)(source.data, others, keep), axis, source.segments)
    result = source.segments.reduce(node.op, getattr(op, node.op)(source.data, others, 0), batch.attempt)
    return op.Unsqueeze(result, [axis + 1 for axis in axes] if keep else [])


def _position_of_extreme(batch: RaggedBatch, node: Node, x: Value) -> Tensor:
    expect(x.type.rank == 1)
    data, segments = _operand(batch, x).data, batch.ragged[x].segments
    batch.attempt.require(segments.widths > 0)
    best = segments.reduce(node.op.replace("Arg", "Reduce"), data, batch.attempt)
    positions = op.Where(op.Equal(data, segments.spread(best)), segments.count_from(0), segments.total)
    return op.Unsqueeze(segments.reduce("ReduceMin", positions, batch.attempt), [1] * node.attributes["keepdims"])


def _matmul(batch: RaggedBatch, node: Node, a: Value, b: Value) -> Ragged | Tensor:
    left, right = batch.ragged.get(a), batch.ragged.get(b)
    expect(max(a.type.rank, b.type.rank) <= 2 and a.type.dtype.kind != "b" and a.type.dtype != np.float16)
    if left is None:
        expect(_operand(batch, b).axis == 0)
        left = batch.as_ragged(a, a.type.rank - 1, batch.ragged[b].segments)
    elif right is None and left.axis == a.type.rank - 1:
        right = batch.as_ragged(b, 0, left.segments)
    if right is None:
        expect(a.type.rank == 2 and left.axis == 0)
        batch.room_for(left.segments, node.outputs[0], 0)
        if not batch.varies(b):
            return Ragged(op.MatMul(left.data, b), 0, left.segments)
        expect(b.type.rank == 1 and a.type.shape[1] == b.type.shape[0])
        return Ragged(op.ReduceSum(left.data * left.segments.spread(batch.stacks[b]), [1], 0), 0, left.segments)
    expect(left.axis == a.type.rank - 1 and right.axis == 0 and min(a.type.rank, b.type.rank) == 1)
    segments = batch.common(left, right)
    x, y = (op.Unsqueeze(z.data, range(z.data.ndim, max(a.type.rank, b.type.rank))) for z in (left, right))
    return segments.reduce("ReduceSum", x * y, batch.attempt)


def _shape(batch: RaggedBatch, node: Node, x: Value) -> Tensor:
    axes = range(x.type.rank)[node.attributes.get("start", 0) : node.attributes.get("end")]
    return op.Concat([op.Unsqueeze(op.Expand(batch.size(x, axis), [batch.count]), [1]) for axis in axes], 1)


def _unsqueeze(batch: RaggedBatch, node: Node, x: Value, along: Any) -> Ragged:
    source, axes = _operand(batch, x), along.const.tolist()
    axis = [at for at in range(node.outputs[0].type.rank) if at not in axes][source.axis]
    return Ragged(op.Unsqueeze(source.data, [at + (at < axis) for at in axes]), axis, source.segments)


def _transpose(batch: RaggedBatch, node: Node, x: Value) -> Ragged:
    source, order = _operand(batch, x), list(node.attributes["perm"])
    others = [axis + (axis < source.axis) for axis in order if axis != source.axis]
    return Ragged(op.Transpose(source.data, [0, *others]), order.index(source.axis), source.segments)


def _compress(batch: RaggedBatch, node: Node, x: Value, mask: Value) -> Ragged:
    source, kept = _operand(batch, x), _operand(batch, mask)
    expect(node.attributes.get("axis", 0 if x.type.rank == 1 else None) == source.axis)
    segments = batch.common(source, kept)
    widths = segments.reduce("ReduceSum", kept.data.astype(np.int64), batch.attempt)
    owners = op.Compress(segments.owners, kept.data, 0)
    return Ragged(
        op.Compress(source.data, kept.data, 0), source.axis, Segments(widths, op.CumSum(widths) - widths, owners)
    )


_RULES: dict[str, Callable[..., Ragged | Tensor]] = {
    **dict.fromkeys(op.operators_with(Trait.ELEMENTWISE), _elementwise),
    **dict.fromkeys(SCATTERS, _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), _position_of_extreme),
    **dict.fromkeys(("ConstantOfShape", "Expand"), _filled),
    "Compress": _compress,
    "Gather": _gather,
    "MatMul": _matmul,
    "Range": _range,
    "Reshape": _same_shape,
    "Shape": _shape,
    "Slice": _slice,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
