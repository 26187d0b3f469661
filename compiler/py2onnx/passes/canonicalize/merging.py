"""Two `If`s on one condition become one. Early exits leave such chains."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, Value
from py2onnx.ir.editing import replace_reads
from py2onnx.ir.queries import has_failure, operands, reads


def merge_branches(graph: Graph) -> bool:
    """If(c, a, b), If(c, d, e) -> If(c, a then d, b then e)"""
    return _merge_in(graph.body)


def _merge_in(region: Region) -> bool:
    """The earlier `If` moves down to the later, so nothing between may read it, or fail in its place."""
    changed = False
    waiting: dict[Value, Node] = {}  # by condition, which `simplify` has stripped of its Not
    merged: set[Node] = set()
    failing: list[Value] = []
    for node in region.nodes:
        for inner in node.regions:
            changed |= _merge_in(inner)
        condition = operands(node)[0] if node.op == "If" and not node.attributes else None
        if condition in waiting and condition is not None:
            merged.add(waiting[condition])
            _absorb(region, node, waiting.pop(condition))
        for value in reads(node) if waiting else ():
            if (
                value.node is not None
                and value.node.op == "If"
                and waiting.get(key := operands(value.node)[0]) is value.node
            ):
                del waiting[key]
        while failing and (node.regions or op.may_raise(node)):
            waiting.pop(failing.pop(), None)
        if condition is not None:
            waiting[condition] = node
            failing += [condition] if has_failure(node) else []
    region.nodes = [node for node in region.nodes if node not in merged]
    return changed or bool(merged)


def _absorb(region: Region, later: Node, earlier: Node) -> None:
    for arm, first in zip(later.regions, earlier.regions):
        replace_reads(arm, dict(zip(earlier.outputs, first.results)))
        nodes, arm.nodes = first.nodes + arm.nodes, []
        for node in nodes:
            arm.add(node)
        arm.results = first.results + arm.results
    later.outputs = earlier.outputs + later.outputs
    for output in later.outputs:
        output.node, output.region = later, region
