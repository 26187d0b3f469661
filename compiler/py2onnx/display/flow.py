"""A model as one flat graph of the things that a picture can show, each in its nest of groups."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import onnx

from py2onnx.display import notation
from py2onnx.display.notation import printable
from py2onnx.display.origins import Origins, title
from py2onnx.errors import Call
from py2onnx.program.ports import required_inputs
from py2onnx.program.storage.models import all_nodes, subgraphs

_MEASURING = ("Shape", "Size", "SequenceLength")
_SIZE_TYPE = re.compile(r"(int64|bool)(\[[^,]*\])?")
_SIZE_OPERATORS = ("Add", "Sub", "Mul", "Div", "Max", "Min", "Gather", "Slice", "Concat", "Squeeze", "Unsqueeze")

GroupKind: TypeAlias = Literal["layer", "function", "line", "loop", "if", "arm", "join", "run", "rest"]
VertexKind: TypeAlias = Literal["port", "operator", "size", "check", "weight", "literal", "carried", "control"]


@dataclass(eq=False)
class Group:
    """One box, or a frame once opened. A `join` holds a loop's or an `If`'s results; for `run`, see `folding`."""

    kind: GroupKind
    title: str
    detail: str = ""


Nest: TypeAlias = tuple[Group, ...]


@dataclass(eq=False)
class Vertex:
    kind: VertexKind
    title: str
    nest: Nest = ()  # the outermost group comes first
    sources: list[Vertex] = field(default_factory=list)
    type: str = ""
    settings: str = ""
    line: str = ""
    value: str = ""  # the name of its result
    node: int = 0  # the identity of the node that it stands for, or is a part of
    again: Vertex | None = None  # in a loop: where the next trip gets it from
    needs: Vertex | None = None  # what must be shown with it, though no arrow comes from there


@dataclass
class _Scope:
    """One ONNX graph: where it sits, and the values that it can see."""

    nest: Nest = ()
    calls: Sequence[Call] = ()  # those that `nest` stands for
    values: ChainMap[str, Vertex] = field(default_factory=ChainMap)
    types: ChainMap[str, str] = field(default_factory=ChainMap)

    def inner(self, nest: Nest, calls: Sequence[Call]) -> _Scope:
        return _Scope(nest, calls, self.values.new_child(), self.types.new_child())

    def find(self, names: Iterable[str]) -> list[Vertex]:
        return [self.values[name] for name in names if name in self.values]


def flatten(model: onnx.ModelProto, full: bool, only: str | None) -> list[Vertex]:
    """Sources come before their users. Unless `full`, weights, sizes and run-time checks are left out."""
    model = notation.with_types(model)
    origins = Origins(model)
    reader = _Reader(origins, any(info.name == "checks" for info in model.graph.output))
    outputs = reader.main(model.graph)
    vertices = reader.vertices
    if not full:
        results = [port for port in outputs if port.title != "checks"] or outputs
        vertices = _without_plumbing(vertices, results)
    vertices = [vertex for vertex in vertices if vertex.kind != "literal"]
    shown = set(vertices)
    for vertex in vertices:
        vertex.sources = [source for source in dict.fromkeys(vertex.sources) if source in shown]
        vertex.again = vertex.again if vertex.again in shown else None
    if only is None:
        return vertices
    return _cut_out(vertices, origins.select(only)) or ([] if full else flatten(model, True, only))


class _Reader:
    def __init__(self, origins: Origins, has_checks: bool) -> None:
        self.origins, self.has_checks = origins, has_checks
        self.vertices: list[Vertex] = []
        self.groups: dict[Hashable, Group] = {}

    def add(self, vertex: Vertex) -> Vertex:
        self.vertices.append(vertex)
        return vertex

    def main(self, graph: onnx.GraphProto) -> list[Vertex]:
        scope, types = _Scope(), notation.declared_types(graph)
        for info in required_inputs(graph):  # one with a default is a weight
            scope.values[info.name] = self.add(Vertex("port", printable(info.name), type=types.get(info.name, "")))
        self.graph(graph, scope)
        return [
            self.add(Vertex("port", printable(info.name), (), scope.find([info.name]), types.get(info.name, "")))
            for info in graph.output
        ]

    def graph(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        scope.types.update(notation.declared_types(graph))
        for tensor in graph.initializer:
            self.constant(tensor.name, notation.to_array(tensor), scope)
        for node in graph.node:
            if (array := notation.constant_of(node)) is not None and node.output:
                self.constant(node.output[0], array, scope)
            elif node.op_type == "Identity" and node.output and (same := scope.find(node.input)):
                scope.values[node.output[0]] = same[0]
            elif node.op_type == "Loop" and len(list(subgraphs(node))) == 1:
                self.loop(node, scope)
            elif any(subgraphs(node)):
                self.branches(node, scope)
            else:
                self.operator(node, scope)

    def constant(self, name: str, array: notation.Array, scope: _Scope) -> None:
        if notation.is_literal(array):
            scope.values[name] = self.add(Vertex("literal", notation.array_values(array)))
        else:
            scope.values[name] = self.add(Vertex("weight", printable(name), type=notation.array_type(array)))

    def nest(self, node: onnx.NodeProto, scope: _Scope) -> Nest:
        nest = scope.nest
        for call in self.origins.path(node):
            if call not in scope.calls:
                group = Group("layer" if call.kind else "function", title(call), call.kind)
                nest += (self.groups.setdefault((nest[-1:], call), group),)
        # A comprehension, or a branch that the compiler made, belongs to its line like any operator.
        line = notation.source_line(node)
        inside = (notation.source_line(inner) for _, body in subgraphs(node) for inner in all_nodes(body))
        if line and all(other in (line, "") for other in inside) and not any(g.kind == "line" for g in nest):
            nest += (self.groups.setdefault((nest[-1:], line), Group("line", line)),)
        return nest

    def operator(self, node: onnx.NodeProto, scope: _Scope) -> None:
        nest, line, sources = self.nest(node, scope), notation.source_line(node), scope.find(node.input)
        settings = notation.settings(node)
        if any(source.kind == "literal" for source in sources):
            settings.insert(0, f"({', '.join(s.title if s.kind == 'literal' else '·' for s in sources)})")
        value = next(filter(None, node.output), "")
        result = scope.types.get(value, "")
        kind, name = _kind(node, sources, result), notation.operator_name(node)
        vertex = self.add(Vertex(kind, name, nest, sources, result, " ".join(settings), line, value, id(node)))
        scope.values.update({output: vertex for output in node.output if output})
        for source in sources:
            if source.kind == "weight" and not source.node:  # it sits with its first user
                source.nest, source.node = nest, id(node)

    def head(self, node: onnx.NodeProto, kind: GroupKind, operands: Sequence[str], scope: _Scope) -> Vertex:
        name, line = notation.operator_name(node), notation.source_line(node)
        nest = (*self.nest(node, scope), Group(kind, name, line))
        return self.add(Vertex("control", name, nest, scope.find(operands), line=line, node=id(node)))

    def loop(self, node: onnx.NodeProto, outer: _Scope) -> None:
        head, (_, body) = self.head(node, "loop", node.input[:2], outer), next(subgraphs(node))
        scope, types = outer.inner(head.nest, self.origins.path(node)), notation.declared_types(body)
        for info in body.input[:2]:  # the trip's number, and the condition
            scope.values[info.name] = self.add(Vertex("size", printable(info.name), head.nest, [head], node=id(node)))
        carried = []
        for info, first in zip(body.input[2:], node.input[2:]):
            vertex = Vertex("carried", printable(info.name), head.nest, [head, *outer.find([first])], node=id(node))
            vertex.type = types.get(info.name, "")
            if vertex.type == "int64[]" and re.fullmatch(r"token(_\d+)?", vertex.title) and self.has_checks:
                vertex.kind = "check"
            vertex.settings = "".join(f"starts as {s.title}" for s in vertex.sources if s.kind == "literal")
            scope.values[info.name] = self.add(vertex)
            carried.append(vertex)
        self.graph(body, scope)
        following = [scope.values.get(info.name, head) for info in body.output]
        for vertex, source in zip([head, *carried], following):
            vertex.again = source
        nest = (*head.nest, Group("join", "end of Loop"))
        for index, (name, source) in enumerate(zip(node.output, following[1:])):
            final = Vertex("control", printable(name), nest, [source], outer.types.get(name, ""), node=id(node))
            final.needs = carried[index] if index < len(carried) else head
            final.kind = "check" if final.needs.kind == "check" else final.kind
            outer.values[name] = self.add(final)

    def branches(self, node: onnx.NodeProto, outer: _Scope) -> None:
        head, returned = self.head(node, "if", node.input, outer), []
        for label, body in sorted(subgraphs(node), reverse=True, key=lambda pair: pair[0]):
            arm = Group("arm", printable(label).removesuffix("_branch"))
            scope = outer.inner((*head.nest, arm), self.origins.path(node))
            for info in body.input:
                parameter = Vertex("carried", printable(info.name), scope.nest, [head], node=id(node))
                scope.values[info.name] = self.add(parameter)
            self.graph(body, scope)
            returned.append([scope.values.get(info.name, head) for info in body.output])
        nest = (*head.nest, Group("join", f"end of {head.title}"))
        for index, name in enumerate(node.output):
            sources = [head, *(value for values in returned for value in values[index : index + 1])]
            joined = Vertex("control", printable(name), nest, sources, outer.types.get(name, ""), node=id(node))
            joined.kind = "check" if _only(sources[1:], "check") else joined.kind
            outer.values[name] = self.add(joined)


def _only(sources: list[Vertex], kind: VertexKind) -> bool:
    return {source.kind for source in sources} - {"literal"} == {kind}


def _kind(node: onnx.NodeProto, sources: list[Vertex], result: str) -> VertexKind:
    """A check is a `Gather` from `[0]`. Its result, a zero, is added to whatever must wait for it."""
    if (node.op_type == "Gather" and [s.title for s in sources] == ["[0]", "Where"]) or _only(sources, "check"):
        return "check"
    return "size" if _is_size(node, sources, result) else "operator"


def _is_size(node: onnx.NodeProto, sources: list[Vertex], result: str) -> bool:
    """Whether a node measures a value, or computes small integers from such measures and a loop's counter."""
    if node.op_type in _MEASURING:
        return True
    kinds = {source.kind for source in sources if not (source.kind == "port" and source.type == "int64[]")}
    is_small = _SIZE_TYPE.fullmatch(result) if result else node.op_type in _SIZE_OPERATORS
    return "size" in kinds and kinds <= {"size", "literal", "check"} and bool(is_small)


