"""A picture of any ONNX model, by Graphviz. Bodies are clusters, and a loop's carried values have arrows back."""

from __future__ import annotations

import html
import itertools
import subprocess
from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any

import graphviz
import numpy as np
import onnx

from py2onnx.display import notation
from py2onnx.display.notation import printable
from py2onnx.program.storage.models import all_nodes, subgraphs

INSTALL_DOT = (
    "drawing needs Graphviz's `dot` program; install it with `apt install graphviz`, `brew install graphviz` "
    "or `conda install graphviz`"
)
_NOTEBOOK_NODES = 1000  # `dot` takes minutes on much larger graphs, and a notebook draws without being asked

_CARRIED = "#c2570c"
_STYLES = {
    "operator": {"fillcolor": "white", "color": "#334155"},
    "index": {"fillcolor": "#f1f5f9", "color": "#cbd5e1", "fontcolor": "#64748b"},
    "port": {"fillcolor": "#bfdbfe", "color": "#1d4ed8"},
    "weight": {"fillcolor": "#dcfce7", "color": "#15803d"},
    "carried": {"fillcolor": "#fed7aa", "color": _CARRIED},
    "control": {"fillcolor": "#e9d5ff", "color": "#7e22ce"},
}


class DrawingError(RuntimeError):
    """Graphviz is missing, or failed."""


def to_dot(model: onnx.ModelProto) -> str:
    return str(_Drawer().draw(notation.with_types(model).graph).source)


def to_svg(model: onnx.ModelProto) -> str:
    try:
        return str(graphviz.pipe_string("dot", "svg", to_dot(model), encoding="utf-8", quiet=True))
    except graphviz.ExecutableNotFound:
        raise DrawingError(INSTALL_DOT) from None
    except subprocess.CalledProcessError as error:
        raise DrawingError(f"Graphviz could not draw the model: {error.stderr}") from None


def notebook_svg(model: onnx.ModelProto) -> str | None:
    if sum(1 for _ in all_nodes(model.graph)) > _NOTEBOOK_NODES:
        return None
    try:
        return to_svg(model)
    except DrawingError:
        return None


@dataclass
class _Scope:
    """One graph's canvas, and the boxes, constants and types of the values that it can see."""

    canvas: Any
    boxes: ChainMap[str, str] = field(default_factory=ChainMap)
    constants: ChainMap[str, np.ndarray[Any, Any]] = field(default_factory=ChainMap)
    types: ChainMap[str, str] = field(default_factory=ChainMap)

    def inner(self, canvas: Any) -> _Scope:
        return _Scope(canvas, self.boxes.new_child(), self.constants.new_child(), self.types.new_child())

    def literal(self, name: str) -> str | None:
        array = None if name in self.boxes else self.constants.get(name)
        return notation.array_values(array) if array is not None and notation.is_literal(array) else None


