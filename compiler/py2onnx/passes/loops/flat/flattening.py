"""A loop's body for all trips at once. A branch takes some of the trips, and an inner loop repeats each."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Graph, Node, Region, TensorType, Value, dims
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import contains, made_by, nested, operands, readers, reads, values_read
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, is_visible, number
from py2onnx.passes.loops.chunking import is_long, keeps_nothing, split_into_chunks
from py2onnx.passes.loops.flat.attempt import Attempt, UnsuitableError, expect
from py2onnx.passes.loops.flat.ragged import RaggedBatch, may_trap, span
from py2onnx.passes.loops.flat.segments import combine
from py2onnx.passes.loops.flat.sinks import COMBINATIONS, Sink, Update, is_place, require_small_sum, signed, term_of
from py2onnx.passes.loops.joining import joined_lists
from py2onnx.passes.loops.traversal import has_room, rewrite
from py2onnx.passes.loops.vectorising import only_guards
from py2onnx.passes.simplify import Copier


def flatten_loops(graph: Graph) -> bool:
    """Loop(f(x[a[t] : b[t]])) -> f(the slices, end to end); Loop(y[i[t]] += w[t]) -> ScatterND(y, i, w, add)"""
    return rewrite(graph, "Loop", partial(_flatten, joined=joined_lists(graph)))


def flatten_nests(graph: Graph) -> bool:
    """The same for a loop around one whose count comes from the data, before the inner one is vectorised alone."""
    return rewrite(graph, "Loop", lambda node: _has_a_ragged_loop(Loop(node)) and _flatten(node, {}))


def _has_a_ragged_loop(loop: Loop) -> bool:
    regions = set(nested(loop.body))
    for count in (node.inputs[0] for node in loop.body.walk() if node.op == "Loop"):
        if count is not None and count.region in regions:
            origins = [symbol.origin[0] for symbol in dims.symbols(number(count)) if symbol.origin]
            if number(count) is None or any(x.region in regions and x.node is not None for x in origins):
                return True
    return False


def _flatten(node: Node, joined: dict[Value, int]) -> bool:
    loop, builder = Loop(node), op.current()
    if not loop.is_counted or node.attributes.get(PLAIN) or not has_room(node):
        return False
    writes = contains(node, {"ScatterND", "SequenceInsert"})
    if not writes and all(is_visible(x.type.shape) for inner in loop.body.walk() for x in inner.outputs):
        if not _has_a_ragged_loop(loop):
            return False
    checkpoint = builder.checkpoint()
    try:
        done, results = _attempt(loop, joined, writes)
    except (UnsuitableError, Raised, Refusal):
        return False
    finally:
        builder.region, builder.location = checkpoint.region, node.location
    if keeps_nothing(loop) and is_long(loop):
        builder.rewind(checkpoint)
        return split_into_chunks(loop)

    def trip_by_trip() -> list[Value]:
        copier, attributes = Copier(), {**node.attributes, PLAIN: True}
        copier.copy_all([Node("Loop", node.inputs, node.outputs, attributes, node.regions, node.location)])
        return [copier.read(output) for output in node.outputs]

    for output, value in zip(node.outputs, op.cond(done, lambda: results, trip_by_trip)):
        define(output, value)
    return True


def _attempt(loop: Loop, joined: dict[Value, int], writes: bool) -> tuple[Value, list[Value]]:
    assert loop.count is not None
    count = Tensor(loop.count)
    attempt = Attempt(count, at_any_width=writes)  # a trip that writes copies the whole array or list
    attempt.require(count > 0)
    attempt.settle()
    trips = _Trips(count, attempt, _Body(set(nested(loop.body)), readers(loop.body)), op.arange(count))
    trips.stacks[loop.trip] = op.arange(count)
    totals = [slot for slot in loop.carried if _term(slot) is not None]
    sinks = {slot: Sink(slot.initial, slot.parameter) for slot in loop.carried if slot not in totals}
    trips.body.sinks.update((slot.parameter, sink) for slot, sink in sinks.items())
    trips.run_with_totals(loop.body, totals)
    op.current().location = loop.node.location
    results = []
    for slot in loop.carried:
        if slot in totals:
            results.append(op.Gather(trips.stacks[slot.result], -1).value)
            continue
        sink = sinks[slot]
        expect(sink.latest is slot.result and not made_by(slot.initial, "Placeholder"))
        results.append(sink.appended(joined.get(slot.output)) if sink.pieces else sink.scattered(attempt))
    return attempt.finish(results + [trips.even(scan.result).value for scan in loop.scanned])


def _term(slot: Carried) -> Value | None:
    """`x`, if each trip does `total += x` or `total -= x`."""
    node, type_ = made_by(slot.result, "Add", "Sub"), slot.parameter.type
    if node is None or type_ != slot.result.type or type_.dtype == np.float16 or made_by(slot.initial, "Placeholder"):
        return None
    return term_of(node, slot.parameter)


@dataclass
class _Cell:
    """`array[indices]`, or that combined with a term. It is never computed."""

    array: Value
    indices: list[Value]
    step: Node | None = None
    term: Value | None = None


@dataclass
class _Body:
    regions: set[Region]
    uses: dict[Value, list[Node | Region]]
    sinks: dict[Value, Sink] = field(default_factory=dict)  # by each of their versions
    cells: dict[Value, _Cell] = field(default_factory=dict)
    skipped: set[Node] = field(default_factory=set)

    def skip_overflow_checks(self, step: Node, total: Value) -> bool:
        """Leave out the checks on `step`, which adds to `total`, and tell whether there are any."""
        pending = [x for value in (total, step.outputs[0]) for x in self.uses[value] if x is not step]
        guards = [x for x in pending if isinstance(x, Node) and x.op not in ("ScatterND", "Check")]
        found = False
        for guard in guards:
            if not guard.regions and guard.failure is None and only_guards(guard, self.uses):
                self._skip(guard)
                found = True
        return found

    def _skip(self, node: Node) -> None:
        self.skipped.add(node)
        for reader in (reader for output in node.outputs for reader in self.uses[output]):
            assert isinstance(reader, Node)
            self._skip(reader)


class _Trips(RaggedBatch):
    def __init__(self, count: Tensor, attempt: Attempt, body: _Body, trips: Tensor | None) -> None:
        super().__init__(count, attempt)
        self.body, self.trips = body, trips

    def knows(self, value: Value) -> bool:
        if value.region not in self.body.regions:
            return True
        return value in self.stacks or value in self.copies or value in self.ragged

    def even(self, value: Value) -> Tensor:
        expect(self.knows(value) and value not in self.ragged and isinstance(value.type, TensorType))
        return self.whole(value)

    def run_with_totals(self, region: Region, totals: list[Carried]) -> None:
        """Nodes that read a running total wait until its terms are known."""
        nodes, totals = [node for node in region.nodes if all(node is not x.result.node for x in totals)], list(totals)
        while nodes or totals:
            unknown = {value for slot in totals for value in (slot.parameter, slot.result)}
            waiting, barred = [], False
            for node in nodes:
                if not unknown.isdisjoint(reads(node)) or (barred and (node.regions or may_trap(node))):
                    waiting.append(node)
                    unknown.update(node.outputs)
                    barred = barred or contains(node, {"Check"})
                else:
                    self.run(node)
            ready = [slot for slot in totals if _term(slot) not in unknown]
            expect(ready or not (waiting or totals))
            for slot in ready:
                first = op.Unsqueeze(slot.initial, [0])
                running = op.CumSum(op.Concat([first, self._terms_of(slot, first)], 0))
                self.stacks[slot.parameter], self.stacks[slot.result] = running[:-1], running[1:]
            nodes, totals = waiting, [slot for slot in totals if slot not in ready]

    def _terms_of(self, slot: Carried, stack: Tensor) -> Tensor:
        term, step = _term(slot), slot.result.node
        assert term is not None and step is not None
        return signed(step, self._rows(term, stack.shape[1:]))

    def _rows(self, value: Value, shape: list[Tensor | int] | tuple[Tensor | int, ...]) -> Tensor:
        """The stack of `value`, broadcast to `shape` on each trip."""
        rows = op.Unsqueeze(self.even(value), range(1, 1 + len(shape) - value.type.rank))
        if shape:
            self.attempt.require_room(self.count, *shape)
            for have, want in zip(rows.shape[1:], shape):
                self.attempt.require(op.Or(op.equal(have, want), op.equal(have, 1)))
            self.attempt.settle()
        return op.Expand(rows, [1, *shape])

    def run(self, node: Node) -> None:
        op.current().location = node.location
        if node in self.body.skipped:
            return
        if node.op == "If":
            self._branch(node)
        elif node.op == "Loop":
            self._inner_loop(Loop(node))
        elif all(map(self.knows, operands(node))):
            expect(all(isinstance(x.type, TensorType) for x in (*operands(node), *node.outputs)))
            self.emit(node)
        else:
            self._update(node)

    def _update(self, node: Node) -> None:
        """A node that reads a sink, or a cell of one."""
        body, (x, *rest) = self.body, operands(node)
        if node.op == "Shape" and x in body.sinks:
            self.copies[node.outputs[0]] = op.rebuild(node, [body.sinks[x].initial])[0]
        elif node.op == "Gather" and (x in body.sinks or x in body.cells):
            cell = body.cells.get(x, _Cell(x, []))
            expect(cell.step is None and not node.attributes["axis"] and not rest[0].type.rank and self.knows(rest[0]))
            size = Tensor(body.sinks[cell.array].initial).size_of(len(cell.indices))
            self.attempt.require_inside(self.plain(rest[0]), size)
            body.cells[node.outputs[0]] = _Cell(cell.array, [*cell.indices, rest[0]])
        elif node.op in COMBINATIONS:
            old = x if x in body.cells else rest[-1]
            expect(old in body.cells and body.cells[old].step is None and term_of(node, old))
            cell = body.cells[old]
            body.cells[node.outputs[0]] = _Cell(cell.array, cell.indices, node, term_of(node, old))
            body.sinks[cell.array].exact |= body.skip_overflow_checks(node, old)
        else:
            expect(node.op in ("ScatterND", "SequenceInsert") and x in body.sinks and body.sinks[x].latest is x)
            sink = body.sinks[node.outputs[0]] = body.sinks[x]
            if node.op == "ScatterND":
                sink.updates.append(self._write(node, sink, *rest))
            else:
                expect(len(rest) == 1 and rest[0] in self.ragged)
                self.attempt.require(self.count > 0)
                self.attempt.settle()
                sink.pieces.append(self.ragged[rest[0]])
            sink.latest = node.outputs[0]

    def _write(self, node: Node, sink: Sink, place: Value, new: Value) -> Update:
        expect(place.type.rank == 1)
        kind, step, shape = node.attributes["reduction"], node, Tensor(sink.initial).shape
        places, depth = self.even(place), int(Tensor(place).size_of(0))
        if (cell := self.body.cells.get(new)) is not None:
            if cell.step is None or cell.term is None or kind != "none":
                raise UnsuitableError
            expect(cell.array is sink.latest and is_place(place, cell.indices))
            kind, step, new = COMBINATIONS[cell.step.op], cell.step, cell.term
        else:
            self.attempt.require_inside(places, op.shape_tensor(shape[:depth]))
        self.attempt.settle()
        return Update(kind, places, signed(step, self._rows(new, shape[depth:])), self, self.trips)

    def _part(self, rows: Tensor, region: Region, in_order: bool) -> _Trips:
        """The trips `rows`, for the nodes of `region`."""
        trips = op.Gather(self.trips, rows) if in_order and self.trips is not None else None
        part = _Trips(op.tensor(rows.size_of(0)), self.attempt, self.body, trips)
        part.copies = dict(self.copies)
        for value in values_read(region):
            if value in self.stacks:
                if value.type.rank and not in_order:
                    self.attempt.require_room(part.count, *self.stacks[value].shape[1:])
                    self.attempt.settle()
                part.stacks[value] = op.Gather(self.stacks[value], rows)
            elif value in self.ragged:
                part.ragged[value] = self.ragged[value].of_trips(rows, self.attempt)
        return part

    def _branch(self, node: Node) -> None:
        expect(not node.attributes)
        sinks, condition = self.body.sinks, self.even(operands(node)[0])
        before = {sink: sink.latest for sink in sinks.values()}
        stacks: dict[Value, Tensor] = {}
        passed: dict[Value, Sink] = {}
        for arm, taken in zip(node.regions, (condition, op.Not(condition))):
            rows = op.Gather(op.NonZero(taken), 0)
            part = self._part(rows, arm, in_order=True)
            for inner in arm.nodes:
                part.run(inner)
            for output, result in zip(node.outputs, arm.results):
                if result in sinks:
                    expect(sinks[result].latest is result and passed.setdefault(output, sinks[result]) is sinks[result])
                    continue
                expect(isinstance(output.type, TensorType) and is_visible(output.type.shape))
                if output not in stacks:
                    stacks[output] = op.full([self.count, *map(compute, Tensor(output).dims)], 0, output.type.dtype)
                expect(result.type.shape == output.type.shape and not made_by(result, "Placeholder"))
                stacks[output] = op.ScatterND(stacks[output], op.Unsqueeze(rows, [1]), part.even(result))
            for sink, latest in before.items():
                expect(sink.latest is latest or sink.latest in arm.results)
                sink.latest = latest
        expect(passed.keys().isdisjoint(stacks) and len(set(passed.values())) == len(passed))
        self.stacks.update(stacks)
        for output, sink in passed.items():
            sinks[output], sink.latest = sink, output

    def _inner_loop(self, loop: Loop) -> None:
        expect(loop.is_counted and not loop.scanned and not loop.node.attributes.get(PLAIN))
        assert loop.count is not None
        body, segments = self.body, span(self, op.tensor(0), self.even(loop.count))
        part = self._part(segments.owners, loop.body, in_order=False)
        part.stacks[loop.trip] = segments.count_from(0)
        before = {sink: sink.latest for sink in body.sinks.values()}
        passed = {slot: body.sinks[slot.initial] for slot in loop.carried if slot.initial in body.sinks}
        for slot, sink in passed.items():
            expect(sink.latest is slot.initial)
            body.sinks[slot.parameter], sink.latest = sink, slot.parameter
        totals = {}
        for slot in (slot for slot in loop.carried if slot not in passed):
            if _term(slot) is None or slot.result.node is None:
                raise UnsuitableError
            body.skipped.add(slot.result.node)
            totals[slot] = body.skip_overflow_checks(slot.result.node, slot.parameter)
        for inner in loop.body.nodes:
            part.run(inner)
        expect(all(sink.latest is latest for sink, latest in before.items() if sink not in passed.values()))
        for slot, sink in passed.items():
            expect(sink.latest is slot.result)
            body.sinks[slot.output], sink.latest = sink, slot.output
        for slot, exact in totals.items():
            start = self.even(slot.initial)
            terms = part._terms_of(slot, start)
            if exact:
                require_small_sum(start, terms, self.attempt)
            self.stacks[slot.output] = combine(start, op.Unsqueeze(segments.owners, [1]), terms, "add", self.attempt)
