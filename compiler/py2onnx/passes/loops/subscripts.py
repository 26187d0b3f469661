"""Following a trip's subscripts and assignments, as boxes of the arrays that they reach."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from py2onnx.ir import Node, Size, TensorType, Value, dims
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import is_visible, number
from py2onnx.passes.loops.boxes import Box, Span, Trips, whole
from py2onnx.passes.loops.premises import Unsuitable, insist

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
class View:
    """A part of an array, after the writes that this trip has made."""

    part: Part
    writes: tuple[Write, ...] = ()


class Subscripts:
    """The array of a carried value is its parameter. A subclass says what becomes of the values that are no views."""

    def __init__(self, loop: Loop, trips: Trips, tables: list[Carried]) -> None:
        self.trips, self.tables = trips, {slot.parameter: slot for slot in tables}
        self._views: dict[Value, View] = {}
        self._body = loop.body
        for slot in tables:
            insist(isinstance(slot.initial.type, TensorType) and not made_by(slot.initial, "Placeholder"))

    def _is_an_array(self, x: Value) -> bool:
        """Whether the parts of `x` are followed."""
        return x in self.tables

    def _measure(self, x: Value) -> list[Size]:
        """The sizes of a value that is no view, linear in the trip number."""
        raise NotImplementedError

    def _stored(self, new: Value, part: Part) -> Value:
        """What a `Write` holds, when `part` is given `new`."""
        raise NotImplementedError

    def initial(self, array: Value) -> Tensor:
        return Tensor(self.tables[array].initial if array in self.tables else array)

    def _takes(self, node: Node) -> bool:
        """Note the view that `node` gives, if it gives one."""
        subscript = _SUBSCRIPTS.get(node.op)
        if subscript and (view := subscript(self, node, *operands(node))):
            self._views[node.outputs[0]] = view
            return True
        return False

    def _lengths(self, old: Value) -> list[Size]:
        if view := self._view(old):
            return [view.part.box[axis].length for axis in view.part.order]
        return self._measure(old)

    def _view(self, x: Value) -> View | None:
        if x in self._views or not self._is_an_array(x):
            return self._views.get(x)
        insist(isinstance(x.type, TensorType))
        shape = self.initial(x).dims
        insist(is_visible(shape, self.trips.home))
        return View(Part(x, whole(shape), tuple(range(len(shape)))))

    def _table_view(self, x: Value) -> View | None:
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

    def _gather(self, node: Node, x: Value, index: Value) -> View | None:
        view, size = self._view(x), number(index)
        if view is None or size is None or not self.trips.is_linear(size):
            return None
        return replace(view, part=self._at(view.part, node.attributes["axis"], size))

    def _slice(self, node: Node, x: Value, starts: Value, stops: Value, axes: Any, *steps: Value) -> View | None:
        view = self._view(x)
        if view is None or steps or not starts.sizes or not stops.sizes:
            return None
        part = view.part
        for position, start, stop in zip(axes.const.tolist(), starts.sizes, stops.sizes):
            around = part.span(position)
            part = self._inside(part, position, Span(self._bound(start, around), self._bound(stop, around)))
        return replace(view, part=part)

    def _transpose(self, node: Node, x: Value) -> View | None:
        if (view := self._view(x)) is None:
            return None
        return replace(view, part=replace(view.part, order=tuple(view.part.order[k] for k in node.attributes["perm"])))

    def _reshape(self, node: Node, x: Value, shape: Value) -> View | None:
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

    def _scatter(self, node: Node, x: Value, indices: Value, update: Value) -> View | None:
        view = self._table_view(x)
        if view is None:
            return None
        insist(node.attributes["reduction"] == "none")
        part = view.part
        if indices.type.rank != 1 or not indices.sizes:
            part = self._rows(part, indices)
        for index in indices.sizes or ():
            insist(self.trips.is_linear(index))
            part = self._at(part, 0, index)
        return replace(view, writes=self._assign(View(part, view.writes), update))

    def _rows(self, part: Part, indices: Value) -> Part:
        """The rows that `arange(len(part))[a:b, None]` names."""
        column = made_by(indices, "Unsqueeze") if indices.type.shape[1:] == (1,) else None
        cut = made_by(column.inputs[0], "Slice") if column else None
        numbers = made_by(cut.inputs[0], "Range") if cut and len(operands(cut)) == 4 else None
        if not cut or not numbers or list(map(number, numbers.inputs)) != [0, part.span(0).length, 1]:
            raise Unsuitable
        starts, stops = (x.sizes for x in operands(cut)[1:3])
        if not starts or not stops:
            raise Unsuitable
        return self._inside(part, 0, Span(self._bound(starts[0], part.span(0)), self._bound(stops[0], part.span(0))))

    def _splice(self, node: Node, *pieces: Value) -> View | None:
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
        joined = View(either.part.narrowed(position, span), either.writes)
        insist(not head or View(head.part.narrowed(position, span), head.writes) == joined)
        target = View(self._inside(joined.part, position, Span(start, stop)), joined.writes)
        return replace(joined, writes=self._assign(target, new))

    def _kept(self, piece: Value, position: int) -> View | None:
        """A part of a table; or of a row that another pass has taken out of one, if a trip moves its end."""
        view = self._views.get(piece)
        return view if view and self.trips.is_ragged(view.part.span(position)) else self._table_view(piece)

    def _assign(self, target: View, new: Value) -> tuple[Write, ...]:
        """The trip's writes, once `target` has been given `new`."""
        part, view, done = target.part, self._table_view(new), len(target.writes)
        if view and view.part == part and view.writes[:done] == target.writes:
            shape = self.initial(part.array).dims
            if all(self.trips.contains(part.box, write.part.box, shape) for write in view.writes[done:]):
                return view.writes
        return (*target.writes, Write(part, self._stored(new, part)))

    def _writes(self, slot: Carried) -> list[Write]:
        start = self._view(slot.parameter)
        assert start is not None
        writes = self._assign(start, slot.result)
        return [write for k, write in enumerate(writes, 1) if all(write.part.box != w.part.box for w in writes[k:])]


_SUBSCRIPTS: dict[str, Any] = {
    "Concat": Subscripts._splice,
    "Gather": Subscripts._gather,
    "Reshape": Subscripts._reshape,
    "ScatterND": Subscripts._scatter,
    "Slice": Subscripts._slice,
    "Transpose": Subscripts._transpose,
}