class _Drawer:
    def __init__(self) -> None:
        self.numbers = itertools.count()
        self.root = graphviz.Digraph(
            "model",
            graph_attr={"fontname": "Helvetica", "nodesep": "0.2", "ranksep": "0.22", "newrank": "true"},
            node_attr={"shape": "box", "style": "rounded,filled", "fontname": "Helvetica", "fontsize": "11"},
            edge_attr={"color": "#64748b", "arrowsize": "0.6", "fontname": "Helvetica", "fontsize": "9"},
        )
        self.root.node_attr.update(height="0.2", width="0.4", margin="0.08,0.04")
        self.edges: dict[tuple[str, str], dict[str, str]] = {}

    def draw(self, graph: onnx.GraphProto) -> Any:
        scope = _Scope(self.root)
        self.declare(graph, scope)
        for info in graph.input:
            if info.name not in scope.constants:
                scope.boxes[info.name] = self.box(scope, "port", info.name, scope.types.get(info.name, ""))
        self.nodes(graph, scope)
        for info in graph.output:
            self.connect(scope, info.name, self.box(scope, "port", info.name, scope.types.get(info.name, "")))
        # Edges come last and at the top level: one written inside a cluster would pull both of its ends in.
        for (tail, head), style in self.edges.items():
            self.root.edge(tail, head, **style)
        return self.root

    def declare(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        scope.types.update(notation.declared_types(graph))
        scope.constants.update({tensor.name: notation.to_array(tensor) for tensor in graph.initializer})

    def box(self, scope: _Scope, style: str, title: str, *details: str) -> str:
        name = f"n{next(self.numbers)}"
        small = "".join(f'<br/><font point-size="8">{_escape(line)}</font>' for line in details if line)
        scope.canvas.node(name, f"<<b>{_escape(title) or ' '}</b>{small}>", **_STYLES[style])
        return name

    def connect(self, scope: _Scope, value: str, head: str, **style: str) -> None:
        """An arrow from `value`. A constant gets its box on first use, so that it sits near its user."""
        if value in scope.boxes:
            tail = scope.boxes[value]
        elif (literal := scope.literal(value)) is not None:
            tail = self.box(scope, "index", literal)
        elif value in scope.constants:
            tail = scope.boxes[value] = self.box(scope, "weight", value, notation.array_type(scope.constants[value]))
        else:
            return
        self.edges[tail, head] = style

    def nodes(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        for node in graph.node:
            constant = notation.constant_of(node)
            if constant is not None and node.output:
                scope.constants[node.output[0]] = constant
            elif node.op_type == "Identity" and node.input and node.output and node.input[0] in scope.boxes:
                scope.boxes[node.output[0]] = scope.boxes[node.input[0]]
            elif node.op_type == "Identity" and node.input and node.output and scope.literal(node.input[0]):
                scope.constants[node.output[0]] = scope.constants[node.input[0]]
            elif any(subgraphs(node)):
                self.control(node, scope)
            else:
                self.operator(node, scope)

    def operator(self, node: onnx.NodeProto, scope: _Scope) -> None:
        literals = [scope.literal(name) for name in node.input]
        settings = notation.settings(node)
        if any(literals):
            settings.insert(0, f"({', '.join(literal or '·' for literal in literals)})")
        result = scope.types.get(node.output[0], "") if node.output else ""
        # Arithmetic on sizes is greyed, so that the path of the data stands out.
        style = "index" if result.startswith(("int64[", "bool[]")) else "operator"
        footer = "  ".join(filter(None, [result, notation.source_line(node)]))
        name = self.box(scope, style, notation.operator_name(node), _shortened(" ".join(settings)), footer)
        for value, literal in zip(node.input, literals):
            if literal is None:
                self.connect(scope, value, name)
        scope.boxes.update({value: name for value in node.output if value})

    def control(self, node: onnx.NodeProto, outer: _Scope) -> None:
        title, place = notation.operator_name(node), notation.source_line(node)
        is_loop = title == "Loop"
        scope = outer.inner(self.cluster(f"{title}  {place}", "#fffbeb" if is_loop else "#faf5ff"))
        head = self.box(scope, "control", title, place)
        for value in node.input[:2] if is_loop else node.input:
            if not is_loop or scope.literal(value) != "True":
                self.connect(outer, value, head)
        results = [self.box(scope, "carried" if is_loop else "control", value) for value in node.output]
        for label, body in subgraphs(node):
            if is_loop:
                self.loop_body(node, body, outer, scope, head, results)
            else:
                self.branch(label, body, scope, head, results)
        outer.canvas.subgraph(scope.canvas)
        outer.boxes.update(zip(node.output, results))

    def loop_body(
        self, node: onnx.NodeProto, body: onnx.GraphProto, outer: _Scope, scope: _Scope, head: str, results: list[str]
    ) -> None:
        self.declare(body, scope)
        scope.boxes.update({info.name: head for info in body.input[:2]})  # the trip's number, and the condition
        carried = []
        for info, first in zip(body.input[2:], node.input[2:]):
            literal = outer.literal(first)
            start = "" if literal is None else f"starts as {literal}"
            carried.append(self.box(scope, "carried", info.name, scope.types.get(info.name, ""), start))
            scope.boxes[info.name] = carried[-1]
            self.edges[head, carried[-1]] = {"style": "invis"}  # keeps it at the top of the loop
            if literal is None:
                self.connect(outer, first, carried[-1], color=_CARRIED)
        self.nodes(body, scope)
        back = {"style": "dashed", "color": _CARRIED, "fontcolor": _CARRIED}
        for info in body.output[:1]:
            if scope.boxes.get(info.name, head) != head or scope.literal(info.name) == "False":
                self.connect(scope, info.name, head, label="go on?", constraint="false", **back)
        for index, (info, result) in enumerate(zip(body.output[1:], results)):
            if index < len(carried):
                self.connect(scope, info.name, result, color=_CARRIED)
                self.edges[carried[index], result] = {"dir": "back", **back}  # laid out downwards, drawn upwards
            else:
                self.connect(scope, info.name, result, label=" stacked")

    def branch(self, label: str, body: onnx.GraphProto, outer: _Scope, head: str, results: list[str]) -> None:
        scope = outer.inner(self.cluster(label.removesuffix("_branch"), "white"))
        self.declare(body, scope)
        for info in body.input:
            scope.boxes[info.name] = self.box(scope, "carried", info.name, scope.types.get(info.name, ""))
            self.edges[head, scope.boxes[info.name]] = {}
        self.nodes(body, scope)
        for info, result in zip(body.output, results):
            self.connect(scope, info.name, result, label=graphviz.escape(printable(label).removesuffix("_branch")))
            self.edges[head, result] = {"style": "dotted"}
        outer.canvas.subgraph(scope.canvas)

    def cluster(self, title: str, colour: str) -> Any:
        style = {"style": "rounded,filled", "fillcolor": colour, "color": "#a8a29e", "labeljust": "l", "fontsize": "12"}
        label = f"<{_escape(title) or ' '}>"
        return graphviz.Digraph(f"cluster_{next(self.numbers)}", graph_attr={"label": label, **style})


def _escape(text: str) -> str:
    """Users' text stays text: Graphviz reads markup in a label, and a backslash as the start of a substitution."""
    return html.escape(printable(text)).replace("\\", "\\\\")


def _shortened(text: str) -> str:
    return text if len(text) <= 48 else text[:45] + "..."
