"""A loop that no other pass takes still copies an array to write one entry of it. So a large array gets a journal.

Writes go to the journal, and reads look there first. Once it is about as long as the root of the array's length, the
loop stops, the array takes it in, and the loop goes on. An entry is a cell, a row, or an item appended to a list.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure, Graph, Node, Region, Size, TensorType, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import is_small, made_by, operands, reads
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare, define
from py2onnx.ops.sizes import at_trip, compute, is_visible, progression
from py2onnx.passes.loops.flat.attempt import LAST_RESORT
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.traversal import copy_of, has_room, rewrite
from py2onnx.passes.simplify import Copier
from py2onnx.passes.simplify.loops import entry_test, no_rows

_FEWEST_ELEMENTS = 1 << 16  # that take as long to copy as a journal takes to search
_FEWEST_ENTRIES = 256
_FEWEST_TRIPS = 16
_LONGEST_BODY = 150  # nodes; a longer one outweighs its copies


def keep_journals(graph: Graph) -> bool:
    """Loop(x[i] = f(x[j])) -> Loop(x = x with Loop(journal += (i, f(journal.get(j, x[j])))))"""
    chosen: dict[Node, list[_Table]] = {}

    def choose(region: Region) -> None:  # the outermost loops, since an inner one may make very few trips
        for node in region.nodes:
            if node.op == "Loop" and (tables := _tables(Loop(node))):
                chosen[node] = tables
            else:
                for inner in node.regions:
                    choose(inner)

    with op.Builder(graph.body).active():
        choose(graph.body)
    return bool(chosen) and rewrite(graph, "Loop", lambda node: node in chosen and _keep(Loop(node), chosen[node]))


class _Table:
    """A carried array, if the loop reads and writes it only by entries of `depth` subscripts."""

    def __init__(self, loop: Loop, slot: Carried) -> None:
        self.position, self.initial = loop.carried.index(slot), Tensor(slot.initial)
        self.versions = {slot.parameter}
        self.depth, self.grows = 0, False
        self._follow(loop.body)
        insist(self.depth and [x for x in loop.body.results if x in self.versions] == [slot.result])
        length, *row = Tensor(slot.parameter).dims
        line = progression(length, loop.trip)
        insist(line and line[0] == self.initial.dims[0] and tuple(row) == self.initial.dims[1:] and is_visible(row))
        insist(loop.is_counted or not self.grows)
        self.length = at_trip(length, loop.trip, op.as_size(loop.count)) if loop.count and self.grows else length
        self.partly_indexed: set[Value] = set()
        self._follow_reads(loop.body, dict.fromkeys(self.versions, 0))

    def _follow(self, region: Region) -> None:
        for node in region.nodes:
            if node.op == "Loop":
                inner = Loop(node)
                self.versions.update(slot.parameter for slot in inner.carried if slot.initial in self.versions)
                self._follow(inner.body)
                for slot in inner.carried:
                    self._pass_on(slot.output, slot.parameter, slot.result)
                insist(self.versions.isdisjoint(scan.result for scan in inner.scanned))
            elif node.op == "If":
                for arm in node.regions:
                    self._follow(arm)
                for group in zip(node.outputs, *(arm.results for arm in node.regions)):
                    self._pass_on(*group)
            elif not self.versions.isdisjoint(node.inputs):
                insist(self.versions.isdisjoint(node.inputs[1:]))
                if node.op != "Gather":
                    self._follow_write(node, *operands(node))

    def _pass_on(self, target: Value, *sources: Value) -> None:
        insist(len({x in self.versions for x in sources}) == 1)
        if sources[0] in self.versions:
            insist(len({x.type for x in (target, *sources)}) == 1)
            self.versions.add(target)

    def _follow_write(self, node: Node, x: Value, *rest: Value) -> None:
        if node.op == "Concat":
            insist(len(rest) == 1 and not node.attributes["axis"] and rest[0].type.shape == (1, *x.type.shape[1:]))
            depth, self.grows = 1, True
        else:
            insist(node.op == "ScatterND" and node.attributes["reduction"] == "none" and rest[0].type.rank == 1)
            depth = int(Tensor(rest[0]).size_of(0))
            insist(rest[1].type.shape == x.type.shape[depth:])
        insist(self.depth in (0, depth))
        self.depth = depth
        self.versions.add(node.outputs[0])

    def _follow_reads(self, body: Region, subscripts: dict[Value, int]) -> None:
        for node in body.walk():
            if node.op == "Gather" and (x := operands(node)[0]) in subscripts:
                insist(not node.attributes["axis"] and not operands(node)[1].type.rank)
                if subscripts[x] + 1 < self.depth:
                    subscripts[node.outputs[0]] = subscripts[x] + 1
                    self.partly_indexed.update(node.outputs)
        for node in body.walk():
            insist(self.partly_indexed.isdisjoint(node.inputs[node.op == "Gather" :]))
            insist(all(self.partly_indexed.isdisjoint(inner.results) for inner in (body, *node.regions)))

    @property
    def entries(self) -> Tensor:
        return compute(prod([self.length, *self.initial.dims[1 : self.depth]]))

    def is_large(self) -> Tensor:
        elements = self.entries * compute(prod(self.initial.dims[self.depth :]))
        return op.And(self.entries >= _FEWEST_ENTRIES, elements >= _FEWEST_ELEMENTS)


def _tables(loop: Loop) -> list[_Table]:
    found: list[_Table] = []
    if loop.node.attributes.get(PLAIN) not in (None, LAST_RESORT) or sum(1 for _ in loop.body.walk()) > _LONGEST_BODY:
        return found
    if any(made_by(slot.initial, "Placeholder") and slot.initial.type.rank for slot in loop.carried):
        return found
    if not all(is_small(scan.result) for scan in loop.scanned):
        return found
    assert loop.body.parent is not None
    with op.current().inside(loop.body.parent):
        for slot in loop.carried:
            if isinstance(slot.parameter.type, TensorType) and slot.parameter.type.rank:
                with suppress(Unsuitable):
                    found.append(_Table(loop, slot))
    return found


def _keep(loop: Loop, tables: list[_Table]) -> bool:
    node = loop.node
    pays = op.And(reduce(op.Or, (table.is_large() for table in tables)), entry_test(loop.count, loop.condition))
    pays = pays if loop.count is None else op.And(pays, Tensor(loop.count) >= _FEWEST_TRIPS)
    if not has_room(node) or (pays.const is not None and not pays.const):
        return False
    try:
        values = op.cond(pays, lambda: _in_stretches(loop, tables), lambda: copy_of(node, {}))
    except Unsuitable:
        return False
    for output, value in zip(node.outputs, values):
        define(output, value)
    return True


def _in_stretches(loop: Loop, tables: list[_Table]) -> list[Any]:
    """A loop over stretches of trips. The arrays are as a stretch found them, and its own loop carries the journals."""
    limits = [op.Sqrt(table.entries.astype(np.float32)).astype(np.int64) for table in tables]
    count, carried = len(loop.carried), {table.position: table for table in tables}
    places = {size: op.arange(compute(size)) for table in tables for size in table.initial.dims[: table.depth]}

    def stretch(_: Tensor, start: Tensor, *state: Any) -> Any:
        op.current().assume(op.as_size(start))
        body = _Body({table: _by_entries(table, state[table.position]) for table in tables}, places)
        first = [x for k in range(count) for x in (_empty_journal(carried[k]) if k in carried else [state[k]])]

        def trip(offset: Tensor, _: Tensor, __: Tensor, *old: Any) -> Any:
            body.copier.bind(loop.trip, (start + offset).value)
            go_on, *new = body.through(loop.body, loop.body.parameters[1:], old)
            lengths = (body.journals[loop.carried[table.position].result].keys.size_of(0) for table in tables)
            has_space = reduce(op.And, map(op.LessOrEqual, lengths, limits))
            return op.And(go_on, has_space), [offset + 1, go_on, *new[: len(old)]], new[len(old) :]

        left = loop.count and op.Sub(loop.count, start)
        (made, go_on, *last), stacks = op.loop(left, None, [op.tensor(0, np.int64), op.tensor(True), *first], trip)
        op.current().location, end, parts = loop.node.location, start + made, iter(last)
        new = [
            _taken_in(carried[k], state[k], _Journal(next(parts), next(parts)), loop, made)
            if k in carried
            else next(parts)
            for k in range(count)
        ]
        rows = [op.Concat(pair, 0) for pair in zip(state[count:], stacks)]
        return op.And(go_on, True if loop.count is None else end < Tensor(loop.count)), [end, *new, *rows], []

    empty = [no_rows(scan.result.type.dtype, scan.result.type.shape) for scan in loop.scanned]
    return op.loop(None, None, [op.tensor(0, np.int64), *(x.initial for x in loop.carried), *empty], stretch)[0][1:]


@dataclass(frozen=True)
class _Journal:
    """The latest entry comes first, and the last is one that no key finds. Keys count through the entries."""

    keys: Tensor
    values: Tensor


def _empty_journal(table: _Table) -> list[Tensor]:
    return [op.tensor([-1], np.int64), op.full([1, *table.initial.shape[table.depth :]], 0, table.initial.dtype)]


def _by_entries(table: _Table, x: Tensor) -> Tensor:
    return x if table.depth == 1 else op.Reshape(x, [table.entries, *table.initial.shape[table.depth :]])


def _taken_in(table: _Table, x: Tensor, journal: _Journal, loop: Loop, trips: Tensor) -> Tensor:
    if table.grows:
        slot = loop.carried[table.position]
        added = compute(Tensor(slot.result).dims[0] - Tensor(slot.parameter).dims[0]) * trips
        x = op.Pad(x, [*[0] * x.ndim, added, *[0] * (x.ndim - 1)])
    keys, values = (part[-2::-1] for part in (journal.keys, journal.values))
    return op.Reshape(op.ScatterND(_by_entries(table, x), op.Unsqueeze(keys, [1]), values), x.shape)


class _Body:
    """Copies a loop's body, with a journal in the place of each version of a table."""

    def __init__(self, arrays: dict[_Table, Tensor], places: dict[Size, Tensor]) -> None:
        """`places` has `arange(n)` for the length of each axis."""
        self.copier, self._arrays, self._places = Copier(), arrays, places
        self._tables = {x: table for table in arrays for x in (*table.versions, *table.partly_indexed)}
        self.journals: dict[Value, _Journal] = {}
        self._keys: dict[Value, Tensor] = {}  # of the values that have only some of their subscripts

    def through(self, region: Region, parameters: Sequence[Value] = (), given: Iterable[Any] = ()) -> list[Any]:
        self._bind(parameters, iter(given))
        for node in region.nodes:
            op.current().location = node.location
            if self._tables.keys().isdisjoint(reads(node)):
                self.copier.copy_all([node])
            elif node.op == "If":
                insist(not node.attributes)
                arms = (lambda arm=arm: self.through(arm) for arm in node.regions)
                self._bind(node.outputs, iter(op.cond(self.copier.read(operands(node)[0]), *arms)))
            elif node.op == "Loop":
                self._loop(Loop(node))
            elif node.op == "Gather":
                self._read(node, *operands(node))
            else:
                self._write(node, *operands(node))
        return self._parts(region.results)

    def _parts(self, values: Iterable[Value]) -> list[Any]:
        journals = (self.journals[x] if x in self._tables else x for x in values)
        return [y for x in journals for y in ([x.keys, x.values] if isinstance(x, _Journal) else [self.copier.read(x)])]

    def _bind(self, values: Iterable[Value], parts: Iterator[Any]) -> None:
        for x in values:
            if x in self._tables:
                self.journals[x] = _Journal(next(parts), next(parts))
            else:
                self.copier.bind(x, bare(next(parts)))

    def _loop(self, loop: Loop) -> None:
        def trip(position: Tensor, *state: Any) -> Any:
            go_on, *results = self.through(loop.body, loop.body.parameters, [position, *state])
            return go_on, results[: len(state)], results[len(state) :]

        insist(not any(made_by(slot.initial, "Placeholder") and slot.initial.type.rank for slot in loop.carried))
        count, condition = (x and self.copier.read(x) for x in (loop.count, loop.condition))
        state, stacks = op.loop(count, condition, self._parts(slot.initial for slot in loop.carried), trip)
        self._bind(loop.node.outputs, iter([*state, *stacks]))

    def _length(self, x: Value, axis: int) -> Tensor:
        size = self.copier.translate(x.type.shape[axis])
        if size is None:
            raise Unsuitable
        return compute(size)

    def _key(self, x: Value, axis: int, index: Tensor, earlier: Tensor | None, failure: Failure | None) -> Tensor:
        """The key so far, with one more subscript."""
        length = self._length(x, axis)
        if not self._tables[x].grows:  # one node tests the index and counts it from the front
            place = op.Gather(self._places[Tensor(x).dims[axis]], index, 0, failure)
        else:
            index = index.astype(np.int64)
            if failure is not None:
                op.check(op.And(index < length, index >= -length), failure.kind, failure.message)
            place = op.known(op.where(index < 0, index + length, index))
        return op.tensor(place if earlier is None else earlier * length + place)

    def _read(self, node: Node, x: Value, index: Value) -> None:
        [output], journal = node.outputs, self.journals[x]
        key = self._key(x, 0, Tensor(self.copier.read(index)), self._keys.get(x), node.failure)
        if output in self._tables:
            self._keys[output], self.journals[output] = key, journal
            return
        hits = op.Equal(journal.keys, key)
        at, array = op.ArgMax(op.Cast(hits, np.int32), 0, 0), self._arrays[self._tables[x]]
        found = op.cond(op.Gather(hits, at), lambda: op.Gather(journal.values, at), lambda: op.Gather(array, key))
        self.copier.bind(output, found.value)

    def _write(self, node: Node, x: Value, *rest: Value) -> None:
        key, new = None, Tensor(self.copier.read(rest[-1]))
        if node.op == "Concat":
            key = self._length(x, 0)
        else:
            places, new = Tensor(self.copier.read(rest[0])), op.Unsqueeze(new, [0])
            for axis in range(self._tables[x].depth):
                key = self._key(x, axis, op.Gather(places, axis), key, node.failure)
        assert key is not None
        old = self.journals[x]
        self.journals[node.outputs[0]] = _Journal(
            op.Concat([op.Unsqueeze(key, [0]), old.keys]), op.Concat([new, old.values])
        )
