"""Which values have a gradient: those that depend on an input, and on which the loss depends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.loops import Loop
from py2onnx.ops import Trait
from py2onnx.ops.custom import NO_GRADIENT


class Flow:
    """The edges along which a gradient can travel, in both directions."""

    def __init__(self, body: Region) -> None:
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.users: dict[Value, list[Value]] = defaultdict(list)
        for node in body.walk():
            for source, target in _flows(node):
                if source is not None and source.type.dtype.kind == target.type.dtype.kind == "f":
                    self.sources[target].append(source)
                    self.users[source].append(target)


def active_values(body: Region, inputs: Iterable[Value], loss: Value) -> set[Value]:
    flow = Flow(body)
    return reachable(inputs, flow.users) & reachable([loss], flow.sources)


def refuse_forbidden_gradients(body: Region, inputs: Iterable[Value], loss: Value) -> None:
    """Raise the `NO_GRADIENT` of a node that has a gradient, and take it off those that have none."""
    forbidden = {node: node.attributes.pop(NO_GRADIENT) for node in body.walk() if NO_GRADIENT in node.attributes}
    if not forbidden:
        return
    flow = Flow(body)
    useful = reachable([loss], flow.sources)
    active = useful & reachable(inputs, flow.users)
    for node, refusal in forbidden.items():
        if not (useful if node.op == "Identity" else active).isdisjoint(node.outputs):
            raise refusal


def _flows(node: Node) -> Iterator[tuple[Value | None, Value]]:
    if node.op == "If":
        for arm in node.regions:
            yield from zip(arm.results, node.outputs)
    elif node.op == "Loop":
        loop = Loop(node)
        for slot in loop.carried:
            yield from ((slot.initial, slot.parameter), (slot.result, slot.parameter), (slot.parameter, slot.output))
        yield from ((scan.result, scan.output) for scan in loop.scanned)
    elif node.op == "CustomGradient":
        sources = node.inputs[len(node.outputs) :][: node.attributes["backward"].sources]
        yield from ((source, output) for source in sources for output in node.outputs)
    elif not op.has(node, Trait.FLAT):
        yield from ((source, output) for source in node.inputs for output in node.outputs)


def reachable(starts: Iterable[Value], edges: Mapping[Value, list[Value]]) -> set[Value]:
    found: set[Value] = set()
    pending = list(starts)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += edges.get(value, ())
    return found
