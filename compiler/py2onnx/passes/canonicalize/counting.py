"""A `while` loop that counts to a limit gets a trip count, and is then treated as the `for` loop that it is."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Node, Size, dims
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import is_true
from py2onnx.ops.sizes import compute, progression
from py2onnx.passes.simplify.knowledge import margin


def _may_wrap(gap: Size, stride: int) -> bool:
    """Whether the count of a loop that makes no trip could be so far below zero that it comes out positive."""
    is_plain = stride == 1 and dims.as_atom(gap) is not None
    return not is_plain and not all(symbol.nonnegative for symbol in dims.symbols(gap))


def count_trips(node: Node) -> bool:
    """while i < n: ...; i += k -> for i in range(start, n, k): ..."""
    loop = Loop(node)
    line = progression(margin(loop.go_on), loop.trip)
    if line is None or line[1] >= 0:
        return False
    room, stride = line[0], -line[1]  # it goes on after a trip while `room - stride * trip > 0`
    count = compute((room + 2 * stride - 1) // stride)
    if loop.condition is None or is_true(loop.condition) or margin(loop.condition) != room + stride:
        count = op.where(True if loop.condition is None else loop.condition, op.maximum(count, 1), 0)
    elif _may_wrap(room + stride, stride):
        size, count = op.as_size(count), op.where(loop.condition, count, 0)
        count.value.sizes = count.value.sizes or (dims.maximum(size, 0),)
    loop.count = count.value if loop.count is None else op.Min(loop.count, count).value
    loop.condition, loop.go_on = None, op.tensor(True).value
    op.current().add(loop.store())
    return True
