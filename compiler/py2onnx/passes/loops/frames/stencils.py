"""Rebuilding a loop with its grids in a frame. A node that has no form there gets its operands cut out of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import contains, operands, reads
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, compute_shape, is_visible
from py2onnx.passes.loops.frames.costs import trips_that_repay
from py2onnx.passes.loops.frames.layout import Corner, Field, Frame, elements, moved, typical
from py2onnx.passes.loops.frames.patches import Source, Trace, Tracer, moved_places
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.traversal import copy_of, has_room, keeps_its_shape
from py2onnx.passes.simplify import Copier
from py2onnx.passes.simplify.loops import entry_test

_FRAMED = "framed"  # an attribute of a Loop
_LONGEST_BODY = 300
_LONGEST_CHAIN = 50
_PARTIAL = frozenset({"Div", "Mod", "Pow", "BitShift"})  # not every integer may be their operand


def run_in_a_frame(node: Node) -> bool:
    """Loop(u[1:-1] = f(u[:-2], u[2:])) -> Loop(u = f(shift(u), shift(u)), with its margins put back)"""
    loop, builder = Loop(node), op.current()
    if node.attributes.keys() & {PLAIN, _FRAMED} or not has_room(node) or len(list(loop.body.walk())) > _LONGEST_BODY:
        return False
    steady = [slot for slot in loop.carried if keeps_its_shape(slot) and slot.initial.type.rank]
    largest = max((slot.initial for slot in steady), key=elements, default=None)
    if largest is None or min(map(typical, Tensor(largest).dims)) <= 0:
        return False
    alike = [x for x in steady if x.initial.type.rank == largest.type.rank and _is_like(x.initial, largest)]
    frame = Frame([slot.initial.type.shape for slot in alike])
    if isinstance(frame.size, int):  # an importer may need constant shapes, which patches do not have
        return False
    if sum(cut.op == "Slice" and frame.suits(cut.outputs[0]) for cut in loop.body.nodes) < 2:
        return False
    try:
        with builder.inside(Region(builder.region)) as fast:
            fast.results = _Stencil(loop, frame, [slot for slot in alike if frame.suits(slot.initial)]).emit()
        [framed] = (new.regions[0] for new in fast.nodes if new.op == "Loop")
        fewest = trips_that_repay(loop.body, framed, frame)
        builder.location = node.location
        applies = op.And(frame.holds(), entry_test(loop.count, loop.condition))
    except (Unsuitable, Raised):
        return False
    applies = applies if loop.count is None else op.And(applies, op.GreaterOrEqual(loop.count, fewest))
    if applies.const is not None and not applies.const:
        return False
    with builder.inside(Region(builder.region)) as plain:
        plain.results = copy_of(node, {PLAIN: True})
    outputs = builder.emit("If", [applies.value], [x.type for x in node.outputs], regions=[fast, plain])
    for old, new in zip(node.outputs, outputs):
        define(old, new)
    return True


def _is_like(grid: Value, other: Value) -> bool:
    return all(4 * typical(a) >= 3 * typical(b) for a, b in zip(Tensor(grid).dims, Tensor(other).dims))


class _Stencil:
    """Arithmetic is emitted on demand, at the corner where its result is wanted, so that this needs no shift."""

    def __init__(self, loop: Loop, frame: Frame, grids: list[Carried]) -> None:
        self._loop, self._frame, self._grids, self._front = loop, frame, grids, op.current().region
        self._copier, self._tracer = Copier(for_gradient=False), Tracer(frame)
        self._deferred: set[Value] = set()  # the values that the copier has not got yet
        self._traces: dict[Value, Trace] = {}  # of those that are moved, and of those that they come from
        self._terms: dict[Value, dict[Value, None]] = {}  # for the results of arithmetic, the grids that went in
        self._fields: dict[Value, Field] = {}
        self._depths: dict[Value, int] = {}

    def emit(self) -> list[Value]:
        """The new loop, and its outputs in the shapes of the old one's."""
        loop, frame = self._loop, self._frame
        starts = [
            frame.lay(Tensor(slot.initial), slot.initial.type.shape).flat if slot in self._grids else slot.initial
            for slot in loop.carried
        ]
        finals, stacked = op.loop(loop.count, loop.condition, starts, self._trip)
        new = op.current().region.nodes[-1]
        new.attributes, new.location = {**loop.node.attributes, _FRAMED: True}, loop.node.location
        for place, slot in enumerate(loop.carried):
            if slot in self._grids:
                finals[place] = frame.cut(Field(finals[place], frame.origin), slot.initial.type.shape)
        return [x.value if isinstance(x, Tensor) else x for x in (*finals, *stacked)]

    def _trip(self, trip: Tensor, *state: Any) -> tuple[Tensor, list[Any], list[Tensor]]:
        loop, frame = self._loop, self._frame
        insist(not self._fields)  # a second call means that a state changes its size
        self._copier.bind(loop.trip, trip.value)
        for slot, x in zip(loop.carried, state):
            if slot in self._grids:
                self._fields[slot.parameter] = Field(x, frame.origin)
                self._deferred.add(slot.parameter)
            else:
                self._copier.bind(slot.parameter, x.value if isinstance(x, Tensor) else x)
        is_checked = False
        for node in loop.body.nodes:
            if self._is_traced(node):
                insist(not (is_checked and op.may_raise(node)))  # it would fail in front of the loop, before the check
                self._replay(node)
            elif self._is_pointwise(node):
                grids = filter(self._is_grid, operands(node))
                self._terms[node.outputs[0]] = {term: None for x in grids for term in self._terms.get(x, [x])}
            else:
                self._copy(node)
                is_checked = is_checked or contains(node, {"Check"})
                continue
            self._defer(node)
        after = [
            self._flat(slot.result, frame.origin) if slot in self._grids else self._plain(slot.result)
            for slot in loop.carried
        ]
        return Tensor(self._plain(loop.go_on)), after, [Tensor(self._plain(scan.result)) for scan in loop.scanned]

    def _defer(self, node: Node) -> None:
        """Emitting on demand recurses through the operands, so a long chain is emitted in stretches."""
        [value] = node.outputs
        self._deferred.add(value)
        self._depths[value] = 1 + max(self._depths.get(x, 0) for x in operands(node))
        if self._depths[value] > _LONGEST_CHAIN:
            self._plain(value)
            self._depths[value] = 0

    def _is_traced(self, node: Node) -> bool:
        places = moved_places(node, self._loop.body)
        is_of_a_grid = any(node.inputs[place] in self._deferred for place in places)
        return bool(places) and (is_of_a_grid or self._frame.suits(node.outputs[0]))

    def _is_pointwise(self, node: Node) -> bool:
        """Whether it can run over the whole frame, whatever lies between the rows."""
        if not op.has(node, Trait.ELEMENTWISE) or node.failure or op.is_random(node):
            return False
        if node.op in _PARTIAL and node.outputs[0].type.dtype.kind != "f":
            return False
        grids = list(filter(self._is_grid, operands(node)))
        others = [x for x in operands(node) if x not in grids and x.type.rank]
        is_fixed = all(x.region is not self._loop.body and is_visible(x.type.shape) for x in others)
        return bool(grids) and is_fixed and self._frame.suits(node.outputs[0])

    def _is_grid(self, value: Value) -> bool:
        return value.region is self._loop.body and self._frame.suits(value)

    @contextmanager
    def _in_front(self) -> Iterator[None]:
        with op.current().inside(self._front):
            yield

    def _replay(self, node: Node) -> None:
        op.current().location = node.location
        with self._in_front():
            parts = {}
            for place in moved_places(node, self._loop.body):
                if (x := operands(node)[place]) not in self._traces:
                    self._traces[x] = self._tracer.start(x, self._is_grid(x))
                parts[place] = self._traces[x]
            self._traces[node.outputs[0]] = self._tracer.replay(node, parts)

    def _copy(self, node: Node) -> None:
        for value in reads(node):
            self._plain(value)
        self._copier.copy_all([node])

    def _plain(self, value: Value) -> Value:
        """`value` in its own shape."""
        if value in self._deferred:
            if value.node is None or value in self._terms or self._is_patched(value):
                self._copier.values[value] = self._frame.cut(self._field(value), value.type.shape).value
            else:
                self._copy(replace(value.node, failure=None))  # its replay has failed already, if it does
            self._deferred.remove(value)
        return self._copier.read(value)

    def _is_patched(self, value: Value) -> bool:
        return value in self._traces and self._traces[value].is_upright and self._frame.suits(value)

    def _flat(self, value: Value, corner: Corner) -> Tensor:
        return self._frame.shifted(self._field(value, corner), corner)

    def _field(self, value: Value, wanted: Corner | None = None) -> Field:
        if value not in self._fields:
            field = self._fields[value] = self._compute(value, wanted)
            self._frame.place(field.corner, value.type.shape)
        return self._fields[value]

    def _compute(self, value: Value, wanted: Corner | None) -> Field:
        frame, node = self._frame, value.node
        if node is not None and value in self._deferred:
            if value in self._terms:
                return self._pointwise(node, self._best_corner(node, wanted))
            if self._is_grid(x := operands(node)[0]) and (step := frame.step_into(node)) is not None:
                field = self._field(x, wanted if node.op != "Slice" else None)
                return Field(field.flat, moved(field.corner, step))
            if self._is_patched(value):
                return self._patched(node, self._traces[value])
        return frame.lay(Tensor(self._plain(value)), value.type.shape)

    def _pointwise(self, node: Node, corner: Corner) -> Field:
        frame, shape = self._frame, next(filter(self._is_grid, operands(node))).type.shape
        inputs: list[Value | None] = []
        for x in node.inputs:
            if x is not None and self._is_grid(x):
                frame.equate(x.type.shape, shape)
                x = self._flat(x, corner).value
            elif x is not None and x.type.rank:
                frame.stretch(x.type.shape, shape)
                with self._in_front():
                    x = frame.shifted(frame.lay(op.Expand(x, compute_shape(shape)), shape), corner).value
            inputs.append(x and (self._plain(x) if not x.type.rank else x))
            op.current().location = node.location
        return Field(Tensor(op.rebuild(node, inputs)[0]), corner)

    def _best_corner(self, node: Node, wanted: Corner | None) -> Corner:
        """If no term lies at the wanted corner, the sum is shifted to each in turn, which takes less of the cache."""
        frame, grids = self._frame, list(filter(self._is_grid, operands(node)))
        if wanted is None or not frame.has_room(wanted, grids[0].type.shape):
            return self._field(grids[0]).corner
        terms = self._terms[node.outputs[0]]
        if len(terms) == 1 or grids[-1] not in terms:
            return wanted
        is_there = any(frame.offset(self._field(term).corner) == frame.offset(wanted) for term in terms)
        return wanted if is_there else self._field(grids[-1]).corner

    def _patched(self, node: Node, trace: Trace) -> Field:
        assert trace.main is not None
        frame = self._frame
        flat = self._flat(trace.main.value, tuple(-at for at in trace.corner))
        op.current().location = node.location
        with self._in_front():
            patch = list(self._tracer.patch(trace, node.outputs[0].type.shape))
        if patch:
            values = op.Concat([self._picked(source, picks) for source, _, picks in patch], 0)
            op.current().location = node.location
            flat = op.ScatterElements(flat, op.Concat([places for _, places, _ in patch], 0), values, distinct=1)
        return Field(flat, frame.origin)

    def _picked(self, source: Source, picks: Tensor) -> Tensor:
        if not source.framed:
            return op.GatherElements(op.Reshape(self._plain(source.value), [-1]), picks)
        field = self._field(source.value)
        return op.GatherElements(field.flat, picks + compute(self._frame.offset(field.corner)))
