"""A model or a stored value as compact text."""

from __future__ import annotations

import math
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from py2onnx.display import notation
from py2onnx.display.notation import printable
from py2onnx.display.origins import Origins
from py2onnx.program.storage.models import all_nodes, subgraphs
from py2onnx_tools.terminal import Line, Span, count, plain

_COMMENT_COLUMN = 96
_MOST_NAMED = 8


def model_lines(model: onnx.ModelProto, full: bool, only: str | None = None) -> Iterator[Line]:
    """With `only`, just the nodes of that part, and the weights that they read."""
    model = notation.with_types(model)
    origins = Origins(model)
    chosen = None if only is None else origins.select(only)
    opsets = [f"{printable(opset.domain) or 'opset'} {opset.version}" for opset in model.opset_import]
    producer = f"{printable(model.producer_name)} {printable(model.producer_version)}".strip()
    facts = ", ".join(filter(None, [*opsets, f"IR {model.ir_version}", producer and f"from {producer}"]))
    yield [("model ", "bold"), printable(model.graph.name), (f"  ({facts})", "dim")]
    nodes = [node for node in origins.nodes if chosen is None or id(node) in chosen]
    yield from _summary(model, nodes, full)
    if chosen is not None:
        read = {name for node in nodes for name in node.input}
        yield from _Lister(full, ChainMap(), origins).part(model.graph, chosen, read)
        return
    yield from _Lister(full, ChainMap(), origins).graph(model.graph, "  ")
    for function in model.functions:
        yield [("function ", "bold"), printable(f"{function.domain}.{function.name}")]
        inputs, outputs = ([onnx.ValueInfoProto(name=n) for n in names] for names in (function.input, function.output))
        body = onnx.GraphProto(node=function.node, input=inputs, output=outputs, value_info=function.value_info)
        yield from _Lister(full, ChainMap(), origins).graph(body, "  ")


def _summary(model: onnx.ModelProto, nodes: list[onnx.NodeProto], full: bool) -> Iterator[Line]:
    operators = Counter(map(notation.operator_name, nodes)).most_common()
    shown = [f"{number:,} {name}" for name, number in operators[: None if full else _MOST_NAMED]]
    rest = [f"{sum(number for _, number in operators[len(shown) :]):,} others"] if operators[len(shown) :] else []
    yield ["  ", (count(len(nodes), "node"), "bold"), f": {', '.join(shown + rest)}" if nodes else ""]

    read = {name for node in nodes for name in node.input}
    graphs = (model.graph, *(body for node in all_nodes(model.graph) for _, body in subgraphs(node)))
    stored = (tensor for graph in graphs for tensor in graph.initializer if tensor.name in read)
    weights = [array for array in map(notation.to_array, stored) if not notation.is_literal(array)]
    values, size = sum(array.size for array in weights), sum(array.nbytes for array in weights)
    yield ["  ", (count(len(weights), "weight"), "bold"), f": {count(values, 'value')}, {_bytes(size)}" * bool(weights)]

    loops = [node for node in nodes if node.op_type in ("Loop", "Scan")]
    sizes = (sum(1 for _, body in subgraphs(loop) for _ in all_nodes(body)) for loop in loops)
    texts = [f"{notation.source_line(loop) or loop.op_type} ({count(n, 'node')})" for loop, n in zip(loops, sizes)]
    texts = texts if full or len(texts) <= _MOST_NAMED else [*texts[:_MOST_NAMED], "..."]
    yield ["  ", (count(len(loops), "loop"), "bold"), f": {', '.join(texts)}" if loops else ""]


def _bytes(size: int) -> str:
    power = min(int(math.log(max(size, 1), 1000)), 3)
    return f"{size / 1000**power:.1f} {' kMG'[power]}B" if power else count(size, "byte")


def value_lines(head: Sequence[Span], value: Any, full: bool, indent: str = "") -> Iterator[Line]:
    """An array, a list or None, after `head`."""
    if value is None:
        yield [indent, *head, ": None"]
    elif isinstance(value, list):
        yield [indent, *head, ": ", (f"list of {len(value)}", "cyan")]
        shown = value if full else value[: notation.SMALL]
        for index, item in enumerate(shown):
            yield from value_lines([f"[{index}]"], item, full, indent + "  ")
        if len(shown) < len(value):
            yield [indent, f"  ... {len(value) - len(shown)} more"]
    else:
        yield [indent, *head, ": ", (notation.array_type(value), "cyan"), " = ", notation.array_values(value, full)]


