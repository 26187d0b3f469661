"""A loop whose trips work on a part of an array that slides, grows or shrinks carries that window alone.

The window of a trip is the box around all that it writes, and all that it reads of earlier writes. The bounds are
linear in the trip number, so a cell that has left never comes back. What enters is cut from the array as the loop found
it, and what leaves is stacked, and written once after the loop. So an elimination carries its trailing block.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Dim, Node, Size, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import made_by, operands, reads
from py2onnx.ops import Tensor, bounds
from py2onnx.ops.inserting import bare
from py2onnx.ops.sizes import compute, compute_shape
from py2onnx.passes.loops.boxes import Box, Span, Trips, whole
from py2onnx.passes.loops.parts import Sweep, put, sized
from py2onnx.passes.loops.premises import Unsuitable, are_nonnegative, insist
from py2onnx.passes.loops.speculation import speculate
from py2onnx.passes.loops.subscripts import Part, Subscripts, Write
from py2onnx.passes.loops.traversal import has_room, keeps_its_shape
from py2onnx.passes.simplify import Copier

_FEWEST_TRIPS = 8  # that pay for the tests, and for the writes after the loop
_LONGEST_BODY = 200  # nodes


def carry_windows(node: Node) -> bool:
    """Loop(a[k + 1 :, k + 1 :] -= f(a[k:, k:])) -> Loop(w = w[1:, 1:] - f(w), scan w[0] and w[:, 0])"""
    loop = Loop(node)
    tables = [slot for slot in loop.carried if keeps_its_shape(slot) and _is_assigned_to(slot.result)]
    if node.attributes.get(PLAIN) or not tables or not has_room(node) or len(loop.body.nodes) > _LONGEST_BODY:
        return False
    if any(inner.regions for inner in loop.body.nodes):
        return False
    try:
        plan = _Plan(loop, tables)
        speculate(node, are_nonnegative(plan.trips.premises), plan.run, may_fail=False)
    except (Unsuitable, Raised, Refusal):
        return False
    return True


def _is_assigned_to(x: Value) -> bool:
    node = made_by(x, "Reshape", "Transpose")
    return _is_assigned_to(operands(node)[0]) if node else made_by(x, "ScatterND", "Concat") is not None


class _Plan(Subscripts):
    def __init__(self, loop: Loop, tables: list[Carried]) -> None:
        super().__init__(loop, Trips(loop, []), tables)
        self.loop = loop
        self.trips.require(self.trips.count - _FEWEST_TRIPS)
        self._used: list[Value] = []
        self._unchanged: dict[Value, Value] = {}  # the outputs of reshapes that only test a size
        self.nodes = [node for node in loop.body.nodes if not self._takes(node) and not self._tests_a_size(node)]
        self.writes = {slot: self._writes(slot) for slot in tables}
        results = [loop.go_on, *(slot.result for slot in loop.slots if slot not in tables)]
        self._used += [*results, *(x for node in self.nodes for x in reads(node)), *self._unchanged.values()]
        seen = [view.part for x in self._used if (view := self._table_view(x))]
        self.windows = {slot: self._window(slot, seen) for slot in tables}
        insist(any(self.trips.hull(span) != span for box in self.windows.values() for span in box))

    def _measure(self, x: Value) -> list[Size]:
        return [self.trips.linear(size) for size in x.type.shape]

    def _stored(self, new: Value, part: Part) -> Value:
        for position, length in zip(range(len(part.order)), self._lengths(new), strict=True):
            self.trips.equate(part.span(position).length, length)
        self._used.append(new)
        return new

    def _tests_a_size(self, node: Node) -> bool:
        shape = operands(node)[1] if node.op == "Reshape" else None
        if shape is None or shape.const is not None or not self._has_shape(operands(node)[0], shape):
            return False
        self._unchanged[node.outputs[0]] = operands(node)[0]
        return True

    def _holds(self, gap: Size) -> bool:
        """Whether the premises keep `gap` from being negative on any trip."""
        facts = [size for size in dict.fromkeys(self.trips.premises) if isinstance(size, Dim)]
        return self.trips.is_certain(least := self.trips.least(gap)) or bounds.is_nonnegative(least, facts, 2)

    def _window(self, slot: Carried, seen: Sequence[Part]) -> Box:
        written, trips = [write.part.box for write in self.writes[slot]], self.trips
        insist(written)
        met = (x.box for x in seen if x.array is slot.parameter and not all(trips.is_past(w, x.box) for w in written))
        window = []
        for size, *spans in zip(Tensor(slot.initial).dims, *written, *met):
            start = self._lowest([span.start for span in spans], 0)
            stop = -self._lowest([-span.stop for span in spans], -size)
            window.append(Span(start, stop))
            trips.require(stop - start - (trips.slope(start) > 0) - (trips.slope(stop) < 0))
            trips.require(stop - start - (trips.slope(start) < 0) - (trips.slope(stop) > 0))
        return tuple(window)

    def _lowest(self, sizes: Sequence[Size], floor: Size) -> Size:
        """A bound below all of `sizes`, which moves by at most 1 on a trip."""
        candidates = [size for size in sizes if abs(self.trips.slope(size)) <= 1]
        candidates += map(self.trips.least, sizes)
        return next((x for x in candidates if all(self._holds(size - x) for size in sizes)), floor)

    def _carried(self, window: Box, trip: Size) -> Box:
        """What the window of that trip has in common with the one before."""
        slope, at = self.trips.slope, self.trips.at
        return tuple(
            Span(at(span.start, trip) + (slope(span.start) < 0), at(span.stop, trip) - (slope(span.stop) > 0))
            for span in window
        )

    def _leaving(self, slot: Carried) -> list[Part]:
        """The slabs of a trip's window that the next one lacks."""
        box, slabs = list(self.windows[slot]), []
        for axis, span in enumerate(self.windows[slot]):
            order = tuple(other for other in range(len(box)) if other != axis)
            front, back = self.trips.slope(span.start) > 0, self.trips.slope(span.stop) < 0
            for index in [span.start] * front + [span.stop - 1] * back:
                slabs.append(Part(slot.parameter, (*box[:axis], Span(index, index + 1, True), *box[axis + 1 :]), order))
            box[axis] = Span(span.start + front, span.stop - back)
        return slabs

    def run(self) -> list[Tensor]:
        loop, trips = self.loop, self.trips
        starts = [
            _cut(self._as_found(slot), self._carried(self.windows[slot], 0)) if slot in self.windows else slot.initial
            for slot in loop.carried
        ]
        last, stacks = op.loop(compute(trips.count), None, starts, self._trip)
        results, leaving = dict(zip(loop.carried, last)), iter(stacks[len(loop.scanned) :])
        for slot, window in self.windows.items():
            x = reduce(
                lambda x, slab: self._put_back(x, slab, next(leaving)), self._leaving(slot), Tensor(slot.initial)
            )
            box = self._carried(window, trips.count)
            is_empty = any(span.length == 0 for span in box)
            results[slot] = x if is_empty else put(x, box, sized(results[slot], [span.length for span in box]))
        return [op.tensor(True), *(Tensor(bare(x)) for x in results.values()), *stacks[: len(loop.scanned)]]

    def _as_found(self, slot: Carried) -> Write:
        box = whole(Tensor(slot.initial).dims)
        return Write(Part(slot.parameter, box, tuple(range(len(box)))), slot.initial)

    def _trip(self, trip: Tensor, *carried: Tensor | Value) -> Any:
        loop, trips, copier = self.loop, self.trips, Copier()
        copier.bind(loop.trip, trip.value)
        layers: dict[Value, list[Write]] = {}

        def here(box: Box) -> Box:
            now = op.as_size(trip)
            return tuple(Span(trips.at(x.start, now), trips.at(x.stop, now), x.is_point) for x in box)

        def value(old: Value) -> Value:
            if old not in copier.values and (view := self._table_view(old)):
                axes = sorted(view.part.order)
                x = piece([*layers[view.part.array], *view.writes], view.part.box)
                copier.values[old] = op.Transpose(x, [axes.index(axis) for axis in view.part.order]).value
            return value(self._unchanged[old]) if old in self._unchanged else copier.read(old)

        def piece(writes: Sequence[Write], box: Box) -> Tensor:
            """What `box` holds after `writes`, of which the first covers the whole array."""
            *earlier, write = writes
            if earlier and self._are_apart(write.part.box, box):
                return piece(earlier, box)
            if not earlier or (halves := self._halves(box, write.part.box)) is None:
                source = Write(replace(write.part, box=here(write.part.box)), value(write.value))
                return _cut(source, here(box))
            axis, *boxes = halves
            position = sum(not span.is_point for span in box[:axis])
            joined = op.Concat([piece(writes, each) for each in boxes], position, aligned=1)
            return sized(joined, [span.length for span in here(box) if not span.is_point])

        for slot, x in zip(loop.carried, carried):
            if slot in self.windows:
                found = self._as_found(slot)
                kept = replace(found.part, box=self._carried(self.windows[slot], trips.counter))
                layers[slot.parameter] = [found, Write(kept, bare(x))]
            else:
                copier.bind(slot.parameter, bare(x))
        for node in self.nodes:
            op.current().location = node.location
            copier.values.update({x: value(x) for x in operands(node)})
            copier.copy_all([node], trust_types=False)
        op.current().location = loop.node.location
        results, rows = [], [value(scan.result) for scan in loop.scanned]
        for slot in loop.carried:
            if slot not in self.windows:
                results.append(value(slot.result))
                continue
            writes = [*layers[slot.parameter], *self.writes[slot]]
            results.append(piece(writes, self._carried(self.windows[slot], trips.counter + 1)).value)
            for slab in self._leaving(slot):
                spans = [(span, trips.hull(span)) for span in slab.box if not span.is_point]
                margins = [*(a.start - b.start for a, b in spans), *(b.stop - a.stop for a, b in spans)]
                x = piece(writes, slab.box)
                if any(margin != 0 for margin in margins):
                    x = op.Pad(x, compute_shape([trips.at(margin, op.as_size(trip)) for margin in margins]))
                rows.append(op.Reshape(x, compute_shape([b.length for _, b in spans])).value if x.ndim else x.value)
        return None, results, rows

    def _are_apart(self, a: Box, b: Box) -> bool:
        is_empty = any(span.length == 0 for span in a)
        return is_empty or any(self._holds(y.start - x.stop) or self._holds(x.start - y.stop) for x, y in zip(a, b))

    def _halves(self, box: Box, other: Box) -> tuple[int, Box, Box] | None:
        """An axis along which an edge of `other` runs through `box`, and the two sides. None if it covers `box`."""
        for axis, (span, around) in enumerate(zip(box, other)):
            for edge, gap in ((around.start, span.start - around.start), (around.stop, around.stop - span.stop)):
                if not self._holds(gap):
                    insist(not span.is_point and self._holds(edge - span.start) and self._holds(span.stop - edge))
                    sides = (Span(span.start, edge), Span(edge, span.stop))
                    first, second = ((*box[:axis], side, *box[axis + 1 :]) for side in sides)
                    return axis, first, second
        return None

    def _put_back(self, x: Tensor, slab: Part, stack: Tensor) -> Tensor:
        """`x` with each trip's slab, which has been padded to its greatest size."""
        trips, spans = self.trips, [span for span in slab.box if not span.is_point]
        sweep = Sweep(trips, replace(slab, box=tuple(span if span.is_point else trips.hull(span) for span in slab.box)))
        numbers, tests = op.Unsqueeze(op.arange(compute(trips.count)), range(1, 1 + len(spans))), []
        for position, span in enumerate(spans):
            hull = trips.hull(span)
            places = op.Unsqueeze(op.arange(compute(hull.start), compute(hull.stop)), range(1, len(spans) - position))
            for compare, edge in ((op.GreaterOrEqual, span.start), (op.Less, span.stop)):
                if slope := trips.slope(edge):
                    tests.append(compare(places, numbers * slope + compute(trips.at(edge, 0))))
        stack = sized(stack, [trips.count, *(trips.hull(span).length for span in spans)])
        return sweep.write(x, op.Where(reduce(op.And, tests), stack, sweep.read(x)) if tests else stack)


