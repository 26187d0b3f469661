"""A loop's body for many trips at once. A branch takes some of the trips, and an inner loop repeats each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, TensorType, Value, dims
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import contains, is_small, made_by, nested, operands, readers, reads, values_read
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, is_visible
from py2onnx.passes.loops.flat.attempt import Attempt, expect
from py2onnx.passes.loops.flat.ragged import Ragged, may_trap, span
from py2onnx.passes.loops.flat.rounds import in_rounds
from py2onnx.passes.loops.flat.searching import KEYS_OF_A_SEARCH, first_positions, search_nodes
from py2onnx.passes.loops.flat.segments import Segments, combine
from py2onnx.passes.loops.flat.sinks import Sink, require_small_sum, signed, term_of
from py2onnx.passes.loops.flat.writes import Body, Writer


def _term(slot: Carried) -> Value | None:
    """`x`, if each trip does `total += x` or `total -= x`."""
    node, type_ = made_by(slot.result, "Add", "Sub"), slot.parameter.type
    if node is None or type_ != slot.result.type or type_.dtype == np.float16 or made_by(slot.initial, "Placeholder"):
        return None
    return term_of(node, slot.parameter)


class Trips(Writer):
    @classmethod
    def through(
        cls, loop: Loop, numbers: Tensor, state: Mapping[Carried, Value], attempt: Attempt, guessing: int = 0
    ) -> Trips:
        """Run the trips `numbers` from `state`. Each carried value must be a running total or a sink.

        `guessing` is how many levels of the nest may read a sink as `state` has it.
        """
        count, body = op.tensor(numbers.size_of(0)), Body(set(nested(loop.body)), readers(loop.body), guessing > 0)
        for inner in (Loop(x) for x in loop.body.walk() if x.op == "Loop" and guessing > 1):
            body.unwritten.update(slot.parameter for slot in inner.carried if slot.initial in loop.body.parameters)
        trips = cls(count, attempt, body, op.arange(count))
        trips.stacks[loop.trip] = numbers
        totals = {slot: state[slot] for slot in loop.carried if _term(slot) is not None}
        sinks = {x: Sink(state[x], x.parameter, x.parameter) for x in loop.carried if x not in totals}
        body.sinks.update((slot.parameter, sink) for slot, sink in sinks.items())
        trips._run_with_totals(loop.body, totals)
        op.current().location = loop.node.location
        for slot, sink in sinks.items():
            trips.commit(slot.result)
            expect(sink.latest is slot.result)
        return trips

    @classmethod
    def of(cls, region: Region, given: Mapping[Value, Tensor], attempt: Attempt, guessing: bool = False) -> Trips:
        """Ready to run the nodes of `region`, with no sinks, for each row of the stacks that are `given`."""
        count = op.tensor(next(iter(given.values())).size_of(0))
        trips = cls(count, attempt, Body(set(nested(region)), readers(region), guessing), op.arange(count))
        for value, stack in given.items():
            trips.stacks[value] = stack
        return trips

    def _run_with_totals(self, region: Region, totals: Mapping[Carried, Value]) -> None:
        """Nodes that read a running total wait until its terms are known."""
        nodes, open_ = [node for node in region.nodes if all(node is not x.result.node for x in totals)], list(totals)
        while nodes or open_:
            unknown = {value for slot in open_ for value in (slot.parameter, slot.result)}
            waiting, barred = [], False
            for node in nodes:
                if not unknown.isdisjoint(reads(node)) or (barred and (node.regions or may_trap(node))):
                    waiting.append(node)
                    unknown.update(node.outputs)
                    barred = barred or contains(node, {"Check"})
                else:
                    self.run(node)
            ready = [slot for slot in open_ if _term(slot) not in unknown]
            expect(ready or not (waiting or open_))
            for slot in ready:
                first = op.Unsqueeze(totals[slot], [0])
                running = op.CumSum(op.Concat([first, self._terms_of(slot, first)], 0))
                self.stacks[slot.parameter], self.stacks[slot.result] = running[:-1], running[1:]
            nodes, open_ = waiting, [slot for slot in open_ if slot not in ready]

    def _terms_of(self, slot: Carried, stack: Tensor) -> Tensor:
        term, step = _term(slot), slot.result.node
        assert term is not None and step is not None
        return signed(step, self.rows(term, stack.shape[1:]))

    def run(self, node: Node) -> None:
        op.current().location = node.location
        if node in self.body.skipped:
            return
        if node.op == "If":
            self._branch(node)
        elif node.op == "Loop":
            self._inner_loop(Loop(node))
        elif node.op == "Placeholder":
            if is_small(node.outputs[0]):
                self.copies[node.outputs[0]] = self._zeros(node.outputs[0]).value
        elif all(map(self.knows, operands(node))):
            expect(all(isinstance(x.type, TensorType) for x in (*operands(node), *node.outputs)))
            # A wrong guess must not reach a node that could fail with no test in front of it.
            if self.body.guessing and node.failure is None and op.may_raise(node) is ValueError:
                expect(self._is_tested(node))
            if not self._search(node):
                self.emit(node)
        else:
            self.update(node)

    def _search(self, node: Node) -> bool:
        """Take a search of a list that no trip changes, if `node` begins one."""
        rest = [] if self.body.guessing else search_nodes(node, self.body.uses)
        key, keys = sorted(operands(node), key=lambda x: x.type.rank) if rest else (None, None)
        if key is None or keys is None or not self.varies(key) or self.varies(keys) or keys in self.ragged:
            return False
        size = self.size(keys, 0)
        self.attempt.require(size // KEYS_OF_A_SEARCH <= self.count)
        self.attempt.settle()
        places = op.Min(first_positions(self.plain(keys), self.stacks[key])[size:], size)
        self.body.skipped.update(rest)
        for answer in (x for x in rest if x.op != "Concat"):
            self.stacks[answer.outputs[0]] = places if answer.op == "ArgMax" else places < size
        return True

    def _is_tested(self, node: Node) -> bool:
        """Whether its sizes are constants, or widths that the attempt compares."""
        is_ragged = not self.ragged.keys().isdisjoint(node.inputs) or not is_visible(node.outputs[0].type.shape)
        values = [*operands(node), *node.outputs]
        return all(x.type.rank <= 1 if is_ragged else is_small(x) for x in values)

    def _zeros(self, like: Value, *leading: Tensor) -> Tensor:
        return op.full([*leading, *map(compute, Tensor(like).dims)], 0, like.type.dtype)

    def part(self, rows: Tensor, region: Region, repeated: bool = False) -> Trips:
        """The trips `rows`, for the nodes of `region`."""
        part = Trips(op.tensor(rows.size_of(0)), self.attempt, self.body, op.Gather(self.trips, rows))
        part.copies, part.repeated = dict(self.copies), self.repeated or repeated
        part.steps = op.arange(part.count) if repeated else op.Gather(self.steps, rows)
        for value in values_read(region):
            if value in self.stacks:
                if value.type.rank and repeated:
                    self.attempt.require_room(part.count, *self.stacks[value].shape[1:])
                    self.attempt.settle()
                part.stacks[value] = op.Gather(self.stacks[value], rows)
            elif value in self.ragged:
                part.ragged[value] = self.ragged[value].of_trips(rows, self.attempt, readers(region)[value])
        return part

    def enter(self, node: Node, arm: Region) -> tuple[Tensor, Trips]:
        """The rows that take one arm of an `If`, and those trips."""
        condition = self.even(operands(node)[0])
        rows = op.Gather(op.NonZero(condition if arm is node.regions[0] else op.Not(condition)), 0)
        part = self.part(rows, arm)
        part._protect_sizes(arm)
        return rows, part

    def _protect_sizes(self, region: Region) -> None:
        """A size such as `n - 1` may make sense only if some trip gets to `region`."""
        outside = {size for x in values_read(region) if x.region not in self.body.regions for size in x.type.shape}
        outside.update(size for sink in self.body.sinks.values() for size in sink.first.type.shape)
        sizes = {size for node in region.walk() for x in node.outputs for size in x.type.shape} - outside
        if any(not isinstance(size, int) and not dims.as_atom(size) and is_visible([size]) for size in sizes):
            self.attempt.require(self.count > 0)
            self.attempt.settle()

    def _branch(self, node: Node) -> None:
        expect(not node.attributes)
        if self.keeps_the_extreme(node):
            return
        sinks = self.body.sinks
        before = {sink: sink.latest for sink in sinks.values()}
        stacks: dict[Value | None, Tensor] = {}
        passed: dict[Value, Sink] = {}
        for arm in node.regions:
            rows, part = self.enter(node, arm)
            for inner in arm.nodes:
                part.run(inner)
            for output, result in zip(node.outputs, arm.results):
                part.commit(result)
                if result in sinks:
                    expect(sinks[result].latest is result and passed.setdefault(output, sinks[result]) is sinks[result])
                    continue
                expect(isinstance(output.type, TensorType) and is_visible(output.type.shape))
                if output not in stacks:
                    self.room_for_all(output)
                    stacks[output] = self._zeros(output, self.count)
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
        expect(loop.is_counted and not loop.node.attributes.get(PLAIN))
        assert loop.count is not None
        for slot in loop.carried:
            self.commit(slot.initial)
        body, segments = self.body, span(self, op.tensor(0), self.even(loop.count))
        passed = {slot: body.sinks[slot.initial] for slot in loop.carried if slot.initial in body.sinks}
        if all(slot in passed or _term(slot) for slot in loop.carried):
            stacks = self._end_to_end(loop, segments, passed)
        else:
            stacks = self._in_step(loop, segments)
        for scan, stack in zip(loop.scanned, stacks):
            self.ragged[scan.output] = Ragged(stack, 0, segments)

    def _end_to_end(self, loop: Loop, segments: Segments, passed: Mapping[Carried, Sink]) -> list[Tensor]:
        """Every trip of every run of an inner loop that only adds."""
        body, part = self.body, self.part(segments.owners, loop.body, repeated=True)
        expect(not self.repeated or body.unwritten.isdisjoint(loop.body.parameters))
        part.stacks[loop.trip] = segments.count_from(0)
        before = {sink: sink.latest for sink in body.sinks.values()}
        for slot, sink in passed.items():
            expect(sink.latest is slot.initial)
            body.sinks[slot.parameter], sink.latest = sink, slot.parameter
        totals = {}
        for slot in (slot for slot in loop.carried if slot not in passed):
            assert slot.result.node is not None
            body.skipped.add(slot.result.node)
            totals[slot] = body.skip_overflow_checks(slot.result.node, slot.parameter)
        part._protect_sizes(loop.body)
        for inner in loop.body.nodes:
            part.run(inner)
        for slot, sink in passed.items():
            part.commit(slot.result)
            expect(sink.latest is slot.result)
            body.sinks[slot.output], sink.latest = sink, slot.output
        expect(all(sink.latest is latest for sink, latest in before.items() if sink not in passed.values()))
        for slot, exact in totals.items():
            start = self.even(slot.initial)
            terms = part._terms_of(slot, start)
            if exact:
                require_small_sum(start, terms, self.attempt)
            self.stacks[slot.output] = combine(start, op.Unsqueeze(segments.owners, [1]), terms, "add", self.attempt)
        return [part.even(scan.result) for scan in loop.scanned]

    def _in_step(self, loop: Loop, segments: Segments) -> list[Tensor]:
        """An inner loop with any other state: the first trips of all its runs, then the second trips, and so on."""
        expect(all(is_visible(slot.parameter.type.shape) for slot in loop.carried))
        expect(all(slot.initial.type.shape == slot.parameter.type.shape for slot in loop.carried))

        def step(attempt: Attempt, runs: Tensor, trip: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
            outer = Trips(self.count, attempt, Body(self.body.regions, self.body.uses, self.body.guessing), self.trips)
            outer.stacks, outer.copies, outer.ragged = self.stacks, self.copies, self.ragged
            part = outer.part(runs, loop.body)
            part.stacks[loop.trip] = op.Expand(trip, [part.count])
            part.stacks.update((slot.parameter, stack) for slot, stack in zip(loop.carried, state))
            for node in loop.body.nodes:
                part.run(node)
            return [part.even(slot.result) for slot in loop.slots]

        first = [self.even(slot.initial) for slot in loop.carried]
        last, stacks = in_rounds(self.attempt, segments, first, [scan.result for scan in loop.scanned], step)
        self.stacks.update((slot.output, stack) for slot, stack in zip(loop.carried, last))
        return stacks
