"""The IR's invariants, for tests to assert after every pass."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from py2onnx.ir.graph import Graph, Node, Region, Value
from py2onnx.ir.types import TensorType, Type


class InvalidGraph(AssertionError):
    """A fault of the compiler, never of the user's program."""


def verify(graph: Graph) -> None:
    """Raise `InvalidGraph` unless `graph` is in SSA form, and its `If` and `Loop` nodes fit their regions."""
    _require(len(graph.output_names) == len(graph.body.results), graph.name, "has not one name for each result")
    _verify_region(graph.body, set(), set())


def _require(holds: bool, subject: object, complaint: str) -> None:
    if not holds:
        raise InvalidGraph(f"{subject} {complaint}")


def _verify_region(region: Region, visible: set[Value], defined: set[Value]) -> None:
    def define(value: Value, node: Node | None) -> None:
        _require(value not in defined, value, "is defined twice")
        _require(value.node is node and value.region is region, value, "does not point to where it is defined")
        _require(value.const is None, value, "is both computed and a constant")
        defined.add(value)
        visible.add(value)

    def read(value: Value | None, reader: object) -> None:
        if value is not None and value not in visible:
            data = value.weight if value.const is None else value.const
            _require(data is not None and value.region is None, reader, f"reads {value}, which is not visible there")
            assert data is not None
            _require((data.dtype, data.shape) == (value.type.dtype, value.type.shape), value, "differs from its data")

    for parameter in region.parameters:
        define(parameter, None)
    for node in region.nodes:
        for value in node.inputs:
            read(value, node)
        for inner in node.regions:
            _require(inner.parent is region, node, "has a region with the wrong parent")
            _verify_region(inner, visible, defined)
        _verify_node(node)
        for output in node.outputs:
            define(output, node)
    for result in region.results:
        _require(result is not None, "a region", "lacks a result")
        read(result, "a region's result")
    visible.difference_update(region.parameters, *(node.outputs for node in region.nodes))


def _verify_node(node: Node) -> None:
    _require(len(node.regions) == {"If": 2, "Loop": 1}.get(node.op, 0), node, "has the wrong number of regions")
    if node.op == "Check":
        _require(node.failure is not None and not node.outputs, node, "needs a failure, and no outputs")
    if node.op in ("Check", "If"):
        _require(len(node.inputs) == 1 and _is_scalar(node.inputs[0], np.bool_), node, "needs one scalar bool")
    if node.op == "If":
        for branch in node.regions:
            _require(not branch.parameters, node, "has a branch with parameters")
            _require_fit(node, "results", branch.results, node.outputs)
    elif node.op == "Loop":
        _verify_loop(node)


def _verify_loop(node: Node) -> None:
    [body] = node.regions
    _require(len(node.inputs) >= 2 and bool(body.parameters) and bool(body.results), node, "lacks its fixed operands")
    count, condition, *initial = node.inputs
    trip, *carried = body.parameters
    _require(_is_scalar(trip, np.int64) and (count is None or _is_scalar(count, np.int64)), node, "needs int64 counts")
    conditions = [value for value in (condition, body.results[0]) if value is not None]
    _require(all(_is_scalar(value, np.bool_) for value in conditions), node, "needs scalar bool conditions")
    _require(len(node.outputs) == len(body.results) - 1, node, "has not one output for each result")
    _require_fit(node, "initial values", initial, carried)
    _require_fit(node, "carried results", body.results[1 : 1 + len(carried)], carried)
    _require_fit(node, "outputs", node.outputs[: len(carried)], carried)
    for row, stacked in zip(body.results[1 + len(carried) :], node.outputs[len(carried) :]):
        _require(isinstance(stacked.type, TensorType) and stacked.type.rank > 0, node, f"stacks into {stacked}")
        element = TensorType(stacked.type.dtype, stacked.type.shape[1:])  # type: ignore[arg-type]
        _require(_fits(row.type, element), node, f"stacks {row} into {stacked}")


def _is_scalar(value: Value | None, dtype: type) -> bool:
    return value is not None and value.type == TensorType(np.dtype(dtype), ())


def _require_fit(node: Node, what: str, values: Sequence[Value | None], slots: Sequence[Value]) -> None:
    _require(len(values) == len(slots), node, f"has {len(values)} {what} for {len(slots)} places")
    for value, slot in zip(values, slots):
        fits = value is not None and _fits(value.type, slot.type, node.attributes.get("any_rank", False))
        _require(fits, node, f"has {value} among its {what}, in the place of {slot}")


def _fits(a: Type, b: Type, any_rank: bool = False) -> bool:
    """Whether the types can describe one value. Symbolic sizes are not compared: passes rename them."""
    if type(a) is not type(b) or a.dtype != b.dtype:
        return False
    clash = any(isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a.shape, b.shape))
    return any_rank or (a.rank == b.rank and not clash)
