"""A loop's body, with a journal in the place of each version of an array."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Failure, Node, Region, Size, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import made_by, operands, reads
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare
from py2onnx.ops.sizes import compute
from py2onnx.passes.loops.journals.tables import Table
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.simplify import Copier


@dataclass(frozen=True)
class Journal:
    """The latest entry comes first, and the last is one that no key finds. Keys count through the entries."""

    keys: Tensor
    values: Tensor


class Body:
    def __init__(self, arrays: dict[Table, Tensor], places: dict[Size, Tensor]) -> None:
        """`places` has `arange(n)` for the length of each axis."""
        self.copier, self._arrays, self._places = Copier(), arrays, places
        self._tables = {x: table for table in arrays for x in (*table.versions, *table.partly_indexed)}
        self.journals: dict[Value, Journal] = {}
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
        return [y for x in journals for y in ([x.keys, x.values] if isinstance(x, Journal) else [self.copier.read(x)])]

    def _bind(self, values: Iterable[Value], parts: Iterator[Any]) -> None:
        for x in values:
            if x in self._tables:
                self.journals[x] = Journal(next(parts), next(parts))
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
        self.journals[node.outputs[0]] = Journal(
            op.Concat([op.Unsqueeze(key, [0]), old.keys]), op.Concat([new, old.values])
        )
