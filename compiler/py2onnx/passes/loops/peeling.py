"""A branch that the trip number decides, as `if i != k` in an elimination, splits its loop into loops without it."""

from __future__ import annotations

from typing import Any

from py2onnx import ops as op
from py2onnx.ir import Node, Size, Value, dims
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import contains, made_by, operands
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare, define
from py2onnx.ops.sizes import compute, given_positive, is_visible, number, progression
from py2onnx.passes.loops.traversal import has_room, keeps_its_shape, one_trip, only_if_entered
from py2onnx.passes.simplify.knowledge import margin

_LONGEST_BODY = 100  # nodes


def split_at_the_turn(node: Node) -> bool:
    """Loop(n, If(t == k, a, b)) -> Loop(k, b), a, Loop(n - k - 1, b)"""
    loop = Loop(node)
    count, branches = number(loop.count), [inner for inner in loop.body.nodes if inner.regions]
    if node.attributes.get(PLAIN) or not loop.is_counted or loop.scanned or not has_room(node) or count is None:
        return False
    if len(branches) != 1 or contains(branches[0], {"Loop"}) or not all(map(keeps_its_shape, loop.carried)):
        return False
    if not contains(node, {"ScatterND"}) or len(list(loop.body.walk())) > _LONGEST_BODY:
        return False
    [condition], count = operands(branches[0]), given_positive(count)
    turns, truth = _turns(condition, loop)
    if not turns or not is_visible([count]) or not all(map(_is_bounded, turns)):
        return False
    with only_if_entered(loop):
        state = [slot.initial for slot in loop.carried]
        for start, stop in zip([0, *turns], [*turns, count]):
            state, truth = _trips(loop, start, stop, count, state, {condition: truth}), not truth
        for slot, value in zip(loop.carried, state):
            define(slot.output, value)
    return True


def _turns(condition: Value, loop: Loop) -> tuple[list[Size], bool]:
    """The trips at which `condition` changes, and what it is before the first of them."""
    test = made_by(condition, "Equal")
    a, b = map(number, operands(test)) if test else (margin(condition), 0)
    start, step = (None if a is None or b is None else progression(a - b, loop.trip)) or (0, 0)
    if abs(step) != 1:
        return [], False
    return ([-start * step, 1 - start * step], False) if test else ([start if step < 0 else 1 - start], step < 0)


def _is_bounded(size: Size) -> bool:
    """Whether it is made of lengths and trip numbers, so that no sum of such sizes overflows."""
    return all(s.name == "trip" or (s.origin and s.origin[1] is not None) for s in dims.symbols(size))


def _trips(
    loop: Loop, start: Size, stop: Size, count: Size, state: list[Value], known: dict[Value, bool]
) -> list[Value]:
    """The state after those of the trips `start:stop` that the loop makes."""
    is_nonnegative = op.current().is_nonnegative
    start = start if is_nonnegative(start) else dims.maximum(start, 0)
    stop = stop if is_nonnegative(count - stop) else dims.minimum(stop, count)

    def trip(offset: Tensor, *carried: Tensor | Value) -> Any:
        return None, one_trip(loop, compute(start) + offset, carried, known), []

    op.current().location = loop.node.location
    if stop - start == 1:
        return list(trip(op.tensor(0), *state)[1])
    return list(map(bare, op.loop(compute(stop - start), None, state, trip)[0]))
