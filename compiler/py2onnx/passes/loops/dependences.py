"""A loop over rows, columns or slices, triangular ones too, runs all trips at once where its subscripts allow.

Each part that a trip reads is one of these, or the loop is left alone:

- no earlier trip wrote it, so it comes from the array as the loop found it;
- every trip adds to it or takes a maximum with it, and nothing else reads it, so it is a reduction;
- no later trip writes it, or it is a scalar that each trip replaces. Then the loop is a recurrence: see `relaxation`.
"""

from __future__ import annotations

from functools import reduce
from math import prod
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Size, Value
from py2onnx.ir.loops import ENTERED, PLAIN, Loop
from py2onnx.ir.queries import made_by, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, is_visible
from py2onnx.passes.loops.accesses import Accesses
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.parts import Sweep, sized, supply
from py2onnx.passes.loops.premises import Unsuitable, are_nonnegative, insist
from py2onnx.passes.loops.relaxation import MOST_ROUNDS_IN_FULL, Relaxation
from py2onnx.passes.loops.speculation import speculate
from py2onnx.passes.loops.subscripts import Part, Write
from py2onnx.passes.loops.traversal import dependents, has_room, one_trip

_BLOCK = "block"  # an attribute of the Loop over one block of a triangular recurrence
_FEWEST_TRIPS = 4  # that pay for the tests
_FEWEST_TO_RELAX = 8
_EXTREMES = {"Max": op.ReduceMax, "Min": op.ReduceMin}
_ELEMENTS_PER_NODE = 512  # that masks and stacks can pass over in the time of one node
_MOST_ELEMENTS = 1 << 23  # of a value for all trips


def run_trips_at_once(node: Node) -> bool:
    """Loop(x[t, t:] = f(y[:, t], z[t:])) -> x = Where(triangle, f(y, z), x)"""
    if node.attributes.get(PLAIN) or not has_room(node) or any(inner.regions for inner in node.regions[0].nodes):
        return False
    loop, checkpoint = Loop(node), op.current().checkpoint()
    try:
        plan = _Plan(loop)
        if plan.relaxation.is_triangular and not node.attributes.get(_BLOCK) and not loop.scanned:
            op.current().rewind(checkpoint)
            _split_into_blocks(loop, plan.trips.count)
            return True
        speculate(node, plan.is_possible(), plan.run, may_fail=bool(plan.code.requirements or plan.relaxation.cells))
    except (Unsuitable, Raised, Refusal):
        return False
    return True


def _split_into_blocks(loop: Loop, count: Size) -> None:
    """What earlier blocks have settled is then multiplied once, and not in every round."""
    trips, size = compute(count), MOST_ROUNDS_IN_FULL

    def block(number: Tensor, *state: Tensor) -> Any:
        first = number * size

        def trip(offset: Tensor, *carried: Tensor) -> Any:
            return None, one_trip(loop, first + offset, carried), []

        after, _ = op.loop(op.Min(trips - first, size), None, state, trip)
        op.current().region.nodes[-1].attributes[_BLOCK] = True
        return None, after, []

    results, _ = op.loop(op.Div(op.Max(trips, 1) - 1, size) + 1, None, [slot.initial for slot in loop.carried], block)
    op.current().region.nodes[-1].attributes.update({ENTERED: True, PLAIN: True})
    for slot, result in zip(loop.carried, results):
        define(slot.output, result)


