"""A loop over the cells of a row, with branches or with subscripts that only the data decide, runs all trips at once.

Every trip reads the tables as the loop found them. That is right unless a trip reads a cell that an earlier one has
changed, which is tested afterwards. So the row of a knapsack or of Floyd and Warshall's distances needs no loop.

The numbers that it carries, a cell that every trip writes, and one that is read a fixed number of trips after it was
written are left to `folds`. A loop around one that has been treated so is treated likewise, through the fast form.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from math import prod

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Dim, Node, Region, Size, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import contains, is_small, made_by
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, compute_shape, given_positive, is_visible, progression
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.chunking import is_long, keeps_nothing, split_into_chunks
from py2onnx.passes.loops.folds import Folds, State
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import Read, Straight, Table, are_identical, speculate, trip_count
from py2onnx.passes.loops.traversal import dependents, has_room, keeps_its_shape

_FEWEST_TRIPS = 4  # that pay for the tests
_FEWEST_TO_GUESS = 16
_WIDEST_TRIP = 64  # elements; an arm that is seldom taken may hold much work


def fold_at_once(node: Node) -> bool:
    """Loop(If(x[t] > best, best = x[t], at = t)) -> at = ArgMax(x), best = x[at]

    It goes before the passes that would take such a loop apart, and leaves them the loops that they do better.
    """
    return _at_once(node, only_folds=True)


def fill_at_once(node: Node) -> bool:
    """Loop(x[j] = If(c, f(x[j - w]), x[j])) -> x[js] = Where(cs, f(x[js - w]), x[js])"""
    return contains(node, {"ScatterND", "If"}) and _at_once(node, only_folds=False)


def _at_once(node: Node, only_folds: bool) -> bool:
    loop, builder = Loop(node), op.current()
    if node.attributes.get(PLAIN) or not loop.slots or not has_room(node):
        return False
    if any(inner.op == "Loop" and not inner.attributes.get(PLAIN) for inner in loop.body.walk()):
        return False
    checkpoint = builder.checkpoint()
    try:
        row = _Row(loop)
        insist(row.needs_folds or not only_folds)
        is_in_chunks = not row.lines and keeps_nothing(loop) and is_long(loop)
        may_fail = bool(row.code.requirements or row.doubtful) or row.folds.may_fail
        speculate(node, row.is_possible(), row.fill, may_fail)
    except (Unsuitable, Raised, Refusal):
        return False
    if is_in_chunks:
        builder.rewind(checkpoint)
        builder.location = node.location
        return split_into_chunks(loop)
    return True


@dataclass(frozen=True)
class _Line:
    """The cells that the trips write: `starts + steps * trip`, in an array of this `shape`."""

    starts: tuple[Size, ...]
    steps: tuple[int, ...]
    shape: tuple[Size, ...]

    def flat(self, place: tuple[Size, ...]) -> Tensor:
        return compute(sum(index * prod(self.shape[axis + 1 :]) for axis, index in enumerate(place)))

    def at(self, trips: Tensor) -> Tensor:
        return trips * self.flat(self.steps) + self.flat(self.starts)

    def lag(self, read: Read) -> Size | None:
        """How many trips earlier the cell of `read` is on the line, if that is the same for all trips."""
        gaps = [None if a is None else b - a for a, b in zip(read.place, read.table.place)]
        axis = [abs(step) for step in self.steps].index(1)
        if len(gaps) != len(self.steps) or (gap := gaps[axis]) is None or not is_visible([gap]):
            return None
        lag = gap * self.steps[axis]
        return lag if gaps == [lag * step for step in self.steps] else None


class _Row:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.count = loop, given_positive(trip_count(loop))
        insist(all(keeps_its_shape(slot) or is_small(slot.parameter) for slot in loop.carried))
        self.code = code = Straight(Region(loop.body))
        tables = {slot: Table(slot) for slot in loop.carried if _is_written(slot)}
        for slot, table in tables.items():
            code.follow(slot.parameter, table)
        code.add(loop.body.nodes)
        self.cells = {table: code.cell(slot.result, table) for slot, table in tables.items()}
        self.rows = [code.value(scan.result) for scan in loop.scanned]
        self.states = {
            slot: State(slot.parameter, code.value(slot.result)) for slot in loop.carried if slot not in tables
        }
        self.lines: dict[Table, _Line] = {}
        self.doubtful: list[Read] = []
        self.positions: dict[Read, Value] = {}
        for table in tables.values():
            self._admit(table)
        subscripts = [*self.positions.values(), *(read.reached.value for read in self.doubtful)]
        self.wanted = [*(self.cells[table] for table in self.lines), *self.rows, *subscripts]
        self.lagging: dict[Read, State] = {}
        self.folds = self._fold()
        states = [state.parameter for state in (*self.states.values(), *self.lagging.values())]
        insist(dependents(code.region, states).isdisjoint(self.positions.values()))
        self.varying = dependents(code.region, [loop.trip, *states, *code.region.parameters])

    @property
    def needs_folds(self) -> bool:
        has_branches = contains(self.loop.node, {"If"})
        return self.code.has_inner_loops or not self.folds.are_plain or bool(self.states and has_branches)

    def _admit(self, table: Table) -> None:
        code, shape = self.code, Tensor(table.slot.initial).dims
        found = [pair for size in table.place if (pair := progression(size, self.loop.trip))]
        insist(len(found) == len(table.place))
        for (start, step), length in zip(found, shape):
            last = start + step * (self.count - 1)
            code.premises += [start, last, length - 1 - start, length - 1 - last]
        starts, steps = zip(*found)
        line = _Line(starts, steps, shape)
        if any(line.steps):
            insist(any(abs(step) == 1 for step in line.steps))
            self.lines[table] = line
        with op.current().inside(code.region):
            if table not in self.lines:
                self.states[table.slot] = State(code.own_cell(table), self.cells[table])
            for read in [read for read in code.reads if read.table is table and read.place != table.place]:
                self.positions[read] = self._position(read).value
                if _is_off_the_line(read, line):
                    continue
                if table in self.lines:
                    self.doubtful.append(read)
                else:
                    meets = op.Equal(self.positions[read], line.flat(line.starts))
                    code.require(op.Not(op.ReduceMax(meets, keepdims=0)), read.reached)

    def _position(self, read: Read) -> Tensor:
        """Where `read` is in the flattened table."""
        x, code = Tensor(read.table.slot.initial), self.code
        lengths = [code.length(x, axis) for axis in range(x.ndim)]
        lengths = lengths if len(read.indices) == x.ndim else [compute(prod(x.dims))]
        first, *others = (code.position(*pair, read.reached) for pair in zip(read.indices, lengths))
        return reduce(lambda position, pair: position * pair[0] + pair[1], zip(lengths[1:], others), first)

    def _fold(self) -> Folds:
        """A read that looks as if it trailed the write is a state too. If no fold takes it, it must not be sure to."""
        lags = {
            read: lag for read in self.doubtful if (lag := self.lines[read.table].lag(read)) and _seems_positive(lag)
        }
        for read, lag in list(lags.items())[:1] if len({read.value for read in lags}) == 1 else ():
            trips = op.Where(compute(lag) > 0, compute(lag), op.Max(compute(self.count), 1))
            state = State(read.value, self.cells[read.table], trips)
            try:
                folds = Folds(self.code, [*self.states.values(), state], self.wanted)
            except Unsuitable:
                break
            self.lagging[read] = state
            return folds
        insist(not any(isinstance(lag, int) for lag in lags.values()))
        return Folds(self.code, list(self.states.values()), self.wanted)

    def is_possible(self) -> Tensor:
        fewest = _FEWEST_TO_GUESS if self.folds.guesses else _FEWEST_TRIPS if self.lines else 1
        self.code.premises.append(self.count - fewest)
        widest = None if self.code.has_inner_loops else _WIDEST_TRIP
        return self.code.can_run(compute(self.count), [*self.wanted, *self.folds.inputs], self.varying, widest)

    def fill(self) -> list[Tensor]:
        code, batch = self.code, Batch(compute(self.count))
        trips = batch.stacks[self.loop.trip] = op.arange(batch.count)
        flat = {table: op.Reshape(table.slot.initial, [-1]) for table in self.cells}
        for read in code.reads:  # a subscript may follow from an earlier read
            if read in self.positions:
                code.run(batch, [self.positions[read]])
                batch.stacks[read.value] = op.Gather(flat[read.table], batch.whole(self.positions[read]))
            elif read.table in self.lines:
                batch.stacks[read.value] = op.Gather(flat[read.table], self.lines[read.table].at(trips))
        values = {state: batch.stacks.pop(read.value) for read, state in self.lagging.items()}
        fixed = {table.slot: table for table in self.cells if table not in self.lines}
        for slot, state in self.states.items():
            place = fixed[slot].place if slot in fixed else ()
            values[state] = reduce(op.Gather, map(compute, place), Tensor(slot.initial))
        tests = [self.folds.solve(batch, values)]
        code.run(batch, self.wanted)
        tests += [code.succeeded(batch), *(self._was_fresh(read, batch) for read in self.doubtful)]
        results = {slot: values[state] for slot, state in self.states.items()}
        for slot, table in fixed.items():
            results[slot] = op.ScatterND(slot.initial, compute_shape(table.place), results[slot])
        for table, line in self.lines.items():
            written = op.ScatterElements(flat[table], line.at(trips), batch.whole(self.cells[table]), distinct=1)
            results[table.slot] = op.Reshape(written, Tensor(table.slot.initial).shape)
        return [reduce(op.And, tests), *(results[slot] for slot in self.loop.carried), *map(batch.whole, self.rows)]

    def _was_fresh(self, read: Read, batch: Batch) -> Tensor:
        """Whether no trip missed a change that had been made to a cell that it read."""
        line, position, seen = self.lines[read.table], batch.whole(self.positions[read]), batch.stacks[read.value]
        trips, reached = (batch.aligned(x, seen.ndim - 1) for x in (self.loop.trip, read.reached.value))
        writer = op.Max(op.Min(op.Div(position - line.flat(line.starts), line.flat(line.steps)), batch.count - 1), 0)
        was_written = op.And(
            op.Equal(line.at(writer), position), writer <= trips if read.follows_the_write else writer < trips
        )
        same = are_identical(seen, op.Gather(batch.whole(self.cells[read.table]), writer))
        return op.ReduceMin(op.Or(same, op.Not(op.And(was_written, reached))), keepdims=0)


def _is_written(slot: Carried) -> bool:
    """Whether a trip changes it by subscript."""
    pending = [slot.result]
    for value in pending:  # it grows as it is read
        if branch := made_by(value, "If"):
            pending += [arm.results[branch.outputs.index(value)] for arm in branch.regions]
    return any(made_by(value, "ScatterND") for value in pending)


def _is_off_the_line(read: Read, line: _Line) -> bool:
    """Whether it is sure to lie beside the cells that are written, along an axis that no trip moves on."""
    known = op.current().is_nonnegative
    return any(
        not step and index is not None and known(index) and (known(index - start - 1) or known(start - index - 1))
        for index, start, step in zip(read.place, line.starts, line.steps)
    )


def _seems_positive(lag: Size) -> bool:
    return all(factor > 0 for factor in lag.terms.values()) if isinstance(lag, Dim) else lag > 0
