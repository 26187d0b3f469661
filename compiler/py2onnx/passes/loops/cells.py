"""A loop over the cells of a table, with branches or with subscripts that only the data decide, runs all trips at once.

Every trip reads the tables as the loop found them. That is right unless a trip reads a cell that an earlier one has
changed, which is tested afterwards. So the row of a knapsack, or a round of Floyd and Warshall's, needs no loop.

The numbers that it carries, a cell that every trip writes, and one that is read a fixed number of trips after it was
written are left to `folds`. A loop around one that has been treated so is treated likewise, through the fast form.
"""

from __future__ import annotations

from functools import reduce
from math import prod

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Dim, Node, Region, Size, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import conjuncts, contains, is_small, made_by
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, compute_shape
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.chunking import is_long, keeps_nothing, split_into_chunks
from py2onnx.passes.loops.folds import Folds, State
from py2onnx.passes.loops.lattices import Lattice, Nest, batch_of
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import Read, Straight, Table, are_identical, speculate
from py2onnx.passes.loops.traversal import dependents, has_room, keeps_its_shape

_FEWEST_TRIPS = 4  # that pay for the tests
_FEWEST_TO_GUESS = 16
_MOST_CELLS = 1 << 22  # of a nest; past that, its inner loops are taken one at a time
_WIDEST_TRIP = 64  # elements; an arm that is seldom taken may hold much work


def fold_at_once(node: Node) -> bool:
    """Loop(If(x[t] > best, best = x[t], at = t)) -> at = ArgMax(x), best = x[at]

    It goes before the passes that would take such a loop apart, and leaves them the loops that they do better.
    """
    return _at_once(node, only_folds=True)


def fill_at_once(node: Node) -> bool:
    """Loop(x[j] = If(c, f(x[j - w]), x[j])) -> x[js] = Where(cs, f(x[js - w]), x[js])"""
    return contains(node, {"ScatterND", "If"}) and _at_once(node, only_folds=False)


def fill_nests(node: Node, depth: int) -> bool:
    """Loop(Loop(If(c, x[i, j] = f(x[i, k], x[k, j])))) -> x = Where(cs, f(x[:, k, None], x[k]), x)

    The other passes reach two levels at most, and only without branches. Nor can they tell that a cell which `min`
    or `max` might have replaced is as it was.
    """
    return (depth > 2 or contains(node, {"If", "Where", "Min", "Max"})) and _at_once(
        node, only_folds=False, depth=depth
    )


def _at_once(node: Node, only_folds: bool, depth: int = 1) -> bool:
    loop, builder = Loop(node), op.current()
    if node.attributes.get(PLAIN) or not loop.slots or not has_room(node):
        return False
    if sum(inner.op == "Loop" and not inner.attributes.get(PLAIN) for inner in loop.body.walk()) != depth - 1:
        return False
    checkpoint = builder.checkpoint()
    try:
        cells = _Cells(Nest(loop, depth))
        insist((cells.needs_folds or not only_folds) and (cells.lattices or depth == 1))
        insist(depth != 2 or contains(node, {"If"}) or cells.doubtful)
        is_in_chunks = not cells.lattices and keeps_nothing(loop) and is_long(loop)
        may_fail = bool(cells.code.requirements or cells.doubtful) or cells.folds.may_fail
        speculate(node, cells.is_possible(), cells.fill, may_fail)
    except (Unsuitable, Raised, Refusal):
        return False
    if is_in_chunks:
        builder.rewind(checkpoint)
        builder.location = node.location
        return split_into_chunks(loop)
    return True


