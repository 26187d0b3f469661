"""Reading and writing a part of an array for all trips at once. Every bound is known to lie inside the array."""

from __future__ import annotations

from collections.abc import Iterable

from py2onnx import ops as op
from py2onnx.ir import Size, TensorType, Value
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, compute_shape
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.boxes import Box, Span, Trips
from py2onnx.passes.loops.premises import insist
from py2onnx.passes.loops.subscripts import Part


def sized(x: Tensor, shape: Iterable[Size]) -> Tensor:
    """`x`, which is known to have `shape`. The builders would spell it with clamps."""
    if x.value.node is not None and x.value.region is op.current().region:
        x.value.type = TensorType(x.dtype, tuple(shape))
    return x


def cut(x: Tensor, box: Box) -> Tensor:
    """`x[box]`, for a box that no trip moves."""
    spans = [span for span in box if not span.is_point]
    for axis, span in enumerate(box):
        if span.is_point:
            x = op.Gather(x, compute(span.start), sum(not earlier.is_point for earlier in box[:axis]))
    axes = [axis for axis, span in enumerate(spans) if span != Span(0, x.dims[axis])]
    if not axes:
        return x
    starts, stops = compute_shape([spans[a].start for a in axes]), compute_shape([spans[a].stop for a in axes])
    return sized(op.Slice(x, starts, stops, axes), [span.length for span in spans])


def put(x: Tensor, box: Box, new: Tensor, axis: int = 0) -> Tensor:
    """`x` after `x[box] = new`, where the axes of `box` begin at `axis`."""
    if not box:
        return new
    span, size = box[0], x.dims[axis]

    def along(each: Span) -> Tensor:
        return cut(x, tuple(each if k == axis else Span(0, n) for k, n in enumerate(x.dims)))

    if span.is_point and not axis:
        return op.ScatterND(x, compute_shape([span.start]), put(along(span), box[1:], new))
    new = put(along(Span(span.start, span.stop)), box[1:], op.Unsqueeze(new, [axis] * span.is_point), axis + 1)
    pieces = [along(Span(0, span.start))] if span.start != 0 else []
    pieces += [new, along(Span(span.stop, size))] if span.stop != size else [new]
    return sized(op.Concat(pieces, axis, aligned=1), x.dims) if len(pieces) > 1 else new


class Sweep:
    """The path of a part through its array, over all trips."""

    def __init__(self, trips: Trips, part: Part) -> None:
        self.trips, self.part = trips, part
        self.moving = [axis for axis, span in enumerate(part.box) if trips.moves(span)]
        self.hull = tuple(span if span.is_point and not trips.moves(span) else trips.hull(span) for span in part.box)
        self._axes = [axis for axis, span in enumerate(self.hull) if not span.is_point]  # those of `cut(x, hull)`
        self._points = all(part.box[axis].is_point for axis in self.moving)
        insist(self._points or len(self.moving) == 1)
        # A point that takes one step on each trip passes over a plain slice.
        self.step = trips.slope(part.box[self.moving[0]].start) if len(self.moving) == 1 and self._points else 0
        self.is_dense = abs(self.step) == 1
        self.slides_by_elements = not self._points and self.moving == self._axes[-1:]  # so it is gathered slowly

    def read(self, x: Tensor) -> Tensor:
        """The part on each trip, stacked; or only once, if it does not move."""
        return self.from_hull(cut(x, self.hull))

    def from_hull(self, x: Tensor) -> Tensor:
        places = [self._axes.index(axis) for axis in self.part.order]
        if not self.moving:
            return op.Transpose(x, places)
        position = self._axes.index(self.moving[0])
        if self.is_dense:
            return op.Transpose(self._in_trip_order(x, position), [position, *places])
        if self._points:
            return op.GatherND(op.Transpose(x, [*map(self._axes.index, self.moving), *places]), self._indices())
        windows = self._indices() + op.arange(compute(self.part.box[self.moving[0]].length))
        return op.Transpose(op.Gather(x, windows, position), [position, *(k + (k >= position) for k in places)])

    def to_hull(self, stack: Tensor) -> Tensor:
        """The inverse of `from_hull`, for a part that is dense or does not move."""
        axes = [*self.moving, *self.part.order]
        stack = self._in_trip_order(stack, 0) if self.moving else stack
        return op.Transpose(stack, [axes.index(axis) for axis in self._axes])

    def write(self, x: Tensor, stack: Tensor) -> Tensor:
        """`x` with `stack` in the place of what `read` gives."""
        if self.is_dense or not self.moving:
            return put(x, self.hull, self.to_hull(stack))
        insist(self._points)
        order = [self._axes.index(axis) for axis in (*self.moving, *self.part.order)]
        changed = op.ScatterND(op.Transpose(cut(x, self.hull), order), self._indices(), stack, distinct=1)
        return put(x, self.hull, op.Transpose(changed, [order.index(k) for k in range(len(order))]))

    def _in_trip_order(self, x: Tensor, axis: int) -> Tensor:
        return x if self.step > 0 else sized(op.Slice(x, [-1], [op.INT64_MIN], [axis], [-1]), x.dims)

    def _indices(self) -> Tensor:
        """A row for each trip, with the starts in the hull along the moving axes."""
        trips, starts = self.trips, [self.part.box[axis].start - self.hull[axis].start for axis in self.moving]
        numbers = op.Unsqueeze(op.arange(compute(trips.count)), [1])
        return numbers * compute_shape(list(map(trips.slope, starts))) + compute_shape([trips.at(x, 0) for x in starts])


def supply(batch: Batch, sweep: Sweep, value: Value, found: Tensor) -> None:
    """Let what `sweep` has read stand for `value`."""
    if sweep.moving:
        batch.stacks[value] = sized(found, [sweep.trips.count, *Tensor(value).dims])
    else:
        batch.copies[value] = found.value