class _Lister:
    def __init__(self, full: bool, literals: ChainMap[str, str], origins: Origins) -> None:
        self.full, self.origins = full, origins
        self.literals = literals  # small constants, which are written where they are used
        self.types: dict[str, str] = {}

    def graph(self, graph: onnx.GraphProto, indent: str) -> Iterator[Line]:
        self.types = notation.declared_types(graph)
        defaults = {tensor.name for tensor in graph.initializer}
        for info in graph.input:
            if info.name not in defaults:
                yield [indent, ("input  ", "magenta"), *self.typed(info.name)]
        yield from self.contents(graph, indent)
        for info in graph.output:
            literal = [f" = {self.literals[info.name]}"] if info.name in self.literals else []
            yield [indent, ("output ", "magenta"), *self.typed(info.name), *literal]

    def part(self, graph: onnx.GraphProto, chosen: set[int], read: set[str]) -> Iterator[Line]:
        """The `chosen` nodes, however deep they lie, and the constants that they `read`."""
        self.types = notation.declared_types(graph)
        for tensor in graph.initializer:
            if tensor.name in read:
                yield from self.constant("const  ", tensor.name, notation.to_array(tensor), "  ")
        for node in graph.node:
            if id(node) in chosen:
                yield from self.node(node, "  ")
                continue
            for _, body in subgraphs(node):
                yield from self.inner().part(body, chosen, read)

    def inner(self) -> _Lister:
        return _Lister(self.full, self.literals.new_child(), self.origins)

    def body(self, label: str, graph: onnx.GraphProto, indent: str) -> Iterator[Line]:
        self.types = notation.declared_types(graph)
        yield [indent, (printable(label), "magenta"), "(", *self.typed_list(info.name for info in graph.input), "):"]
        yield from self.contents(graph, indent + "  ")
        yield [indent, ("  yield ", "magenta"), ", ".join(self.operand(info.name) for info in graph.output)]

    def contents(self, graph: onnx.GraphProto, indent: str) -> Iterator[Line]:
        inputs = {info.name for info in graph.input}
        for tensor in graph.initializer:
            role = "input  " if tensor.name in inputs else "const  "
            yield from self.constant(role, tensor.name, notation.to_array(tensor), indent)
        for sparse in graph.sparse_initializer:
            head: Line = [("sparse ", "magenta"), f"{printable(sparse.values.name)} of {list(sparse.dims)}"]
            yield from value_lines(head, notation.to_array(sparse.values), self.full, indent)
        for node in graph.node:
            array = notation.constant_of(node)
            if array is not None and node.output:
                yield from self.constant("const  ", node.output[0], array, indent)
            else:
                yield from self.node(node, indent)

    def constant(self, role: str, name: str, array: np.ndarray[Any, Any], indent: str) -> Iterator[Line]:
        if role.startswith("const") and notation.is_literal(array) and not self.full:
            self.literals[name] = notation.array_values(array)
        else:
            yield from value_lines([(role, "magenta"), printable(name)], array, self.full, indent)

    def typed(self, name: str) -> list[Span]:
        return [printable(name), ": ", (self.types[name], "cyan")] if name in self.types else [printable(name) or "_"]

    def typed_list(self, names: Iterable[str]) -> list[Span]:
        return [span for name in names for span in (", ", *self.typed(name))][1:]

    def operand(self, name: str) -> str:
        return self.literals.get(name) or printable(name) or "_"

    def node(self, node: onnx.NodeProto, indent: str) -> Iterator[Line]:
        operands = [self.operand(name) for name in node.input]
        operands += notation.settings(node, self.full)
        results = self.typed_list(node.output)
        line = [indent, *results, " = ", (notation.operator_name(node), "bold"), f"({', '.join(operands)})"]
        if place := f"{notation.source_line(node)} {self.origins.name(node)}".strip():
            line.append((" " * max(2, _COMMENT_COLUMN - len(plain(line))) + f"# {place}", "dim"))
        yield line
        for label, body in subgraphs(node):
            yield from self.inner().body(label, body, indent + "  ")