def _without_plumbing(vertices: list[Vertex], results: list[Vertex]) -> list[Vertex]:
    """The inputs, and the path of the data to `results`. Arrows pass through what is left out."""
    returned = {source for port in results for source in port.sources}
    behind: dict[Vertex, list[Vertex]] = {}  # what stands in for each hidden vertex

    def visible(sources: Iterable[Vertex]) -> list[Vertex]:
        return list(dict.fromkeys(each for source in sources for each in behind.get(source, [source])))

    for vertex in vertices:
        is_constant = bool(vertex.sources) and all(s.kind in ("weight", "literal") for s in vertex.sources)
        waits = vertex.title in ("Add", "Sub") and any(source.kind == "check" for source in vertex.sources)
        if vertex in returned and vertex.kind != "literal":
            continue
        if vertex.kind == "operator" and waits:
            behind[vertex] = visible(vertex.sources)
        elif vertex.kind in ("weight", "literal", "check") or (vertex.kind == "size" and vertex.title in _MEASURING):
            behind[vertex] = []
        elif vertex.kind == "size":
            behind[vertex] = [source for source in visible(vertex.sources) if source.kind == "port"]
        elif vertex.kind == "operator" and is_constant and any(s.kind == "weight" for s in vertex.sources):
            vertex.kind, behind[vertex] = "weight", []
    for vertex in vertices:  # what would hang in the air shows where its sizes were measured
        if (vertex.kind == "control" or vertex in returned) and not visible(vertex.sources):
            vertex.sources = _measured(vertex)
    needed, pending = set(), list(results)
    while pending:
        if (vertex := pending.pop()) not in needed:
            needed.add(vertex)
            vertex.sources = visible(vertex.sources)
            pending += vertex.sources + visible(filter(None, [vertex.again, vertex.needs]))
    return [vertex for vertex in vertices if vertex in needed or (vertex.kind == "port" and not vertex.sources)]


def _measured(size: Vertex) -> list[Vertex]:
    found = list(size.sources)
    seen = set(found)
    for vertex in found:
        if vertex.kind == "size":
            found += [source for source in vertex.sources if source not in seen]
            seen.update(vertex.sources)
    return [vertex for vertex in found if vertex.kind != "size"]


def _cut_out(vertices: list[Vertex], nodes: set[int]) -> list[Vertex]:
    """The vertices of `nodes`, with a port for each value that enters or leaves them."""
    inside = [vertex for vertex in vertices if vertex.node in nodes]
    members, entering, leaving = set(inside), dict[Vertex, Vertex](), dict[Vertex, Vertex]()

    def port(source: Vertex) -> Vertex:
        return Vertex("port", printable(source.value) or source.title, type=source.type, line=source.line)

    for vertex in vertices:
        for source in (*vertex.sources, *filter(None, [vertex.again])):
            if source in members and vertex not in members and source not in leaving:
                leaving[source] = port(source)
                leaving[source].sources = [source]
    for vertex in inside:
        vertex.sources = [s if s in members else entering.setdefault(s, port(s)) for s in vertex.sources]
        vertex.again = vertex.again if vertex.again in members else None
    return [*entering.values(), *inside, *leaving.values()]
