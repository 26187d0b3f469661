"""A picture of any ONNX model, by Graphviz. Layers, functions and bodies are boxes, or frames where they are open."""

from __future__ import annotations

import html
import re
import subprocess
import sys
from typing import Any

import graphviz
import onnx

from py2onnx.display.flow import Group, Vertex, flatten
from py2onnx.display.folding import Box, fold, operator_counts
from py2onnx.display.notation import printable
from py2onnx.program.storage.models import all_nodes

INSTALL_DOT = (
    "drawing needs Graphviz's `dot` program; install it with `apt install graphviz`, `brew install graphviz` "
    "or `conda install graphviz`"
)
_NOTEBOOK_BOXES = 1000  # `dot` takes minutes on much larger graphs, and a notebook draws without being asked

_CARRIED = "#c2570c"
_STYLES = {
    "operator": {"fillcolor": "white", "color": "#334155"},
    "size": {"fillcolor": "#f1f5f9", "color": "#cbd5e1", "fontcolor": "#64748b"},
    "check": {"fillcolor": "#f1f5f9", "color": "#cbd5e1", "fontcolor": "#64748b"},
    "port": {"fillcolor": "#bfdbfe", "color": "#1d4ed8"},
    "weight": {"fillcolor": "#dcfce7", "color": "#15803d"},
    "carried": {"fillcolor": "#fed7aa", "color": _CARRIED},
    "control": {"fillcolor": "#e9d5ff", "color": "#7e22ce"},
    "call": {"fillcolor": "#ccfbf1", "color": "#0f766e"},
}
_FRAMES = {"loop": "#fffbeb", "if": "#faf5ff", "arm": "white", "layer": "#f0fdfa", "function": "#f0fdfa"}
# A closed box names the operators that say most about it: these first, and those last.
_TELLING = re.compile(r"Conv.*|Gemm|MatMul|Einsum|.*Softmax|.*Pool|.*Normalization|LSTM|GRU|RNN|Attention|Loop|TopK")
_MOVING = re.compile(r"Reshape|Transpose|.*[Ss]queeze|Cast|Expand|Flatten|ConstantOfShape|Clip|If|Where|Less|Not")


class DrawingError(RuntimeError):
    """Graphviz is missing, or failed."""


def to_dot(model: onnx.ModelProto, depth: int | None = None, only: str | None = None, full: bool = False) -> str:
    """`depth` is how far calls are opened, `only` a part to show alone, and `full` adds weights, sizes and checks."""
    boxes = fold(flatten(model, full, only), sys.maxsize if full and depth is None else depth)
    return str(_draw(boxes).source)


def render(dot: str, form: str) -> bytes:
    """As `svg`, `png` or `pdf`."""
    source = dot.replace("{", "{\n\tdpi=144", 1) if form == "png" else dot
    try:
        return bytes(graphviz.pipe("dot", form, source.encode(), quiet=True))
    except graphviz.ExecutableNotFound:
        raise DrawingError(INSTALL_DOT) from None
    except subprocess.CalledProcessError as error:
        raise DrawingError(f"Graphviz could not draw the model: {printable(error.stderr.strip())}") from None


def to_svg(model: onnx.ModelProto) -> str:
    return render(to_dot(model), "svg").decode()


def notebook_svg(model: onnx.ModelProto) -> str | None:
    if sum(1 for _ in all_nodes(model.graph)) > 20 * _NOTEBOOK_BOXES:
        return None
    boxes = fold(flatten(model, False, None), None)
    try:
        return render(_draw(boxes).source, "svg").decode() if len(boxes) <= _NOTEBOOK_BOXES else None
    except DrawingError:
        return None


def _draw(boxes: list[Box]) -> Any:
    font = {"fontname": "Helvetica"}
    root = graphviz.Digraph(
        "model",
        graph_attr={"nodesep": "0.18", "ranksep": "0.18", "newrank": "true", "pad": "0.1", **font},
        node_attr={"shape": "box", "style": "rounded,filled", "fontsize": "11", **font},
        edge_attr={"color": "#64748b", "arrowsize": "0.6", "fontsize": "9", **font},
    )
    root.node_attr.update(height="0.2", width="0.4", margin="0.08,0.03")
    names = {box: f"n{number}" for number, box in enumerate(boxes)}
    _fill(root, boxes, 0, names)
    # Edges come last and at the top level: one written inside a cluster would pull both of its ends in.
    box_of = {vertex: box for box in boxes for vertex in box.members}
    back = {"style": "dashed", "color": _CARRIED, "fontcolor": _CARRIED}
    for box in boxes:
        is_carried = box.group is None and box.members[0].kind == "carried"
        for source in box.sources:
            is_head = source.group is None and source.members[0].kind == "control"
            style = {"style": "invis" if is_carried else "dotted"} if is_head else {}
            root.edge(names[source], names[box], **({"color": _CARRIED} if is_carried else {}), **style)
        if box.group is None and (again := box.members[0].again) and box_of[again] is not box:
            label = {} if is_carried else {"taillabel": " go on? "}
            root.edge(names[box], names[box_of[again]], dir="back", **back, **label)  # laid out downwards
    return root


