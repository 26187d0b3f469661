"""A model as one flat graph of vertices, with no names and no order of nodes."""

from __future__ import annotations

import hashlib
from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import onnx

from py2onnx.display import notation
from py2onnx.program.ports import type_text
from py2onnx.program.storage.models import subgraphs


@dataclass(eq=False)
class Vertex:
    """A `node` of the model, a `constant`, an `input`, or a `joint`: a carried value, or one result of several.

    Loops and branches are taken apart into joints, so that the order of their carried values does not count either.
    """

    kind: Literal["node", "constant", "input", "joint"]
    operator: str
    inputs: list[Vertex] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)  # texts, and arrays for tensors
    name: str = ""  # this and what follows are for the report only
    line: str = ""
    owner: Vertex | None = None  # the loop or branch whose body a node is in

    def signature(self) -> Hashable:
        return self.kind, self.operator, tuple(sorted((key, _digest(item)) for key, item in self.attributes.items()))


def _digest(value: Any) -> Hashable:
    if not isinstance(value, np.ndarray):
        return str(value)
    data = repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
    return notation.array_type(value), hashlib.sha256(data).digest()


class Dataflow:
    """`vertices` come after their inputs, but for a loop's arrows back. `roots` are the outputs."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.vertices: list[Vertex] = []
        self._owners: list[Vertex] = []
        self._absent = self._add("input", "nothing")
        graph = model.graph
        scope = ChainMap({info.name: self._input(f"input {at}", info.name) for at, info in enumerate(graph.input)})
        self.roots = {f"output {at}": vertex for at, vertex in enumerate(self._graph(graph, scope, ""))}
        for function in model.functions:
            label = f"{function.domain}.{function.name}"
            scope = ChainMap(
                {name: self._input(f"input {at} of {label}", name) for at, name in enumerate(function.input)}
            )
            for node in function.node:
                self._node(node, scope, label)
            for at, name in enumerate(function.output):
                self.roots[f"output {at} of {label}"] = scope.get(name, self._absent)

    def _add(self, kind: Any, operator: str, inputs: Sequence[Vertex] = (), **fields: Any) -> Vertex:
        self.vertices.append(Vertex(kind, operator, list(inputs), owner=next(reversed(self._owners), None), **fields))
        return self.vertices[-1]

    def _input(self, position: str, name: str) -> Vertex:
        return self._add("input", position, name=name)

    def _constant(self, name: str, array: np.ndarray[Any, Any]) -> Vertex:
        return self._add("constant", "constant", attributes={"value": array}, name=name)

    def _graph(self, graph: onnx.GraphProto, scope: ChainMap[str, Vertex], region: str) -> list[Vertex]:
        for tensor in graph.initializer:
            if tensor.name in scope.maps[0]:  # an input's default
                scope[tensor.name].attributes["default"] = notation.to_array(tensor)
            else:
                scope[tensor.name] = self._constant(tensor.name, notation.to_array(tensor))
        for sparse in graph.sparse_initializer:
            scope[sparse.values.name] = self._constant(sparse.values.name, notation.to_array(sparse.values))
            scope[sparse.values.name].attributes.update(indices=notation.to_array(sparse.indices), dims=sparse.dims)
        for node in graph.node:
            self._node(node, scope, region)
        return [scope.get(info.name, self._absent) for info in graph.output]

    def _node(self, node: onnx.NodeProto, scope: ChainMap[str, Vertex], region: str) -> None:
        operator, line = notation.operator_name(node), notation.source_line(node)
        inputs = [scope.get(name, self._absent) for name in node.input]
        while inputs and inputs[-1] is self._absent:
            inputs.pop()
        bodies = sorted(subgraphs(node), key=lambda pair: pair[0])
        attributes = {item.name: _attribute(item) for item in notation.plain_attributes(node)}
        attributes["region"] = region or "the main graph"

        if (array := notation.constant_of(node)) is not None:
            results = [self._constant(name, array) for name in node.output]
        elif operator == "Loop" and len(bodies) == 1:
            limits = (inputs + [self._absent] * 2)[:2]
            loop = self._add("node", operator, limits, attributes=attributes, line=line)
            self._owners.append(loop)
            results = self._loop(loop, inputs[2:], bodies[0][1], scope, f"{region}/Loop".lstrip("/"))
            self._owners.pop()
        else:
            vertex = self._add("node", operator, inputs, attributes=attributes, line=line)
            returned = []
            self._owners.append(vertex)
            for label, body in bodies:
                inner = {
                    info.name: self._add("joint", f"input {at} of {label}", [vertex], line=line)
                    for at, info in enumerate(body.input)
                }
                returned.append(self._graph(body, scope.new_child(inner), f"{region}/{label}".lstrip("/")))
            self._owners.pop()
            if operator == "If":
                results = [self._add("joint", "result of If", [vertex, *pair], line=line) for pair in zip(*returned)]
            elif len(node.output) == 1 and not bodies:
                results = [vertex]
            else:
                sources = [vertex, *(value for values in returned for value in values)]
                count = len(node.output)
                results = [self._add("joint", f"result {at + 1} of {count}", sources, line=line) for at in range(count)]
        for name, result in zip(node.output, results):
            result.name = result.name or name
        scope.update({name: result for name, result in zip(node.output, results) if name})

    def _loop(
        self, loop: Vertex, initial: list[Vertex], body: onnx.GraphProto, scope: ChainMap[str, Vertex], region: str
    ) -> list[Vertex]:
        def joint(operator: str, *inputs: Vertex) -> Vertex:
            return self._add("joint", operator, [loop, *inputs], line=loop.line)

        carried = [joint("carried value", first) for first in initial]
        inner = dict(zip((info.name for info in body.input), [joint("trip number"), joint("condition"), *carried]))
        for name, vertex in inner.items():
            vertex.name = name
        for vertex, info in zip(carried, body.input[2:]):
            vertex.attributes["type"] = type_text(info.type, dimension_names=False)
        returned = self._graph(body, scope.new_child(inner), region)
        for vertex, following in zip([loop, *carried], returned):
            vertex.inputs.append(following)
        stacked = [joint("stacked value", value) for value in returned[1 + len(carried) :]]
        return [joint("final value", vertex) for vertex in carried] + stacked


def _attribute(attribute: onnx.AttributeProto) -> Any:
    if attribute.HasField("t"):
        return notation.to_array(attribute.t)
    if len(attribute.floats) > notation.SMALL:
        return np.array(attribute.floats, np.float32)
    return notation.attribute_text(attribute, full=True)


def colours(vertices: Sequence[Vertex], label: Callable[[Vertex], Hashable]) -> dict[Vertex, int]:
    """Numbers that are equal just for the vertices that have equal labels, and inputs of equal numbers in turn."""
    table: dict[Hashable, int] = {}
    colour = {vertex: table.setdefault(label(vertex), len(table)) for vertex in vertices}
    while True:  # each round carries a difference once more around the loops
        before, table, refined = len(table), {}, dict[Vertex, int]()
        for vertex in vertices:
            inputs = tuple(refined[source] if source in refined else ~colour[source] for source in vertex.inputs)
            refined[vertex] = table.setdefault((colour[vertex], inputs), len(table))
        if len(table) == before:
            return refined
        colour = refined
