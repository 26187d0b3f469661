"""A loop's body for all trips at once. A branch takes some of the trips, and an inner loop repeats each."""

from __future__ import annotations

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
from py2onnx.passes.loops.flat.ragged import may_trap, span
from py2onnx.passes.loops.flat.segments import combine
from py2onnx.passes.loops.flat.sinks import Sink, require_small_sum, signed, term_of
from py2onnx.passes.loops.flat.writes import Body, Writer
from py2onnx.passes.loops.joining import joined_lists
from py2onnx.passes.loops.traversal import has_room, rewrite
from py2onnx.passes.simplify import Copier

_WRITES = frozenset({"ScatterND", "SequenceInsert"})
_ITEM = 16  # elements that can be copied in the time that a list takes to pass on one item


def flatten_loops(graph: Graph) -> bool:
    """Loop(f(x[a[t] : b[t]])) -> f(the slices, end to end); Loop(y[i[t]] += w[t]) -> ScatterND(y, i, w, add)"""
    return rewrite(graph, "Loop", partial(_flatten, joined=joined_lists(graph)))


def flatten_nests(graph: Graph) -> bool:
    """The same for a loop around one whose count comes from the data, before the inner one is rewritten alone."""
    return rewrite(graph, "Loop", lambda node: _has_a_ragged_loop(Loop(node)) and _flatten(node, {}))


def flatten_writes(graph: Graph) -> bool:
    """The same for an innermost loop that writes, before vectorising makes its failures change places."""
    joined = joined_lists(graph)

    def rule(node: Node) -> bool:
        inside = {inner.op for inner in node.regions[0].walk()}
        return "Loop" not in inside and not _WRITES.isdisjoint(inside) and _flatten(node, joined)

    return rewrite(graph, "Loop", rule)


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
    is_even = all(is_visible(x.type.shape) for inner in loop.body.walk() for x in inner.outputs)
    if is_even and not contains(node, _WRITES) and not _has_a_ragged_loop(loop):
        return False
    checkpoint = builder.checkpoint()
    try:
        done, results = _attempt(loop, joined)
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


def _attempt(loop: Loop, joined: dict[Value, int]) -> tuple[Value, list[Value]]:
    assert loop.count is not None
    count = Tensor(loop.count)
    expect(not any(made_by(slot.initial, "Placeholder") for slot in loop.carried))
    copied = [Tensor(x.initial).size if isinstance(x.initial.type, TensorType) else count * _ITEM for x in loop.carried]
    regions = set(nested(loop.body))
    given = [x for x in dict.fromkeys(reads(loop.node)) if x.region not in regions and isinstance(x.type, TensorType)]
    attempt = Attempt(count, op.tensor(sum(copied)), op.tensor(sum(Tensor(x).size for x in given if x.type.rank)))
    attempt.require(count > 0)
    attempt.settle()
    trips = _Trips(count, attempt, Body(regions, readers(loop.body)), op.arange(count))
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
        expect(sink.latest is slot.result)
        results.append(sink.appended(joined.get(slot.output)) if sink.pieces else sink.scattered(attempt))
    return attempt.finish(results + [trips.even(scan.result).value for scan in loop.scanned])


def _term(slot: Carried) -> Value | None:
    """`x`, if each trip does `total += x` or `total -= x`."""
    node, type_ = made_by(slot.result, "Add", "Sub"), slot.parameter.type
    if node is None or type_ != slot.result.type or type_.dtype == np.float16 or made_by(slot.initial, "Placeholder"):
        return None
    return term_of(node, slot.parameter)


def _has_plain_sizes(value: Value) -> bool:
    """Whether its sizes hold outside its branch too: `n - 1` may rest on the condition."""
    return all(isinstance(size, int) or dims.as_atom(size) or not is_visible([size]) for size in value.type.shape)


class _Trips(Writer):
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
        return signed(step, self.rows(term, stack.shape[1:]))

    def run(self, node: Node) -> None:
        op.current().location = node.location
        if node in self.body.skipped or node.op == "Placeholder":
            return
        if node.op == "If":
            self._branch(node)
        elif node.op == "Loop":
            self._inner_loop(Loop(node))
        elif all(map(self.knows, operands(node))):
            expect(all(isinstance(x.type, TensorType) for x in (*operands(node), *node.outputs)))
            self.emit(node)
        else:
            self.update(node)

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
        stacks: dict[Value | None, Tensor] = {}
        passed: dict[Value, Sink] = {}
        for arm, taken in zip(node.regions, (condition, op.Not(condition))):
            rows = op.Gather(op.NonZero(taken), 0)
            part = self._part(rows, arm, in_order=True)
            if not all(_has_plain_sizes(x) for inner in arm.walk() for x in inner.outputs):
                self.attempt.require(part.count > 0)
                self.attempt.settle()
            for inner in arm.nodes:
                part.run(inner)
            for output, result in zip(node.outputs, arm.results):
                if result in sinks:
                    expect(sinks[result].latest is result and passed.setdefault(output, sinks[result]) is sinks[result])
                    continue
                expect(isinstance(output.type, TensorType) and is_visible(output.type.shape))
                if output not in stacks:
                    self.room_for_all(output)
                    stacks[output] = op.full([self.count, *map(compute, Tensor(output).dims)], 0, output.type.dtype)
                if not made_by(result, "Placeholder"):
                    expect(result.type.shape == output.type.shape)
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
        self.attempt.require(part.count > 0)
        self.attempt.settle()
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
