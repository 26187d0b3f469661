"""A branch that only the last trip takes, as `if j == i` in a factorisation, leaves the loop with that trip."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.loops import ENTERED, PLAIN, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import given_positive, number, progression
from py2onnx.passes.loops.traversal import has_room, keeps_its_shape, only_if_entered
from py2onnx.passes.simplify import Copier


def peel_last_trip(node: Node) -> bool:
    """Loop(n, If(t == n - 1, a, b)) -> Loop(n - 1, b), a"""
    loop, branches = Loop(node), [inner for inner in node.regions[0].nodes if inner.regions]
    if node.attributes.get(PLAIN) or not loop.is_counted or loop.scanned or not has_room(node):
        return False
    if len(branches) != 1 or branches[0].op != "If" or not all(map(keeps_its_shape, loop.carried)):
        return False
    [condition] = operands(branches[0])
    if not any(made_by(slot.result, "ScatterND") for slot in loop.carried) or not _marks_the_end(condition, loop):
        return False
    with only_if_entered(loop):
        assert loop.count is not None
        last = op.Sub(loop.count, 1).value
        attributes = {key: value for key, value in node.attributes.items() if key != ENTERED}
        copier = Copier()
        copier.copy_all([Node("Loop", [last, *node.inputs[1:]], node.outputs, attributes, node.regions, node.location)])
        ending = Copier()
        for old, new in zip(loop.body.parameters, [last, *map(copier.read, node.outputs)]):
            ending.bind(old, new)
        for output, result in zip(node.outputs, ending.inline(loop.body)[1:]):
            define(output, result)
    return True


def _marks_the_end(condition: Value, loop: Loop) -> bool:
    test, count = made_by(condition, "Equal", "Less", "Greater"), number(loop.count)
    a, b = map(number, operands(test)) if test else (None, None)
    line = None if a is None or b is None else progression(a - b, loop.trip)
    return bool(line and line[1] and count is not None and line[0] + line[1] * (given_positive(count) - 1) == 0)
