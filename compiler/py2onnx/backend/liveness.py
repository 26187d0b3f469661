"""Which nodes a run needs."""

from __future__ import annotations

from py2onnx.ir import Node, Region, Value


def live_nodes(body: Region) -> set[Node]:
    """The nodes that the results need, and those that must run because they may fail."""
    live: set[Node] = set()
    _mark(body, set(), live)
    return live


def _mark(region: Region, read: set[Value | None], live: set[Node]) -> None:
    read.update(region.results)
    for node in reversed(region.nodes):
        if node.failure or not read.isdisjoint(node.outputs) or any(map(_has_failure, node.regions)):
            live.add(node)
            read.update(node.inputs)
            for inner in node.regions:
                _mark(inner, read, live)


def _has_failure(region: Region) -> bool:
    return any(node.failure for node in region.walk())


def unanchored_nodes(body: Region) -> set[Node]:
    """The failing nodes that no result keeps alive, and the `If` and `Loop` nodes around them.

    Feeding a `Shape` does not count: the runtime folds that, and removes what fed it.
    """
    found: set[Node] = set()
    _find_unanchored(body, set(body.results), found)
    return found


def _find_unanchored(region: Region, read: set[Value | None], found: set[Node]) -> None:
    for node in reversed(region.nodes):
        anchored = node.op != "Shape" and not read.isdisjoint(node.outputs)
        for inner in node.regions:
            read.update(inner.results if anchored else ())
            _find_unanchored(inner, read, found)
        if (node.failure and not anchored) or any(not found.isdisjoint(inner.nodes) for inner in node.regions):
            found.add(node)
        if anchored or node in found:
            read.update(node.inputs)
