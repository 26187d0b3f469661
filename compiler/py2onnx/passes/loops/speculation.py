"""A loop's body as straight code that cannot fail, so that its trips can run in any order.

Both arms of a branch run, subscripts are clamped, and each way to fail becomes a requirement. The caller keeps the
results only if all trips met the requirements. Otherwise it runs the loop as written, which fails where Python does.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, TensorType, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import conjuncts, made_by, needed_nodes, operands
from py2onnx.ops import Tensor, Trait
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, compute_shape, is_visible, may_wrap, number
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.premises import Unsuitable, are_nonnegative, insist
from py2onnx.passes.loops.traversal import copy_of

MOST_ELEMENTS = 1 << 25  # of a value for all trips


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
    is_flat: bool = False  # whether it has been reshaped to a vector


@dataclass(frozen=True)
class Read:
    """Elements of a table as the trip found it. `indices` is empty for the trip's own cell.

    A single index for a table of more axes counts through all of them.
    """

    table: Table
    place: tuple[Size | None, ...]
    indices: tuple[Tensor, ...]
    reached: Tensor
    value: Value
    follows_the_write: bool = False


@dataclass
class Straight:
    """The straight code, in a `region` that is no part of the graph. Its parameters are the values of `reads`."""

    region: Region
    home: Region = field(default_factory=lambda: op.current().region)
    reads: list[Read] = field(default_factory=list)
    requirements: list[Value] = field(default_factory=list)  # what each trip must meet
    premises: list[Size] = field(default_factory=list)  # what must not be negative for the code to run at all
    only: Container[Value] | None = None  # the values that matter, if not all do
    has_inner_loops: bool = False  # which have been speculated on, and of which only the fast forms are here
    _values: dict[Value, Value] = field(default_factory=dict)
    _elements: dict[Hashable, Value] = field(default_factory=dict)  # the values of `reads`, by their places
    _expected: set[Value] = field(default_factory=set)  # the conditions under which an inner loop has its fast form
    _required: dict[Value, list[set[Value]]] = field(default_factory=dict)  # under which conditions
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
        nodes = list(nodes)
        for node in Region(nodes=nodes).walk():
            if node.op == "If" and any(inner.attributes.get(PLAIN) for inner in node.regions[1].nodes):
                self._expected.add(operands(node)[0])
        with op.current().inside(self.region):
            for node in nodes:
                self._add(node, op.tensor(True))

    def require(self, ok: Tensor, reached: Tensor) -> None:
        conditions, earlier = conjuncts(reached.value), self._required.setdefault(ok.value, [])
        if any(each <= conditions for each in earlier):
            return
        earlier.append(conditions)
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
        if size is None or not op.current().is_nonnegative(size):
            index = index + op.Cast(index < 0, np.int64) * length
            clamped = op.Max(op.Min(index, length - 1), 0)
        elif op.current().is_nonnegative(limit - 1 - size):
            return index
        else:
            clamped = op.Min(index, length - 1)
        self.require(op.ReduceMin(op.Equal(clamped, index), keepdims=0), reached)
        return clamped

    def own_cell(self, table: Table) -> Value:
        """What the trip finds in the cell that it writes."""
        return self._found(_View(table), table.place, (), op.tensor(True))

    def run(self, batch: Batch, wanted: Iterable[Value]) -> None:
        """Emit, for the trips of `batch`, what it lacks of `wanted`."""
        for node in self.nodes_for(wanted, lambda x: x in batch.stacks or x in batch.copies):
            insist(all(x in batch.stacks or x in batch.copies or self.home.sees(x) for x in operands(node)))
            insist(batch.add(node))

    def nodes_for(self, wanted: Iterable[Value], is_given: Callable[[Value], bool]) -> list[Node]:
        lacking = Region(nodes=[node for node in self.region.nodes if not all(map(is_given, node.outputs))])
        return needed_nodes(lacking, wanted)

    def can_run(self, trips: Tensor, wanted: Iterable[Value], varying: set[Value], widest: int | None = None) -> Tensor:
        """Whether the premises hold, and the `varying` values fit in memory, with at most `widest` elements a trip."""
        nodes = needed_nodes(self.region, [*wanted, *self.requirements])
        volumes = dict.fromkeys([1, *(prod(Tensor(x).dims) for node in nodes for x in node.outputs if x in varying)])
        insist(is_visible(volumes))
        volume = op.Max(1, *map(compute, volumes))
        fits = op.And(trips <= op.Div(MOST_ELEMENTS, volume), widest is None or volume <= widest)
        return op.And(are_nonnegative(self.premises), fits)

    def succeeded(self, batch: Batch) -> Tensor:
        self.run(batch, self.requirements)
        met = reduce(op.And, (batch.aligned(x, 0) for x in self.requirements), op.tensor(True))
        return op.ReduceMin(met, keepdims=0)

    def _matters(self, value: Value) -> bool:
        return self.only is None or value in self.only

    def _add(self, node: Node, reached: Tensor) -> None:
        op.current().location = node.location
        inputs = operands(node)
        if self.only is not None and not any(map(self._matters, node.outputs)):
            return
        if node.op == "If":
            self._branch(node, reached)
        elif node.op == "Check":
            self.require(Tensor(self.value(inputs[0])), reached)
        elif node.op == "Gather" and inputs[0] in self._views:
            self._read(node, self._views[inputs[0]], reached)
        elif node.op == "Reshape" and inputs[0] in self._views:
            view = self._views[inputs[0]]
            insist(not view.prefix and inputs[1].sizes == (-1,))
            self._views[node.outputs[0]] = replace(view, is_flat=True)
        elif node.op == "ScatterND" and inputs[0] in self._views:
            self._write(node, self._views[inputs[0]])
        elif node.op == "Gather":
            x, index = (Tensor(self.value(x)) for x in inputs)
            self._values[node.outputs[0]] = self._gather(x, index, node.attributes["axis"], reached).value
        elif node.op == "ScatterND" and inputs[1].type.shape == (1,):
            x, place, new = (Tensor(self.value(x)) for x in inputs)
            place = op.Unsqueeze(self.position(op.Gather(place, 0), self.length(x, 0), reached), [0])
            insist(new.dims == x.dims[1:])
            self._values[node.outputs[0]] = op.ScatterND(x, place, new, node.attributes["reduction"]).value
        else:
            self._compute(node, reached)

    def _compute(self, node: Node, reached: Tensor) -> None:
        insist(not node.regions and not node.failure and not op.is_random(node))
        inputs = [x and self._steady(self.value(x)) for x in node.inputs]
        if is_integer_division(node):  # the processor traps on some divisors
            divisor = op.tensor(inputs[1])
            insist(not divisor.ndim)
            self.require(divisor > 0, reached)
            inputs[1] = op.Max(divisor, op.tensor(1, divisor.dtype)).value
        start = len(self.region.nodes)
        self._values.update(zip(node.outputs, op.rebuild(node, inputs)))
        for new in filter(op.may_raise, self.region.nodes[start:]):
            premises = _premises_of(new)
            insist(is_visible(premises, self.home))
            self.premises += premises

    def _steady(self, x: Value) -> Value:
        """An integer that no trip changes, such as `(i + k) - i`, without what seems to change it."""
        size = number(x)
        is_steady = x.region is self.region and size is not None and is_visible([size], self.home)
        return compute(size).value if is_steady and size is not None and not may_wrap(size) else x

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
        insist(not node.attributes["axis"] and index.type.dtype == np.int64)
        prefix = (*view.prefix, index)
        if output.type.rank > index.type.rank:  # a row must exist even if no element of it is read
            insist(not index.type.rank)
            self.position(Tensor(self.value(index)), self.length(Tensor(table.slot.initial), len(view.prefix)), reached)
            self._views[output] = replace(view, prefix=prefix)
            return
        place = (None,) if view.is_flat else tuple(map(number, prefix))
        if view.cell is not None and place == table.place:
            self._values[output] = view.cell
        else:
            self._values[output] = self._found(view, place, tuple(Tensor(self.value(x)) for x in prefix), reached)

    def _found(
        self, view: _View, place: tuple[Size | None, ...], indices: tuple[Tensor, ...], reached: Tensor
    ) -> Value:
        table = view.table
        key = table, (tuple(index.value for index in indices) if None in place else place)
        if key not in self._elements:
            type_ = TensorType(table.slot.initial.type.dtype, indices[-1].dims if indices else ())
            self._elements[key] = self.region.add_parameter(Value(type_))
        self.reads.append(Read(table, place, indices, reached, self._elements[key], view.cell is not None))
        return self._elements[key]

    def _write(self, node: Node, view: _View) -> None:
        (_, indices, update), table = operands(node), view.table
        insist(node.attributes["reduction"] == "none" and indices.type.rank == 1 and indices.sizes and not view.is_flat)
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
        if self._leads_to_a_fast_form(node):
            return self._expect(node, condition, reached)
        for arm, taken in zip(node.regions, (condition, op.Not(condition))):
            for inner in arm.nodes:
                self._add(inner, op.And(reached, taken))
        for output, a, b in zip(node.outputs, *(arm.results for arm in node.regions)):
            if not self._matters(output):
                continue
            first, second = self._views.get(a), self._views.get(b)
            if first is None or second is None:
                insist(a.type == b.type)
                self._values[output] = op.Where(condition, self.value(a), self.value(b)).value
                continue
            insist(replace(first, cell=None) == replace(second, cell=None))
            if first.cell is not second.cell:
                cells = (view.cell or self.own_cell(view.table) for view in (first, second))
                first = replace(first, cell=op.Where(condition, *cells).value)
            self._views[output] = first

    def _leads_to_a_fast_form(self, node: Node) -> bool:
        """Whether it is one of the two branches that `speculate` makes."""
        gives_up = (x for x, other in zip(node.outputs, node.regions[1].results) if other.const is not None)
        return not self._expected.isdisjoint([node.inputs[0], *gives_up])

    def _expect(self, node: Node, condition: Tensor, reached: Tensor) -> None:
        self.has_inner_loops = True
        self.require(condition, reached)
        for inner in node.regions[0].nodes:
            self._add(inner, reached)
        for output, result in zip(node.outputs, node.regions[0].results):
            if result in self._views:
                self._views[output] = self._views[result]
            else:
                self._values[output] = self.value(result)


def are_identical(a: Tensor, b: Tensor) -> Tensor:
    """Equal, and of one sign if they are zeros."""
    same = op.Equal(a, b)
    return op.And(same, op.Equal(op.Reciprocal(a), op.Reciprocal(b))) if a.dtype.kind == "f" else same


def is_integer_division(node: Node) -> bool:
    return node.op in ("Div", "Mod") and node.outputs[0].type.dtype.kind != "f"


def _premises_of(node: Node) -> list[Size]:
    """Sizes such that `node` cannot fail if none is negative."""
    inputs = operands(node)
    shapes, wanted = [Tensor(x).dims for x in inputs], []
    if node.op in ("ArgMax", "ArgMin"):
        return [shapes[0][node.attributes["axis"]] - 1]
    if node.op in ("Expand", "Reshape"):
        insist(inputs[1].sizes is not None)
        shapes[1] = inputs[1].sizes or ()
        wanted = list(shapes[1])
    if node.op == "Reshape":
        pairs = [(prod(shapes[0]), prod(wanted))]
    elif node.op == "MatMul" and max(map(len, shapes)) <= 2:
        pairs = [(shapes[0][-1], shapes[1][0])]
    else:
        insist(op.has(node, Trait.BROADCASTS) or node.op == "Expand")
        axes = range(-max(map(len, shapes)), 0)
        columns = [[shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1] for axis in axes]
        pairs = [pair for column in columns for pair in zip(column, column[1:])]
    return wanted + [gap for a, b in pairs for gap in (a - b, b - a)]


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

    # A variable that no trip has set yet has another shape than its type says.
    unset = {
        slot.output
        for slot in loop.carried
        if made_by(slot.initial, "Placeholder") or slot.initial.type.shape != slot.output.type.shape
    }
    insist(possible.const is None or possible.const)
    if may_fail:
        succeeded, *results = op.cond(possible, attempt, nothing)
        values = op.cond(succeeded, lambda: results, lambda: copy_of(node, {PLAIN: True}))
    else:
        values = op.cond(possible, lambda: attempt()[1:], lambda: copy_of(node, {PLAIN: True}))
    for output, value in zip(node.outputs, values):
        shape = output.type.shape
        is_lost = isinstance(value, Tensor) and value.dims != shape and is_visible(shape) and output not in unset
        define(output, op.Reshape(value, compute_shape(shape)) if is_lost else value)
