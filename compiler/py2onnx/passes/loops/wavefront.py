"""A nest of two loops that fills tables cell by cell runs one anti-diagonal per trip.

Cell `(t, u)` is the one that trip `u` of the inner loop writes on trip `t` of the outer. Every read of a table must lie
at a constant distance from it. A read of a cell that comes earlier is a dependence; any other finds the initial table.
With a slope such that each dependence has a smaller `slope * t + u`, the cells that share that number are independent.

The new loop has a lane for each `t`, and computes only what the dependences need. The rest is done for all cells at
once, before or after it, and so are the `folds` of what the nest notes of its cells, such as the best one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Region, Size, TensorType
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import made_by, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import move_axis
from py2onnx.ops.sizes import compute, is_visible, progression
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.folds import Folds, State
from py2onnx.passes.loops.lattices import batch_of
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import (
    Read,
    Straight,
    Table,
    are_identical,
    is_integer_division,
    speculate,
    trip_count,
)
from py2onnx.passes.loops.traversal import dependents, has_room

_FURTHEST = 8  # diagonals back
_MOST_LANES_PER_CELL = 128  # in a tall and narrow table, most lanes of a diagonal are idle


def fill_by_diagonals(node: Node) -> bool:
    """Loop(Loop(x[i, j] = f(x[i - 1, j], x[i, j - 1]))) -> Loop(diagonal = f(earlier diagonals))"""
    inner = [part for part in node.regions[0].nodes if part.op == "Loop"]
    if len(inner) != 1 or node.attributes.get(PLAIN) or not has_room(node):
        return False
    try:
        nest = _Nest(Loop(node), Loop(inner[0]))
        speculate(node, nest.is_possible(), nest.fill)
    except (Unsuitable, Raised, Refusal):
        return False
    return True


def _as_extreme(node: Node) -> Node | None:
    """`Min` for Python's `min` of two floats, which takes five nodes; or `Max`."""
    test = made_by(node.inputs[0], "Less", "Greater") if node.op == "Where" else None
    if test is None or set(test.inputs) != set(node.inputs[1:]) or node.outputs[0].type.dtype.kind != "f":
        return None
    name = "Min" if (test.op == "Less") == (test.inputs[0] is node.inputs[1]) else "Max"
    return Node(name, test.inputs, node.outputs, location=node.location)


@dataclass(frozen=True)
class _Axis:
    """The subscripts that one of the loops gives to an axis of a table."""

    axis: int
    start: Size
    step: int
    count: Size

    @property
    def lowest(self) -> Size:
        return self.start if self.step > 0 else self.start - self.count + 1

    def pick(self, x: Tensor, first: int, extra: int) -> Tensor:
        """The entries for `count + extra` trips from `first` on. Those outside the table are arbitrary."""
        indices = op.arange(compute(self.count + extra)) * self.step + compute(self.start + first * self.step)
        return op.Gather(x, op.Max(op.Min(indices, x.size_of(self.axis) - 1), 0), self.axis)

    def put(self, x: Tensor, part: Tensor) -> Tensor:
        if self.step < 0:
            part = op.Slice(part, [-1], [op.INT64_MIN], [self.axis], [-1])
        ahead = op.Slice(x, [0], [compute(self.lowest)], [self.axis])
        behind = op.Slice(x, [compute(self.lowest + self.count)], [op.INT64_MAX], [self.axis])
        return op.Reshape(op.Concat([ahead, part, behind], self.axis), x.shape)


