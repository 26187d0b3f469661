"""A loop's body as a step of one entry: each list that it carries becomes its length and its cell at one place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, TensorType, Value
from py2onnx.ir.loops import Carried, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare
from py2onnx.passes.loops.flat.attempt import expect
from py2onnx.passes.loops.flat.searching import adds_a_stop, answers, is_key


class _Column(NamedTuple):
    slot: Carried
    length: Tensor
    cell: Tensor


class _Search(NamedTuple):
    length: Tensor
    parts: frozenset[int]  # of the key, that have been compared
    has_stop: bool = False


class EntryStep:
    """`region` goes from `(trip, place, length, next length, *key, *cells)` to `(*cells, *scanned)`.

    It fails wherever the trip is other than foreseen. The key has a part for each of `fields`. `searched` has
    the lists of keys, each with the part that it holds.
    """

    def __init__(self, loop: Loop, columns: Sequence[Carried], fields: Sequence[Carried]) -> None:
        builder = op.current()
        self._fields = fields
        self.searched: dict[Carried, int] = {}
        self.region = Region(builder.region)
        dtypes = [np.dtype(np.int64)] * (4 + len(fields)) + [slot.parameter.type.dtype for slot in columns]
        parameters = [Tensor(self.region.add_parameter(Value(TensorType(dtype, ())))) for dtype in dtypes]
        trip, self._place, length, next_length, *rest = parameters
        self._key, cells = rest[: len(fields)], rest[len(fields) :]
        self._values = {loop.trip: trip.value} | {x.parameter: length.value for x in loop.carried if x not in columns}
        self._columns = {slot.parameter: _Column(slot, length, cell) for slot, cell in zip(columns, cells)}
        self._searches: dict[Value, _Search] = {}
        with builder.inside(self.region):
            self._copy(loop.body)
            for slot in loop.carried:
                last = self._columns.get(slot.result)
                expect((last and last.slot) is (slot if slot in columns else None))
                end = last.length if last else self._read(slot.result)
                _foresee(op.Equal(end, next_length))
                if last and slot in self.searched:
                    self._foresee_key_in(last)
            self.region.results = [self._columns[slot.result].cell.value for slot in columns]
            self.region.results += [self._read(scan.result) for scan in loop.scanned]

    def _read(self, value: Value) -> Value:
        expect(value not in self._columns and value not in self._searches)
        return self._values.get(value, value)

    def _copy(self, region: Region) -> None:
        for node in region.nodes:
            op.current().location = node.location
            inputs = operands(node)
            if node.regions:
                self._branch(node)
            elif any(x in self._columns for x in inputs):
                self._use_column(node, *(inputs[::-1] if node.op == "Equal" and inputs[1] in self._columns else inputs))
            elif inputs and inputs[0] in self._searches:
                self._use_search(node, inputs[0])
            else:
                self._values.update(zip(node.outputs, op.rebuild(node, [x and self._read(x) for x in node.inputs])))

    def _branch(self, node: Node) -> None:
        expect(node.op == "If" and not node.attributes)
        slots: dict[Value, Carried | None] = {}

        def arm(region: Region) -> list[Value | Tensor]:
            self._copy(region)
            results: list[Value | Tensor] = []
            for output, result in zip(node.outputs, region.results):
                column = self._columns.get(result)
                expect(slots.setdefault(output, column and column.slot) is (column and column.slot))
                results += [self._read(result)] if column is None else column[1:]
            return results

        joined = iter(op.cond(self._read(operands(node)[0]), *(lambda x=x: arm(x) for x in node.regions)))
        for output, slot in slots.items():
            if slot is None:
                self._values[output] = bare(next(joined))
            else:
                self._columns[output] = _Column(slot, next(joined), next(joined))

    def _use_column(self, node: Node, x: Value, *others: Value) -> None:
        expect(x in self._columns)
        column, output, rest = self._columns[x], node.outputs[0], [Tensor(self._read(other)) for other in others]
        if node.op == "Shape":
            expect(output.type.shape == (1,))
            self._values[output] = op.Unsqueeze(column.length, [0]).value
        elif node.op == "Equal":
            expect(is_key(rest[0].value))
            expect(column.slot in self._fields or len(self._fields) == 1)
            part = self.searched[column.slot] = self._fields.index(column.slot) if column.slot in self._fields else 0
            self._foresee_key_in(column)
            _foresee(op.And(op.Equal(rest[0].astype(np.int64), self._key[part]), self._place >= 0))
            self._searches[output] = _Search(column.length, frozenset({part}))
        elif node.op == "Gather":
            expect(not rest[0].ndim)
            self._foresee_at(rest[0], column)
            self._values[output] = column.cell.value
        elif node.op == "ScatterND":
            expect(rest[0].dims == (1,) and node.attributes["reduction"] == "none")
            self._foresee_at(_only_element(rest[0]), column)
            self._columns[output] = column._replace(cell=rest[1])
        else:
            expect(node.op == "Concat" and len(rest) == 1 and rest[0].dims == (1,))
            _foresee(op.Equal(column.length, self._place))
            self._columns[output] = _Column(column.slot, column.length + 1, _only_element(rest[0]))

    def _foresee_key_in(self, column: _Column) -> None:
        is_missing = op.Or(self._place < 0, self._place >= column.length)
        _foresee(op.Or(is_missing, op.Equal(column.cell.astype(np.int64), self._key[self.searched[column.slot]])))

    def _foresee_at(self, index: Tensor, column: _Column) -> None:
        index = index.astype(np.int64)
        is_there = op.Equal(op.Where(index < 0, index + column.length, index), self._place)
        _foresee(op.And(is_there, op.And(self._place >= 0, self._place < column.length)))

    def _use_search(self, node: Node, hits: Value) -> None:
        (length, parts, has_stop), output = self._searches[hits], node.outputs[0]
        if node.op == "And" and (other := self._searches.get(operands(node)[1])):
            expect(not has_stop and not other.has_stop)
            _foresee(op.Equal(length, other.length))
            self._searches[output] = _Search(length, parts | other.parts)
        elif node.op == "Concat":
            expect(not has_stop and adds_a_stop(node))
            self._searches[output] = _Search(length, parts, has_stop=True)
        else:
            expect(answers(node, has_stop) and len(parts) == len(self._fields))
            self._values[output] = (op.Min(self._place, length) if has_stop else self._place < length).value


def _only_element(vector: Tensor) -> Tensor:
    node = made_by(vector.value, "Unsqueeze")
    return Tensor(operands(node)[0]) if node else op.Gather(vector, 0)


def _foresee(holds: Tensor) -> None:
    op.check(holds, AssertionError, "the trip is not as foreseen")
