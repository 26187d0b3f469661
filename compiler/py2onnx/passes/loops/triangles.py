"""A factorisation that goes row by row is turned, so that it goes column by column.

    for i in range(n):                 for j in range(n):
        for j in range(i):                 finish(j)
            step(i, j)          ->         for i in range(j + 1, n):
        finish(i)                              step(i, j)

Along a row each step needs the one before, while the steps down a column are independent, and can run at once. Every
cell gets the same operations in the same order, provided that trip `i` writes only row `i`, and that `step(i, j)` reads
no other rows than those up to `j`, which are finished by then. A "row" may lie along any axis.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Dim, Node, Region, Size, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import contains, operands, readers
from py2onnx.ops import Tensor, bounds
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import given_positive, number
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.traversal import dependents, keeps_its_shape, may_not_end
from py2onnx.passes.loops.versions import follow
from py2onnx.passes.simplify import Copier


def turn_triangle(node: Node) -> bool:
    """Loop(i, Loop(j < i, step), finish) -> Loop(j, finish, Loop(i > j, step))"""
    try:
        nest = _legal_nest(Loop(node))
        finals = nest.by_columns()
    except Unsuitable:
        return False
    for slot, final in zip(nest.outer.carried, finals):
        define(slot.output, final)
    return True


def _legal_nest(outer: Loop) -> _Nest:
    for has_diagonal in (False, True):  # whether the inner loop goes on to `j == i`
        with suppress(Unsuitable):
            nest = _Nest(outer, has_diagonal)
            uses = [nest.uses_of(slot) for slot in outer.carried]
            # Otherwise the rows are independent, or each is a sum, and other passes do better.
            if any(use.reads_other_rows for use in uses) and any(use.moves_along_its_row for use in uses):
                return nest
    raise Unsuitable


def _number(value: Value | None) -> Size:
    if (size := number(value)) is None:
        raise Unsuitable
    return size


class _Nest:
    def __init__(self, outer: Loop, has_diagonal: bool) -> None:
        self.outer, self.has_diagonal, body = outer, has_diagonal, outer.body
        insist(outer.is_counted and not outer.scanned and not outer.node.attributes.get(PLAIN))
        insist(all(keeps_its_shape(slot) and slot.initial.type.rank for slot in outer.carried))
        stateful = dependents(body, body.parameters[1:])
        first = next((node for node in body.nodes if not stateful.isdisjoint(node.outputs)), None)
        if first is None or first.op != "Loop":
            raise Unsuitable
        self.inner, place = Loop(first), body.nodes.index(first)
        self.setting, self.finish = body.nodes[:place], body.nodes[place + 1 :]
        self.row, self.step = _number(self.inner.count) - has_diagonal, _number(self.inner.trip)
        first_row = self.row - _number(outer.trip)
        if not isinstance(first_row, int) or first_row not in (0, 1):
            raise Unsuitable
        self.first_row = first_row
        insist(self.inner.is_counted and not self.inner.scanned and not may_not_end(body.nodes))
        uses = readers(body)
        insist(
            all(slot.initial in body.parameters[1:] and uses[slot.initial] == [first] for slot in self.inner.carried)
        )
        insist(not op.is_random(outer.node))

    def uses_of(self, table: Carried) -> _Uses:
        for axis in range(table.initial.type.rank):
            with suppress(Unsuitable):
                return _Uses(self, table, axis)
        raise Unsuitable

    def by_columns(self) -> list[Tensor]:
        tables = [Tensor(slot.initial) for slot in self.outer.carried]
        for j in range(self.first_row):  # the rows that the loop leaves out count as finished
            tables = self._down_the_column(op.tensor(j), op.tensor(0), tables)
        return op.loop(self.outer.count, None, tables, self._column)[0]

    def _column(self, trip: Tensor, *tables: Tensor) -> Any:
        copier, j = self._at_trip(trip, tables), trip + self.first_row
        if self.has_diagonal:
            self._after_step(copier, j)
        for slot in self.inner.carried:
            copier.bind(slot.output, copier.read(slot.initial))
        copier.copy_all(self.finish)
        finished = [Tensor(copier.read(slot.result)) for slot in self.outer.carried]
        return None, self._down_the_column(j, trip + 1, finished), []

    def _down_the_column(self, j: Tensor, first_trip: Tensor, tables: list[Tensor]) -> list[Tensor]:
        def below(offset: Tensor, *state: Tensor) -> Any:
            return None, self._after_step(self._at_trip(first_trip + offset, state), j), []

        op.current().location = self.inner.node.location
        after = op.loop(op.tensor(self.outer.count) - first_trip, None, tables, below)[0]
        # The steps change their order, so a check in one might fail ahead of another line's.
        lines = {str(node.location) for node in self.outer.body.walk() if node.op == "Check"}
        insist(len(lines) < 2 or not contains(op.current().region.nodes[-1], {"Check"}))
        return after

    def _at_trip(self, trip: Tensor, tables: Sequence[Tensor]) -> Copier:
        copier = Copier()
        for old, new in zip(self.outer.body.parameters, (trip, *tables)):
            copier.bind(old, new.value)
        copier.copy_all(self.setting)
        return copier

    def _after_step(self, copier: Copier, j: Tensor) -> list[Value]:
        """The tables, which `copier` then has too."""
        copier.bind(self.inner.trip, j.value)
        for slot in self.inner.carried:
            copier.bind(slot.parameter, copier.read(slot.initial))
        copier.values.update(zip((slot.initial for slot in self.inner.carried), copier.inline(self.inner.body)[1:]))
        return [copier.read(slot.parameter) for slot in self.outer.carried]


@dataclass(frozen=True)
class _View:
    """A value that has all the rows of a table."""

    axes: tuple[int, ...]
    is_whole: bool = True


class _Uses:
    """Follows a table through the nest. It is `Unsuitable` unless the rows along `axis` are used as the turn needs."""

    def __init__(self, nest: _Nest, table: Carried, axis: int) -> None:
        self._nest, self._axis, whole = nest, axis, _View(tuple(range(table.initial.type.rank)))
        self.reads_other_rows = self.moves_along_its_row = False
        self._views = {table.parameter: whole}
        self._loops = {node.regions[0]: Loop(node) for node in nest.outer.body.walk() if node.op == "Loop"}
        follow(nest.outer.body, self._views, self._use)
        insist([x for x in nest.outer.body.results if x in self._views] == [table.result])
        insist(self._views[table.result] == whole)

    def _use(self, node: Node, region: Region) -> None:
        x, *others = operands(node)
        insist(x in self._views and self._views.keys().isdisjoint(others))
        view = self._views[x]
        place, result = view.axes.index(self._axis), node.outputs[0]
        if node.op == "Transpose":
            self._views[result] = _View(tuple(view.axes[k] for k in node.attributes["perm"]), view.is_whole)
        elif node.op == "Gather" and (axis := node.attributes["axis"]) != place and not others[0].type.rank:
            self._views[result] = _View(view.axes[:axis] + view.axes[axis + 1 :], is_whole=False)
        elif node.op == "Gather" and axis == place:
            if (row := _number(others[0])) != self._nest.row:
                self._read_up_to(row, row, region)
        elif node.op == "Slice" and len(others) == 3 and place in (others[2].sizes or ()):
            stop = dict(zip(others[2].sizes or (), others[1].sizes or ())).get(place, -1)
            self._read_up_to(stop, stop - 1, region)
        elif node.op == "Slice" and place not in (others[2].sizes or [place]):
            self._views[result] = _View(view.axes, is_whole=False)
        elif node.op == "ScatterND":
            point = others[0].sizes or ()
            insist(view.is_whole and others[0].type.rank == 1 and point[place : place + 1] == (self._nest.row,))
            self.moves_along_its_row |= self._nest.step in point
            self._views[result] = view
        else:
            insist(node.op == "Shape")

    def _read_up_to(self, subscript: Size, last: Size, region: Region) -> None:
        around = self._around(region)
        is_a_step = any(loop.node is self._nest.inner.node for loop in around)
        finished = self._nest.step if is_a_step else self._nest.row
        limits = ((number(loop.count), number(loop.trip)) for loop in around)
        gaps = [given_positive(count) - 1 - trip for count, trip in limits if count is not None and trip is not None]
        facts = [gap for gap in gaps if isinstance(gap, Dim)]
        insist(bounds.is_nonnegative(subscript, facts) and bounds.is_nonnegative(finished - last, facts))
        self.reads_other_rows |= is_a_step

    def _around(self, region: Region | None) -> list[Loop]:
        if region is None or region is self._nest.outer.body:
            return []
        return [*filter(None, [self._loops.get(region)]), *self._around(region.parent)]
