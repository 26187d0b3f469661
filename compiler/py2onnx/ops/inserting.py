"""Building in the middle of a finished graph, for the passes and autodiff."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from py2onnx import ops as op
from py2onnx.errors import Location
from py2onnx.ir import Node, Region, Type, Value
from py2onnx.ir.editing import with_sizes
from py2onnx.ops import Builder, Tensor


@contextmanager
def emitting(region: Region | None, location: Location | None, position: int | None = None) -> Iterator[None]:
    """Emit into `region`, at its end or at `position`. The builder is new, so it reuses no node that comes later."""
    assert region is not None
    position = len(region.nodes) if position is None else position
    rest = region.nodes[position:]
    del region.nodes[position:]
    builder = Builder(region)
    builder.location = location
    try:
        with builder.active():
            yield
    finally:
        region.nodes += rest


def before(position: Node | None, region: Region) -> AbstractContextManager[None]:
    """Emit in front of a node of `region`, or at its start."""
    if position is None:
        return emitting(region, op.current().location, 0)
    return emitting(region, position.location, region.nodes.index(position))


def bare(x: Tensor | Value) -> Value:
    return x.value if isinstance(x, Tensor) else x


def define(old: Value, new: Tensor | Value) -> None:
    """Give `old`, whose node is gone, a definition in the current region. `simplify` removes the `Identity`."""
    op.current().region.add(Node("Identity", [bare(new)], [old]))


def placeholder(like: Type) -> Value:
    return op.Placeholder(with_sizes(like, [size if isinstance(size, int) else None for size in like.shape]))


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return op.Transpose(x, order)
