"""The loop that stops, whenever a journal is full, for the arrays to take their journals in."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Region
from py2onnx.ir.loops import Loop
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import define
from py2onnx.ops.sizes import compute
from py2onnx.passes.loops.journals.body import Body, Journal
from py2onnx.passes.loops.journals.tables import Table, tables_of
from py2onnx.passes.loops.premises import Unsuitable
from py2onnx.passes.loops.traversal import copy_of, has_room, rewrite
from py2onnx.passes.simplify.loops import entry_test, no_rows

_FEWEST_TRIPS = 16


def keep_journals(graph: Graph) -> bool:
    """Loop(x[i] = f(x[j])) -> Loop(x = x with Loop(journal += (i, f(journal.get(j, x[j])))))"""
    chosen: dict[Node, list[Table]] = {}

    def choose(region: Region) -> None:  # the outermost loops, since an inner one may make very few trips
        for node in region.nodes:
            if node.op == "Loop" and (tables := tables_of(Loop(node))):
                chosen[node] = tables
            else:
                for inner in node.regions:
                    choose(inner)

    with op.Builder(graph.body).active():
        choose(graph.body)
    return bool(chosen) and rewrite(graph, "Loop", lambda node: node in chosen and _keep(Loop(node), chosen[node]))


def _keep(loop: Loop, tables: list[Table]) -> bool:
    node = loop.node
    pays = op.And(reduce(op.Or, (table.is_large() for table in tables)), entry_test(loop.count, loop.condition))
    pays = pays if loop.count is None else op.And(pays, Tensor(loop.count) >= _FEWEST_TRIPS)
    if not has_room(node) or (pays.const is not None and not pays.const):
        return False
    try:
        values = op.cond(pays, lambda: _in_stretches(loop, tables), lambda: copy_of(node, {}))
    except Unsuitable:
        return False
    for output, value in zip(node.outputs, values):
        define(output, value)
    return True


def _in_stretches(loop: Loop, tables: list[Table]) -> list[Any]:
    """A loop over stretches of trips. The arrays are as a stretch found them, and its own loop carries the journals."""
    limits = [op.Sqrt(table.entries.astype(np.float32) * 4).astype(np.int64) for table in tables]
    count, carried = len(loop.carried), {table.position: table for table in tables}
    places = {size: op.arange(compute(size)) for table in tables for size in table.initial.dims[: table.depth]}

    def stretch(_: Tensor, start: Tensor, *state: Any) -> Any:
        op.current().assume(op.as_size(start))
        body = Body({table: _by_entries(table, state[table.position]) for table in tables}, places)
        first = [x for k in range(count) for x in (_empty_journal(carried[k]) if k in carried else [state[k]])]

        def trip(offset: Tensor, _: Tensor, __: Tensor, *old: Any) -> Any:
            body.copier.bind(loop.trip, (start + offset).value)
            go_on, *new = body.through(loop.body, loop.body.parameters[1:], old)
            lengths = (body.journals[loop.carried[table.position].result].keys.size_of(0) for table in tables)
            has_space = reduce(op.And, map(op.LessOrEqual, lengths, limits))
            return op.And(go_on, has_space), [offset + 1, go_on, *new[: len(old)]], new[len(old) :]

        left = loop.count and op.Sub(loop.count, start)
        (made, go_on, *last), stacks = op.loop(left, None, [op.tensor(0, np.int64), op.tensor(True), *first], trip)
        op.current().location, end, parts = loop.node.location, start + made, iter(last)
        new = [
            _taken_in(carried[k], state[k], Journal(next(parts), next(parts)), loop, made)
            if k in carried
            else next(parts)
            for k in range(count)
        ]
        rows = [op.Concat(pair, 0) for pair in zip(state[count:], stacks)]
        return op.And(go_on, True if loop.count is None else end < Tensor(loop.count)), [end, *new, *rows], []

    empty = [no_rows(scan.result.type.dtype, scan.result.type.shape) for scan in loop.scanned]
    return op.loop(None, None, [op.tensor(0, np.int64), *(x.initial for x in loop.carried), *empty], stretch)[0][1:]


def _empty_journal(table: Table) -> list[Tensor]:
    return [op.tensor([-1], np.int64), op.full([1, *table.initial.shape[table.depth :]], 0, table.initial.dtype)]


def _by_entries(table: Table, x: Tensor) -> Tensor:
    return x if table.depth == 1 else op.Reshape(x, [table.entries, *table.initial.shape[table.depth :]])


def _taken_in(table: Table, x: Tensor, journal: Journal, loop: Loop, trips: Tensor) -> Tensor:
    if table.grows:
        slot = loop.carried[table.position]
        added = compute(Tensor(slot.result).dims[0] - Tensor(slot.parameter).dims[0]) * trips
        x = op.Pad(x, [*[0] * x.ndim, added, *[0] * (x.ndim - 1)])
    keys, values = (part[-2::-1] for part in (journal.keys, journal.values))
    return op.Reshape(op.ScatterND(_by_entries(table, x), op.Unsqueeze(keys, [1]), values), x.shape)


