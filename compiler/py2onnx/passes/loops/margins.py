"""A stencil leaves the margins of its grid as they are, so they are cut once, from the grid that enters the loop."""

from __future__ import annotations

from collections.abc import Iterator

from py2onnx import ops as op
from py2onnx.ir import Node, Region, Size, Value
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.passes.loops.traversal import keeps_its_shape


def keep_margins(node: Node) -> bool:
    """Loop(x = Concat(x[:1], f(x), x[-1:])) -> Loop(x = Concat(first[:1], f(x), first[-1:]))"""
    loop, changed = Loop(node), False
    for slot in filter(keeps_its_shape, loop.carried):
        if slot.result.type == slot.parameter.type:
            for margin in list(_margins(slot.result, slot.parameter, {}, loop.body)):
                margin.inputs[0], changed = slot.initial, True
    if changed:
        op.current().add(node)
    return changed


def _margins(block: Value, grid: Value, corner: dict[int, Size], body: Region) -> Iterator[Node]:
    """The slices of `grid` that `block` puts back in their place. It begins at `corner`, and spans the other axes."""
    join = made_by(block, "Concat")
    if join is None or block.region is not body or (axis := join.attributes["axis"]) in corner:
        return

    def bounds(piece: Value) -> tuple[Node, Size, Size] | None:
        cut = made_by(piece, "Slice")
        if cut is None or cut.inputs[0] is not grid or len(given := operands(cut)[1:]) > 3:
            return None
        if any(x.region is body or x.sizes is None for x in given):
            return None
        spans = {k: (start, stop) for start, stop, k in zip(*(x.sizes or () for x in given))}
        own = spans.pop(axis, None)
        return (cut, *own) if own and {k: start for k, (start, _) in spans.items()} == corner else None

    pieces = operands(join)
    head, tail = bounds(pieces[0]), bounds(pieces[-1])
    if tail and tail[2] == op.INT64_MAX:
        yield tail[0]
    if head and head[1] == 0:
        yield head[0]
        yield from _margins(pieces[1], grid, {**corner, axis: head[2]}, body)
    else:
        yield from _margins(pieces[0], grid, {**corner, axis: 0}, body)
