"""The test that chooses a fast form of an inner loop leaves the loop around it, which can then be rewritten in turn."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, may_wrap, progression
from py2onnx.passes.loops.premises import Unsuitable
from py2onnx.passes.loops.traversal import copy_of, has_room
from py2onnx.passes.simplify.knowledge import margin

_CHOSEN = "chosen"  # an attribute of a Loop in which some trip needs the fallback
_LONGEST_BODY = 150


def choose_once(node: Node) -> bool:
    """Loop(If(c, fast, fallback)) -> If(c on every trip, Loop(fast), the loop as it was)"""
    loop = Loop(node)
    branches = [inner for inner in loop.body.nodes if inner.regions]
    if node.attributes.keys() & {PLAIN, _CHOSEN} or not loop.is_counted or [x.op for x in branches] != ["If"]:
        return False
    [condition], (fast, fallback) = operands(branches[0]), branches[0].regions
    if any(inner.regions for inner in fast.nodes) or not any(x.attributes.get(PLAIN) for x in fallback.walk()):
        return False
    if not has_room(node) or len(list(loop.body.walk())) > _LONGEST_BODY:
        return False
    try:
        always = _on_every_trip(condition, loop)
    except Unsuitable:
        return False
    mark = _CHOSEN if condition.region is loop.body else PLAIN

    def without_the_branch() -> list[Value]:
        branch, branches[0].inputs = branches[0].inputs, [op.tensor(True).value]
        outputs = copy_of(node, {})
        branches[0].inputs = branch
        return outputs

    for output, value in zip(node.outputs, op.cond(always, without_the_branch, lambda: copy_of(node, {mark: True}))):
        define(output, value)
    return True


def _on_every_trip(condition: Value, loop: Loop) -> Tensor:
    if condition.region is not loop.body:
        return Tensor(condition)
    if both := made_by(condition, "And"):
        return op.And(*(_on_every_trip(part, loop) for part in operands(both)))
    if condition.node in loop.row_reads():
        return op.ReduceMin(operands(condition.node)[0], keepdims=0)
    line = progression(margin(condition), loop.trip)
    if line is None or abs(line[1]) > 1 or may_wrap(line[0]) or loop.count is None:
        raise Unsuitable
    return compute(line[0]) > (op.Max(loop.count, 1) - 1 if line[1] < 0 else 0)
