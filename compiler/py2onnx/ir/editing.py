"""Changing and copying nodes that exist. `ops.inserting` adds new ones among them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from py2onnx.ir import dims
from py2onnx.ir.dims import Size, Symbol
from py2onnx.ir.graph import Graph, Node, Region, Value
from py2onnx.ir.types import OptionalType, TensorType, Type


def replace_reads(region: Region, replacements: Mapping[Value, Value]) -> None:
    region.results = [replacements.get(value, value) for value in region.results]
    for node in region.nodes:
        node.inputs = [value and replacements.get(value, value) for value in node.inputs]
        for inner in node.regions:
            replace_reads(inner, replacements)


def replace_node(node: Node, value: Value) -> None:
    """Turn `node`, which has one output, into an `Identity` of `value`."""
    node.op, node.inputs, node.attributes, node.failure = "Identity", [value], {}, None


def add_output(node: Node, region: Region | None, type_: Type, position: int | None = None) -> Value:
    """One more output of `node`, which stands in `region`."""
    output = Value(type_, node=node, region=region)
    node.outputs.insert(len(node.outputs) if position is None else position, output)
    return output


def with_sizes(like: Type, sizes: Iterable[Size | None]) -> Type:
    """`like` with these sizes. In a tensor, None becomes a new symbol."""
    if isinstance(like, TensorType):
        return TensorType(like.dtype, tuple(dims.fresh() if size is None else size for size in sizes))
    if isinstance(like, OptionalType):
        return OptionalType(with_sizes(like.element, sizes))  # type: ignore[arg-type]
    return replace(like, shape=tuple(sizes))


class Renaming:
    """Replaces the symbols that satisfy `applies` by new ones, alike in all the values that it is given."""

    def __init__(self, applies: Callable[[Symbol], bool]) -> None:
        self._applies = applies
        self._names: dict[Symbol, Size] = {}

    def copy(self, value: Value) -> Value:
        """A new value, in no region yet, with the renamed type of `value`."""
        copy = Value(value.type, value.name, sizes=value.sizes)
        self.apply(copy)
        return copy

    def apply(self, value: Value) -> None:
        assert not isinstance(value.type, OptionalType)
        value.type = replace(value.type, shape=self._sizes(value.type.shape))
        value.sizes = value.sizes and self._sizes(value.sizes)

    def _sizes(self, sizes: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(size and dims.substitute(size, self._name) for size in sizes)

    def _name(self, symbol: Symbol) -> Size | None:
        if symbol not in self._names and self._applies(symbol):
            self._names[symbol] = dims.fresh(symbol.name, nonnegative=symbol.nonnegative)
        return self._names.get(symbol)


def copy_graph(graph: Graph, copies: dict[Value, Value] | None = None) -> Graph:
    """`copies`, if given, receives the copy of each value."""
    body, copies = Region(), {} if copies is None else copies
    copies.update((parameter, body.add_parameter(replace(parameter))) for parameter in graph.body.parameters)
    body.results = copy_nodes(graph.body, body, copies, Renaming(lambda symbol: False))
    return replace(graph, body=body)


def copy_nodes(source: Region, target: Region, copies: dict[Value, Value], renaming: Renaming) -> list[Value]:
    """Append the nodes of `source` to `target`, and return its results. `copies` stand for its parameters."""
    for node in source.nodes:
        regions = [Region() for _ in node.regions]
        for old, new in zip(node.regions, regions):
            copies.update((parameter, new.add_parameter(renaming.copy(parameter))) for parameter in old.parameters)
            new.results = copy_nodes(old, new, copies, renaming)
        inputs, outputs = [x and copies.get(x, x) for x in node.inputs], list(map(renaming.copy, node.outputs))
        copies.update(zip(node.outputs, outputs))
        target.add(Node(node.op, inputs, outputs, dict(node.attributes), regions, node.location, node.failure))
    return [copies.get(result, result) for result in source.results]
