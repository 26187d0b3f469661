"""Values, nodes, regions and the graph.

Operators have ONNX's names and operands (opset 21) but ideal meanings: they take every dtype, and treat NaN and empty
tensors as NumPy does. The back end closes the gap to the runtime. These differ from ONNX, or are ours:

If(condition)
    Two regions without parameters. The types of an `If` that gives a graph output may differ in rank (`any_rank`).
Loop(count or None, condition or None, *initial)
    One region, with the parameters `(trip, *carried)` and the results `(go_on, *carried, *scanned)`. The outputs are
    `(*carried, *stacked)`. A carried parameter's type holds on every trip.
Check(ok)
    No outputs. The run fails with the node's `failure` unless `ok`.
Placeholder()
    A value that nothing reads, for the path that has no real one. Only its dtype, rank and constant sizes are true. So
    the symbolic sizes of an `If` or `Loop` output hold where the program reads it, and not necessarily elsewhere.
StopGradient(x)
    The identity, with no gradient.
GradientFrom(x, surrogate)
    `x`, with the gradient of `surrogate`. Like `CustomGradient`, it is gone once the graph is differentiated.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from py2onnx.errors import Location
from py2onnx.ir.dims import Size
from py2onnx.ir.types import Type


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """A node's output, a region's parameter, or stored data (`const` or `weight`), which every region can read."""

    type: Type
    name: str = ""  # a suggestion; the scheduler makes it unique
    node: Node | None = None
    region: Region | None = None
    const: np.ndarray | None = None
    # A model's parameter. Builders never fold it, so it is stored once. On a graph input it is the default.
    weight: np.ndarray | None = None
    # The elements of a small int64 tensor of rank 0 or 1, where each is a symbolic integer.
    sizes: tuple[Size, ...] | None = None

    def __repr__(self) -> str:
        return f"<{self.name or (self.node.op if self.node else 'value')}: {self.type}>"


@dataclass(frozen=True)
class Failure:
    """The exception that Python raises where a node fails."""

    kind: type[BaseException]
    message: str

    def __str__(self) -> str:
        return f"{self.kind.__name__}: {self.message}" if self.message else self.kind.__name__


@dataclass(eq=False, repr=False, slots=True)
class Node:
    op: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    location: Location | None = None
    # Set where failing is part of the program's meaning (a `Check`, a `Gather` whose index may be out of range). Such a
    # node runs exactly when Python would reach it, whether or not anything reads its outputs.
    failure: Failure | None = None

    def __repr__(self) -> str:
        return f"<{self.op} at {self.location}>"


@dataclass(eq=False, repr=False)
class Region:
    """Nodes in an order that defines each value before its uses. They may read the values of enclosing regions."""

    parent: Region | None = None
    parameters: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    def add(self, node: Node) -> None:
        """Append `node`, which may come from another region."""
        self.nodes.append(node)
        for output in node.outputs:
            output.node, output.region = node, self
        for region in node.regions:
            region.parent = self

    def add_parameter(self, value: Value) -> Value:
        value.node, value.region = None, self
        self.parameters.append(value)
        return value

    def sees(self, value: Value) -> bool:
        """Whether `value` is stored data, or belongs to this region or one around it."""
        if value.region is None:
            return value.const is not None or value.weight is not None
        region: Region | None = self
        while region is not None and region is not value.region:
            region = region.parent
        return region is not None

    @property
    def depth(self) -> int:
        return 0 if self.parent is None else self.parent.depth + 1

    def walk(self) -> Iterator[Node]:
        """Every node, those of nested regions included, each before the nodes inside it."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()


@dataclass(eq=False, repr=False)
class Graph:
    """A whole program. Its inputs are the parameters of `body`, under their exact names; its outputs, the results."""

    body: Region = field(default_factory=Region)
    output_names: list[str] = field(default_factory=list)
    name: str = "main"
