"""Questions about a graph, which change nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from py2onnx.ir.graph import Node, Region, Value
from py2onnx.ir.types import TensorType


def is_true(value: Value) -> bool:
    return value.const is not None and bool(value.const)


def made_by(value: Value | None, *names: str) -> Node | None:
    """The node that gives `value`, if it is one of these operators."""
    node = value.node if value else None
    return node if node is not None and node.op in names else None


def conjuncts(condition: Value) -> set[Value]:
    """The conditions that must all hold for `condition` to."""
    if both := made_by(condition, "And"):
        return set().union(*map(conjuncts, operands(both)))
    return set() if condition.const is not None and condition.const.all() else {condition}


def operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]


def is_small(value: Value, limit: int = 64) -> bool:
    """Whether `value` is a tensor of a constant shape, with few elements."""
    total = 1
    for size in value.type.shape:
        if not isinstance(size, int):
            return False
        total *= size
    return isinstance(value.type, TensorType) and total <= limit


def reads(node: Node) -> Iterator[Value]:
    """Every value that `node` or its regions read, once for each time."""
    yield from operands(node)
    for region in node.regions:
        for inner in region.nodes:
            yield from reads(inner)
        yield from region.results


def values_read(region: Region) -> list[Value]:
    """Every value that is read in `region`, at any depth, once."""
    operands = [value for node in region.walk() for value in node.inputs if value is not None]
    return list(dict.fromkeys(operands + [value for inner in nested(region) for value in inner.results]))


def nested(region: Region) -> list[Region]:
    """`region`, and every region inside it."""
    return [region, *(inner for node in region.walk() for inner in node.regions)]


def readers(region: Region) -> dict[Value, list[Node | Region]]:
    """For each value, the nodes that take it and the regions that return it, at any depth."""
    found: dict[Value, list[Node | Region]] = defaultdict(list)
    for value in region.results:
        found[value].append(region)
    for node in region.walk():
        for value in operands(node):
            found[value].append(node)
        for inner in node.regions:
            for value in inner.results:
                found[value].append(inner)
    return found


def needed_nodes(region: Region, values: Iterable[Value], also: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes of `region`, in order, that compute `values` and the nodes that satisfy `also`."""
    wanted, found = set(values), []
    for node in reversed(region.nodes):
        if not wanted.isdisjoint(node.outputs) or (also is not None and also(node)):
            found.append(node)
            wanted.update(reads(node))
    return found[::-1]


def contains(node: Node, names: frozenset[str] | set[str]) -> bool:
    return node.op in names or any(inner.op in names for region in node.regions for inner in region.walk())


def has_failure(node: Node) -> bool:
    return node.failure is not None or any(inner.failure for region in node.regions for inner in region.walk())


def nesting(node: Node) -> int:
    """How deep the regions of `node` go."""
    return max((1 + max(map(nesting, region.nodes), default=0) for region in node.regions), default=0)
