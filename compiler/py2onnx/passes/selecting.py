"""A sort of which only the first few are read need not order the rest."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, Value
from py2onnx.ir.editing import replace_node
from py2onnx.ir.queries import made_by, operands, readers
from py2onnx.ops.inserting import emitting


def select_the_first(graph: Graph) -> bool:
    """Slice(TopK(x, n), 0, k) -> TopK(x, k)"""
    sorts = [node for node in graph.body.walk() if node.op == "TopK" and _sorts_all(node)]
    uses = readers(graph.body) if sorts else {}
    return sum(_shorten(node, [x for output in node.outputs for x in uses[output]]) for node in sorts) > 0


def _sorts_all(node: Node) -> bool:
    """Any other count may be too large, and must then fail."""
    x, count = operands(node)
    return count.sizes == (x.type.shape[node.attributes["axis"]],)


def _end_of_prefix(reader: Node | Region, axis: int) -> Value | None:
    if not isinstance(reader, Node) or reader.op != "Slice" or len(operands(reader)) != 4:
        return None
    _, starts, ends, axes = operands(reader)
    return ends if starts.sizes == (0,) and axes.sizes == (axis,) and not made_by(ends, "TopK") else None


def _shorten(sort: Node, slices: list[Node | Region]) -> bool:
    ends, region = {_end_of_prefix(x, sort.attributes["axis"]) for x in slices}, sort.outputs[0].region
    nodes = [x for x in slices if isinstance(x, Node) and x.outputs[0].region is region]
    if len(ends) != 1 or (end := ends.pop()) is None or len(nodes) < len(slices) or region is None:
        return False
    with emitting(region, sort.location, min(map(region.nodes.index, nodes))):
        x, count = operands(sort)
        kept = op.Where(op.Less(end, 0), op.Max(op.Add(end, count), 0), op.Min(end, count))
        short = dict(zip(sort.outputs, op.rebuild(sort, [x, kept.value])))
    for node in nodes:
        replace_node(node, short[operands(node)[0]])
    return True
