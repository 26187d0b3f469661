"""Picking for all trips at once goes axis by axis, which can copy a whole matrix on the way. These forms do not."""

from __future__ import annotations

from py2onnx import ops as op
from py2onnx.ir import Graph, Node, Value
from py2onnx.ir.editing import replace_node
from py2onnx.ir.queries import is_small, made_by, nested, operands, readers
from py2onnx.ops import Tensor
from py2onnx.ops.inserting import before
from py2onnx.ops.sizes import number


def pick_directly(graph: Graph) -> bool:
    uses, changed = readers(graph.body), False
    for region in nested(graph.body):
        for node in [node for node in region.nodes if node.op in _RULES]:
            rows = made_by(node.inputs[0], "Gather")
            if rows and rows.outputs[0].region is region and uses[rows.outputs[0]] == [node] and _is_large(rows):
                with before(node, region):
                    new = _RULES[node.op](node, rows)
                if new is not None:
                    replace_node(node, new.value)
                    rows.failure, changed = None, True
    return changed


def _is_large(rows: Node) -> bool:
    return operands(rows)[1].type.rank == 1 and not is_small(rows.outputs[0], 1024)


def _cells(node: Node, rows: Node) -> Tensor | None:
    """GatherND(Gather(x, i), j, batch_dims=1) -> GatherND(x, [i, j]), as for a diagonal"""
    (x, first), rest = operands(rows), operands(node)[1]
    fails_alike = rows.failure is None or (rows.failure == node.failure and rows.location == node.location)
    if rows.attributes["axis"] or node.attributes["batch_dims"] != 1 or rest.type.rank != 2 or not fails_alike:
        return None
    return op.GatherND(x, op.Concat([op.Unsqueeze(op.Cast(first, rest.type.dtype), [1]), rest], 1), 0, node.failure)


def _columns(node: Node, rows: Node) -> Tensor | None:
    """Transpose(Gather(x, Range(n), axis)) -> If(that is all of them, Transpose(x), as it was)"""
    (x, picks), order = operands(rows), node.attributes["perm"]
    span = made_by(picks, "Range")
    if span is None or [number(span.inputs[0]), number(span.inputs[2])] != [0, 1]:
        return None

    def some() -> Value:
        op.current().location = rows.location
        return op.Transpose(op.rebuild(rows, rows.inputs)[0], order).value

    is_all = op.Equal(operands(span)[1], Tensor(x).size_of(rows.attributes["axis"]))
    return op.tensor(op.cond(is_all, lambda: op.Transpose(x, order), some))


_RULES = {"GatherND": _cells, "Transpose": _columns}