def _cut(source: Write, box: Box) -> Tensor:
    """The part `box` of what `source` covers, with its axes in the array's order."""
    order = sorted(source.part.order)
    x = op.Transpose(source.value, [source.part.order.index(axis) for axis in order])
    picks, slices = [], []
    for position, axis in enumerate(order):
        span, around = box[axis], source.part.box[axis]
        if span.is_point:
            picks.append((position, _offset(span.start, around)))
        elif span != around:
            stop = op.INT64_MAX if span.stop == around.stop else _offset(span.stop, around)
            slices.append((_offset(span.start, around), stop, position - len(picks)))
    for done, (position, index) in enumerate(picks):
        x = op.Gather(x, compute(index), position - done)
    if slices:
        starts, stops, axes = zip(*slices)
        x = op.Slice(x, compute_shape(starts), compute_shape(stops), axes)
    kept = [axis for axis, span in enumerate(box) if not span.is_point]
    x = op.Unsqueeze(x, [position for position, axis in enumerate(kept) if axis not in order])
    return sized(x, [box[axis].length for axis in kept])


def _offset(index: Size, span: Span) -> Size:
    """`index` within `span`, from the end if that makes it a constant."""
    back = index - span.stop
    return (
        back if isinstance(back, int) and back < 0 and not isinstance(index - span.start, int) else index - span.start
    )
