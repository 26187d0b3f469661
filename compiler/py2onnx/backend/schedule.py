"""Decides where each node of a legalized graph runs, and what it and its outputs are called."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region, TensorType, Value
from py2onnx.ir.liveness import live_nodes
from py2onnx.ir.queries import nested, operands

# What legalizing adds to a loop's body, and is safe on any operand, even a placeholder.
_HOISTED = frozenset({"Cast", "Shape", "Transpose", "Unsqueeze", "Neg", "Not", "IsNaN", "Sign"})
_HOISTED_ON_SCALARS = frozenset({"Add", "Sub", "Mul", "Min", "Max", "Equal", "Less", "Greater", "And", "Or", "Where"})


def schedule(graph: Graph) -> None:
    """Drop dead nodes, and move work out of loops and into branches. Otherwise the program's order stays."""
    live = live_nodes(graph.body)
    _hoist(graph.body, live)
    _sink(graph.body)
    for region in nested(graph.body):
        _gather_slices(region)


def _gather_slices(region: Region) -> None:
    """List the slices or shifts of one array together, as in a stencil.

    Of a node's operands the runtime computes the last listed first. So it then cuts each just before its use, and the
    temporaries stay in the cache.
    """
    groups: dict[Value | None, list[Node]] = {}
    listed: list[list[Node]] = []
    for node in region.nodes:
        is_fixed_cut = node.op in ("Slice", "Pad") and all(x.region is not region for x in operands(node)[1:])
        if is_fixed_cut and node.inputs[0] in groups:
            groups[node.inputs[0]].append(node)
        else:
            listed.append([node])
            groups.update({node.inputs[0]: listed[-1]} if is_fixed_cut else {})
    region.nodes = [node for group in listed for node in group]


def _hoist(region: Region, live: set[Node]) -> None:
    nodes, region.nodes = [node for node in region.nodes if node in live], []
    for node in nodes:
        for inner in node.regions:
            _hoist(inner, live)
        if node.op == "Loop":
            [body] = node.regions
            candidates, body.nodes = body.nodes, []
            for candidate in candidates:
                (region if _is_invariant(candidate, body) else body).add(candidate)
        region.nodes.append(node)


def _is_invariant(node: Node, body: Region) -> bool:
    if node.failure is not None or any(x is not None and x.region is body for x in node.inputs):
        return False
    if node.op == "Gather":  # sizes from a shape
        source, index = node.inputs
        return bool(source and source.node and source.node.op == "Shape" and index and index.const is not None)
    return node.op in _HOISTED or (node.op in _HOISTED_ON_SCALARS and not node.outputs[0].type.rank)


def _reads(region: Region) -> set[Value | None]:
    found: set[Value | None] = set(region.results)
    for node in region.walk():
        found.update(node.inputs, *(inner.results for inner in node.regions))
    return found


def _sink(region: Region) -> None:
    """Move each node that only one branch of an `If` reads into that branch."""
    readers: dict[Value | None, set[Region]] = defaultdict(set)
    for result in region.results:
        readers[result].add(region)
    kept = []
    for node in reversed(region.nodes):
        places = set().union(*(readers[output] for output in node.outputs))
        home = places.pop() if len(places) == 1 else region
        if home is not region and not node.regions and op.may_raise(node) is None:
            home.add(node)
            home.nodes.insert(0, home.nodes.pop())
        else:
            home = region
            kept.append(node)
        for value in node.inputs:
            readers[value].add(home)
        for inner in node.regions:
            for value in _reads(inner):
                readers[value].add(inner if node.op == "If" else region)
    region.nodes = kept[::-1]
    for node in region.nodes:
        for inner in node.regions:
            _sink(inner)


class Names:
    """Readable names, each given once in the whole model."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._counts: Counter[str] = Counter()

    def unique(self, stem: str, separator: str = "_") -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}{separator}{self._counts[stem]}"
        self._taken.add(name)
        return name

    def for_value(self, value: Value) -> str:
        if value.name:
            return self.unique(value.name)
        if value.node is not None:
            return self.unique(re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", value.node.op).lower())
        stored = "const" if value.const is not None else "weight" if value.weight is not None else None
        return self.unique(stored or ("carried" if isinstance(value.type, TensorType) else "items"))

    def for_node(self, node: Node) -> str:
        """The runtime quotes this name when the node fails."""
        if node.failure is not None:
            return self.unique(f"{node.location}: {node.failure}" if node.location else str(node.failure), " #")
        return self.unique(f"{node.op}@{node.location}" if node.location else node.op, "#")
