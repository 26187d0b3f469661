"""A loop's body as straight code that cannot fail, so that its trips can run in any order.

Both arms of a branch run, subscripts are clamped, and each way to fail becomes a requirement. The caller keeps the
results only if all trips met the requirements. Otherwise it runs the loop as written, which fails where Python does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, TensorType, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import needed_nodes, operands
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, compute_shape, is_visible, may_wrap, number
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.simplify import Copier

MOST_ELEMENTS = 1 << 25  # of a value for all trips


class Unsuitable(Exception):
    """The loop is left as it is."""


def insist(condition: object) -> None:
    if not condition:
        raise Unsuitable


@dataclass(eq=False)
class Table:
    """A carried array, of which a trip writes only the cell at `place`."""

    slot: Carried
    place: tuple[Size, ...] = ()


@dataclass(frozen=True)
class _View:
    """`table[prefix]`, at a time when the trip has written `cell`."""

    table: Table
    cell: Value | None = None
    prefix: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Read:
    """One element of a table as the trip found it. `indices` is empty for the trip's own cell."""

    table: Table
    place: tuple[Size | None, ...]
    indices: tuple[Tensor, ...]
    reached: Tensor
    value: Value


@dataclass
class Straight:
    """The straight code, in a `region` that is no part of the graph. Its parameters are the values of `reads`."""

    region: Region
    home: Region = field(default_factory=lambda: op.current().region)
    reads: list[Read] = field(default_factory=list)
    requirements: list[Value] = field(default_factory=list)  # what each trip must meet
    premises: list[Size] = field(default_factory=list)  # what must not be negative for the code to run at all
    _values: dict[Value, Value] = field(default_factory=dict)
    _views: dict[Value, _View] = field(default_factory=dict)
    _rows: dict[Value, tuple[Tensor, Tensor]] = field(default_factory=dict)  # the array and index of each

    def follow(self, parameter: Value, table: Table) -> None:
        self._views[parameter] = _View(table)

    def cell(self, result: Value, table: Table) -> Value:
        """What the trip leaves in its cell of `table`, which it passes on as `result`."""
        view = self._views.get(result)
        if view is None or view.table is not table or view.prefix or view.cell is None:
            raise Unsuitable
        return view.cell

    def value(self, old: Value) -> Value:
        insist(old not in self._views and isinstance(old.type, TensorType))
        return self._values.get(old, old)

    def define(self, old: Value, new: Value) -> None:
        self._values[old] = new

    def add(self, nodes: Iterable[Node]) -> None:
        with op.current().inside(self.region):
            for node in nodes:
                self._add(node, op.tensor(True))

    def require(self, ok: Tensor, reached: Tensor) -> None:
        met = op.Or(ok, op.Not(reached))
        if met.const is None or not met.const:
            self.requirements.append(met.value)

    def length(self, x: Tensor, axis: int) -> Tensor:
        """The size of an axis that is indexed, and so must not be empty."""
        insist(is_visible([x.dims[axis]], self.home))
        self.premises.append(x.dims[axis] - 1)
        return compute(x.dims[axis])

    def position(self, index: Tensor, length: Tensor, reached: Tensor) -> Tensor:
        """A subscript counted from the front, and valid on every trip."""
        index = op.Cast(index, np.int64)
        size, limit = number(index.value), op.as_size(length)
        if size is not None and all(map(op.current().is_nonnegative, (size, limit - 1 - size))):
            return index
        index = index + op.Cast(index < 0, np.int64) * length
        clamped = op.Max(op.Min(index, length - 1), 0)
        inside = op.Equal(clamped, index)
        self.require(op.ReduceMin(inside, keepdims=0) if inside.ndim else inside, reached)
        return clamped

    def run(self, batch: Batch, wanted: Iterable[Value]) -> None:
        """Emit, for the trips of `batch`, what it lacks of `wanted`."""
        for node in self.nodes_for(wanted, lambda x: x in batch.stacks or x in batch.copies):
            insist(all(x in batch.stacks or x in batch.copies or self.home.sees(x) for x in operands(node)))
            insist(batch.add(node))

    def nodes_for(self, wanted: Iterable[Value], is_given: Callable[[Value], bool]) -> list[Node]:
        lacking = Region(nodes=[node for node in self.region.nodes if not all(map(is_given, node.outputs))])
        return needed_nodes(lacking, wanted)

    def can_run(self, trips: Tensor, wanted: Iterable[Value], varying: set[Value]) -> Tensor:
        """Whether the premises hold, and the `varying` values fit in memory."""
        nodes = needed_nodes(self.region, [*wanted, *self.requirements])
        volumes = dict.fromkeys([1, *(prod(Tensor(x).dims) for node in nodes for x in node.outputs if x in varying)])
        insist(is_visible(volumes) and not any(map(may_wrap, self.premises)))
        fits = op.Max(1, *map(compute, volumes)) <= op.Div(MOST_ELEMENTS, op.Max(trips, 1))
        return reduce(op.And, (compute(size) >= 0 for size in dict.fromkeys(self.premises)), fits)

    def succeeded(self, batch: Batch) -> Tensor:
        self.run(batch, self.requirements)
        return reduce(op.And, (op.ReduceMin(batch.whole(x), keepdims=0) for x in self.requirements), op.tensor(True))

    def _add(self, node: Node, reached: Tensor) -> None:
        op.current().location = node.location
        inputs = operands(node)
        if node.op == "If":
            self._branch(node, reached)
        elif node.op == "Check":
            self.require(Tensor(self.value(inputs[0])), reached)
        elif node.op == "Gather" and inputs[0] in self._views:
            self._read(node, self._views[inputs[0]], reached)
        elif node.op == "ScatterND" and inputs[0] in self._views:
            self._write(node, self._views[inputs[0]])
        elif node.op == "Gather":
            x, index = (Tensor(self.value(x)) for x in inputs)
            self._values[node.outputs[0]] = self._gather(x, index, node.attributes["axis"], reached).value
        else:
            self._compute(node, reached)

    def _compute(self, node: Node, reached: Tensor) -> None:
        insist(not node.regions and not node.failure and not op.is_random(node))
        inputs = [x and self.value(x) for x in node.inputs]
        if is_integer_division(node):  # the processor traps on some divisors
            divisor = op.tensor(inputs[1])
            insist(not divisor.ndim)
            self.require(divisor > 0, reached)
            inputs[1] = op.Max(divisor, op.tensor(1, divisor.dtype)).value
        start = len(self.region.nodes)
        self._values.update(zip(node.outputs, op.rebuild(node, inputs)))
        for new in filter(op.may_raise, self.region.nodes[start:]):
            for a, b in _sizes_that_meet(new):
                insist(is_visible([a, b], self.home))
                self.premises += [a - b, b - a]

    def _gather(self, x: Tensor, index: Tensor, axis: int, reached: Tensor) -> Tensor:
        length = self.length(x, axis)
        index = self.position(index, length, reached)
        if axis or index.ndim:
            return op.Gather(x, index, axis)
        if x.value in self._rows:  # x[i][j] is one subscript, so that no trip needs a copy of the row
            whole, row = self._rows[x.value]
            x = op.Reshape(whole, compute_shape([whole.dims[0] * whole.dims[1], *whole.dims[2:]]))
            index = row * length + index
        picked = op.Gather(x, index)
        if picked.ndim and picked.const is None and is_visible(x.dims, self.home):
            self._rows[picked.value] = x, index
        return picked

    def _read(self, node: Node, view: _View, reached: Tensor) -> None:
        index, [output], table = operands(node)[1], node.outputs, view.table
        insist(not node.attributes["axis"] and index.type == TensorType(np.dtype(np.int64), ()))
        prefix = (*view.prefix, index)
        if output.type.rank:  # a row must exist even if no element of it is read
            self.position(Tensor(self.value(index)), self.length(Tensor(table.slot.initial), len(view.prefix)), reached)
            self._views[output] = replace(view, prefix=prefix)
            return
        place = tuple(map(number, prefix))
        if view.cell is not None and place == table.place:
            self._values[output] = view.cell
            return
        gaps = [a - b for a, b in zip(place, table.place) if a is not None]
        insist(view.cell is None or any(isinstance(gap, int) and gap for gap in gaps))
        self._values[output] = self._found(table, place, tuple(Tensor(self.value(x)) for x in prefix), reached)

    def _found(
        self, table: Table, place: tuple[Size | None, ...], indices: tuple[Tensor, ...], reached: Tensor
    ) -> Value:
        value = self.region.add_parameter(Value(TensorType(table.slot.initial.type.dtype, ())))
        self.reads.append(Read(table, place, indices, reached, value))
        return value

    def _write(self, node: Node, view: _View) -> None:
        (_, indices, update), table = operands(node), view.table
        insist(node.attributes["reduction"] == "none" and indices.type.rank == 1 and indices.sizes)
        place: tuple[Any, ...] = (*map(number, view.prefix), *(indices.sizes or ()))
        insist(None not in place)
        if row := self._views.get(update):
            insist(row.table is table and tuple(map(number, row.prefix)) == place == table.place[: len(place)])
            cell = row.cell
        else:
            insist(not update.type.rank and table.place in ((), place))
            table.place, cell = place, self.value(update)
        self._views[node.outputs[0]] = replace(view, cell=cell)

    def _branch(self, node: Node, reached: Tensor) -> None:
        condition = Tensor(self.value(operands(node)[0]))
        insist(not node.attributes and not condition.ndim)
        for arm, taken in zip(node.regions, (condition, op.Not(condition))):
            for inner in arm.nodes:
                self._add(inner, op.And(reached, taken))
        for output, a, b in zip(node.outputs, *(arm.results for arm in node.regions)):
            first, second = self._views.get(a), self._views.get(b)
            if first is None or second is None:
                insist(a.type == b.type)
                self._values[output] = op.Where(condition, self.value(a), self.value(b)).value
                continue
            insist(first.table is second.table and first.prefix == second.prefix)
            if first.cell is not second.cell:
                cells = (
                    view.cell or self._found(view.table, view.table.place, (), reached) for view in (first, second)
                )
                first = replace(first, cell=op.Where(condition, *cells).value)
            self._views[output] = first


