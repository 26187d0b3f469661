"""A loop over the cells of a row, with branches or with subscripts that only the data decide, runs all trips at once.

Every trip reads the tables as the loop found them. That is right unless a trip reads a cell that an earlier one has
changed, which is tested afterwards. So the row of a knapsack or of Floyd and Warshall's distances needs no loop.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Region, Size, TensorType
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import is_small
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, given_positive, is_visible, progression
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.speculation import (
    Read,
    Straight,
    Table,
    Unsuitable,
    are_identical,
    insist,
    speculate,
    trip_count,
)
from py2onnx.passes.loops.traversal import dependents, has_room

_FEWEST_TRIPS = 4  # that pay for the tests


def fill_at_once(node: Node) -> bool:
    """Loop(x[j] = If(c, f(x[j - w]), x[j])) -> x[js] = Where(cs, f(x[js - w]), x[js])"""
    loop, inside = Loop(node), {inner.op for inner in node.regions[0].walk()}
    if node.attributes.get(PLAIN) or "Loop" in inside or not has_room(node):
        return False
    if not loop.slots or ("ScatterND" if loop.carried else "If") not in inside:
        return False
    try:
        row = _Row(loop)
        speculate(node, row.is_possible(), row.fill)
    except (Unsuitable, Raised, Refusal):
        return False
    return True


@dataclass(frozen=True)
class _Line:
    """The cells that the trips write: `starts + steps * trip`."""

    starts: tuple[Size, ...]
    steps: tuple[int, ...]

    @property
    def axis(self) -> int:
        """One that tells the trips apart."""
        return [abs(step) for step in self.steps].index(1)

    def at(self, trips: Tensor) -> list[Tensor]:
        return [
            compute(start) + trips * step if step else compute(start) for start, step in zip(self.starts, self.steps)
        ]


class _Row:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.count = loop, given_positive(trip_count(loop))
        self.code = code = Straight(Region(loop.body))
        tables = [Table(slot) for slot in loop.carried]
        for table in tables:
            type_ = table.slot.initial.type
            insist(isinstance(type_, TensorType) and type_.rank and is_visible(type_.shape))
            code.follow(table.slot.parameter, table)
        code.add(loop.body.nodes)
        self.cells = {table: code.cell(table.slot.result, table) for table in tables}
        self.lines = {table: self._line(table) for table in tables}
        self.rows = [code.value(scan.result) for scan in loop.scanned]
        self.doubtful = list(filter(self._may_depend, code.reads))
        self.indices = {}
        with op.current().inside(code.region):
            for read in (read for read in code.reads if read.indices):
                lengths = [code.length(Tensor(read.table.slot.initial), axis) for axis in range(len(read.indices))]
                self.indices[read] = [code.position(*pair, read.reached).value for pair in zip(read.indices, lengths)]
        self.varying = dependents(code.region, [loop.trip, *code.region.parameters])
        self.wanted = [*self.cells.values(), *self.rows, *(x for indices in self.indices.values() for x in indices)]
        # An arm that is seldom taken may hold much work.
        nodes = code.nodes_for([*self.wanted, *code.requirements], lambda x: x not in self.varying)
        insist(all(is_small(x) for node in nodes for x in node.outputs))

    def _line(self, table: Table) -> _Line:
        found = [line for size in table.place if (line := progression(size, self.loop.trip))]
        insist(len(found) == len(table.place) and any(abs(step) == 1 for _, step in found))
        for (start, step), length in zip(found, Tensor(table.slot.initial).dims):
            last = start + step * (self.count - 1)
            self.code.premises += [start, last, length - 1 - start, length - 1 - last]
        return _Line(*zip(*found))

    def _may_depend(self, read: Read) -> bool:
        """Whether an earlier trip might write what `read` finds. If one is sure to, the loop is a recurrence."""
        line, own = self.lines[read.table], read.table.place
        if read.place == own:
            return False
        gaps = [None if a is None else a - b for a, b in zip(read.place, own)]
        gap = gaps[line.axis]
        if isinstance(gap, int) and (ahead := gap * line.steps[line.axis]) < 0:
            insist(gaps != [step * ahead for step in line.steps])
        return True

    def is_possible(self) -> Tensor:
        self.code.premises.append(self.count - _FEWEST_TRIPS)
        return self.code.can_run(compute(self.count), self.wanted, self.varying)

    def fill(self) -> list[Tensor]:
        code, batch = self.code, Batch(compute(self.count))
        trips = batch.stacks[self.loop.trip] = op.arange(batch.count)

        def flat(table: Table, indices: list[Tensor]) -> tuple[Tensor, Tensor]:
            x, position = Tensor(table.slot.initial), indices[0]
            for size, index in zip(x.dims[1:], indices[1:]):
                position = position * compute(size) + index
            return op.Reshape(x, [x.size]), position

        places = {}
        for read in code.reads:  # a subscript may follow from an earlier read
            code.run(batch, self.indices.get(read, ()))
            places[read] = list(map(batch.whole, self.indices.get(read, ()))) or self.lines[read.table].at(trips)
            batch.stacks[read.value] = op.Gather(*flat(read.table, places[read]))
        code.run(batch, [*self.wanted, *(read.reached.value for read in self.doubtful)])
        tests = [code.succeeded(batch), *(self._was_fresh(read, places[read], batch) for read in self.doubtful)]
        filled = []
        for table, cell in self.cells.items():
            written = op.ScatterElements(*flat(table, self.lines[table].at(trips)), batch.whole(cell), distinct=1)
            filled.append(op.Reshape(written, Tensor(table.slot.initial).shape))
        return [reduce(op.And, tests), *filled, *map(batch.whole, self.rows)]

    def _was_fresh(self, read: Read, place: list[Tensor], batch: Batch) -> Tensor:
        """Whether no trip read a cell that an earlier one had changed."""
        line, trips = self.lines[read.table], batch.stacks[self.loop.trip]
        writer = (place[line.axis] - compute(line.starts[line.axis])) * line.steps[line.axis]
        writer = op.Max(op.Min(writer, batch.count - 1), 0)
        was_written = reduce(op.And, map(op.Equal, line.at(writer), place), writer < trips)
        old, new = batch.stacks[read.value], op.Gather(batch.whole(self.cells[read.table]), writer)
        same = are_identical(old, new)
        return op.ReduceMin(op.Or(same, op.Not(op.And(was_written, batch.whole(read.reached.value)))), keepdims=0)
