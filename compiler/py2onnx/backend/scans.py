"""A `Loop` that reads a row of an array on each trip is faster as a `Scan`, which hands the row over in place."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Region, Value
from py2onnx.ir.loops import STEADY, Loop
from py2onnx.ir.queries import nested, operands
from py2onnx.ops.inserting import emitting
from py2onnx.ops.sizes import given_positive, number


def scan_steady_loops(body: Region) -> None:
    """It comes after scheduling, since the other stages know only `Loop`."""
    for region in nested(body):
        nodes, region.nodes = region.nodes, []
        for node in nodes:
            if node.op == "Loop" and node.attributes.pop(STEADY, False):
                with emitting(region, node.location):
                    _scan(Loop(node))
            region.nodes.append(node)


def _scan(loop: Loop) -> None:
    rows = {read: x for read in loop.row_reads() if (x := _one_for_each_trip(operands(read)[0], loop))}
    if not rows or loop.count is None:
        return
    trips = op.Range(0, loop.count, 1).value  # through which the node still waits for whatever the count waits for
    body, node = loop.body, loop.node
    body.nodes, body.results, body.parameters = [x for x in body.nodes if x not in rows], body.results[1:], []
    for parameter in (*(slot.parameter for slot in loop.carried), loop.trip, *(read.outputs[0] for read in rows)):
        body.add_parameter(parameter)
    node.op, node.attributes = "Scan", {"num_scan_inputs": 1 + len(rows)}
    node.inputs = [*(slot.initial for slot in loop.carried), trips, *rows.values()]


def _one_for_each_trip(rows: Value, loop: Loop) -> Value | None:
    """Rows that are left over must be cut off. A large argument is not copied for that."""
    length, count = rows.type.shape[0], number(loop.count)
    if length is not None and count is not None and given_positive(length) == given_positive(count):
        return rows
    if loop.count is None or (rows.node is None and rows.type.rank > 1):
        return None
    return op.Slice(rows, [0], op.Unsqueeze(loop.count, [0]), [0]).value
