"""Shielding the values that cross the border of an `If` or a `Loop` from faults in how OpenVINO handles them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from py2onnx import ops as op
from py2onnx.backend.rules.call import Call, builder
from py2onnx.ir import Node, Region, Type, Value
from py2onnx.ir.editing import with_sizes
from py2onnx.ir.queries import nested, values_read
from py2onnx.ops import Builder, Tensor

_IN_PLACE = frozenset({"Reshape", "ScatterElements", "ScatterND", "Split", "Squeeze", "Unsqueeze"})


def as_initial(x: Value, carried: Type) -> Value:
    """It may take the sizes of an initial value for those of every trip, so we hide those that change."""
    return x if carried.shape == x.type.shape else _hiding(x, open_axes(carried))


def as_output(x: Value) -> Value:
    """It may lend an output's memory to a later tensor, and enlarge it before the output has been read.

    It does not do so across a node whose shape it learns only at run time.
    """
    return _hiding(x, open_axes(x.type) or [0]) if x.type.rank else x


def make_dynamic(inputs: Sequence[Value | None], regions: Sequence[Region], first: int) -> None:
    """Let a branch or a loop read a tensor of an unknown size, on the way to a result from `first` on.

    It plans memory as if it settled shapes anew after each of them, but does so only if one has such a tensor.
    """
    inner = {part for region in regions for part in nested(region)}
    read = [
        x for x in (*inputs, *(x for region in regions for x in values_read(region))) if x and x.region not in inner
    ]
    # Copying a constant that has no elements would crash it.
    places = [
        (region, k) for region in regions for k, x in enumerate(region.results) if k >= first and 0 not in x.type.shape
    ]
    if any(open_axes(x.type) for x in read) or not places:
        return
    region, position = places[0]
    zeros = Tensor(_hiding(op.tensor([0], np.int64).value, [0]))
    with builder().inside(region):
        [zero] = Call("ReduceMin", [zeros.value], [builder().zero.value.type], {"keepdims": 0}).native()
        region.results[position] = _copy(region.results[position], zero)


def open_axes(type_: Type) -> list[int]:
    return [axis for axis, size in enumerate(type_.shape) if not isinstance(size, int)]


def _hiding(x: Value, axes: Collection[int]) -> Value:
    """A copy of `x`, whose sizes on `axes` are unknown before the run."""
    once = op.shape_tensor([builder().zero + 1 if axis in axes else 1 for axis in range(x.type.rank)])
    sizes = [None if axis in axes and isinstance(n, int) else n for axis, n in enumerate(x.type.shape)]
    return Call("Tile", [x, once.value], [with_sizes(x.type, sizes)], {}).lowered()[0].value


def shield(region: Region) -> None:
    """For a graph that is scheduled already, since the scheduler would undo this."""
    owned = [(node, inner) for node in region.nodes for inner in node.regions]
    read = {value for _, inner in owned for value in values_read(inner)}
    for position, result in enumerate(region.results):
        if result in read and result.region is region:  # or it becomes a result of the nested region too
            region.results[position] = Value(result.type)
            region.add(Node("Identity", [result], [region.results[position]]))
    for node, inner in owned:
        if node.op == "Loop":
            _copy_on_each_trip(inner)
        shield(inner)


def _copy_on_each_trip(body: Region) -> None:
    """It copies an outer value into a loop once, and may then compute in place on a view of that copy."""
    nodes, body.nodes = body.nodes, []
    with Builder(body).active():
        for node in nodes:
            for position, x in enumerate(() if node.regions else node.inputs):
                is_outer = x is not None and x.region not in (None, body)
                if x and is_outer and (not x.type.rank or (node.op in _IN_PLACE and position == 0)):
                    op.current().location = node.location
                    node.inputs[position] = _copy(x, Tensor(body.parameters[0]))
            body.nodes.append(node)


def _copy(x: Value, trip: Tensor) -> Value:
    """One of two, since it sees through a choice of one."""
    [first] = op.current().emit("Min", [trip.value, op.tensor(0).value], [trip.value.type])
    twice = op.Concat([op.Unsqueeze(x, [0])] * 2, 0)
    return op.current().emit("Gather", [twice.value, first], [x.type], {"axis": 0})[0]
