"""A counted loop in two parts, of which the second starts at a trip that is known at run time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Value
from py2onnx.ir.loops import PLAIN, Carried, Loop
from py2onnx.ir.queries import is_small, made_by, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare, define
from py2onnx.passes.loops.flat.attempt import LAST_RESORT
from py2onnx.passes.loops.traversal import one_trip


def resumed(
    loop: Loop, start: Tensor, so_far: Sequence[Tensor | Value], lowered: Collection[Carried] = ()
) -> tuple[Node, list[Value]]:
    """The `Loop` for the trips from `start` on, and the outputs of the whole, given those `so_far`.

    The flags `lowered` are false on all of these trips.
    """
    assert loop.count is not None
    carried = len(loop.carried)

    def trip(number: Tensor, *state: Tensor | Value) -> Any:
        given = [op.tensor(False) if slot in lowered else x for slot, x in zip(loop.carried, state)]
        results = one_trip(loop, number + start, given)
        return None, results[:carried], results[carried:]

    op.current().location = loop.node.location
    last, stacks = op.loop(op.Max(loop.count, start) - start, None, so_far[:carried], trip)
    node = bare(last[0]).node
    assert node is not None
    return node, [*map(bare, last), *(op.Concat(parts, 0).value for parts in zip(so_far[carried:], stacks))]


def _stays_lowered(flag: Carried) -> bool:
    both = made_by(flag.result, "And")
    return flag.parameter in both.inputs if both else flag.result.const is not None and not flag.result.const


def fill_dicts_first(node: Node) -> bool:
    """Loop(If(is_empty, start a dict, search it)) -> Loop(the same, while is_empty), Loop(search it)

    A dict has no lists until its first key, so a loop that may not add one on its first trip carries a flag.
    """
    loop = Loop(node)
    flags = [slot for slot in loop.carried if slot.parameter.type == loop.go_on.type and _stays_lowered(slot)]
    if not flags or not loop.is_counted or node.attributes.get(PLAIN):
        return False
    if any(inner.op == "Loop" for inner in loop.body.walk()) or not all(is_small(x.result) for x in loop.scanned):
        return False
    uses, lists = readers(loop.body), [x.parameter for x in loop.carried if x.parameter.type.rank == 1]
    if not any(isinstance(reader, Node) and reader.op == "Equal" for x in lists for reader in uses[x]):
        return False

    def any_raised(state: Sequence[Value]) -> Tensor:
        return reduce(op.Or, [Tensor(x) for slot, x in zip(loop.carried, state) if slot in flags])

    def trip(number: Tensor, _: Tensor, *state: Tensor | Value) -> Any:
        results = one_trip(loop, number, state)
        return any_raised(results), [number + 1, *results[: len(state)]], results[len(state) :]

    initial = [slot.initial for slot in loop.carried]
    (start, *state), stacks = op.loop(loop.count, any_raised(initial), [op.tensor(0, np.int64), *initial], trip)
    assert start.value.node is not None
    start.value.node.attributes[PLAIN] = LAST_RESORT
    for output, value in zip(node.outputs, resumed(loop, start, [*state, *stacks], flags)[1]):
        define(output, value)
    return True
