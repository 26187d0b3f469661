"""A `for` loop whose `break` does not depend on its state: the trip that ends it is found first, many at a time.

The loop is then a counted one, which the other passes can vectorise.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.errors import Raised, Refusal
from py2onnx.ir import Node, Region, TensorType
from py2onnx.ir.liveness import live_values
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import is_true
from py2onnx.ops import Tensor
from py2onnx.passes.loops.batching import Batch
from py2onnx.passes.loops.premises import Unsuitable, insist
from py2onnx.passes.loops.speculation import Straight, speculate
from py2onnx.passes.loops.traversal import dependents, has_room, one_trip
from py2onnx.passes.simplify.loops import entry_test

_FEWEST_TRIPS = 32  # that it may make, for a search to pay
_FIRST_STRETCH, _LONGEST_STRETCH = 64, 1 << 14  # trips; each is four times the one before
_WIDEST_TRIP = 64  # elements
_LONGEST_BODY = 100  # nodes


def find_the_exit_first(node: Node) -> bool:
    """Loop(n, ...; break if c(x[t])) -> Loop(1 + ArgMax(c(x)), ...)"""
    loop, inside = Loop(node), list(node.regions[0].walk())
    if loop.count is None or is_true(loop.go_on) or node.attributes.get(PLAIN) or not has_room(node):
        return False
    if len(inside) > _LONGEST_BODY or any(inner.op == "Loop" for inner in inside):
        return False
    deciding, limit = live_values(loop.body, [loop.go_on], lambda _: False), Tensor(loop.count)
    code = Straight(Region(loop.body), only=deciding)

    def attempt() -> list[Tensor]:
        last = _last_trip(loop, code, limit)
        ending = Batch(op.tensor(1))
        ending.copies[loop.trip] = last.value
        is_right = code.succeeded(ending)

        def trip(number: Tensor, *state: Tensor) -> Any:
            results = one_trip(loop, number, state)
            return None, results[: len(state)], results[len(state) :]

        op.current().location = node.location
        state, stacks = op.loop(op.Where(is_right, last + 1, 0), None, [slot.initial for slot in loop.carried], trip)
        return [is_right, *state, *stacks]

    try:
        insist(
            deciding.isdisjoint(loop.body.parameters[1:]) and all(isinstance(x.type, TensorType) for x in node.outputs)
        )
        code.add(loop.body.nodes)
        varying = dependents(code.region, [loop.trip])
        fits = code.can_run(op.tensor(_LONGEST_STRETCH), [code.value(loop.go_on)], varying, _WIDEST_TRIP)
        speculate(
            node, fits & (limit >= _FEWEST_TRIPS) & entry_test(None, loop.condition), attempt, bool(code.requirements)
        )
    except (Unsuitable, Raised, Refusal):
        return False
    return True


def _last_trip(loop: Loop, code: Straight, limit: Tensor) -> Tensor:
    """The first that breaks, or that may fail; or else the last of all."""

    def search(_: Tensor, start: Tensor, width: Tensor) -> Any:
        batch, tests = Batch(op.Min(width, limit - start)), [code.value(loop.go_on), *code.requirements]
        batch.stacks[loop.trip] = op.arange(batch.count) + start
        code.run(batch, tests)
        goes_on = op.Concat([reduce(op.And, map(batch.whole, tests)), op.tensor([False])])
        passed = op.ArgMin(op.Cast(goes_on, np.int32), 0, 0)
        end = start + passed
        return op.And(op.Equal(passed, width), end < limit), [end, op.Min(width * 4, _LONGEST_STRETCH)], []

    (end, _), _ = op.loop(None, None, [op.tensor(0, np.int64), op.tensor(_FIRST_STRETCH, np.int64)], search)
    return op.Min(end, limit - 1)
