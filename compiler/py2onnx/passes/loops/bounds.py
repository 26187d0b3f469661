"""A slice such as `u[1 : n - 1]` has no known length while its bounds may be negative, or past the end.

Each trip then measures its slices and fits them to each other. One test in front of the loop spares it that.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from py2onnx import ops as op
from py2onnx.ir import Dim, Node, Size, dims
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute, is_visible, may_wrap
from py2onnx.passes.loops.premises import strongest
from py2onnx.passes.loops.traversal import copy_of, has_room

_TESTED = "bounds_tested"  # an attribute of a Loop
_FEWEST_SLICES = 2
_LONGEST_BODY = 400


def check_bounds_once(node: Node) -> bool:
    """Loop(u[1 : n - 1]) -> If(1 <= n - 1 <= len(u), the loop, where `simplify` now knows that; the loop as it was)"""
    body = Loop(node).body
    if node.attributes.keys() & {PLAIN, _TESTED} or not has_room(node) or len(list(body.walk())) > _LONGEST_BODY:
        return False
    doubtful = [gaps for cut in body.nodes if cut.op == "Slice" and (gaps := list(_open_gaps(cut)))]
    if len(doubtful) < _FEWEST_SLICES:
        return False
    holds = reduce(op.And, (compute(gap) >= 0 for gap in strongest([gap for gaps in doubtful for gap in gaps])))
    results = op.cond(holds, lambda: copy_of(node, {_TESTED: True}), lambda: copy_of(node, {PLAIN: True}))
    for output, value in zip(node.outputs, results):
        define(output, value)
    return True


def _open_gaps(cut: Node) -> Iterator[Size]:
    """The sizes that are not negative if the slice lies within its array: unproved, but so in the example."""
    x, starts, stops, axes, *steps = operands(cut)
    if steps or not (starts.sizes and stops.sizes and axes.const is not None):
        return
    for axis, start, stop in zip(axes.const, starts.sizes, stops.sizes):
        length = Tensor(x).dims[axis]
        if not is_visible([start, stop, length]) or not any(isinstance(bound, Dim) for bound in (start, stop)):
            continue
        first, last = (_from_the_front(bound, length) for bound in (start, stop))
        gaps = [first, last - first, length - last]
        if all(_is_usual(gap) for gap in gaps):
            yield from (gap for gap in gaps if not op.current().is_nonnegative(gap))


def _from_the_front(bound: Size, length: Size) -> Size:
    return length if bound == op.INT64_MAX else length + bound if isinstance(bound, int) and bound < 0 else bound


def _is_usual(gap: Size) -> bool:
    example = dims.example(gap)
    return example is not None and example >= 0 and not may_wrap(gap)
