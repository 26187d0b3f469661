"""A nest that fills a dict becomes a nest that lists the keys, and one loop over them, which `keyed` can then take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Node, Region, TensorType, Value
from py2onnx.ir.loops import PLAIN, Loop
from py2onnx.ir.queries import contains, needed_nodes, reads
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import bare, define
from py2onnx.passes.loops.flat.attempt import LAST_RESORT
from py2onnx.passes.loops.traversal import copy_of, dependents, has_room, may_not_end
from py2onnx.passes.simplify import Copier

_MOST_TRIPS = 1 << 25  # whose keys are kept


def collapse_nest(node: Node) -> bool:
    """Loop(Loop(d[f(i, j)] += 1)) -> keys = Loop(join Loop(scan f(i, j))), Loop(d[keys[t]] += 1)"""
    outer = Loop(node)
    inner = _inner_loop(outer)
    if inner is None or node.attributes.get(PLAIN) or not has_room(node) or op.is_random(node) or may_not_end([node]):
        return False
    stateful = dependents(inner.body, inner.body.parameters[1:])
    early, late = list[Node](), list[Node]()
    for part in inner.body.nodes:  # what follows a check may rely on it
        is_late = not stateful.isdisjoint(reads(part)) or any(contains(x, {"Check"}) for x in late)
        (late if is_late else early).append(part)
    made = {x for part in late for x in part.outputs}.union(inner.body.parameters[1:])
    needed = dict.fromkeys([*(x for part in late for x in reads(part)), *inner.body.results])
    cuts = [x for x in needed if x.region in (outer.body, inner.body) and x not in made]
    if not cuts or not all(isinstance(x.type, TensorType) and not x.type.rank for x in cuts):
        return False

    def collapsed() -> list[Any]:
        return _one_loop(outer, inner, late, dict(zip(cuts, _listed(outer, inner, early, cuts))))

    fits = _all_trips(outer, inner) <= _MOST_TRIPS
    for output, value in zip(node.outputs, op.cond(fits, collapsed, lambda: copy_of(node, {PLAIN: LAST_RESORT}))):
        define(output, value)
    return True


def _inner_loop(outer: Loop) -> Loop | None:
    """The loop that searches a list of keys, if it is the last node, and the only one that reads the state."""
    *ahead, last = outer.body.nodes or [outer.node]
    if last is outer.node or last.op != "Loop":
        return None
    inner, state = Loop(last), set(outer.body.parameters[1:])
    passed = [(slot.parameter, slot.result) for slot in outer.carried]
    if outer.scanned or inner.scanned or passed != [(slot.initial, slot.output) for slot in inner.carried]:
        return None
    if not outer.is_counted or not inner.is_counted or sum(x in state for x in reads(last)) > len(state):
        return None
    keys = {x for x in inner.body.parameters if x.type.rank == 1}
    searches = any(part.op == "Equal" and not keys.isdisjoint(part.inputs) for part in inner.body.walk())
    return inner if searches and not any(x in state for part in ahead for x in reads(part)) else None


def _enter(outer: Loop, trip: Tensor, nodes: Sequence[Node]) -> Copier:
    copier = Copier()
    copier.bind(outer.trip, trip.value)
    copier.copy_all(nodes)
    return copier


def _all_trips(outer: Loop, inner: Loop) -> Tensor:
    count = inner.count
    assert count is not None
    nodes = needed_nodes(Region(nodes=outer.body.nodes[:-1]), [count], lambda node: contains(node, {"Check"}))

    def add(trip: Tensor, total: Tensor) -> Any:
        return None, [total + op.Cast(op.Max(_enter(outer, trip, nodes).read(count), 0), np.float64)], []

    return op.tensor(op.loop(outer.count, None, [op.tensor(0, np.float64)], add)[0][0])


def _listed(outer: Loop, inner: Loop, early: list[Node], cuts: list[Value]) -> list[Tensor]:
    """Each of `cuts`, for every trip of the inner loop in turn."""

    def append(trip: Tensor, *lists: Value) -> Any:
        copier = _enter(outer, trip, outer.body.nodes[:-1])

        def compute(position: Tensor) -> Any:
            copier.bind(inner.trip, position.value)
            copier.copy_all(early)
            return None, [], list(map(copier.read, cuts))

        _, pieces = op.loop(inner.count and copier.read(inner.count), None, [], compute)
        return None, list(map(op.SequenceInsert, lists, pieces)), []

    empty = [op.SequenceConstruct([op.full([0], 0, x.type.dtype)]) for x in cuts]
    return [op.ConcatFromSequence(pieces, 0) for pieces in op.loop(outer.count, None, empty, append)[0]]


def _one_loop(outer: Loop, inner: Loop, late: list[Node], columns: dict[Value, Tensor]) -> list[Any]:
    def step(trip: Tensor, *state: Tensor | Value) -> Any:
        copier = Copier()
        for old, new in (
            *zip(inner.body.parameters[1:], state),
            *((x, op.Gather(y, trip)) for x, y in columns.items()),
        ):
            copier.bind(old, bare(new))
        copier.copy_all(late)
        return None, [copier.read(slot.result) for slot in inner.carried], []

    op.current().location = inner.node.location
    return op.loop(next(iter(columns.values())).size_of(0), None, [slot.initial for slot in outer.carried], step)[0]
