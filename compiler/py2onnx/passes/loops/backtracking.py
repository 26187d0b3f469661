"""Loops that walk back through what an earlier loop stored: popping a list, and following back-pointers."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Region, Value
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import compute, given_positive, is_visible, number, progression
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import Straight, speculate, trip_count
from py2onnx.passes.loops.traversal import dependents, has_room

_WIDEST_ROW = 127  # beyond it, a trip is cheaper than its share of the doublings; and any integer dtype holds it
_FEWEST_TRIPS = 16


def count_down_to_zero(node: Node) -> bool:
    """while n: n -= 1 -> Loop(n)"""
    loop = Loop(node)
    first, later = made_by(loop.condition, "Cast"), made_by(loop.go_on, "Cast")
    if loop.count is not None or first is None or later is None:
        return False
    count, left = number(first.inputs[0]), number(later.inputs[0])
    if count is None or not op.current().is_nonnegative(count) or progression(left, loop.trip) != (count - 1, -1):
        return False
    loop.count, loop.condition, loop.go_on = first.inputs[0], None, op.tensor(True).value
    op.current().add(loop.store())
    return True


def pop_in_place(node: Node) -> bool:
    """Loop(f(x[k]), x = Concat(x[:k], ...)), where k falls -> Loop(f(initial[k]), ...)

    What lies below `k` is still the initial list, so one that is only popped need not be carried.
    """
    loop, changed = Loop(node), False
    for slot in loop.carried:
        joined = made_by(slot.result, "Concat")
        kept = made_by(joined.inputs[0], "Slice") if joined and not joined.attributes["axis"] else slot.result.node
        if kept is None or kept.op != "Slice" or kept.inputs[0] is not slot.parameter:
            continue
        starts, ends, axes, *steps = (x.sizes for x in operands(kept)[1:])
        if steps or starts != (0,) or axes != (0,) or not ends or made_by(slot.initial, "Placeholder"):
            continue
        line = progression(ends[0], loop.trip)
        if line is None or line[1] >= 0:
            continue
        for read in loop.body.nodes:
            if read.op != "Gather" or read.inputs[0] is not slot.parameter or read.attributes["axis"] or read.failure:
                continue
            index = number(read.inputs[1])
            with op.current().inside(loop.body):
                if index is not None and all(map(op.current().is_nonnegative, (index, ends[0] - index))):
                    read.inputs[0], changed = slot.initial, True
    if changed:
        op.current().add(node)
    return changed


def follow_by_doubling(node: Node) -> bool:
    """Loop(p = rows[t][p]) -> a Loop that doubles the known part of the path on each trip"""
    loop = Loop(node)
    if len(loop.carried) != 1 or node.attributes.get(PLAIN) or not has_room(node):
        return False
    [slot] = loop.carried
    step = made_by(_uncast(slot.result), "Gather")
    if step is None or slot.result.type.rank or _uncast(operands(step)[1]) is not slot.parameter:
        return False
    try:
        _follow(loop, step)
    except (Unsuitable, Raised, Refusal):
        return False
    return True


def _uncast(x: Value) -> Value:
    cast = made_by(x, "Cast")
    return _uncast(operands(cast)[0]) if cast and x.type.dtype.kind in "iu" else x


def _follow(loop: Loop, step: Node) -> None:
    [slot], row, count = loop.carried, operands(step)[0], given_positive(trip_count(loop))
    ends = (slot.parameter, step.outputs[0])
    stateful = dependents(loop.body, [slot.parameter])
    others = [node for node in loop.body.nodes if not node.outputs or _uncast(node.outputs[0]) not in ends]
    insist(row.type.dtype.kind in "iu" and slot.parameter.type.dtype.kind in "iu" and is_visible(row.type.shape))
    insist(all(not node.regions and stateful.isdisjoint(operands(node)) for node in others))
    insist(all(_uncast(scan.result) in ends for scan in loop.scanned) and not made_by(slot.initial, "Placeholder"))
    code, [size] = Straight(Region(loop.body)), Tensor(row).dims
    code.add(others)
    code.premises += [count - _FEWEST_TRIPS, size - 1, _WIDEST_ROW - size]
    row = code.value(row)

    def attempt() -> list[Tensor]:
        batch, width = Batch(compute(count)), compute(size)
        trips = batch.stacks[loop.trip] = op.arange(batch.count)
        code.run(batch, [row])
        pointers = op.Concat(
            [op.Reshape(x, [x.size]).astype(np.int64) for x in (Tensor(slot.initial), batch.whole(row))], 0
        )
        inside = op.Max(op.Min(pointers, width - 1), 0)
        # A place is `trip * width + p`. Those after the last trip lead to the first place, which is never looked at.
        onward = op.Reshape(inside[1:], [batch.count, width]) + op.Unsqueeze((trips + 1) * width, [1])
        jumps = op.Pad(op.Reshape(onward, [onward.size]), [0, width])

        def double(_: Tensor, path: Tensor, jumps: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
            path = op.Concat([path, op.GatherElements(jumps, path)], 0)
            return op.tensor(path.size_of(0)) <= batch.count, [path, op.GatherElements(jumps, jumps)], []

        (places, _), _ = op.loop(None, True, [inside[:1], jumps], double)
        path = op.Gather(places, op.arange(batch.count + 1)) - op.arange(batch.count + 1) * width
        stacks = dict(zip(ends, (path[:-1], path[1:])))
        succeeded = op.And(code.succeeded(batch), op.ReduceMin(op.Equal(inside, pointers), keepdims=0))
        rows = [stacks[_uncast(scan.result)].astype(scan.result.type.dtype) for scan in loop.scanned]
        return [succeeded, path[-1].astype(slot.result.type.dtype), *rows]

    speculate(loop.node, code.can_run(compute(count), [row], dependents(code.region, [loop.trip])), attempt)