class _Plan:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.accesses = loop, Accesses(loop)
        self.code, self.trips, self.reads = self.accesses.code, self.accesses.trips, self.accesses.reads
        self.writes = [write for writes in self.accesses.writes.values() for write in writes]
        self.sweeps = {part: Sweep(self.trips, part) for part in (*self.reads, *(w.part for w in self.writes))}
        # An array then bounds the number of trips.
        insist(any(sweep.hull != part.box for part, sweep in self.sweeps.items()))
        self.code.region.results = [*(write.value for write in self.writes), *self.accesses.rows]
        self.terms: dict[Write, Value] = {}  # of the reductions
        self.masks: dict[Write, Value] = {}  # of the writes that are ragged
        self.relaxation = Relaxation(self.accesses)
        for part in list(self.reads):
            self._classify(part)
        for position, write in enumerate(self.writes):
            self._admit(write, self.writes[:position])
        stored = [self.terms.get(write, write.value) for write in self.writes]
        self.wanted = [*stored, *self.masks.values(), *self.accesses.rows]

    def _writes_to(self, array: Value) -> list[Write]:
        return [write for write in self.writes if write.part.array is array]

    def _classify(self, read: Part) -> None:
        met = [write for write in self._writes_to(read.array) if not self.trips.is_past(write.part.box, read.box)]
        if not met:
            return
        insist(len(met) == 1)
        if (term := self._term(met[0], read)) is not None:
            self.terms[met[0]] = term
        else:
            insist(len(self._writes_to(read.array)) == 1)
            self.relaxation.add(read, met[0])

    def _term(self, write: Write, read: Part) -> Value | None:
        """What `write` adds to `read`, if nothing else sees the running total."""
        node, total, uses = made_by(write.value, "Add", "Sub", *_EXTREMES), self.reads[read], readers(self.code.region)
        if (
            node is None
            or uses[total] != [node]
            or len(uses[write.value]) > 1
            or total.type.dtype in ("float16", "bool")
        ):
            return None
        if len(node.inputs) != 2 or (node.op in _EXTREMES and any(map(self.trips.is_ragged, read.box))):
            return None
        (first, second), spans = operands(node), list(zip(read.box, write.part.box))
        if self.sweeps[read].moving or read.order != write.part.order or (node.op == "Sub" and second is total):
            return None
        if any((a.start, a.is_point) != (b.start, b.is_point) for a, b in spans):
            return None
        for a, b in spans:
            self.trips.equate(a.stop, b.stop)
        with op.current().inside(self.code.region):
            return op.Neg(second).value if node.op == "Sub" else second if first is total else first

    def _admit(self, write: Write, earlier: list[Write]) -> None:
        """The writes are made one after the other, each for all trips. No cell may then get another last value."""
        trips, part, sweep = self.trips, write.part, self.sweeps[write.part]
        ragged = [position for position in range(len(part.order)) if trips.is_ragged(part.span(position))]
        insist(all(trips.is_past(part.box, other.part.box) for other in earlier if other.part.array is part.array))
        if write in self.terms:  # which starts from the array as the loop found it
            others = (other for other in self._writes_to(part.array) if other is not write)
            insist(all(trips.are_apart(sweep.hull, self.sweeps[other.part].hull) for other in others))
        else:
            insist(trips.is_past(part.box, part.box) if sweep.moving else not ragged)
        if ragged:
            with op.current().inside(self.code.region):
                lanes = (
                    op.Unsqueeze(self.accesses.lanes.covered_by(part.span(k)), range(1, len(part.order) - k))
                    for k in ragged
                )
                self.masks[write] = reduce(op.And, lanes).value

    def is_possible(self) -> Tensor:
        code, count = self.code, self.trips.count
        moving = [value for part, value in self.reads.items() if self.sweeps[part].moving]
        varying = dependents(code.region, [self.loop.trip, *moving, *self.relaxation.lagging])
        nodes = code.nodes_for([*self.wanted, *code.requirements], lambda x: x not in varying)
        values = [*moving, *self.wanted, *(x for node in nodes for x in node.outputs)]
        volumes = dict.fromkeys(prod(Tensor(x).dims) for x in values if x.type.rank)
        insist(is_visible(volumes))
        self.trips.require(count - (_FEWEST_TO_RELAX if self.relaxation.cells else _FEWEST_TRIPS))
        widest = op.Max(1, *map(compute, volumes))
        fits = op.And(compute(count) <= op.Div(_MOST_ELEMENTS, widest), widest <= self._widest_that_pays())
        return op.And(are_nonnegative(self.code.premises), fits)

    def _widest_that_pays(self) -> Tensor:
        """A trip costs its nodes, and a copy of each array that it writes to. Past that, the loop is faster."""
        slides = any(sweep.slides_by_elements for sweep in self.sweeps.values())
        limit = len(self.loop.body.nodes) * _ELEMENTS_PER_NODE // (8 if slides else 1)
        copied = [write.part.array for write in self.writes if self.sweeps[write.part].moving]
        return limit + op.Div(compute(sum(prod(self.accesses.initial(x).dims) for x in copied)), 8)

    def run(self) -> list[Tensor]:
        accesses, batch = self.accesses, Batch(compute(self.trips.count))
        batch.stacks[self.loop.trip] = sized(op.arange(batch.count), [self.trips.count])
        for part, value in self.reads.items():
            if value not in self.relaxation.lagging:
                supply(batch, self.sweeps[part], value, self.sweeps[part].read(accesses.initial(part.array)))
        settled = self.relaxation.solve(batch)
        self.code.run(batch, self.wanted)
        results = [
            reduce(lambda x, write: self._write(x, write, batch), writes, Tensor(slot.initial))
            for slot, writes in accesses.writes.items()
        ]
        return [op.And(settled, self.code.succeeded(batch)), *results, *map(batch.whole, accesses.rows)]

    def _write(self, x: Tensor, write: Write, batch: Batch) -> Tensor:
        sweep, rank = self.sweeps[write.part], len(write.part.order)
        mask = batch.aligned(self.masks[write], rank) if write in self.masks else None
        if write in self.terms:
            first = op.Unsqueeze(sweep.read(x), [0])
            terms = batch.whole(self.terms[write])
            terms = op.Unsqueeze(terms, range(1, 2 + rank - terms.ndim))
            if node := made_by(write.value, *_EXTREMES):
                extreme = _EXTREMES[node.op](terms, [0], 0)
                return sweep.write(x, Tensor(op.rebuild(node, [sweep.read(x).value, extreme.value])[0]))
            terms = terms if mask is None else op.Where(mask, terms, op.tensor(-0.0, x.dtype))
            if terms.dims[1:] != first.dims[1:]:
                terms = sized(op.Expand(terms, op.Shape(first)), [self.trips.count, *first.dims[1:]])
            return sweep.write(x, op.Gather(op.CumSum(op.Concat([first, terms], 0)), -1))  # in Python's order
        stack = batch.whole(write.value)
        if not sweep.moving:
            return sweep.write(x, op.Gather(stack, -1))
        return sweep.write(x, stack if mask is None else op.Where(mask, stack, sweep.read(x)))
