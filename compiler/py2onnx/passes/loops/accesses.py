"""What a trip reads and writes, as boxes, and what it computes from them, as straight code."""

from __future__ import annotations

from dataclasses import replace

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, TensorType, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, compute_shape
from py2onnx.passes.loops.boxes import Span, Trips
from py2onnx.passes.loops.lanes import Extent, Lanes
from py2onnx.passes.loops.premises import insist
from py2onnx.passes.loops.speculation import Straight
from py2onnx.passes.loops.subscripts import Part, Subscripts, View, Write


class Accesses(Subscripts):
    """`reads` has a value for each part as a trip finds it."""

    def __init__(self, loop: Loop) -> None:
        self.code = Straight(Region(loop.body))
        super().__init__(loop, Trips(loop, self.code.premises), loop.carried)
        self.lanes = Lanes(self.code, self.trips)
        self.reads: dict[Part, Value] = {}
        with op.current().inside(self.code.region):
            for node in loop.body.nodes:
                op.current().location = node.location
                insist(not node.regions)
                if not self._takes(node):
                    self._compute(node)
            self.writes = {slot: self._writes(slot) for slot in loop.carried}
            self.rows = [self._rectangular(scan.result) for scan in loop.scanned]

    def _is_an_array(self, x: Value) -> bool:
        return x in self.tables or x.region not in (self._body, self.code.region)

    def _measure(self, x: Value) -> list[Size]:
        return [extent.length for extent in self.lanes.extents_of(self._value(x))]

    def _stored(self, new: Value, part: Part) -> Value:
        value = self._value(new)
        self.lanes.match(self._extents_of_part(part), self.lanes.extents_of(value))
        return value

    def _compute(self, node: Node) -> None:
        inputs = operands(node)
        insist(node.op != "ScatterND")
        if node.op == "Shape":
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

    def _value(self, old: Value) -> Value:
        view = self._view(old) if old in self._views or old in self.tables else None
        return self.code.value(old) if view is None else self._read(view)

    def _read(self, view: View) -> Value:
        part = view.part
        for done, write in reversed(list(enumerate(view.writes))):
            if write.part.box == part.box:
                turned = op.Transpose(write.value, [write.part.order.index(axis) for axis in part.order])
                return self.lanes.note(turned, self._extents_of_part(part))
            if not self.trips.are_apart(write.part.box, part.box):
                return self._overlay(write, View(part, view.writes[:done]))
        if part not in self.reads:
            extents = self._extents_of_part(part)
            type_ = TensorType(part.array.type.dtype, tuple(self.trips.most(extent.length) for extent in extents))
            self.reads[part] = self.lanes.note(Tensor(self.code.region.add_parameter(Value(type_))), extents)
        return self.reads[part]

    def _overlay(self, write: Write, under: View) -> Value:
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

    def _halves(self, view: View, position: int) -> tuple[bool, View, View] | None:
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
