"""The values that some others have a part in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from py2onnx.ir.graph import Node, Region, Value
from py2onnx.ir.loops import Loop


def influenced(body: Region, sources: Iterable[Value]) -> set[Value]:
    """`sources`, and all that is computed from their elements or under a condition that is."""
    readers: dict[Value | None, list[Value]] = defaultdict(list)
    for node in body.walk():
        for source, target in _flows(node):
            readers[source].append(target)
    found, pending = set[Value](), list(sources)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += readers[value]
    return found


def _flows(node: Node) -> Iterator[tuple[Value | None, Value]]:
    deciding = [] if node.op in ("Shape", "SequenceLength") else node.inputs
    if node.op == "If":
        for arm in node.regions:
            yield from zip(arm.results, node.outputs)
    elif node.op == "Loop":
        loop, deciding = Loop(node), [*node.inputs[:2], node.regions[0].results[0]]
        for slot in loop.carried:
            yield from ((slot.initial, slot.parameter), (slot.result, slot.parameter), (slot.parameter, slot.output))
        yield from ((scan.result, scan.output) for scan in loop.scanned)
    yield from ((source, output) for source in deciding for output in node.outputs)
