"""Following a carried array through a loop's body, with its branches and inner loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from py2onnx.ir import Node, Region, Value
from py2onnx.ir.loops import Loop
from py2onnx.passes.loops.premises import insist

Mark = TypeVar("Mark")


def follow(region: Region, marks: dict[Value, Mark], use: Callable[[Node, Region], None]) -> None:
    """Call `use` on each node that reads a marked value, in order. It may mark the node's output.

    A branch or a loop passes a mark on. It is `Unsuitable` if the values that meet there differ in their marks.
    """

    def pass_on(target: Value, *sources: Value) -> None:
        insist(len({marks.get(source) for source in sources}) == 1)
        if sources[0] in marks:
            marks[target] = marks[sources[0]]

    for node in region.nodes:
        if node.op == "Loop":
            inner = Loop(node)
            for slot in inner.carried:
                pass_on(slot.parameter, slot.initial)
            follow(inner.body, marks, use)
            for slot in inner.carried:
                pass_on(slot.output, slot.parameter, slot.result)
            insist(not any(scan.result in marks for scan in inner.scanned))
        elif node.op == "If":
            for arm in node.regions:
                follow(arm, marks, use)
            for group in zip(node.outputs, *(arm.results for arm in node.regions)):
                pass_on(*group)
        elif not marks.keys().isdisjoint(node.inputs):
            use(node, region)
