"""Whether a frame pays. Costs are in passes over the grid."""

from __future__ import annotations

import math

from py2onnx.ir import Node, Region
from py2onnx.ir.queries import needed_nodes
from py2onnx.ops.sizes import is_visible
from py2onnx.passes.loops.frames.layout import Frame, elements, typical
from py2onnx.passes.loops.premises import insist
from py2onnx.passes.loops.traversal import dependents

_SMALL_NODE, _NODE_BESIDE_A_VECTOR = 0.3, 0.7
_FINDING_A_PATCH = 24
_ENOUGH_TRIPS = 24  # a shift is also faster than a slice, which the costs leave out


def trips_that_repay(old: Region, new: Region, frame: Frame) -> int:
    before, after = _every_trip(old), _every_trip(new)
    saved = sum(_cost(node, frame) for node in before) - sum(_cost(node, frame) for node in after)
    insist(saved > 0)
    patches = sum(node.op == "ScatterElements" for node in after)
    return min(math.ceil(_FINDING_A_PATCH * patches / saved), _ENOUGH_TRIPS)


def _every_trip(body: Region) -> list[Node]:
    varying = dependents(body, body.parameters)
    return [node for node in needed_nodes(body, body.results) if not varying.isdisjoint(node.outputs)]


def _cost(node: Node, frame: Frame) -> float:
    """The size of a patch is not visible. It is small, but grows with the rank."""
    is_pass = any(is_visible(x.type.shape) and 2 * elements(x) > typical(frame.size) for x in node.outputs)
    if node.op == "Reshape" or not is_pass:
        return _SMALL_NODE if len(frame.shape) > 1 else _NODE_BESIDE_A_VECTOR
    return 1 + (len(frame.shape) - 1) ** 2 / 2 if node.op == "ScatterElements" else 1
