"""Which loops the back end may write as a `Scan`, whose trips get their rows without a node or a copy.

A loop of the program's own stays a `Loop`, which is what people look for in the graph and importers know best. That
leaves inner loops, and the fast forms that stand beside such a loop.
"""

from __future__ import annotations

from collections.abc import Iterator

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, TensorType
from py2onnx.ir.loops import ENTERED, PLAIN, STEADY, Carried, Loop
from py2onnx.ir.queries import made_by
from py2onnx.passes.loops.traversal import has_room, only_if_entered, rewrite


def mark_steady_loops(graph: Graph) -> bool:
    """Loop(f(x[t])) -> If(it makes a trip, Loop(f(x[t]), steady)), since a `Scan` needs one"""
    candidates = set(_candidates(graph.body))

    def mark(node: Node) -> bool:
        loop = Loop(node)
        if node not in candidates or STEADY in node.attributes or not loop.is_counted or not loop.row_reads():
            return False
        can_be_entered = node.attributes.get(ENTERED) or has_room(node)
        if not can_be_entered or not all(_is_steady(slot, loop) for slot in loop.carried):
            return False
        with only_if_entered(loop):
            node.attributes = {**node.attributes, STEADY: True}
            op.current().add(node)
        return True

    return rewrite(graph, "Loop", mark)


def _candidates(body: Region) -> Iterator[Node]:
    loops = [node for node in body.walk() if node.op == "Loop"]
    fallbacks = [loop for loop in loops if loop.attributes.get(PLAIN)]
    lines = {str(node.location) for node in Region(nodes=fallbacks).walk()}
    inner = {node for loop in loops for node in loop.regions[0].walk()}
    return (loop for loop in loops if loop in inner or (str(loop.location) in lines and not loop.attributes.get(PLAIN)))


def _is_steady(slot: Carried, loop: Loop) -> bool:
    type_ = slot.parameter.type
    if not isinstance(type_, TensorType) or not slot.initial.type == type_ == slot.result.type:
        return False
    # What no trip is sure to read may be a placeholder, whose symbolic sizes are not true.
    is_read = any(slot.parameter in node.inputs and not node.regions for node in loop.body.nodes)
    is_computed = all(x.node and not made_by(x, "If", "Loop", "Placeholder") for x in (slot.initial, slot.result))
    return is_read or is_computed or all(isinstance(size, int) for size in type_.shape)
