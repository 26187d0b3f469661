"""Loop-invariant code moves in front of its loop."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import contains, is_small, operands, reads
from py2onnx.ops.sizes import number, symbol_of
from py2onnx.passes.loops.traversal import has_room, only_if_entered


def hoist_invariants(node: Node) -> bool:
    """Loop(f(g(w), h)) -> v = g(w), Loop(f(v, h))

    What could fail, or is much work, runs only if the loop makes a trip, as in Python.
    """
    loop = Loop(node)
    invariant = _invariant_nodes(loop)
    if all(inner.op == "Placeholder" for inner in invariant):
        return False
    if all(map(_is_harmless, invariant)):
        for output in (output for inner in invariant for output in inner.outputs):
            output.sizes = output.sizes if symbol_of(number(output)) else None  # they may rest on there being a trip
        _move(loop, invariant)
    elif has_room(node):
        with only_if_entered(loop):
            _move(loop, invariant)
    else:
        return False
    return True


def _invariant_nodes(loop: Loop) -> list[Node]:
    varying: set[Value] = set(loop.body.parameters)
    found, after_check = [], False
    for node in loop.body.nodes:
        # Checks keep their order, and the loop that one guards might never end without it.
        waits = after_check and (node.failure is not None or contains(node, {"Check", "Loop"}))
        if waits or not varying.isdisjoint(reads(node)) or op.is_random(node):
            varying.update(node.outputs)
            after_check = after_check or contains(node, {"Check"})
        else:
            found.append(node)
    return found


def _is_harmless(node: Node) -> bool:
    inputs = operands(node)
    if node.op == "Shape":
        return inputs[0].node is None and inputs[0].region is not None and inputs[0].region.parent is None
    if node.regions or op.may_raise(node) or (node.op == "Gather" and inputs[1].const is None):
        return False
    return node.op == "Placeholder" or all(x.region is None or is_small(x) for x in inputs + node.outputs)


def _move(loop: Loop, nodes: list[Node]) -> None:
    moved = set(nodes)
    loop.body.nodes = [node for node in loop.body.nodes if node not in moved]
    for node in (*nodes, loop.store()):
        op.current().region.add(node)