def _fill(canvas: Any, boxes: list[Box], level: int, names: dict[Box, str]) -> None:
    """Draw `boxes`, which share the first `level` groups of their nests."""
    inner: dict[Group, list[Box]] = {}
    for box in boxes:
        if len(box.nest) > level:
            inner.setdefault(box.nest[level], []).append(box)
        else:
            style, label = _label(box)
            canvas.node(names[box], label, **_STYLES[style])
    for group, contents in inner.items():
        if group.kind not in _FRAMES:
            _fill(canvas, contents, level + 1, names)
            continue
        label = f"<<b>{_escape(group.title) or ' '}</b>  {_escape(group.detail)}>"
        look = {"style": "rounded,filled", "color": "#a8a29e", "labeljust": "l", "fontsize": "11", "margin": "6"}
        frame = graphviz.Digraph(f"cluster_{names[contents[0]]}_{level}")
        frame.attr(label=label, fillcolor=_FRAMES[group.kind], **look)
        _fill(frame, contents, level + 1, names)
        canvas.subgraph(frame)


def _label(box: Box) -> tuple[str, str]:
    """A box's style, and its text: a title with a remark beside it, and a line of details."""
    group, last = box.group, box.members[-1]
    if group is None or (group.kind == "line" and len(box.members) == 1):
        return last.kind, _text(last.title, _shortened(last.settings), last.type, last.line)
    operators = _operators(box.members)
    if group.kind == "line":
        return "operator", _text(operators or last.title, "", last.type, group.title)
    if group.kind == "join":
        return "control", _text(group.title, "", _shortened(", ".join(vertex.title for vertex in box.members)))
    if group.kind in ("loop", "if"):
        return "control", _text(group.title, group.detail, operators)
    if group.kind not in ("run", "rest"):
        inner = (next((g.title for g in v.nest[len(box.nest) :] if g.kind == "layer"), "") for v in box.members)
        layers = set(inner) - {""}
        remark = group.detail or (layers.pop() if len(layers) == 1 else "")  # a function that wraps a layer
        return "call", _text(group.title, remark, operators, last.type)
    repeats = (next(g for g in v.nest[len(box.nest) :] if g.kind not in ("run", "rest")) for v in box.members)
    first, *others = dict.fromkeys(repeats)
    span = " … ".join(dict.fromkeys(each.title for each in (first, *others[-1:])))
    return "call", _text(span, f"{1 + len(others)} × {first.detail or 'call'}", operators, last.type)


def _operators(vertices: list[Vertex]) -> str:
    counts = operator_counts(vertices)
    telling = [name for name, _ in counts.most_common() if not _MOVING.fullmatch(name)] or list(counts)
    named = sorted(telling, key=lambda name: not _TELLING.fullmatch(name))[:3]
    words = [name if count == 1 else f"{count} {name}" for name, count in counts.items() if name in named]
    rest = sum(count for name, count in counts.items() if name not in named)
    return ", ".join(words) + (f" +{rest}" if rest else "")


def _text(title: str, remark: str, *details: str) -> str:
    beside = f'<font point-size="9">  {_escape(remark)}</font>' if remark else ""
    line = "  ".join(filter(None, details))
    below = f'<br/><font point-size="9" color="#475569">{_escape(line)}</font>' if line else ""
    return f"<<b>{_escape(title) or ' '}</b>{beside}{below}>"


def _escape(text: str) -> str:
    """Users' text stays text: Graphviz reads markup in a label, and a backslash as the start of a substitution."""
    return html.escape(printable(text)).replace("\\", "\\\\")


def _shortened(text: str) -> str:
    return text if len(text) <= 40 else text[:37] + "..."