class _Cells:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.loop, inner = nest, nest.levels[0], nest.levels[-1]
        insist(all(keeps_its_shape(slot) or is_small(slot.parameter) for slot in self.loop.carried))
        self.code = code = Straight(Region(inner.body))
        tables = {slot: Table(slot) for slot, chain in nest.chains.items() if _is_written(chain[-1])}
        for slot, table in tables.items():
            for own in nest.chains[slot]:
                code.follow(own.parameter, table)
        code.add(nest.nodes)
        ends = {slot: chain[-1] for slot, chain in nest.chains.items()}
        self.cells = {table: code.cell(ends[slot].result, table) for slot, table in tables.items()}
        self.rows = [code.value(scan.result) for scan in inner.scanned]
        self.states = {slot: State(x.parameter, code.value(x.result)) for slot, x in ends.items() if slot not in tables}
        insist(inner is self.loop or not any(state.parameter.type.rank for state in self.states.values()))
        self.lattices: dict[Table, Lattice] = {}
        self.doubtful: list[Read] = []
        self.positions: dict[Read, Value] = {}
        for table in tables.values():
            self._admit(table)
        subscripts = [*self.positions.values(), *(read.reached.value for read in self.doubtful)]
        self.wanted = [*(self.cells[table] for table in self.lattices), *self.rows, *subscripts]
        self.lagging: dict[Read, State] = {}
        self.folds = self._fold()
        states = [state.parameter for state in (*self.states.values(), *self.lagging.values())]
        insist(dependents(code.region, states).isdisjoint(self.positions.values()))
        self.varying = dependents(code.region, [*nest.trips, *states, *code.region.parameters])

    @property
    def needs_folds(self) -> bool:
        has_branches = contains(self.loop.node, {"If"})
        return self.code.has_inner_loops or not self.folds.are_plain or bool(self.states and has_branches)

    def _admit(self, table: Table) -> None:
        code, lattice = self.code, Lattice.of(table.place, self.nest, Tensor(table.slot.initial).dims)
        code.premises += lattice.premises(self.nest.counts)
        if lattice.moves or len(self.nest.levels) > 1:
            insist(lattice.axes())
            self.lattices[table] = lattice
        with op.current().inside(code.region):
            if table not in self.lattices:
                self.states[table.slot] = State(code.own_cell(table), self.cells[table])
            for read in [read for read in code.reads if read.table is table and read.place != table.place]:
                self.positions[read] = self._position(read).value
                if lattice.misses(read) or any(_covers(earlier, read) for earlier in self.doubtful):
                    continue
                if table in self.lattices:
                    self.doubtful.append(read)
                else:
                    meets = op.Equal(self.positions[read], lattice.flat(lattice.starts))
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
        firsts = {
            read: next((x for x in self.lattices[read.table].lags(read) if x != 0), None) for read in self.doubtful
        }
        lags = {read: lag for read, lag in firsts.items() if lag is not None and _seems_positive(lag)}
        insist(len(self.nest.levels) == 1 or not lags)
        for read, lag in list(lags.items())[:1] if len({read.value for read in lags}) == 1 else ():
            trips = op.Where(compute(lag) > 0, compute(lag), op.Max(compute(self.nest.count), 1))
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
        *outer, last = self.nest.counts
        fewest = _FEWEST_TO_GUESS if self.folds.guesses else _FEWEST_TRIPS if self.lattices else 1
        self.code.premises += [count - 1 for count in self.nest.counts] if outer else [last - fewest]
        widest = None if self.code.has_inner_loops else _WIDEST_TRIP
        count = compute(self.nest.count)
        fits = self.code.can_run(count, [*self.wanted, *self.folds.inputs], self.varying, widest)
        return op.And(fits, count <= _MOST_CELLS) if outer else fits

    def fill(self) -> list[Tensor]:
        code, batch = self.code, batch_of(self.nest.trips, self.nest.counts)
        flat = {table: op.Reshape(table.slot.initial, [-1]) for table in self.cells}
        own = {table: x.at([batch.stacks[trip] for trip in self.nest.trips]) for table, x in self.lattices.items()}
        for read in code.reads:  # a subscript may follow from an earlier read
            if read in self.positions:
                code.run(batch, [self.positions[read]])
                if batch.varies(self.positions[read]) or read in self.lagging:
                    batch.stacks[read.value] = op.Gather(flat[read.table], batch.whole(self.positions[read]))
                else:
                    batch.copies[read.value] = op.Gather(flat[read.table], batch.aligned(self.positions[read], 0)).value
            elif read.table in own:
                batch.stacks[read.value] = op.Gather(flat[read.table], own[read.table])
        values = {state: batch.stacks.pop(read.value) for read, state in self.lagging.items()}
        fixed = {table.slot: table for table in self.cells if table not in own}
        for slot, state in self.states.items():
            place = fixed[slot].place if slot in fixed else ()
            values[state] = reduce(op.Gather, map(compute, place), Tensor(slot.initial))
        tests = [self.folds.solve(batch, values)]
        code.run(batch, self.wanted)
        tests.append(code.succeeded(batch))
        results = {slot: values[state] for slot, state in self.states.items()}
        for slot, table in fixed.items():
            results[slot] = op.ScatterND(slot.initial, compute_shape(table.place), results[slot])
        for table, places in own.items():
            written = op.ScatterElements(flat[table], places, batch.whole(self.cells[table]), distinct=1)
            results[table.slot] = op.Reshape(written, Tensor(table.slot.initial).shape)
        tests += [self._was_fresh(read, batch, own[read.table], results[read.table.slot]) for read in self.doubtful]
        return [reduce(op.And, tests), *(results[slot] for slot in self.loop.carried), *map(batch.whole, self.rows)]

    def _was_fresh(self, read: Read, batch: Batch, places: Tensor, filled: Tensor) -> Tensor:
        """Whether no trip missed a change that had been made to a cell that it read."""
        position, seen, trips = batch.whole(self.positions[read]), batch.whole(read.value), op.arange(batch.count)
        writers = op.ScatterElements(op.Expand(batch.count, [filled.size]), places, trips, distinct=1)
        is_earlier = op.LessOrEqual if read.follows_the_write else op.Less
        was_written = is_earlier(op.Gather(writers, position), op.Unsqueeze(trips, range(1, seen.ndim)))
        same = are_identical(seen, op.Gather(op.Reshape(filled, [-1]), position))
        counts = op.And(was_written, batch.aligned(read.reached.value, seen.ndim - 1))
        return op.ReduceMin(op.Or(same, op.Not(counts)), keepdims=0)


def _covers(earlier: Read, read: Read) -> bool:
    """Whether `read` is fresh wherever `earlier` is."""
    is_alike = (earlier.value, earlier.follows_the_write) == (read.value, read.follows_the_write)
    return is_alike and conjuncts(earlier.reached.value) <= conjuncts(read.reached.value)


def _is_written(slot: Carried) -> bool:
    """Whether a trip changes it by subscript."""
    pending = [slot.result]
    for value in pending:  # it grows as it is read
        if branch := made_by(value, "If"):
            pending += [arm.results[branch.outputs.index(value)] for arm in branch.regions]
    return any(made_by(value, "ScatterND") for value in pending)


def _seems_positive(lag: Size) -> bool:
    return all(factor > 0 for factor in lag.terms.values()) if isinstance(lag, Dim) else lag > 0
