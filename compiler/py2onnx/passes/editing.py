"""What the passes share: reading a graph, and changing it in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Node, OptionalType, Region, Size, TensorType, Type, Value, dims
from py2onnx.ops import Builder, Tensor

ENTERED = "entered"  # an attribute of a Loop that certainly makes its first trip
FITS = "fits"  # an attribute of a Loop whose values are known, at run time, to fit in memory for all trips at once
PLAIN = "plain"  # an attribute of a Loop that is the fallback of a faster form, so it is left as a Loop


@dataclass(eq=False)
class Carried:
    initial: Value
    parameter: Value
    result: Value
    output: Value


@dataclass(eq=False)
class Scanned:
    result: Value
    output: Value


class Loop:
    """The parts of a `Loop` node by name. Changes reach the node with `store`."""

    def __init__(self, node: Node) -> None:
        self.node, self.body = node, node.regions[0]
        self.count, self.condition, *initial = node.inputs
        self.trip, *parameters = self.body.parameters
        self.go_on, *results = self.body.results
        self.carried = [Carried(*parts) for parts in zip(filter(None, initial), parameters, results, node.outputs)]
        self.scanned = [Scanned(*parts) for parts in zip(results[len(initial) :], node.outputs[len(initial) :])]

    @property
    def slots(self) -> list[Carried | Scanned]:
        return [*self.carried, *self.scanned]

    @property
    def is_counted(self) -> bool:
        """Whether it makes exactly `count` trips."""
        return self.count is not None and is_true(self.go_on) and (self.condition is None or is_true(self.condition))

    def scan(self, row: Value, shape: Iterable[Any]) -> Tensor:
        """Stack `row`, whose sizes are `shape` on every trip."""
        output = Value(TensorType(row.type.dtype, (dims.fresh(), *shape)), row.name)
        self.scanned.append(Scanned(row, output))
        return Tensor(output)

    def carry(self, initial: Value, name: str = "") -> Carried:
        """A new slot of the type of `initial`, whose result is still to be set."""
        parameter = self.body.add_parameter(Value(initial.type, name))
        self.carried.append(Carried(initial, parameter, parameter, Value(initial.type, name)))
        return self.carried[-1]

    def remember(self, row: Value, earlier: Iterable[Tensor]) -> list[Value]:
        """`row` as it was one trip ago, two trips ago, and so on. `earlier` has those values for the first trip."""
        history = [row]
        for first in earlier:
            slot = self.carry(first.value, row.name)
            slot.result = history[-1]
            history.append(slot.parameter)
        return history[1:]

    def drop(self, slot: Carried) -> None:
        """Stop carrying `slot`. What reads its parameter must be dead, and its output needs a new definition."""
        self.carried.remove(slot)
        slot.parameter.node = Node("Placeholder", [], [slot.parameter])
        self.body.nodes.insert(0, slot.parameter.node)

    def store(self) -> Node:
        self.node.inputs = [self.count, self.condition, *(slot.initial for slot in self.carried)]
        self.node.outputs = [slot.output for slot in self.slots]
        self.body.results = [self.go_on, *(slot.result for slot in self.slots)]
        self.body.parameters = []
        for parameter in (self.trip, *(slot.parameter for slot in self.carried)):
            self.body.add_parameter(parameter)
        return self.node


def is_true(value: Value) -> bool:
    return value.const is not None and bool(value.const)


def made_by(value: Value | None, *names: str) -> Node | None:
    """The node that gives `value`, if it is one of these operators."""
    node = value.node if value else None
    return node if node is not None and node.op in names else None


def operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value is not None]


def bare(x: Tensor | Value) -> Value:
    return x.value if isinstance(x, Tensor) else x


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


def dependents(region: Region, sources: Iterable[Value]) -> set[Value]:
    """`sources`, and the values of `region` that follow from them or from chance."""
    found = set(sources)
    for node in region.nodes:
        if not found.isdisjoint(reads(node)) or op.is_random(node):
            found.update(node.outputs)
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


def replace_reads(region: Region, replacements: Mapping[Value, Value]) -> None:
    region.results = [replacements.get(value, value) for value in region.results]
    for node in region.nodes:
        node.inputs = [value and replacements.get(value, value) for value in node.inputs]
        for inner in node.regions:
            replace_reads(inner, replacements)


def define(old: Value, new: Tensor | Value) -> None:
    """Give `old`, whose node is gone, a definition in the current region. `simplify` removes the `Identity`."""
    op.current().region.add(Node("Identity", [bare(new)], [old]))


def replace_node(node: Node, value: Value) -> None:
    """Turn `node`, which has one output, into an `Identity` of `value`."""
    node.op, node.inputs, node.attributes, node.failure = "Identity", [value], {}, None


def placeholder(like: Type) -> Value:
    return op.Placeholder(with_sizes(like, [size if isinstance(size, int) else None for size in like.shape]))


def with_sizes(like: Type, sizes: Iterable[Size | None]) -> Type:
    """`like` with these sizes. In a tensor, None becomes a new symbol."""
    if isinstance(like, TensorType):
        return TensorType(like.dtype, tuple(dims.fresh() if size is None else size for size in sizes))
    if isinstance(like, OptionalType):
        return OptionalType(with_sizes(like.element, sizes))  # type: ignore[arg-type]
    return replace(like, shape=tuple(sizes))


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return op.Transpose(x, order)


@contextmanager
def before(position: Node | None, region: Region) -> Iterator[None]:
    """Emit in front of a node of `region`, or at its start. Only nodes emitted in the same block are shared."""
    index = 0 if position is None else region.nodes.index(position)
    rest, region.nodes = region.nodes[index:], region.nodes[:index]
    outer = op.current()
    builder = Builder(region)
    builder.location = position.location if position else outer.location
    with builder.active():
        yield
    region.nodes += rest