class _Nest:
    def __init__(self, outer: Loop, inner: Loop) -> None:
        insist(outer.carried and len(outer.slots) == len(inner.slots) == len(outer.carried) == len(inner.carried))
        self.trips, self.counts = (outer.trip, inner.trip), (trip_count(outer), trip_count(inner))
        self.code = code = Straight(Region(inner.body))
        tables, borders, numbers = {}, {}, {}
        self.slots = outer.carried
        for slot in outer.carried:
            same = [each for each in inner.carried if each.output is slot.result]
            insist(same and isinstance(slot.initial.type, TensorType) and not made_by(slot.initial, "Placeholder"))
            if not slot.initial.type.rank:
                insist(same[0].initial is slot.parameter and len(readers(outer.body)[slot.parameter]) == 1)
                numbers[slot] = same[0]
                continue
            insist(slot.initial.type.rank == 2 and is_visible(slot.initial.type.shape))
            tables[table := Table(slot)] = same[0]
            if same[0].initial is not slot.parameter:  # the outer loop writes a cell of its own first
                borders[table] = Table(slot)
                code.follow(slot.parameter, borders[table])
        code.add(part for part in outer.body.nodes if part is not inner.node)
        insist(not code.reads)
        for table, slot in tables.items():
            code.follow(slot.parameter, table)
        code.add(inner.body.nodes)
        self.cells = {table: code.cell(slot.result, table) for table, slot in tables.items()}
        self.axes = {table: (self._axis(table, 0), self._axis(table, 1)) for table in tables}
        self.distances = {read: self._distance(read) for read in code.reads}
        self.dependences = {read: distance for read, distance in self.distances.items() if distance < (0, 0)}
        insist(any(not down for down, _ in self.dependences.values()))  # or else a row at a time is better
        self.slope = max(1, *(across // -down + 1 if down else 1 for down, across in self.dependences.values()))
        self.lags = {read: -self.slope * down - across for read, (down, across) in self.dependences.items()}
        insist(max(self.lags.values()) <= _FURTHEST)
        # The margins hold the cells that are read and never written.
        downs, acrosses = zip((0, 0), *self.dependences.values())
        self.top, self.left, self.right = -min(downs), -min(acrosses), max(acrosses)
        self.lanes = self.counts[0] + self.top
        self.diagonals = self.counts[1] + self.left + self.right + self.slope * (self.lanes - 1)
        self.borders = {t: (self._beside(t, edge), code.cell(tables[t].initial, edge)) for t, edge in borders.items()}
        self.starts = {table: Tensor(table.slot.initial) for table in tables}
        self._require_bounds()
        self.states = {slot: State(own.parameter, code.value(own.result)) for slot, own in numbers.items()}
        noted = [state.parameter for state in self.states.values()]
        insist(dependents(code.region, noted).isdisjoint(self.cells.values()))
        self.folds = Folds(code, list(self.states.values()), [])
        self.varying = dependents(code.region, [*self.trips, *noted, *code.region.parameters])

    def _axis(self, table: Table, level: int) -> _Axis:
        for axis, size in enumerate(table.place):
            if (line := progression(size, self.trips[level])) and abs(line[1]) == 1:
                return _Axis(axis, *line, self.counts[level])
        raise Unsuitable

    def _distance(self, read: Read) -> tuple[int, int]:
        place: tuple[Any, ...] = read.place
        insist(None not in place)
        down, across = ((place[a.axis] - read.table.place[a.axis]) * a.step for a in self.axes[read.table])
        if not isinstance(down, int) or not isinstance(across, int):
            raise Unsuitable
        return down, across

    def _beside(self, table: Table, border: Table) -> _Axis:
        """The column of the cell that precedes each row. All of them can be written first if no trip looks down."""
        outer, inner = self.axes[table]
        insist(border.place and border.place[outer.axis] == table.place[outer.axis])
        insist(all(down <= 0 for read, (down, _) in self.distances.items() if read.table is table))
        column = _Axis(inner.axis, border.place[inner.axis], 1, 1)
        insist(is_visible([column.start]))
        self.code.premises.append((inner.start - column.start) * inner.step - 1)
        self._assume_inside(table, column, 0)
        return column

    def _require_bounds(self) -> None:
        """No subscript may wrap around, for it would then be at another distance."""
        code = self.code
        code.premises += [count - 1 for count in self.counts]
        for table, axes in self.axes.items():
            for axis in axes:
                self._assume_inside(table, axis, 0)
        with op.current().inside(code.region):
            for read, distance in self.distances.items():
                for axis, offset in zip(self.axes[read.table], distance):
                    if read.reached.const is not None:
                        self._assume_inside(read.table, axis, offset)
                    elif offset:
                        index = read.indices[axis.axis]
                        length = code.length(Tensor(read.table.slot.initial), axis.axis)
                        code.require(op.And(index >= 0, index < length), read.reached)

    def _assume_inside(self, table: Table, axis: _Axis, offset: int) -> None:
        lowest, length = axis.lowest + offset * axis.step, Tensor(table.slot.initial).dims[axis.axis]
        self.code.premises += [lowest, length - lowest, length - axis.count, length - lowest - axis.count]

    def is_possible(self) -> Tensor:
        size = compute(self.lanes) * compute(self.diagonals)
        pays = size <= compute(self.counts[0] * self.counts[1] * _MOST_LANES_PER_CELL)
        wanted = [*self.cells.values(), *(cell for _, cell in self.borders.values()), *self.folds.inputs]
        return op.And(pays, self.code.can_run(size, wanted, self.varying))

    def fill(self) -> list[Tensor]:
        rows, columns = map(compute, self.counts)
        batch = batch_of(self.trips, self.counts)

        for table, (column, cell) in self.borders.items():
            self.code.run(batch, [cell])
            firsts = op.Reshape(batch.whole(cell), [rows, columns])[:, :1]
            self.starts[table] = self._written(table, firsts, column)

        def supply(read: Read, x: Tensor) -> None:
            cells = self._window(read.table, x, self.distances[read], (0, 0))
            batch.stacks[read.value] = op.Reshape(cells, [batch.count])

        for read in self.distances:
            if read not in self.dependences:
                supply(read, self.starts[read.table])
        swept, is_exact = self._sweep(batch)
        filled = {table: self._written(table, cells) for table, cells in swept.items()}
        for read in self.dependences:
            supply(read, filled[read.table])
        for table, cell in self.cells.items():
            if table not in filled:
                self.code.run(batch, [cell])
                filled[table] = self._written(table, op.Reshape(batch.whole(cell), [rows, columns]))
        values = {state: Tensor(slot.initial) for slot, state in self.states.items()}
        succeeded = op.And(self.folds.solve(batch, values), self.code.succeeded(batch))
        for table, cells in () if is_exact else swept.items():  # only one table meets the recurrence in every cell
            self.code.run(batch, [self.cells[table]])
            same = are_identical(op.Reshape(cells, [batch.count]), batch.whole(self.cells[table]))
            succeeded = op.And(succeeded, op.ReduceMin(same, keepdims=0))
        results = {table.slot: x for table, x in filled.items()} | {k: values[x] for k, x in self.states.items()}
        return [succeeded, *(results[slot] for slot in self.slots)]

    def _sweep(self, batch: Batch) -> tuple[dict[Table, Tensor], bool]:
        """The cells of the tables that later cells depend on, and whether they are right even for NaN and -0.0."""
        code, tables = self.code, list(dict.fromkeys(read.table for read in self.dependences))
        wanted = [self.cells[table] for table in tables]
        waiting = dependents(code.region, [read.value for read in self.dependences])
        core = code.nodes_for(wanted, lambda x: x not in waiting)
        # An idle lane has zeros for the values that were computed ahead.
        insist(not any(is_integer_division(node) and node.inputs[1] in self.varying for node in core))
        ahead = [x for x in dict.fromkeys(wanted + [x for node in core for x in operands(node)]) if x not in waiting]
        code.run(batch, ahead)
        shape = [compute(count) for count in self.counts]
        inputs = {
            x: self._skewed(op.Reshape(batch.stacks[x], [*shape, *map(compute, Tensor(x).dims)]))
            for x in ahead
            if x in batch.stacks
        }
        active = self._skewed(op.full(shape, True, bool))
        corner, extra = (-self.top, -self.left), (self.top, self.left + self.right)
        margins = [self._skewed(self._window(t, self.starts[t], corner, extra), framed=True) for t in tables]
        lanes = compute(self.lanes)
        shifts = {down: op.Max(op.arange(lanes) + down, 0) for down, _ in self.dependences.values() if down}
        # What is carried is each diagonal as it will be read, so that one shift serves all reads of a row.
        depths: dict[tuple[Table, int], int] = {}
        for read, (down, _) in self.dependences.items():
            depths[read.table, down] = max(depths.get((read.table, down), 0), self.lags[read])
        slots = [(table, down, lag + 1) for (table, down), depth in depths.items() for lag in range(depth)]

        def step(trip: Tensor, *carried: Tensor) -> tuple[None, list[Tensor], list[Tensor]]:
            wave, state = Batch(lanes), dict(zip(slots, carried))
            wave.copies.update(batch.copies)
            wave.stacks.update((x, op.Gather(skewed, trip)) for x, skewed in inputs.items())
            for read, (down, _) in self.dependences.items():
                wave.stacks[read.value] = state[read.table, down, self.lags[read]]
            for node in core:
                insist(wave.add(_as_extreme(node) or node))
            new = {
                table: op.Where(op.Gather(active, trip), wave.whole(self.cells[table]), op.Gather(margin, trip))
                for table, margin in zip(tables, margins)
            }
            for table, down in depths:
                state[table, down, 0] = op.GatherElements(new[table], shifts[down]) if down else new[table]
            return None, [state[table, down, lag - 1] for table, down, lag in slots], list(new.values())

        zeros = [op.full([lanes], 0, table.slot.initial.type.dtype) for table, _, _ in slots]
        _, stacks = op.loop(compute(self.diagonals), None, zeros, step)
        return dict(zip(tables, map(self._unskewed, stacks))), not any(map(_as_extreme, core))

    def _window(self, table: Table, x: Tensor, corner: tuple[int, int], extra: tuple[int, int]) -> Tensor:
        """The part of `x` from the cell `corner` on, with an axis for each loop."""
        for axis, first, more in zip(self.axes[table], corner, extra):
            x = axis.pick(x, first, more)
        return op.Transpose(x, [axis.axis for axis in self.axes[table]])

    def _written(self, table: Table, cells: Tensor, columns: _Axis | None = None) -> Tensor:
        outer, inner, x = self.axes[table][0], columns or self.axes[table][1], self.starts[table]
        return outer.put(x, inner.put(outer.pick(x, 0, 0), op.Transpose(cells, [outer.axis, inner.axis])))

    def _skewed(self, cells: Tensor, framed: bool = False) -> Tensor:
        """A row for each diagonal. Padded rows that are read with a shorter stride start ever further right."""
        top, left, right = (0, 0, 0) if framed else (self.top, self.left, self.right)
        rest, unpadded = cells.shape[2:], [0] * (cells.ndim - 2)
        padded = op.Pad(cells, [top, left, *unpadded, 0, compute(right + self.slope * self.lanes), *unpadded])
        flat = op.Reshape(padded, [compute(self.lanes * (self.diagonals + self.slope)), *rest])
        lanes, diagonals = compute(self.lanes), compute(self.diagonals)
        return move_axis(op.Reshape(flat[: lanes * diagonals], [lanes, diagonals, *rest]), 1, 0)

    def _unskewed(self, stack: Tensor) -> Tensor:
        lanes, diagonals = compute(self.lanes), compute(self.diagonals)
        flat = op.Pad(op.Reshape(stack.T, [lanes * diagonals]), [0, lanes * self.slope])
        framed = op.Reshape(flat, [lanes, diagonals + self.slope])
        cells = framed[self.top :, self.left : compute(self.left + self.counts[1])]
        return op.Reshape(cells, [compute(count) for count in self.counts])
