"""A `while` loop that counts to a limit gets a trip count, and is then treated as the `for` loop that it is."""

from __future__ import annotations

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Size, dims
from py2onnx.ir.loops import Loop
from py2onnx.ir.queries import is_true
from py2onnx.ops import Tensor
from py2onnx.ops.sizes import at_trip, compute, is_visible, may_wrap, number, progression
from py2onnx.passes.simplify.knowledge import margin


def _may_wrap(gap: Size, stride: int) -> bool:
    """Whether the count of a loop that makes no trip could be so far below zero that it comes out positive."""
    is_plain = stride == 1 and dims.as_atom(gap) is not None
    return not is_plain and not all(symbol.nonnegative for symbol in dims.symbols(gap))


def count_trips(node: Node) -> bool:
    """while i < n: ...; i += k -> for i in range(start, n, k): ..."""
    loop = Loop(node)
    line = progression(margin(loop.go_on), loop.trip)
    if line is None:
        return _count_long_strides(loop)
    if line[1] >= 0:
        return False
    room, stride = line[0], -line[1]  # it goes on after a trip while `room - stride * trip > 0`
    count = compute((room + 2 * stride - 1) // stride)
    if loop.condition is None or is_true(loop.condition) or margin(loop.condition) != room + stride:
        count = op.where(True if loop.condition is None else loop.condition, op.maximum(count, 1), 0)
    elif _may_wrap(room + stride, stride):
        size, count = op.as_size(count), op.where(loop.condition, count, 0)
        count.value.sizes = count.value.sizes or (dims.maximum(size, 0),)
    return _make_counted(loop, count)


def _count_long_strides(loop: Loop) -> bool:
    """The same where `k` is known only at run time, but to be positive."""
    room, trip = margin(loop.go_on), number(loop.trip)
    if room is None or trip is None or loop.condition is None or (gap := margin(loop.condition)) is None:
        return False
    stride = gap - at_trip(room, loop.trip, 0)
    if room != gap - stride * (trip + 1) or not is_visible([gap, stride]) or may_wrap(gap) or may_wrap(stride):
        return False
    if not op.current().is_nonnegative(stride - 1):
        return False
    further = op.Div(compute(gap - 1).astype(np.uint64), compute(stride).astype(np.uint64))  # a gap needs all 64 bits
    return _make_counted(loop, op.where(loop.condition, op.Min(further, op.INT64_MAX - 1).astype(np.int64) + 1, 0))


def _make_counted(loop: Loop, count: Tensor) -> bool:
    loop.count = count.value if loop.count is None else op.Min(loop.count, count).value
    loop.condition, loop.go_on = None, op.tensor(True).value
    op.current().add(loop.store())
    return True
