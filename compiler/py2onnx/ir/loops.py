"""The parts of a `Loop` node, by name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from py2onnx.ir import dims
from py2onnx.ir.graph import Node, Value
from py2onnx.ir.queries import is_true, operands
from py2onnx.ir.types import TensorType

ENTERED = "entered"  # an attribute of a Loop that certainly makes its first trip
FITS = "fits"  # an attribute of a Loop whose values are known, at run time, to fit in memory for all trips at once
PLAIN = "plain"  # an attribute of a Loop that is the fallback of a faster form, so it is left as a Loop
STEADY = "steady"  # an attribute of a counted, entered Loop whose states keep their shapes, and that may become a Scan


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

    def row_reads(self) -> list[Node]:
        """The nodes `x[trip]` that cannot fail, where `x` comes from outside."""
        picks = (node for node in self.body.nodes if node.op == "Gather" and node.inputs[1] is self.trip)
        return [x for x in picks if not (x.failure or x.attributes["axis"] or operands(x)[0].region is self.body)]

    def scan(self, row: Value, shape: Iterable[Any]) -> Value:
        """Stack `row`, whose sizes are `shape` on every trip."""
        output = Value(TensorType(row.type.dtype, (dims.fresh(), *shape)), row.name)
        self.scanned.append(Scanned(row, output))
        return output

    def carry(self, initial: Value, name: str = "") -> Carried:
        """A new slot of the type of `initial`, whose result is still to be set."""
        parameter = self.body.add_parameter(Value(initial.type, name))
        self.carried.append(Carried(initial, parameter, parameter, Value(initial.type, name)))
        return self.carried[-1]

    def remember(self, row: Value, earlier: Iterable[Value]) -> list[Value]:
        """`row` as it was one trip ago, two trips ago, and so on. `earlier` has those values for the first trip."""
        history = [row]
        for first in earlier:
            slot = self.carry(first, row.name)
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
