"""Writes that a framework does not see. Its backward pass reads the new value, where a graph reads the old one."""

from __future__ import annotations

from collections import defaultdict

from py2onnx import ops as op
from py2onnx.autodiff.activity import Flow, active_values, reachable
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Trait
from py2onnx.ops.custom import OVERWRITTEN

_LINEAR = frozenset("Add Sub Neg Cast ReduceSum ReduceMean CumSum GradientFrom If Loop".split())
_READING_THEIR_OUTPUT = "Exp Sqrt Reciprocal Pow Tan Tanh Sigmoid Relu Softmax LogSoftmax ReduceLogSumExp".split()


def refuse_overwritten_values(body: Region, inputs: list[Value], loss: Value) -> None:
    """Raise the `OVERWRITTEN` of a node whose operand the backward pass reads, and take it off the others."""
    marked = {node: node.attributes.pop(OVERWRITTEN) for node in body.walk() if OVERWRITTEN in node.attributes}
    copies = {node for node, refusal in marked.items() if refusal is None}
    marked = {node: refusal for node, refusal in marked.items() if node not in copies}
    if not marked:
        return
    active, (earlier, later) = active_values(body, inputs, loss), _shared_memory(body, copies)
    needed = {x for node in body.walk() if _reads_its_operands(node, active) for x in operands(node)}
    needed |= _indices(body, active)
    for node, refusal in marked.items():
        origins = reachable(operands(node), earlier)
        is_output = not active.isdisjoint(origins) and any(made_by(x, *_READING_THEIR_OUTPUT) for x in origins)
        if is_output or not needed.isdisjoint(reachable(origins, later)):
            raise refusal


def _reads_its_operands(node: Node, active: set[Value]) -> bool:
    return not (active.isdisjoint(node.outputs) or node.op in _LINEAR or op.has(node, Trait.MOVES))


def _indices(body: Region, active: set[Value]) -> set[Value]:
    """The integers and masks that steer a gradient, and those that they are computed from."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    steering = []
    for node in body.walk():
        exact = [x for x in operands(node) if x.type.dtype.kind in "biu" and x.type.rank]
        if not active.isdisjoint(node.outputs) and not node.regions:
            steering += exact
        elif node.op != "Shape":
            sources.update(dict.fromkeys(node.outputs, exact))
    return reachable(steering, sources)


def _shared_memory(body: Region, copies: set[Node]) -> tuple[dict[Value, list[Value]], dict[Value, list[Value]]]:
    """For each value, those that it may be a view of, and those that may be views of it."""
    earlier: dict[Value, list[Value]] = defaultdict(list)
    later: dict[Value, list[Value]] = defaultdict(list)
    earlier.update((x, found) for x, found in Flow(body).sources.items() if x.node is None or x.node.regions)
    for node in body.walk():
        if (op.has(node, Trait.COPIES) or node.op == "GradientFrom") and node not in copies:
            earlier.update((output, operands(node)[:1]) for output in node.outputs)
    for value, sources in earlier.items():
        for source in sources:
            later[source].append(value)
    return earlier, later