def are_identical(a: Tensor, b: Tensor) -> Tensor:
    """Equal, and of one sign if they are zeros."""
    same = op.Equal(a, b)
    return op.And(same, op.Equal(op.Reciprocal(a), op.Reciprocal(b))) if a.dtype.kind == "f" else same


def is_integer_division(node: Node) -> bool:
    return node.op in ("Div", "Mod") and node.outputs[0].type.dtype.kind != "f"


def _sizes_that_meet(node: Node) -> list[tuple[Size, Size]]:
    """Pairs of sizes such that `node` cannot fail if each is equal."""
    shapes = [Tensor(x).dims for x in operands(node)]
    if node.op == "MatMul" and max(map(len, shapes)) <= 2:
        return [(shapes[0][-1], shapes[1][0])]
    insist(op.has(node, Trait.BROADCASTS))
    axes = range(-max(map(len, shapes)), 0)
    columns = [[shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1] for axis in axes]
    return [pair for column in columns for pair in zip(column, column[1:])]


def trip_count(loop: Loop) -> Size:
    """The number of trips, if it is positive, in terms that the current region knows."""
    count = number(loop.count)
    if count is None or not loop.is_counted or not is_visible([count]) or may_wrap(count):
        raise Unsuitable
    return count


def speculate(node: Node, possible: Tensor, attempt: Callable[[], Sequence[Tensor]], may_fail: bool = True) -> None:
    """Replace a `Loop` by `attempt`, which gives whether it succeeded, then the outputs. The loop is the fallback."""
    loop = Loop(node)

    def nothing() -> list[Any]:
        rows = [op.full([0] * scan.output.type.rank, 0, scan.output.type.dtype) for scan in loop.scanned]
        return [False, *(slot.initial for slot in loop.carried), *rows]

    def as_written() -> list[Value]:
        copier = Copier()
        copier.copy_all([replace(node, attributes={**node.attributes, PLAIN: True})])
        return [copier.read(output) for output in node.outputs]

    insist(possible.const is None or possible.const)
    if may_fail:
        succeeded, *results = op.cond(possible, attempt, nothing)
        values = op.cond(succeeded, lambda: results, as_written)
    else:
        values = op.cond(possible, lambda: attempt()[1:], as_written)
    for output, value in zip(node.outputs, values):
        shape = output.type.shape
        is_lost = value.value.type.shape != shape and is_visible(shape)
        define(output, op.Reshape(value, compute_shape(shape)) if is_lost else value)
