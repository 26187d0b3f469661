"""Sequences as pairs of tensors, for a runtime that has none: all the elements in a row, and a table of the items."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import CompileError
from py2onnx.ir import Failure, Graph, Node, Region, SequenceType, TensorType, Value, dims
from py2onnx.ir.editing import copy_graph
from py2onnx.ops import Builder, Tensor

_OUT_OF_RANGE = Failure(IndexError, "list index out of range")
_NO_ITEMS = Failure(ValueError, "need at least one array to concatenate")
_MISALIGNED = "the shapes of the arrays that are joined do not match"


class _Packed(NamedTuple):
    elements: Tensor
    table: Tensor  # a row for each item: its size, and then its shape

    def offset(self, position: Tensor) -> Tensor:
        return op.Gather(op.CumSum(op.Pad(self.table[:, 0], [1, 0]), 0), position)

    def place(self, position: Tensor) -> Tensor:
        return op.Where(position < 0, position + self.table.size_of(0), position)


def require_tensors(graph: Graph, runtime: str) -> None:
    inputs = [("input", value.name, value) for value in graph.body.parameters]
    for role, name, value in inputs + [("output", *pair) for pair in zip(graph.output_names, graph.body.results)]:
        if not isinstance(value.type, TensorType):
            kind = "is a list of arrays" if isinstance(value.type, SequenceType) else "may be None"
            raise CompileError(
                f"the {role} `{name}` {kind}, and {runtime} takes and returns only tensors",
                [value.node.location] if value.node and value.node.location else [],
                "compile a function around this one, with one padded array and the lengths, or a flag in place of None",
            )


def without_sequences(graph: Graph) -> Graph:
    """A graph that computes the same from tensors alone. `graph` is left as it is."""
    if not any(isinstance(x.type, SequenceType) for node in graph.body.walk() for x in node.outputs):
        return graph
    graph = copy_graph(graph)
    with Builder(graph.body).active():
        _Packer().region(graph.body)
    return graph


class _Packer:
    def __init__(self) -> None:
        self._packed: dict[Value | None, _Packed] = {}

    def region(self, region: Region) -> None:
        nodes, region.nodes = region.nodes, []
        parameters, region.parameters = self._define(region.parameters), []
        with op.current().inside(region):
            for parameter in parameters:
                region.add_parameter(parameter)
            for node in nodes:
                self._node(node)
        region.results = self._read(region.results)

    def _define(self, values: Iterable[Value]) -> list[Value]:
        values = list(values)
        for value in values:
            if isinstance(value.type, SequenceType):
                elements = Value(TensorType(value.type.dtype, (dims.fresh(),)), value.name)
                table = Value(TensorType(np.dtype(np.int64), (dims.fresh(), 1 + value.type.rank)), "table")
                self._packed[value] = _Packed(Tensor(elements), Tensor(table))
        return self._read(values)

    def _read(self, values: Iterable[Any]) -> list[Any]:
        """`values`, with both tensors in the place of each sequence."""
        return [y for x in values for y in ([part.value for part in self._packed[x]] if x in self._packed else [x])]

    def _node(self, node: Node) -> None:
        builder = op.current()
        for inner in node.regions:
            self.region(inner)
        builder.location = node.location
        if node.regions or not any(x and isinstance(x.type, SequenceType) for x in (*node.inputs, *node.outputs)):
            node.inputs, node.outputs = self._read(node.inputs), self._define(node.outputs)
            builder.add(node)
            return
        result = _RULES[node.op](node, *(self._packed.get(x, Tensor(x)) for x in node.inputs if x))
        if isinstance(result, _Packed):
            self._packed[node.outputs[0]] = result
        else:  # the old value stays, with all that is known of its sizes
            builder.add(Node("Identity", [op.tensor(result).value], node.outputs, location=node.location))


def _empty(node: Node) -> _Packed:
    type_ = node.outputs[0].type
    return _Packed(op.tensor(np.zeros(0, type_.dtype)), op.tensor(np.zeros((0, 1 + type_.rank), np.int64)))


def _single(item: Tensor) -> _Packed:
    return _Packed(op.Reshape(item, [-1]), op.shape_tensor([item.size, *item.shape])[None])


def _joined(*parts: _Packed) -> _Packed:
    return _Packed(*(op.Concat(column, 0) for column in zip(*parts)))


def _before(items: _Packed, position: Tensor) -> _Packed:
    return _Packed(items.elements[: items.offset(position)], items.table[:position])


def _from(items: _Packed, position: Tensor) -> _Packed:
    return _Packed(items.elements[items.offset(position) :], items.table[position:])


def _insert(node: Node, items: _Packed, item: Tensor, position: Tensor | None = None) -> _Packed:
    if position is None:
        return _joined(items, _single(item))
    position = items.place(position)
    return _joined(_before(items, position), _single(item), _from(items, position))


def _erase(node: Node, items: _Packed, position: Tensor | None = None) -> _Packed:
    places = op.arange(items.table.size_of(0))
    position = op.Gather(places, -1 if position is None else position, failure=node.failure or _OUT_OF_RANGE)
    return _joined(_before(items, position), _from(items, position + 1))


def _at(node: Node, items: _Packed, position: Tensor) -> Tensor:
    row, start = op.Gather(items.table, position, failure=node.failure), items.offset(items.place(position))
    return op.Reshape(items.elements[start : start + row[0]], _shape(row))


def _shape(row: Tensor) -> list[Any]:
    return [row[axis] for axis in range(1, int(row.size_of(0)))]


def _concatenate(node: Node, items: _Packed) -> Tensor:
    axis, stacks = node.attributes["axis"], node.attributes["new_axis"]
    shape, count = _shape(op.Gather(items.table, 0, failure=node.failure or _NO_ITEMS)), items.table.size_of(0)
    for other, size in enumerate(shape):
        if stacks or other != axis:
            op.check(op.ReduceMin(op.equal(items.table[:, 1 + other], size), keepdims=0), ValueError, _MISALIGNED)
    if stacks:
        stack = op.Reshape(items.elements, [count, *shape])
        return op.Transpose(stack, [*range(1, axis + 1), 0, *range(axis + 1, stack.ndim)])
    if axis == 0:
        return op.Reshape(items.elements, [op.ReduceSum(items.table[:, 1], keepdims=0), *shape[1:]])

    def extend(trip: Tensor, so_far: Tensor) -> Any:
        return None, [op.Concat([so_far, _at(replace(node, failure=None), items, trip)], axis)], []

    nothing = op.full([*shape[:axis], 0, *shape[axis + 1 :]], 0, items.elements.dtype)
    return op.tensor(op.loop(count, None, [nothing], extend)[0][0])


def _split(node: Node, x: Tensor, lengths: Tensor | None = None) -> _Packed:
    axis = node.attributes["axis"]
    others = [*x.shape[:axis], *x.shape[axis + 1 :]]
    if lengths is None:
        shape = [*others[:axis], *[1] * node.attributes["keepdims"], *others[axis:]]
        table = op.Expand(op.shape_tensor([math.prod(shape), *shape]), [x.size_of(axis), 1 + len(shape)])
        return _Packed(op.Reshape(op.Transpose(x, [axis, *range(axis), *range(axis + 1, x.ndim)]), [-1]), table)
    op.check(op.equal(op.ReduceSum(lengths, keepdims=0), x.size_of(axis)), ValueError, "the parts do not add up")
    columns = [lengths * math.prod(others), *others[:axis], lengths, *others[axis:]]
    table = op.Concat([op.Expand(op.tensor(column, np.int64), lengths.shape)[:, None] for column in columns], 1)
    if axis == 0:
        return _Packed(op.Reshape(x, [-1]), table)

    def extend(trip: Tensor, start: Tensor, so_far: Tensor) -> Any:
        end = start + op.Gather(lengths, trip)
        return None, [end, op.Concat([so_far, op.Reshape(op.Slice(x, [start], [end], [axis]), [-1])], 0)], []

    return _Packed(
        op.loop(lengths.size_of(0), None, [op.tensor(0, np.int64), _empty(node).elements], extend)[0][1], table
    )


_RULES: dict[str, Callable[..., _Packed | Tensor | int]] = {
    "ConcatFromSequence": _concatenate,
    "Identity": lambda node, items: items,
    "Placeholder": _empty,
    "SequenceAt": _at,
    "SequenceConstruct": lambda node, *items: _joined(*map(_single, items)),
    "SequenceEmpty": _empty,
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda node, items: items.table.size_of(0),
    "SplitToSequence": _split,
    "StopGradient": lambda node, items: items,
}
