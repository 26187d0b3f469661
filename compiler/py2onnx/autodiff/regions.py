"""Reading and editing the regions of the forward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from py2onnx.errors import Location
from py2onnx.ir import Node, OptionalType, Region, Size, Symbol, Type, Value, dims
from py2onnx.ops import Builder, Tensor


def bare(x: Tensor | Value) -> Value:
    return x.value if isinstance(x, Tensor) else x


def nested(region: Region) -> list[Region]:
    """`region`, and every region inside it."""
    return [region, *(inner for node in region.walk() for inner in node.regions)]


def reads(region: Region) -> list[Value]:
    """Every value that is read in `region`, at any depth, once."""
    operands = [value for node in region.walk() for value in node.inputs if value is not None]
    return list(dict.fromkeys(operands + [value for inner in nested(region) for value in inner.results]))


def replace_reads(region: Region, replacements: Mapping[Value, Value]) -> None:
    for inner in nested(region):
        inner.results = [replacements.get(value, value) for value in inner.results]
        for node in inner.nodes:
            node.inputs = [value and replacements.get(value, value) for value in node.inputs]


@contextmanager
def emitting(region: Region | None, location: Location | None, position: int | None = None) -> Iterator[None]:
    """Emit into `region`, at its end or at `position`. The builder is new, so it reuses no node that comes later."""
    assert region is not None
    position = len(region.nodes) if position is None else position
    rest = region.nodes[position:]
    del region.nodes[position:]
    try:
        with Builder(region, lambda: location).active():
            yield
    finally:
        region.nodes += rest


class Renaming:
    """Replaces the symbols that satisfy `applies` by new ones, alike in all the values that it is given."""

    def __init__(self, applies: Callable[[Symbol], bool]) -> None:
        self._applies = applies
        self._names: dict[Symbol, Size] = {}

    def copy(self, value: Value) -> Value:
        """A new value, in no region yet, with the renamed type of `value`."""
        copy = Value(value.type, value.name, sizes=value.sizes)
        self.apply(copy)
        return copy

    def apply(self, value: Value) -> None:
        assert not isinstance(value.type, OptionalType)
        value.type = replace(value.type, shape=self._sizes(value.type.shape))
        value.sizes = value.sizes and self._sizes(value.sizes)

    def _sizes(self, sizes: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(size and dims.substitute(size, self._name) for size in sizes)

    def _name(self, symbol: Symbol) -> Size | None:
        if symbol not in self._names and self._applies(symbol):
            self._names[symbol] = dims.fresh(symbol.name, nonnegative=symbol.nonnegative)
        return self._names.get(symbol)


def copy_nodes(source: Region, target: Region, copies: dict[Value, Value], renaming: Renaming) -> list[Value]:
    """Append the nodes of `source` to `target`, and return its results. `copies` stand for its parameters."""
    for node in source.nodes:
        regions = [Region() for _ in node.regions]
        for old, new in zip(node.regions, regions):
            copies.update((parameter, new.add_parameter(renaming.copy(parameter))) for parameter in old.parameters)
            new.results = copy_nodes(old, new, copies, renaming)
        inputs, outputs = [x and copies.get(x, x) for x in node.inputs], list(map(renaming.copy, node.outputs))
        copies.update(zip(node.outputs, outputs))
        target.add(Node(node.op, inputs, outputs, dict(node.attributes), regions, node.location, node.failure))
    return [copies.get(result, result) for result in source.results]


class LoopParts:
    """The parts of a `Loop` node by name, as they were before anything was added."""

    def __init__(self, node: Node) -> None:
        self.node, self.body = node, node.regions[0]
        self.count, self.condition, *initial = node.inputs
        self.trip, *parameters = self.body.parameters
        self.go_on, *results = self.body.results
        # Each carried value's initial value, parameter, result and output; each scanned value's result and output.
        self.carried = list(zip(filter(None, initial), parameters, results, node.outputs))
        self.scanned = list(zip(results[len(initial) :], node.outputs[len(initial) :]))

    @property
    def is_counted(self) -> bool:
        """Whether only `count` ends it."""
        conditions = [value for value in (self.condition, self.go_on) if value is not None]
        return self.count is not None and all(value.const is not None and value.const for value in conditions)


def add_output(node: Node, region: Region | None, type_: Type, position: int | None = None) -> Value:
    """One more output of `node`, which stands in `region`."""
    output = Value(type_, node=node, region=region)
    node.outputs.insert(len(node.outputs) if position is None else position, output)
    return output
