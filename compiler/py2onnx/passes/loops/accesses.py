"""What a trip reads and writes, as boxes, recovered from the nodes of its subscripts and assignments."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, TensorType, Value, dims
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, compute_shape, is_visible, number
from py2onnx.passes.loops.boxes import Box, Span, Trips, whole
from py2onnx.passes.loops.lanes import Extent, Lanes
from py2onnx.passes.loops.speculation import Straight, Unsuitable, insist

_FAR = 2**62  # a slice's bound beyond this is open


@dataclass(frozen=True)
class Part:
    """A box of an array. `order` lists the axes that are no points, as the value has them."""

    array: Value
    box: Box
    order: tuple[int, ...]

    def narrowed(self, position: int, span: Span) -> Part:
        axis = self.order[position]
        order = tuple(other for other in self.order if other != axis or not span.is_point)
        return Part(self.array, (*self.box[:axis], span, *self.box[axis + 1 :]), order)

    def span(self, position: int) -> Span:
        return self.box[self.order[position]]


@dataclass(frozen=True)
class Write:
    part: Part
    value: Value


@dataclass(frozen=True)
class _View:
    """A part of an array, after the writes that this trip has made."""

    part: Part
    writes: tuple[Write, ...] = ()


class Accesses:
    """The array of a carried value is its parameter. `reads` has a value for each part as a trip finds it."""

    def __init__(self, loop: Loop) -> None:
        self.code = Straight(Region(loop.body))
        self.trips = Trips(loop, self.code.premises)
        self.lanes = Lanes(self.code, self.trips)
        self.tables = {slot.parameter: slot for slot in loop.carried}
        self.reads: dict[Part, Value] = {}
        self._views: dict[Value, _View] = {}
        self._body = loop.body
        for slot in loop.carried:
            insist(isinstance(slot.initial.type, TensorType) and not made_by(slot.initial, "Placeholder"))
        with op.current().inside(self.code.region):
            for node in loop.body.nodes:
                op.current().location = node.location
                insist(not node.regions)
                self._follow(node)
            self.writes = {slot: self._writes(slot) for slot in loop.carried}
            self.rows = [self._rectangular(scan.result) for scan in loop.scanned]

    def initial(self, array: Value) -> Tensor:
        return Tensor(self.tables[array].initial if array in self.tables else array)

    def _follow(self, node: Node) -> None:
        inputs = operands(node)
        subscript = _SUBSCRIPTS.get(node.op)
        if subscript and (view := subscript(self, node, *inputs)):
            self._views[node.outputs[0]] = view
        elif node.op == "Shape":
            lengths = self._lengths(inputs[0])[node.attributes.get("start", 0) : node.attributes.get("end")]
            self.code.define(node.outputs[0], compute_shape(lengths).value)
        elif node.op in ("Reshape", "Expand") and (fitted := self._fit(node, *inputs)):
            self.code.define(node.outputs[0], fitted)
        elif node.op == "MatMul" and max(x.type.rank for x in inputs) <= 2:
            self.code.define(node.outputs[0], self._product_in_parts(*inputs))
        elif node.op == "ReduceSum" and (factors := self._ragged_factors(node)):
            self.code.define(node.outputs[0], self._product_in_parts(*factors))
        else:
            self.lanes.compute(node, [self._value(x) for x in inputs])

    def _view(self, x: Value) -> _View | None:
        if x in self._views or (x not in self.tables and x.region is self._body) or x.region is self.code.region:
            return self._views.get(x)
        insist(isinstance(x.type, TensorType))
        shape = self.initial(x).dims
        insist(is_visible(shape, self.trips.home))
        return _View(Part(x, whole(shape), tuple(range(len(shape)))))

    def _table_view(self, x: Value) -> _View | None:
        view = self._view(x) if x in self._views or x in self.tables else None
        return view if view and view.part.array in self.tables else None

    def _bound(self, size: Size, span: Span) -> Size:
        if isinstance(size, int) and abs(size) > _FAR:
            return span.stop if size > 0 else span.start
        size = self.trips.linear(size)
        return size + (span.stop if dims.is_nonnegative(-1 - size) else span.start)

    def _inside(self, part: Part, position: int, span: Span) -> Part:
        around = part.span(position)
        for gap in (span.start - around.start, span.length, around.stop - span.stop):
            self.trips.require(gap)
        return part.narrowed(position, span)

    def _at(self, part: Part, position: int, index: Size) -> Part:
        start = self._bound(index, part.span(position))
        insist(not isinstance(index, int) or abs(index) <= _FAR)
        return self._inside(part, position, Span(start, start + 1, is_point=True))

    def _gather(self, node: Node, x: Value, index: Value) -> _View | None:
        view, size = self._view(x), number(index)
        if view is None or size is None or not self.trips.is_linear(size):
            return None
        return replace(view, part=self._at(view.part, node.attributes["axis"], size))

    def _slice(self, node: Node, x: Value, starts: Value, stops: Value, axes: Any, *steps: Value) -> _View | None:
        view = self._view(x)
        if view is None or steps or not starts.sizes or not stops.sizes:
            return None
        part = view.part
        for position, start, stop in zip(axes.const.tolist(), starts.sizes, stops.sizes):
            around = part.span(position)
            part = self._inside(part, position, Span(self._bound(start, around), self._bound(stop, around)))
        return replace(view, part=part)

    def _transpose(self, node: Node, x: Value) -> _View | None:
        if (view := self._view(x)) is None:
            return None
        return replace(view, part=replace(view.part, order=tuple(view.part.order[k] for k in node.attributes["perm"])))

    def _reshape(self, node: Node, x: Value, shape: Value) -> _View | None:
        view = self._view(x)
        return view if view and self._has_shape(x, shape) else None

    def _has_shape(self, x: Value, shape: Value) -> bool:
        """Take a reshape that keeps the rank for the test of sizes that an assignment makes."""
        if shape.sizes is None or len(shape.sizes) != x.type.rank:
            return False
        for have, wanted in zip(self._lengths(x), shape.sizes):
            if wanted != -1:
                self.trips.equate(have, self.trips.linear(wanted))
                self.trips.require(have - int(-1 in shape.sizes))
        return True

    def _scatter(self, node: Node, x: Value, indices: Value, update: Value) -> _View | None:
        view = self._table_view(x)
        if view is None or node.attributes["reduction"] != "none" or indices.type.rank != 1 or not indices.sizes:
            raise Unsuitable
        part = view.part
        for index in indices.sizes:
            insist(self.trips.is_linear(index))
            part = self._at(part, 0, index)
        return replace(view, writes=self._assign(_View(part, view.writes), update))

    def _splice(self, node: Node, *pieces: Value) -> _View | None:
        """Concat(x[:a], new, x[b:]), where either end may be missing."""
        position = node.attributes["axis"]
        head, tail = self._kept(pieces[0], position), self._kept(pieces[-1], position)
        if len(pieces) not in (2, 3) or not (either := tail or head):
            return None
        if len(pieces) == 2 and head and tail:  # what is kept was sliced last
            places = [self._body.nodes.index(x.node) if x.node else -1 for x in pieces]
            either, head, tail = (head, head, None) if places[0] > places[1] else (tail, None, tail)
        insist(len(pieces) == 2 or (head and tail))
        new, size = pieces[1 if head else 0], self.initial(either.part.array).dims[either.part.order[position]]
        start = head.part.span(position).stop if head else 0
        stop = tail.part.span(position).start if tail else size
        self.trips.equate(stop - start, self._lengths(new)[position])
        if dims.complexity(start + self._lengths(new)[position]) < dims.complexity(stop) and tail:
            stop = start + self._lengths(new)[position]
        span = Span(head.part.span(position).start if head else 0, tail.part.span(position).stop if tail else size)
        joined = _View(either.part.narrowed(position, span), either.writes)
        insist(not head or _View(head.part.narrowed(position, span), head.writes) == joined)
        target = _View(self._inside(joined.part, position, Span(start, stop)), joined.writes)
        return replace(joined, writes=self._assign(target, new))

    def _kept(self, piece: Value, position: int) -> _View | None:
        """A part of a table; or of a row that another pass has taken out of one, if a trip moves its end."""
        view = self._views.get(piece)
        return view if view and self.trips.is_ragged(view.part.span(position)) else self._table_view(piece)

    def _assign(self, target: _View, new: Value) -> tuple[Write, ...]:
        """The trip's writes, once `target` has been given `new`."""
        part, view, done = target.part, self._table_view(new), len(target.writes)
        if view and view.part == part and view.writes[:done] == target.writes:
            shape = self.initial(part.array).dims
            if all(self.trips.contains(part.box, write.part.box, shape) for write in view.writes[done:]):
                return view.writes
        value = self._value(new)
        self.lanes.match(self._extents_of_part(part), self.lanes.extents_of(value))
        return (*target.writes, Write(part, value))

    def _writes(self, slot: Carried) -> list[Write]:
        start = self._view(slot.parameter)
        assert start is not None
        writes = self._assign(start, slot.result)
        return [write for k, write in enumerate(writes, 1) if all(write.part.box != w.part.box for w in writes[k:])]

    def _value(self, old: Value) -> Value:
        view = self._view(old) if old in self._views or old in self.tables else None
        return self.code.value(old) if view is None else self._read(view)

    def _read(self, view: _View) -> Value:
        part = view.part
        for done, write in reversed(list(enumerate(view.writes))):
            if write.part.box == part.box:
                turned = op.Transpose(write.value, [write.part.order.index(axis) for axis in part.order])
                return self.lanes.note(turned, self._extents_of_part(part))
            if not self.trips.are_apart(write.part.box, part.box):
                return self._overlay(write, _View(part, view.writes[:done]))
        if part not in self.reads:
            extents = self._extents_of_part(part)
            type_ = TensorType(part.array.type.dtype, tuple(self.trips.most(extent.length) for extent in extents))
            self.reads[part] = self.lanes.note(Tensor(self.code.region.add_parameter(Value(type_))), extents)
        return self.reads[part]

    def _overlay(self, write: Write, under: _View) -> Value:
        """`under`, of which `write` has replaced a ragged stretch of one axis."""
        part = under.part
        axes = [axis for axis, span in enumerate(part.box) if span != write.part.box[axis]]
        insist(len(axes) == 1 and write.part.order == part.order and axes[0] in part.order)
        outer, inner, position = part.box[axes[0]], write.part.box[axes[0]], part.order.index(axes[0])
        insist(self.trips.is_ragged(inner) and self.trips.hull(outer) == outer)
        hull, after = self.trips.hull(inner), len(part.order) - position - 1
        margins = [hull.start - outer.start, outer.stop - hull.stop]
        for margin in margins:
            self.trips.require(margin)
        pads = compute_shape([size for margin in margins for size in (*[0] * position, margin, *[0] * after)])
        places = op.arange(compute(outer.start), compute(outer.stop))
        lanes = op.Unsqueeze((places >= compute(inner.start)) & (places < compute(inner.stop)), range(1, 1 + after))
        return self.lanes.note(
            op.Where(lanes, op.Pad(write.value, pads), self._read(under)), self._extents_of_part(part)
        )

    def _rectangular(self, old: Value) -> Value:
        insist(not self.lanes.is_ragged(value := self._value(old)))
        return value

    def _extents_of_part(self, part: Part) -> tuple[Extent, ...]:
        spans, slope = [part.box[axis] for axis in part.order], self.trips.slope
        insist(all(slope(span.start) * slope(span.stop) <= 0 for span in spans if self.trips.is_ragged(span)))
        return tuple(Extent(span.length, slope(span.start) if self.trips.is_ragged(span) else 0) for span in spans)

    def _lengths(self, old: Value) -> list[Size]:
        if view := self._view(old):
            return [view.part.box[axis].length for axis in view.part.order]
        return [extent.length for extent in self.lanes.extents_of(self._value(old))]

    def _fit(self, node: Node, x: Value, shape: Value) -> Value | None:
        if node.op == "Reshape":
            return self._value(x) if self._has_shape(x, shape) else None
        lengths = [self.trips.linear(size) for size in shape.sizes or [None]]
        for length in lengths:
            self.trips.require(length)
        wanted, value = [Extent(n, None if self.trips.slope(n) else 0) for n in lengths], self._value(x)
        have = [Extent(1)] * len(wanted) + list(self.lanes.extents_of(value))
        widths = [self.trips.most(n) if old.length == 1 else 1 for n, old in zip(lengths, have[-len(wanted) :])]
        extents = self.lanes.broadcast(self.lanes.extents_of(value), wanted)
        return self.lanes.note(op.Expand(value, compute_shape(widths)), extents)

    def _ragged_factors(self, node: Node) -> list[Value] | None:
        """`a` and `b`, if `node` is `(a * b).sum()` of two ragged vectors of floats."""
        terms = made_by(node.inputs[0], "Mul")
        if terms is None or node.outputs[0].type.rank or node.outputs[0].type.dtype not in ("float32", "float64"):
            return None
        factors = operands(terms)
        is_ragged = (x in self._views and x.type.rank == 1 and self.lanes.is_ragged(self._value(x)) for x in factors)
        return factors if all(is_ragged) else None

    def _product_in_parts(self, a: Value, b: Value) -> Value:
        """Of two slices that grow, the elements that the first trip has already need no mask."""
        views = [self._views.get(a), self._views.get(b)]
        halves = [view and self._halves(view, position) for view, position in zip(views, (a.type.rank - 1, 0))]
        if not (halves[0] and halves[1]):
            return self._product(self._value(a), self._value(b))
        insist(halves[0][0] == halves[1][0])
        core, fringe = (self._product(*map(self._read, pair)) for pair in zip(halves[0][1:], halves[1][1:]))
        return self.lanes.note(
            op.Add(core, fringe), self.lanes.match(self.lanes.extents_of(core), self.lanes.extents_of(fringe))
        )

    def _halves(self, view: _View, position: int) -> tuple[bool, _View, _View] | None:
        span = view.part.span(position)
        first = Span(self.trips.at(span.start, 0), self.trips.at(span.stop, 0))
        if isinstance(first.length, int) or self.trips.slope(span.length) <= 0:
            return None
        upwards = first.start == span.start
        insist(upwards or first.stop == span.stop)
        rest = Span(first.stop, span.stop) if upwards else Span(span.start, first.start)
        core, fringe = (replace(view, part=view.part.narrowed(position, each)) for each in (first, rest))
        return upwards, core, fringe

    def _product(self, a: Value, b: Value) -> Value:
        return self.lanes.product(a, b, mask_right=self._stands_still(a) and not self._stands_still(b))

    def _stands_still(self, x: Value) -> bool:
        return any(value is x and not any(map(self.trips.moves, part.box)) for part, value in self.reads.items())


_SUBSCRIPTS: dict[str, Any] = {
    "Concat": Accesses._splice,
    "Gather": Accesses._gather,
    "Reshape": Accesses._reshape,
    "ScatterND": Accesses._scatter,
    "Slice": Accesses._slice,
    "Transpose": Accesses._transpose,
}
