"""Lists of arrays that are only ever concatenated, so that it does not matter where one item ends."""

from __future__ import annotations

from py2onnx.ir import Graph, Node, Region, SequenceType, Value
from py2onnx.ir.queries import readers


def joined_lists(graph: Graph) -> dict[Value, int]:
    """The outputs of `Loop` and `If` that are such lists, each with the axis along which it is joined."""
    nodes = [node for node in graph.body.walk() if node.regions]
    lists = [x for node in nodes for x in node.outputs if isinstance(x.type, SequenceType)]
    uses = readers(graph.body) if lists else {}
    branches = {arm: node for node in nodes if node.op == "If" for arm in node.regions}

    def axes(value: Value) -> set[int | None]:
        found: set[int | None] = set()
        for reader in uses[value]:
            if isinstance(reader, Region) and reader in branches:
                outputs = [x for x, result in zip(branches[reader].outputs, reader.results) if result is value]
                found.update(*map(axes, outputs))
            elif isinstance(reader, Node) and reader.op == "ConcatFromSequence" and not reader.attributes["new_axis"]:
                found.add(reader.attributes["axis"])
            else:
                found.add(None)
        return found

    choices = {value: axes(value) for value in lists}
    return {value: axis for value, found in choices.items() if len(found) == 1 for axis in found if axis is not None}
